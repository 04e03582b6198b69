"""Fixes everything that the rows depend on before any worker starts."""

import hashlib
import json
from collections.abc import Callable, Sequence
from importlib.metadata import version
from itertools import islice

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from perturb.pipeline.building.planning.groups import with_splitter
from perturb.pipeline.building.planning.index import Unit, index_inputs
from perturb.pipeline.building.planning.material import (
    Material,
    head_sample,
    learn_material,
)
from perturb.pipeline.building.planning.shares import BlockTarget, Pool, block_targets, try_sample
from perturb.pipeline.building.plugins import Plugins
from perturb.pipeline.building.settings import BuildSettings
from perturb.pipeline.building.warnings import privacy_warnings
from perturb.pipeline.dataset.manifest import Input
from perturb.pipeline.inputs.discovery import Inputs

VERSION = version("perturb-trajectories")
# Given the units and `--copies`, starts the workers, if planning can use those too.
StartPool = Callable[[Sequence[Unit], int], Pool | None]


class Quota(Struct, frozen=True):
    """The share of each block of a unit to perturb.

    `owed` is the fraction of a row that earlier units leave, so that roundings do not add up.
    `duplicates` has a byte for each record, which is 1 if `--dedup` drops it.
    """

    unit: int
    shares: list[float]
    owed: float
    duplicates: bytes = b""


class Plan(Struct, frozen=True, kw_only=True):
    """`name` is the plan's hash, and `terms` are those of `terms_of`."""

    version: str = VERSION
    name: str = ""
    settings: BuildSettings
    material: Material
    inputs: list[Input]
    passed_over: dict[str, str]
    warnings: list[str] = []
    terms: dict[str, str]
    units: list[Unit]
    quotas: list[Quota]

    @property
    def records(self) -> int:
        return sum(sum(unit.blocks) for unit in self.units)


def terms_of(inputs: Inputs, settings: BuildSettings, plugins: dict[str, str]) -> dict[str, str]:
    """All that the rows depend on, as JSON, under the names that a user knows it by."""
    terms = settings.terms() | {f"the code of {name}": digest for name, digest in plugins.items()}
    for file in inputs.files:
        terms[f"input {file.name}"] = _digest((file.size, file.modified))
    return {name: json.dumps(value) for name, value in terms.items()}


def make_plan(
    inputs: Inputs,
    settings: BuildSettings,
    terms: dict[str, str],
    report: Callable[[int], None],
    plugins: Plugins | None = None,
    start_pool: StartPool | None = None,
) -> Plan:
    reader = settings.reader
    units, sample = index_inputs(inputs.files, reader.limits, settings.options.copies, report)
    pool = start_pool(units, settings.options.copies) if start_pool else None
    records = [count for unit in units for count in unit.blocks]
    settings = with_splitter(settings, sample, inputs.files if len(sample) < sum(records) else ())
    heads = head_sample(inputs.files, settings)
    material = learn_material(heads, reader)
    # With --dedup the graph sets the quotas, once it knows what is left.
    if len(records) > 1 and 0 < settings.alpha < 1 and not settings.options.dedup:
        results = list(try_sample(sample, sum(records), settings, material, plugins, pool))
        targets = block_targets(records, results, settings.alpha)
    else:
        targets = [BlockTarget(settings.alpha, count) for count in records]
    plan = Plan(
        settings=settings,
        material=material,
        inputs=[Input(file.name, file.size) for file in inputs.files],
        passed_over=inputs.passed_over,
        warnings=[] if settings.options.redact else list(privacy_warnings(heads)),
        terms=terms,
        units=units,
        quotas=quotas(units, targets, settings.options.copies),
    )
    content = VERSION, terms, material, plan.quotas, [unit.blocks for unit in units]
    return replace(plan, name=_digest(content)[:10])


def quotas(units: Sequence[Unit], targets: Sequence[BlockTarget], copies: int) -> list[Quota]:
    """`targets` are those of all blocks, in order."""
    found, owed, remaining = [], 0.5, iter(targets)
    for unit in units:
        own = list(islice(remaining, len(unit.blocks)))
        found.append(Quota(unit.number, [float(target.share) for target in own], owed))
        owed = (owed + copies * sum(target.share * target.expected_sources for target in own)) % 1
    return found


def _digest(content: object) -> str:
    return hashlib.sha256(msgspec.json.encode(content)).hexdigest()
