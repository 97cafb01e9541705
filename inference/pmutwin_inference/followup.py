"""Watches the swings after a verdict until they show how the event ends."""

import numpy as np
from pmutwin_core.frames import NS, FrameBlock
from pmutwin_core.messages import Revision, Verdict

from pmutwin_inference.detector import Disturbance
from pmutwin_inference.model import Model
from pmutwin_inference.revisions import revise
from pmutwin_inference.swings import HORIZON_STRIDES, STRIDE_NS, Swings

# The logits at which the swings decide. To contradict a confident verdict they must leave no doubt.
_STABLE, _UNSTABLE, _SURELY_UNSTABLE = -6.5, 4.0, 8.0


class FollowUp:
    def __init__(self, model: Model, verdict: Verdict, before: np.ndarray, disturbance: Disturbance) -> None:
        self._model, self._verdict, self._start_ns = model, verdict, int(disturbance.after.time_ns[0])
        self._swings, self._unread = Swings(self._start_ns, before, disturbance.rest.vm_noise), [disturbance.after]

    def feed(self, frames: FrameBlock) -> Revision | None:
        frames, self._unread = FrameBlock.join([*self._unread, frames]) if self._unread else frames, []
        if not (completed := self._swings.feed(frames)):
            return None
        features, time_ns = completed
        logits, first = self._model.run("swing", features)[:, 0], self._verdict.first_verdict
        last = time_ns - self._start_ns >= (HORIZON_STRIDES - 0.5) * STRIDE_NS
        stable = (logits < _STABLE) & (last | (first != "unstable"))
        unstable = logits > (_SURELY_UNSTABLE if first == "stable" else _UNSTABLE)
        for k in np.flatnonzero(stable | unstable | (last & (first == "uncertain") & np.isfinite(logits))):
            reason = f"seen in {(time_ns[k] - self._start_ns) / NS:.1f} s of swings"
            return revise(
                self._verdict,
                "unstable" if logits[k] > 0 else "stable",
                "frames",
                decided_ns=int(time_ns[k]),
                reason=reason,
            )
        return None
