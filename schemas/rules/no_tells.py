"""Rule 7: injected ids, JSON spacing and error envelopes look like the row's own."""

from collections.abc import Iterator

from perturb.schemas.analysis.results import result_style, spacing_of
from perturb.schemas.call_ids import counter_ids, id_shape
from perturb.schemas.rules.audit import Audit


def check(audit: Audit) -> Iterator[str]:
    own = [step.call.id for step in audit.source.steps]
    ids = [step.call.id for step in audit.row.steps]
    if ids != own[: len(ids)]:
        counted = counter_ids(own, len(ids))
        if counted is not None and ids != counted:
            yield "the call ids no longer count up as the source's do"
        elif counted is None and not set(map(id_shape, ids)) <= set(map(id_shape, own)):
            yield "an injected call id does not look like the row's own"
    if not audit.failed:
        return
    style = result_style(audit.source)
    real = [*audit.source.steps, *(s for s in audit.row.steps if s.answer not in audit.failed)]
    spacings = (spacing_of(step.result or "") for step in real)
    known = {(spacing.spaced, spacing.indent) for spacing in spacings if spacing}
    verbatim = {i for p in audit.labels if p.claims.verbatim for i in p.claims.failed}
    for index in sorted(audit.failed - verbatim):
        spacing = spacing_of(audit.row.messages[index].content)
        if known and spacing and (spacing.spaced, spacing.indent) not in known:
            yield f"message {index} spaces its JSON unlike the row's own results"
    errors = (i for p in audit.labels if p.claims.envelope for i in p.claims.failed)
    for index in errors:
        text = audit.row.messages[index].content
        if not text.startswith("{" if style.error_object else style.error_prefix or ""):
            yield f"the error in message {index} is wrapped unlike the row's own errors"
