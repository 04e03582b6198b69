"""What an evaluation found, as stored in its JSON file (docs/guides/evaluating.md)."""

import json
import os
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from perturb.pipeline.storage import Location, explaining, open_file
from perturb.schemas.errors import PerturbError, UsageError

FORMAT_VERSION = 1
Kind = Literal["sandbox", "dataset", "replay", "environment"]
Share = Annotated[float, Meta(ge=0, le=1)]


class Scores(Struct, frozen=True, kw_only=True):
    """A metric is None where no task has it. `intervals` holds each one's 95% interval.

    `tier` is the paper's, 1 to 4, or 0 for a condition outside the paper. `transform` names the
    transform that teaches the condition, if one does.
    """

    success: Share
    tasks: Annotated[int, Meta(ge=0)] = 0
    tier: int = 0
    transform: str | None = None
    success_if_clean: Share | None = None
    all_trials: Share | None = None
    unchecked: int = 0
    accuracy: Share | None = None
    tool_error_rate: Share | None = None
    exploration: Share | None = None
    chain_length: float | None = None
    refusal_rate: Share | None = None
    false_refusals: Share | None = None
    fabricated_answers: Share | None = None
    touched: Share | None = None
    off_log: Share | None = None
    set_aside: dict[str, int] = field(default_factory=dict)
    success_by_level: dict[str, Share] = field(default_factory=dict)
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    trial_shares: dict[str, Share] = field(default_factory=dict)
    outcomes: dict[str, bool | None] = field(default_factory=dict)


class Evaluation(Struct, frozen=True, kw_only=True):
    """`kind` says what was played, and `rules` which release's verdicts it holds.

    `resumed` counts the episodes that an earlier try had played.
    """

    format_version: int = FORMAT_VERSION
    kind: Kind = "sandbox"
    agent: str = ""
    rules: int = 1
    resumed: int = 0
    settings: dict[str, Any] = field(default_factory=dict)
    conditions: dict[str, Scores]
    overall: Scores | None = None


def read_evaluation(path: Location) -> Evaluation:
    try:
        with explaining(f"read {path}"), open_file(os.fspath(path)) as file:
            raw = file.read()
    except PerturbError as error:
        raise UsageError(str(error)) from None
    try:
        text = raw.decode(json.detect_encoding(raw))
        evaluation = msgspec.json.decode(text, type=Evaluation)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{path} is no result of `perturb evaluate`: {error}") from None
    if evaluation.format_version != FORMAT_VERSION:
        raise UsageError(
            f"{path} has format_version {evaluation.format_version}; this release reads 1"
        )
    return evaluation
