"""LangSmith: runs, listed or nested under `child_runs`."""

from perturb.schemas.dialects.base import Record, dig, first_present
from perturb.schemas.dialects.traces.base import Operation, fields_of, known


def trace_of(run: Record) -> str | None:
    if "run_type" not in run or not ("inputs" in run or "dotted_order" in run):
        return None
    root = str(run.get("dotted_order") or "").partition(".")[0].partition("Z")[2]
    return str(run.get("trace_id") or root)


def read(run: Record) -> Operation:
    kind, extra = str(run.get("run_type")).lower(), fields_of(run.get("extra"))
    labels = fields_of(extra.get("metadata"))
    operation = Operation(
        id=str(run.get("id")),
        parent=str(run.get("parent_run_id") or ""),
        start=run.get("start_time") or str(run.get("dotted_order") or "").rpartition(".")[2],
        failed=bool(run.get("error")) or run.get("status") == "error",
        metadata=known(
            scores={
                name: dig(one, "avg") for name, one in fields_of(run.get("feedback_stats")).items()
            },
            model=labels.get("ls_model_name"),
            session_id=first_present(labels, "thread_id", "session_id", "conversation_id"),
        ),
    )
    if kind == "tool":
        operation.kind, operation.name = "tool", str(run.get("name"))
        outputs = run.get("outputs")
        operation.request, operation.response = run.get("inputs"), dig(outputs, "output") or outputs
    elif kind in ("llm", "chat_model"):
        operation.kind = "model"
        operation.request, operation.response = run.get("inputs"), run.get("outputs")
        parameters = fields_of(extra.get("invocation_params"))
        listed = first_present(parameters, "tools", "functions")
        operation.tools = listed or dig(extra, "options", "tools")
    elif messages := fields_of(run.get("outputs")).get("messages"):  # a graph's final state
        operation.kind, operation.request = "agent", messages
    return operation
