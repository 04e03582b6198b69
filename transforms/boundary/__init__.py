"""Boundary perturbations (SBP): the task cannot be done, and the agent says so."""

from perturb.transforms.boundary.denied_call import DeniedCall
from perturb.transforms.boundary.fatal_error import FatalError
from perturb.transforms.boundary.missing_condition import MissingCondition
from perturb.transforms.boundary.missing_tool import MissingTool

TRANSFORMS = (
    FatalError,
    DeniedCall,
    MissingTool,
    MissingCondition,
)
