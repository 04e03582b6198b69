"""Feedback perturbations (EFP): a result says that something changed, and the agent adapts."""

from perturb.transforms.feedback.deprecate_parameter import DeprecateParameter
from perturb.transforms.feedback.deprecate_value import DeprecateValue
from perturb.transforms.feedback.fallback import DeprecateTool, ErrorFallback, NullFallback
from perturb.transforms.feedback.format_shift import FormatShift
from perturb.transforms.feedback.rejected_argument import RejectedArgument
from perturb.transforms.feedback.stale_write import StaleWrite

TRANSFORMS = (
    DeprecateTool,
    DeprecateValue,
    DeprecateParameter,
    RejectedArgument,
    StaleWrite,
    ErrorFallback,
    NullFallback,
    FormatShift,
)
