"""What a condition is given to set up one episode in the sandbox."""

from functools import cached_property
from random import Random

from msgspec.structs import replace

from perturb.pipeline.live.conditions.setup import Setup
from perturb.pipeline.sandbox.corpus import clean_run
from perturb.pipeline.sandbox.world import Sandbox
from perturb.schemas.model import Trajectory
from perturb.transforms.context import Level, default_context


class SandboxSetup(Setup):
    """It has the held-out wording and synonyms, and no others."""

    def __init__(self, sandbox: Sandbox, level: Level, rng: Random, wording: str = "") -> None:
        context = replace(default_context("test"), test_wording=wording)
        super().__init__(sandbox, level, rng, context)
        self.sandbox = sandbox

    @cached_property
    def clean(self) -> Trajectory:
        return clean_run(self.sandbox.task)
