"""NoisyAgent's four kinds of tool noise, on live calls. Each passes, so the task stays solvable."""

from typing import Any

from perturb.pipeline.live.conditions.setup import Arguments, use_of
from perturb.pipeline.live.environment import Condition, Environment
from perturb.schemas import jsontext
from perturb.schemas.analysis.evidence import argument_values
from perturb.schemas.analysis.references import occurs
from perturb.transforms.context import Situation
from perturb.transforms.language.slips import mistaken
from perturb.transforms.tool_noise.redundant_output import bury
from perturb.transforms.tool_noise.transient_failure import passing_fault
from perturb.transforms.tool_noise.truncated_output import can_cut, cut

_SHORTEST_KEY = 3


class _ToolNoise(Condition):
    """Strikes one of the calls that the task is expected to need, or the next that it can."""

    def __init__(self, inner: Environment, situation: Situation) -> None:
        super().__init__(inner)
        self._situation, self._struck, self.touched = situation, "", False
        self._spoilt: tuple[str, Arguments] | None = None
        # In a log, trouble with a call whose result was not needed would test nothing.
        self._needed = inner.task_facts.essential_tools if inner.task_facts.clean_run else None
        calls = inner.expected_calls if self._needed is None else len(self._needed)
        self._calls_to_spare = situation.rng.randrange(max(1, calls))

    def _spoil(self, name: str, arguments: Arguments, must_repeat: bool = True) -> None:
        """A log has no true answer to compare, so there the call must be made again."""
        self._spoilt, self.touched = (name, arguments), True
        if must_repeat and self.task_facts.clean_run:
            self.task_facts.owed["repeat"] = f"It did not call {name} again after a bad result."

    def _run(self, name: str, arguments: Arguments) -> str:
        result = self.pass_on(name, arguments)
        if self._spoilt == (name, arguments):
            self._spoilt, self.task_facts.is_misled = None, False
            self.task_facts.owed.pop("repeat", None)
        return result

    def _is_due(self, name: str) -> bool:
        if self._needed is not None and name not in self._needed:
            return False
        self._calls_to_spare -= 1
        return self._calls_to_spare < 0 and not self.touched


class Failing(_ToolNoise):
    """A call that is reported as failed has not run."""

    _errors: tuple[str, ...] = ()

    def call(self, name: str, arguments: Arguments) -> str:
        if self._is_due(name) and (use := use_of(self, name, arguments)).can_fail:
            failure, strikes = passing_fault(use, self._situation)
            self._errors = tuple(failure.result() for _ in range(strikes))
            self._struck = name
            self._spoil(name, arguments, must_repeat=use.reads)
        if name != self._struck or not self._errors:
            return self._run(name, arguments)
        error, self._errors = self._errors[0], self._errors[1:]
        return error


class Truncating(_ToolNoise):
    def call(self, name: str, arguments: Arguments) -> str:
        result = self._run(name, arguments)
        use = use_of(self, name, arguments, result)
        if not (self._is_due(name) and use.can_fail and can_cut(use)):
            return result
        self._spoil(name, arguments, must_repeat=False)  # what is left of it may be enough
        self.task_facts.is_misled = True
        return cut(result, self._situation)


class Misleading(_ToolNoise):
    """A read's result repeats another key than was asked for, and its other values differ too."""

    def call(self, name: str, arguments: Arguments) -> str:
        result = self._run(name, arguments)
        use = use_of(self, name, arguments, result)
        if not (self._is_due(name) and use.reads and use.succeeded):
            return result
        given = map(jsontext.scalar_text, argument_values(use.step))
        keys = (key for key in given if len(key) >= _SHORTEST_KEY and occurs(result, key))
        wanted = next(keys, "")
        got = mistaken(wanted, self._situation.rng, 4 - self._situation.level)
        if got == wanted:
            return result
        self._spoil(name, arguments)
        self.task_facts.is_misled = True
        return _as_if_about(got, result.replace(wanted, got), self._situation)


class Burying(_ToolNoise):
    """From the struck call on, that tool's results come amid logs and unrelated fields."""

    def call(self, name: str, arguments: Arguments) -> str:
        result = self.pass_on(name, arguments)
        use = use_of(self, name, arguments, result)
        if not ((self._is_due(name) or name == self._struck) and use.can_fail and use.succeeded):
            return result
        self.touched, self._struck = True, name
        return bury(use.steps, use.tool, self._situation)[0]


def _as_if_about(key: str, result: str, situation: Situation) -> str:
    """`result` with other figures and codes beside `key`, since any of them may be the answer."""

    def other(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: other(item) for name, item in value.items()}
        if isinstance(value, list):
            return [other(item) for item in value]
        if isinstance(value, str) and key not in value:
            # A status or a sentence would only look misspelt.
            is_code = " " not in value and not (value.isalpha() and value.islower())
            return mistaken(value, situation.rng) if is_code else value
        if type(value) not in (int, float) or jsontext.scalar_text(value) == key:
            return value
        return round(value + situation.rng.randint(1, 9), 6)

    parsed = jsontext.container(result)
    return result if parsed is None else situation.style.dumps(other(parsed), result)
