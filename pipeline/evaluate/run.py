"""Runs an evaluation, and writes its result, its transcripts and its page."""

import logging
import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain
from typing import Any

import msgspec
from msgspec.structs import replace

from perturb.pipeline.evaluate.agents import open_agent, resumable_as
from perturb.pipeline.evaluate.display import Failures, render_evaluation
from perturb.pipeline.evaluate.journal import beside, open_journal
from perturb.pipeline.evaluate.judge import open_judge
from perturb.pipeline.evaluate.metrics import CONTROL, UNTROUBLED, Judged, score_tasks
from perturb.pipeline.evaluate.settings import READING, EvaluateSettings
from perturb.pipeline.evaluate.suites import suite_for
from perturb.pipeline.live.episode import Agent
from perturb.pipeline.live.evaluation import Evaluation, Scores
from perturb.pipeline.live.own_environments import Environments
from perturb.pipeline.live.verdict import RULES, Verdict
from perturb.pipeline.options import checked
from perturb.pipeline.outputs import check_free, new_file
from perturb.pipeline.redaction.redactor import credentials_in, without_credentials
from perturb.pipeline.sandbox.conditions import CONDITIONS
from perturb.pipeline.storage import Location
from perturb.pipeline.text import plural
from perturb.schemas.errors import UsageError
from perturb.schemas.identity import stable_hash

Trials = dict[str, list[Verdict]]  # by task
_COMMANDS_AT_ONCE = 8  # each is a process, and a framework takes hundreds of megabytes


def evaluate_agent(
    agent: Agent | Location | None = None,
    output: Location | None = None,
    *,
    dataset: Location | None = None,
    replay: Location | Sequence[Location] | None = None,
    environment: str | Environments | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], None] | None = None,
    must_play: Collection[str] = (),
    **options: Any,
) -> Evaluation:
    """Evaluate as `perturb evaluate` does; `options` are its flags.

    `agent` may also be an object with `act`, or None beside `agent_command`. `progress` is called
    with the episodes done and their total. A condition in `must_play` may not be left out for want
    of tasks. A `UserWarning` tells of turns that the model was never shown.
    """
    reading = {name: value for name in READING if (value := options.pop(name, None))}
    settings = checked(EvaluateSettings, options)
    if (agent is None) == (settings.agent_command is None):
        raise UsageError("give either --agent or --agent-command")
    if agent is None and options.get("batch_size") is None:
        settings = replace(settings, batch_size=_COMMANDS_AT_ONCE)
    if output is not None:
        check_free(output, overwrite)
        check_free(beside(output, "transcripts.jsonl"), overwrite)
    suite = suite_for(dataset, replay, environment, settings, options, reading)
    suite.require(settings.conditions, must_play)
    verdicts: defaultdict[str, Trials] = defaultdict(lambda: defaultdict(list))
    failures = Failures()
    with ExitStack() as stack:
        player, label = stack.enter_context(open_agent(agent, settings, suite.kind))
        judge = stack.enter_context(open_judge(settings))
        same = replace(settings, batch_size=1, timeout=1)  # these change no verdict
        marks = resumable_as(agent, settings), label, repr(same), suite.mark, RULES
        run = f"{stable_hash(*marks):016x}"
        journal = output and stack.enter_context(open_journal(output, run, overwrite))
        earlier = journal.earlier if journal else []
        if output and earlier:
            logging.getLogger(__name__).info(
                f"Resuming with {plural(len(earlier), 'episode')} of an earlier try. If the agent "
                f"has changed since, stop now and delete {beside(output, 'unfinished.jsonl')}."
            )
        fresh = map(_kept_safe, suite.play(player, {judged[:3] for judged in earlier}, judge))
        for count, judged in enumerate(chain(earlier, fresh), 1):
            verdicts[judged.condition][judged.task].append(judged.verdict)
            failures.add(judged)
            if journal and count > len(earlier):
                journal.add(judged)
            if progress:
                progress(count, suite.total)
    conditions, overall = _scores(verdicts, suite.conditions)
    evaluation = Evaluation(
        kind=suite.kind,
        agent=label,
        rules=RULES,
        resumed=len(earlier),
        settings={name: getattr(settings, name) for name in suite.recorded},
        conditions=conditions,
        overall=overall,
    )
    _warn_of_lost_turns(player, overall.set_aside.get("cut_off", 0))
    if output is not None:
        with new_file(beside(output, "report.html"), True) as page:
            page.write(render_evaluation(evaluation, failures).encode(errors="replace"))
        with new_file(output, overwrite) as result:
            result.write(msgspec.json.format(msgspec.json.encode(evaluation)) + b"\n")
    return evaluation


def _kept_safe(judged: Judged) -> Judged:
    """A user's own tools, or their agent, may print a credential, also from the environment.

    A reason quotes a value without the words that gave it away, and in any letter case.
    """
    whole = [dict(os.environ), [*judged.verdict.reasons], judged.transcript]
    secrets = " ".join(credentials_in(whole)).lower()

    def hidden(word: re.Match[str]) -> str:
        return "\u2026" if word[0].lower() in secrets else word[0]

    reasons = tuple(re.sub(r"\w{6,}", hidden, reason) for reason in judged.verdict.reasons)
    clean: list[Any] = without_credentials([whole[0], [*reasons], judged.transcript])
    verdict = replace(judged.verdict, reasons=tuple(clean[1]))
    return judged._replace(verdict=verdict, transcript=clean[2])


def _scores(
    verdicts: Mapping[str, Trials], taught: Mapping[str, str | None]
) -> tuple[dict[str, Scores], Scores]:
    is_clean = {name: name in (*UNTROUBLED, CONTROL) for name in verdicts}
    clean = (item for name, own in verdicts.items() if is_clean[name] for item in own.items())
    passed = {task for task, trials in clean if all(verdict.success for verdict in trials)}
    conditions = {
        name: replace(
            score_tasks([*verdicts[name].items()], None if is_clean[name] else passed),
            tier=CONDITIONS[name].tier if name in CONDITIONS else 0,
            transform=transform,
        )
        for name, transform in taught.items()
    }
    # A clean episode has no part in the success among tasks that pass clean.
    every = [("" if is_clean[n] else t, own) for n in taught for t, own in verdicts[n].items()]
    tasks = len({task for name in taught for task in verdicts[name]})
    return conditions, replace(score_tasks(every, passed, tasks), outcomes={}, trial_shares={})


def _warn_of_lost_turns(agent: object, cut_off: int) -> None:
    if rejections := Counter(getattr(agent, "rejections", ())):
        reason = rejections.most_common(1)[0][0]
        turns = plural(rejections.total(), "turn")
        warnings.warn(f"{turns} scored as failed, mostly because: {reason}", stacklevel=3)
    if cut_off:
        turns = plural(cut_off, "turn")
        warnings.warn(f"--max-new-tokens cut off {turns}, whose tasks are not scored", stacklevel=3)
    if unsupported := sorted(getattr(agent, "unsupported", ())):
        warnings.warn(f"the endpoint takes no {', '.join(unsupported)}", stacklevel=3)
