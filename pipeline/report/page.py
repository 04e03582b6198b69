"""Writes the report as one HTML page."""

from collections import Counter
from collections.abc import Sequence

import jinja2
from markupsafe import Markup

from perturb.pipeline.dataset.diff.spans import side
from perturb.pipeline.dataset.privacy import public_manifest, without_secrets
from perturb.pipeline.dataset.reproduction import reproduction
from perturb.pipeline.dataset.source_notes import source_notes
from perturb.pipeline.pages import frame, page_environment
from perturb.pipeline.report import charts
from perturb.pipeline.report.hazards import Hazard
from perturb.pipeline.report.survey import CLEAN, SampledRow, Survey
from perturb.transforms import catalogue

_MOST_BYTES_OF_ROWS = 6 << 20


def render_page(title: str, survey: Survey, found: Sequence[Hazard], limit: int | None) -> str:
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
