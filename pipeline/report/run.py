"""Surveys a built dataset and writes its report, as one HTML page."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import jinja2
from markupsafe import Markup

from perturb.pipeline.dataset.diff.spans import side
from perturb.pipeline.dataset.manifest import read_manifest
from perturb.pipeline.dataset.privacy import public_manifest, without_secrets
from perturb.pipeline.dataset.reproduction import reproduction
from perturb.pipeline.dataset.source_notes import source_notes
from perturb.pipeline.outputs import check_free, new_file
from perturb.pipeline.pages import frame, page_environment
from perturb.pipeline.report import charts
from perturb.pipeline.report.survey import CLEAN, SampledRow, Survey
from perturb.pipeline.report.tokens import TokenCounter
from perturb.pipeline.report.warnings import Hazard, hazards
from perturb.pipeline.storage import Folder, Location, explaining
from perturb.schemas.errors import UsageError
from perturb.transforms import catalogue

_MOST_SAMPLES = 100
_SIGNATURE = b'<meta name="generator" content="perturb">'
_MOST_BYTES_OF_ROWS = 6 << 20


def report_dataset(
    path: Location,
    output: Location,
    *,
    samples: int = 8,
    tokenizer: Location | None = None,
    chat_template: Location | None = None,
    max_length: int | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> list[Hazard]:
    """Write the HTML report of a build's folder, as `perturb report` does. Returns its warnings.

    `progress` is called with the rows read and their total.
    """
    if not 0 <= samples <= _MOST_SAMPLES:
        raise UsageError(f"--samples must be from 0 to {_MOST_SAMPLES}, not {samples}")
    if tokenizer is None and (max_length is not None or chat_template is not None):
        raise UsageError("--max-length and --chat-template need --tokenizer NAME")
    if max_length is not None and max_length < 1:
        raise UsageError(f"--max-length must be 1 or more, not {max_length}")
    folder = Folder(path)
    manifest = read_manifest(folder)
    overwrite = overwrite or _is_report(Folder(output))  # an earlier report is no loss
    check_free(output, overwrite)
    tokens = None if tokenizer is None else TokenCounter(tokenizer, chat_template)
    limit = max_length or (tokens.limit if tokens else None)
    survey = Survey(manifest, samples, tokens)
    survey.read(folder, progress)
    found = hazards(survey, limit)
    title = re.split(r"[/\\]", folder.url.partition("?")[0].rstrip("/"))[-1]
    with new_file(output, overwrite) as file:
        file.write(_render_page(title, survey, found, limit).encode())
    return found


def _is_report(target: Folder) -> bool:
    with explaining(f"write {target.label}"):
        if not target.is_file():
            return False
        with target.open("") as file:
            return _SIGNATURE in file.read(1024)


def _render_page(title: str, survey: Survey, found: Sequence[Hazard], limit: int | None) -> str:
    environment = page_environment()
    environment.globals["side"], environment.filters["without_secrets"] = side, without_secrets
    manifest = survey.manifest
    rows = _rendered_rows(environment, survey.sampled)
    shown = Counter(name for row, _ in rows for name in row.filters)
    return environment.get_template("page.html").render(
        **frame(),
        title=title,
        manifest=manifest,
        counts=manifest.counts,
        survey=survey,
        hazards=found,
        notes=source_notes(manifest, without_secrets),
        limit=limit,
        mix=charts.transforms_by_family(manifest),
        known=catalogue(),
        positions=charts.position_columns(survey),
        lengths=charts.length_columns(survey),
        median=charts.quantile(survey.lengths, 0.5),
        rows=[html for _, html in rows],
        shown=dict(sorted(shown.items(), key=lambda item: (item[0] == CLEAN, item[0]))),
        again=reproduction(public_manifest(manifest)),
    )


def _rendered_rows(
    environment: jinja2.Environment, sampled: Sequence[SampledRow]
) -> list[tuple[SampledRow, Markup]]:
    """As many as fit, taken from each transform in turn."""
    turns: Counter[str] = Counter()

    def turn(row: SampledRow) -> int:
        turns.update(row.filters)
        return min(turns[name] for name in row.filters)

    template, room = environment.get_template("row.html"), _MOST_BYTES_OF_ROWS
    rendered = []
    for row in sorted(sampled, key=turn):
        html = template.render(row=row)
        if (room := room - len(html.encode())) < 0:
            break
        rendered.append((row, Markup(html)))
    return rendered
