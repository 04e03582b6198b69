"""All that happens before the graph runs: checking the options, planning, claiming the folder."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from perturb.pipeline.building.folder import lifecycle
from perturb.pipeline.building.folder.claim import FolderClaim
from perturb.pipeline.building.folder.handle import BuildHandle
from perturb.pipeline.building.folder.resume import changes, count_finished, refreshed, stored_plan
from perturb.pipeline.building.plan import VERSION, Plan, StartPool, make_plan, terms_of
from perturb.pipeline.building.plugins import plugins_of
from perturb.pipeline.building.settings import resolve_settings
from perturb.pipeline.inputs.unpacking import remove_copies, with_large_unpacked
from perturb.pipeline.rewrite.replies import check_endpoint
from perturb.pipeline.storage import Folder, explaining
from perturb.schemas.errors import PerturbError, UsageError

_log = logging.getLogger(__name__)


class Build:
    """The launcher's side of a build. Making one checks the options and inputs, and writes nothing.

    `plan` is set by `make_plan` or `begin`, and the latter is called inside `with build.claim`.
    """

    plan: Plan
    is_watched = False

    def __init__(
        self, inputs: Sequence[str], folder: Folder, options: Mapping[str, Any], is_dry_run: bool
    ) -> None:
        self.folder, self.claim = folder, FolderClaim(folder)
        self._settings = settings = resolve_settings(options)
        if not inputs:
            raise UsageError("no input; give a file, folder, glob or URL, or the word 'sample'")
        if not folder.label:
            raise UsageError("--output is empty; give a folder")
        if not is_dry_run:
            with explaining(f"write to {folder.label}"):
                lifecycle.check_output(folder, settings.options.overwrite)
        self._plugins = plugins_of(settings.recipe)
        self._inputs = settings.discover(inputs, None if is_dry_run else folder)
        self._terms = terms_of(self._inputs, settings, self._plugins.digests)

    def make_plan(self, report: Callable[[int], None], start_pool: StartPool | None = None) -> Plan:
        self._unpack()
        self.plan = make_plan(
            self._inputs, self._settings, self._terms, report, self._plugins, start_pool
        )
        if not self.plan.units:
            raise PerturbError("the inputs hold no records")
        return self.plan

    def begin(
        self,
        report: Callable[[int], None] = lambda records: None,
        start_pool: StartPool | None = None,
    ) -> None:
        """Claim the folder, and store the plan to run: that of an unfinished build, if it fits."""
        folder, settings = self.folder, self._settings
        with explaining(f"write to {folder.label}"):
            self.claim.take()
            lifecycle.check_output(folder, settings.options.overwrite)  # a rival may have finished
            stored = self._resumable()
            plan = stored or lifecycle.distinct(folder, self.make_plan(report, start_pool))
            self.plan = plan
            if settings.rewrite:
                check_endpoint(settings.rewrite, plan.name)
            if stored:
                done = count_finished(folder, plan)
                _log.info("Resuming: %s of %s units are done.", f"{done:,}", f"{len(plan.units):,}")
            lifecycle.begin(folder, plan, is_resumed=bool(stored))

    @property
    def handle(self) -> BuildHandle:
        name, token = self.plan.name, self.claim.token
        return BuildHandle(self.folder, name, token, VERSION, self._plugins, self.is_watched)

    def close(self) -> None:
        remove_copies(self._inputs.files)

    def _unpack(self) -> None:
        self._inputs = replace(self._inputs, files=with_large_unpacked(self._inputs.files))

    def _resumable(self) -> Plan | None:
        if (stored := stored_plan(self.folder)) is None:
            return None
        changed = changes(stored, self._terms)
        if not changed:
            self._unpack()
            return refreshed(stored, self._inputs, self._settings)
        if self._settings.options.overwrite:
            return None
        raise UsageError(
            f"{self.folder.label} holds an unfinished build that differs from this one: "
            f"{changed}. --overwrite discards it"
        )
