"""How plain text spells tools, calls, results and reasoning, in whichever layout.

To add one, write a file with `matches` and `lift`, and list it below. `kimi.py` is a short example.
The files that are not listed hold what markups share.
"""

from perturb.schemas.dialects.base import Markup
from perturb.schemas.dialects.markups import (
    function_tags,
    glaive,
    harmony,
    hermes,
    kimi,
    react,
    toolace,
    wrapped,
)

MARKUPS = (
    Markup("hermes", hermes.matches, hermes.lift),
    Markup("swe-smith", function_tags.matches, function_tags.lift),
    Markup("glaive", glaive.matches, glaive.lift),
    Markup("toolace", toolace.matches, toolace.lift),
    Markup("kimi", kimi.matches, kimi.lift),
    Markup("harmony", harmony.matches, harmony.lift),
    Markup("react", react.matches, react.lift),
    Markup("wrapped", wrapped.matches, wrapped.lift),
)
