"""Memoises on immutable values that hold dicts, and so cannot be keys of an ordinary cache."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import TypeVar

_Owner = TypeVar("_Owner")
_Key = TypeVar("_Key", bound=Hashable)
_Result = TypeVar("_Result")


def cached_on_object(function: Callable[[_Owner], _Result]) -> Callable[[_Owner], _Result]:
    """Keep `function(owner)` in the owner's `__dict__`, for as long as the owner lives."""
    name = f"{function.__module__}.{function.__qualname__}"

    @wraps(function)
    def cached(owner: _Owner) -> _Result:
        store: dict[str, _Result] = owner.__dict__
        if name not in store:
            store[name] = function(owner)
        return store[name]

    return cached


def cached_by_key(function: Callable[[_Owner, _Key], _Result]) -> Callable[[_Owner, _Key], _Result]:
    """The same for `function(owner, key)`."""
    name = f"{function.__module__}.{function.__qualname__}"

    @wraps(function)
    def cached(owner: _Owner, key: _Key) -> _Result:
        store: dict[_Key, _Result] = owner.__dict__.setdefault(name, {})
        if key not in store:
            store[key] = function(owner, key)
        return store[key]

    return cached
