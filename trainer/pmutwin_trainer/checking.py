"""Hands what the processor cut to the simulator's twin. The two cannot import each other."""

import numpy as np
from pmutwin_core.frames import FrameBlock
from pmutwin_core.messages import Revision
from pmutwin_inference.processor import Evidence
from pmutwin_inference.revisions import with_twin
from pmutwin_inference.summary import Summaries
from pmutwin_simulator.estimation import Phasors
from pmutwin_simulator.twin import Measured, Twin

_SMEARED = 0.03


def steady_phasors(summary: Summaries, buses: tuple[int, ...], twin: Twin) -> Phasors:
    vm_pu, va_rad = summary.before[0]
    mean = FrameBlock(buses, np.zeros(1, np.int64), vm_pu[None], va_rad[None]).select(twin.grid.bus_numbers)
    frames = float(summary.scalar("quiet_frames")[0])
    errors = (float(summary.scalar(name)[0]) / frames**0.5 for name in ("vm_noise", "va_noise"))
    return Phasors(mean.vm_pu[0].astype(float), mean.va_rad[0].astype(float), *errors)


def check(twin: Twin, evidence: Evidence) -> tuple[Revision, FrameBlock]:
    """The twin's revision of an event that could be assessed, and the frames that the twin predicts."""
    summary, event, buses = evidence.summary, evidence.disturbance, twin.grid.bus_numbers
    assert summary is not None
    # Noise on the angles grows with their spread, so the quiet frames understate it after a fault.
    vm_noise, va_noise = float(summary.scalar("vm_noise")[0]), 3 * float(summary.scalar("va_noise")[0])
    smeared = abs(summary.scalar("smear")[0]) > _SMEARED + 4 * vm_noise
    before = steady_phasors(summary, event.rest.frames.buses, twin)
    finding, predicted = twin.check(
        Measured(
            before, event.during.select(buses), event.window.select(buses), event.period_ns, vm_noise, va_noise, smeared
        )
    )
    return with_twin(evidence.verdict, finding), predicted
