"""The built-in catalogue: what each real system prints (data/faults/README.md)."""

from functools import cache
from typing import Any, ClassVar, Literal

import msgspec
from msgspec import Struct

from perturb.data import ROOT, read_toml
from perturb.schemas.model import Split
from perturb.transforms.faults.model import Fault, Subject


class BuiltInFault(Fault, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`message` is the bare line that goes into another envelope. A call must hold `needs`."""

    message: str | None = None
    status: int | None = None
    needs: str = ""


class Notice(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    about: Subject
    results: tuple[str, ...]
    message: str | None = None
    status: int = 400
    reaction: ClassVar[Literal[""]] = ""
    cause: ClassVar[None] = None

    @property
    def name(self) -> str:
        return "deprecated" if self.about == "tool" else f"invalid_{self.about}"


class System(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str
    kind: Literal["service", "vendor", "database", "framework"] = "service"
    place: Literal["shell", "files"] | None = None  # for tools with no service behind them
    language: str = "en"
    held_out: bool = False
    fault: tuple[BuiltInFault, ...]
    notice: tuple[Notice, ...] = ()

    @property
    def speaks_json(self) -> bool:
        return self.fault[0].results[0].startswith(("{", "[{"))


@cache
def systems(split: Split, test_wording: str = "") -> tuple[System, ...]:
    if test_wording:  # one system, whose errors reach the agent as they are
        table = {key: _test_table(test_wording)[key] for key in ("fault", "notice")}
        return (msgspec.convert(table | {"name": test_wording, "kind": "framework"}, System),)
    names = sorted(path.stem for path in (ROOT / "faults" / "systems").glob("*.toml"))
    tables = ({"name": name, **read_toml(f"faults/systems/{name}.toml")} for name in names)
    found = (msgspec.convert(table, System) for table in tables)
    return tuple(system for system in found if system.held_out == (split == "test"))


def harmless_texts(test_wording: str = "") -> dict[str, list[str]]:
    """What looks like trouble in a good result."""
    if test_wording:
        return dict(_test_table(test_wording)["harmless"])
    return read_toml("faults/harmless.toml")


def _test_table(name: str) -> dict[str, Any]:
    return read_toml(f"faults/tests/{name}.toml")
