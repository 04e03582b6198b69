"""One HTML page with the conditions and some failed transcripts."""

from collections import defaultdict
from typing import Any

from perturb.pipeline.evaluate.layout import remarks
from perturb.pipeline.evaluate.metrics import Judged
from perturb.pipeline.live.evaluation import Evaluation
from perturb.pipeline.pages import frame, page_environment
from perturb.schemas import jsontext

_SHOWN_A_CONDITION = 8


class Failures:
    """The first few of each condition."""

    def __init__(self) -> None:
        self.kept: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)

    def add(self, judged: Judged) -> None:
        name, task, _, verdict, transcript = judged
        if not verdict.success and len(self.kept[name]) < _SHOWN_A_CONDITION:
            turns = transcript.get("messages") or [transcript["before"], transcript["turn"]]
            shown = {"task": task, "verdict": verdict, "expected": transcript["expected"]}
            self.kept[name].append(shown | {"turns": turns})


def render_evaluation(evaluation: Evaluation, failures: Failures) -> str:
    environment = page_environment()
    environment.filters["json"] = jsontext.dumps
    template = environment.get_template("evaluation.html")
    notes = [*remarks(evaluation)]
    return template.render(**frame(), result=evaluation, failures=failures.kept, remarks=notes)
