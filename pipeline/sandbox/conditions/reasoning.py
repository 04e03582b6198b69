"""Tier 3: the rules change, and only the documentation says so."""

from typing import Any

from msgspec.structs import replace

from perturb.pipeline.live.conditions.listings import Relisted
from perturb.pipeline.live.environment import Condition, Environment
from perturb.pipeline.sandbox.conditions.setup import SandboxSetup
from perturb.pipeline.sandbox.domain import KEYS, inverted
from perturb.pipeline.sandbox.world import Sandbox
from perturb.schemas import jsontext
from perturb.schemas.model import Trajectory
from perturb.transforms.reasoning.shortcut_tool import ShortcutTool

_FACTORS = (0.1, 0.25, 0.4)


class _Composite(Relisted):
    def __init__(self, sandbox: Sandbox, row: Trajectory) -> None:
        super().__init__(sandbox, row.tools)
        claims = row.perturbations[0].claims
        self._name = claims.tool
        self._parts = [row.tools_by_name[name] for name in claims.merged]

    def call(self, name: str, arguments: dict[str, Any]) -> str:
        if name != self._name:
            return super().call(name, arguments)
        both = {}
        for tool in self._parts:
            taken = {key: arguments[key] for key in tool.properties}
            result = jsontext.loads(self.pass_on(tool.name, taken))
            both[[*result][-1]] = result
            arguments = arguments | result
        return jsontext.dumps(both)


def rule_shift(setup: SandboxSetup) -> Condition | None:
    """The documented share of the full price changes, and the prices with it."""
    usual = setup.sandbox
    if usual.task.target != "full":
        return None
    factors = iter(setup.rng.sample(_FACTORS, 2))
    links = [replace(link, factor=next(factors)) if link.factor else link for link in usual.links]
    return as_condition(Sandbox(usual.task, links=links))


def shortcut_tool(setup: SandboxSetup) -> Condition | None:
    row = setup.transformed(ShortcutTool) if len(setup.sandbox.task.known) == 1 else None
    return _Composite(setup.sandbox, row) if row else None


def logic_inversion(setup: SandboxSetup) -> Condition | None:
    usual = setup.sandbox
    if not any(link.target in KEYS for link in usual.plan):
        return None
    return as_condition(Sandbox(usual.task, links=inverted(usual.links)))


def as_condition(sandbox: Environment) -> Condition:
    """A changed world touches its task from the first token on."""
    return Relisted(sandbox, sandbox.tools)
