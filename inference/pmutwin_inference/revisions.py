"""How later answers amend a verdict."""

from typing import Any, Literal

import msgspec
from pmutwin_core.messages import Answer, Revision, TwinCheck, Verdict

# The twin's CCT is trusted to within this, plus so many seconds for each unit of misfit and of noise.
_TWIN_ERROR_S, _PER_MISFIT_PU, _PER_NOISE_PU = 0.001, 3.0, 0.3


def revise(verdict: Verdict, answer: Answer, basis: Literal["frames", "twin"], **changes: Any) -> Revision:
    """The margin never contradicts the answer: a grid that held cannot have had a shorter CCT, nor the reverse."""
    fields: dict[str, Any] = msgspec.structs.asdict(verdict) | changes | {"verdict": answer, "basis": basis}
    if answer in ("stable", "unstable") and fields["margin_s"] is not None:
        shift_s = max(-fields["margin_s"], 0) if answer == "stable" else min(-fields["margin_s"], 0)
        fields["margin_s"], fields["cct_s"] = fields["margin_s"] + shift_s, round(fields["cct_s"] + shift_s, 4)
        fields["cct_low_s"] = min(fields["cct_low_s"], fields["cct_s"])
    return Revision(**fields)


def twin_is_sure(verdict: Verdict, check: TwinCheck) -> bool:
    noise_pu = 0 if verdict.snr_db is None else 10 ** (-verdict.snr_db / 20)
    error_s = _TWIN_ERROR_S + _PER_MISFIT_PU * check.misfit_pu + _PER_NOISE_PU * noise_pu
    return check.matched and (check.margin_s is None or abs(check.margin_s) > error_s)


def with_twin(verdict: Verdict, check: TwinCheck) -> Revision:
    """A twin that does not match, or whose margin is within its own error, does not overrule the network."""
    if not check.matched:
        return revise(verdict, verdict.verdict, "twin", twin=check, reason="the twin does not match the frames")
    answer: Answer = ("stable" if check.stable else "unstable") if twin_is_sure(verdict, check) else verdict.verdict
    times = {} if check.cct_s is None else {"cct_s": check.cct_s, "margin_s": check.margin_s}
    if times and verdict.cct_low_s is not None:
        times["cct_low_s"] = min(verdict.cct_low_s, check.cct_s or 0)
    return revise(verdict, answer, "twin", twin=check, reason="re-simulated by the twin", **times)


def settle(latest: Verdict, revision: Revision) -> Revision:
    """Both answers as one, in either order: the twin gives the CCT, and the outcome too where it is sure."""
    if not isinstance(latest, Revision) or latest.basis == revision.basis:
        return revision
    seen, twin = (latest, revision) if latest.basis == "frames" else (revision, latest)
    if twin.twin and twin_is_sure(twin, twin.twin):
        return msgspec.structs.replace(twin, basis=revision.basis)
    return revise(twin, seen.verdict, revision.basis, decided_ns=seen.decided_ns, reason=seen.reason)
