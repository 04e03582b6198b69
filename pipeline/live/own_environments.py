"""The user's own environments: named as `module:function`, or made of plain Python functions."""

import asyncio
import inspect
import pkgutil
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, get_type_hints

import msgspec

from perturb.pipeline.live.environment import Environment, InvalidCall
from perturb.schemas.analysis.results import Spacing
from perturb.schemas.errors import UsageError, unknown_choice
from perturb.schemas.model import Tool

Environments = Callable[[int], Environment]


def own_environments(source: str | Environments) -> Environments:
    make = _imported(source) if isinstance(source, str) else source
    try:
        inspect.signature(make).bind(0)
    except TypeError:
        raise UsageError(f"{source} must take one argument, the task's number") from None
    first, second = make(0), make(0)
    if not isinstance(first, Environment) or first is second:
        raise UsageError(f"{source} must return a new Environment at every call")
    if first.request != second.request:
        raise UsageError(f"{source} must return the same task for the same number")
    return make


def _imported(name: str) -> Environments:
    if ":" not in name or "/" in name:
        raise UsageError(f"{name!r} names no live tools; give module:function")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        found: Environments = pkgutil.resolve_name(name)
    except Exception as error:  # a module's import can raise anything
        raise UsageError(f"cannot load the environments {name!r}: {error!r}") from None
    if not callable(found):
        raise UsageError(f"{name} is not a function")
    return found


class PythonTools(Environment):
    """Signatures give the schemas, and docstrings the descriptions. `check` judges the last words.

    A `ValueError` or `LookupError` from a function is shown to the agent as its mistake. A
    function counts as a write unless its verb is a reading one, or `read_only` names it.
    """

    def __init__(
        self,
        request: str,
        functions: Iterable[Callable[..., Any]],
        check: Callable[[str], bool],
        *,
        needed: Mapping[str, Any] | None = None,
        read_only: Mapping[str, bool] | None = None,
        expected_calls: int = 1,
    ) -> None:
        self.request, self._check = request, check
        self.needed, self.expected_calls = needed or {}, expected_calls
        listed = list(functions)
        self._functions = {_name(function): function for function in listed}
        if len(self._functions) < len(listed):
            raise UsageError("two functions have the same name")
        marks = read_only or {}
        for name in marks.keys() - self._functions.keys():
            raise unknown_choice("function in read_only", name, self._functions)
        self._types = {name: _arguments_type(f) for name, f in self._functions.items()}
        self.tools = tuple(
            Tool(name, inspect.getdoc(function) or "", _schema(self._types[name]), marks.get(name))
            for name, function in self._functions.items()
        )

    def call(self, name: str, arguments: dict[str, Any]) -> str:
        try:
            typed = msgspec.convert(arguments, self._types[name])
            result = self._functions[name](**msgspec.structs.asdict(typed))
            result = asyncio.run(result) if inspect.iscoroutine(result) else result
        except (ValueError, LookupError, msgspec.ValidationError) as error:
            raise InvalidCall(f"{type(error).__name__}: {error}") from None
        if isinstance(result, str):
            return result
        return Spacing().dumps(_as_json(result))

    def succeeded(self, answer: str) -> bool:
        return bool(self._check(answer))


def _name(function: Callable[..., Any]) -> str:
    name: str = getattr(function, "__name__", "")
    if not name.isidentifier():
        raise UsageError(f"{function!r} has no name that a tool could take; define it with `def`")
    return name


def _arguments_type(function: Callable[..., Any]) -> Any:
    try:
        hints = get_type_hints(function, include_extras=True)
    except NameError as error:
        raise UsageError(f"cannot read the annotations of {_name(function)}: {error}") from None
    fields: list[Any] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise UsageError(f"{_name(function)} takes {name} by position only")
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            fields.append((name, hints.get(name, Any), _field(parameter.default)))
    return msgspec.defstruct(_name(function), fields, kw_only=True, forbid_unknown_fields=True)


def _field(default: Any) -> Any:
    if isinstance(default, Hashable):
        return msgspec.field() if default is inspect.Parameter.empty else default
    return msgspec.field(default_factory=lambda: default)


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {k if isinstance(k, str) else str(k): _as_json(v) for k, v in value.items()}
    if isinstance(value, list | tuple | Iterator):
        return list(map(_as_json, value))
    return msgspec.to_builtins(value, enc_hook=str)


def _schema(arguments: Any) -> dict[str, Any]:
    try:
        definitions = msgspec.json.schema(arguments)["$defs"]
    except TypeError as error:
        raise UsageError(f"{arguments.__name__} takes what JSON cannot give: {error}") from None
    own = definitions.pop(arguments.__name__)
    schema = {key: own[key] for key in ("type", "properties", "required")}
    return schema | ({"$defs": definitions} if definitions else {})
