"""The explained disagreements. A rule names one judge, the cases in which it departs from the operator's
text or the text allows both answers, and why. docs/operator-notes.md has those that a user can meet.

No rule excuses a crash, a refusal, or a difference between two of onnxd's own runs."""

from differential.rules import of_onnx_runtime, of_reference  # noqa: F401 (they register the rules)
from differential.rules.dispute import RULES, Dispute


def explanation(judge, case, own, theirs):
    if own.refusal:
        return None
    dispute = Dispute(case, own.outputs, theirs.outputs)
    return next(
        (r for r in RULES if r.judge == judge and case.title in r.titles and r.applies(dispute)), None
    )
