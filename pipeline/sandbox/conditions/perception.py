"""Tier 1: the tools do what they did, under other names."""

from perturb.pipeline.live.conditions.listings import Relisted
from perturb.pipeline.live.environment import Condition
from perturb.pipeline.sandbox.conditions.setup import SandboxSetup
from perturb.transforms.symbolic.rename_tools import RenameTools
from perturb.transforms.symbolic.semantic_trap import SemanticTrap


def renamed_tools(setup: SandboxSetup) -> Condition | None:
    row = setup.transformed(RenameTools, style="paper")
    is_whole = row and all(tool.origin for tool in row.tools)
    return Relisted(setup.sandbox, row.tools) if row and is_whole else None


def semantic_trap(setup: SandboxSetup) -> Condition | None:
    row = setup.transformed(SemanticTrap, style="paper")
    is_met = row and row.perturbations[0].claims.added[0] in setup.sandbox.essential_tools
    return Relisted(setup.sandbox, row.tools) if row and is_met else None
