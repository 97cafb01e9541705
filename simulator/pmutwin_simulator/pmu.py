"""What PMUs report of a simulated fault: sampling, the measuring filter, and noise."""

from dataclasses import dataclass

import numpy as np
from pmutwin_core.errors import require_between
from pmutwin_core.frames import NS, FrameBlock, about_reference, window_frames, wrap
from pmutwin_core.impairments import FilterClass

from pmutwin_simulator.grid import Grid
from pmutwin_simulator.trials import Engine, Sampling, Traces, Trials

DEFAULT_RATE_HZ = 100.0


def filter_weights(kind: FilterClass, rate_hz: float, grid_hz: float, offset_s: np.ndarray) -> np.ndarray:
    """The impulse response of IEEE C37.118.1's reference filter (annex C), not normalised.

    The standard tabulates class M's cut-off and length for each rate; these ratios follow its table.
    """
    if kind == "P":
        return np.maximum(1 - abs(offset_s) * grid_hz, 0)
    frames = offset_s * rate_hz
    return np.sinc(4 * 0.14 * frames) * (0.54 + 0.46 * np.cos(np.pi * frames / 5)) * (abs(frames) <= 5)


def _step_error(kind: FilterClass, rate_hz: float, grid_hz: float, since_s: np.ndarray) -> np.ndarray:
    """The filter's response to a unit step, less the step. Its delay is compensated, as a PMU's is."""
    reach_s = 1 / grid_hz if kind == "P" else 5 / rate_hz
    offset_s = np.linspace(-reach_s, reach_s, 401)
    weights = filter_weights(kind, rate_hz, grid_hz, offset_s)
    response = (np.cumsum(weights) - weights / 2) / weights.sum()
    return (np.interp(since_s, offset_s, response, 0, 1) - (since_s > -1e-9)).astype(np.float32)


def add_noise(
    vm_pu: np.ndarray, va_rad: np.ndarray, snr_db: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """White noise on (frames, buses) values, with σ = RMS × 10^(−SNR/20) in each frame.

    The angles' RMS is taken about their common reference, so that a rotation of them all changes nothing.
    """
    valid = np.isfinite(vm_pu + va_rad)
    vm, relative = np.where(valid, vm_pu, 0), np.where(valid, about_reference(vm_pu, va_rad), 0)
    gain = np.float32(10 ** (-snr_db / 20)) / np.sqrt(np.maximum(valid.sum(axis=1), 1), dtype=np.float32)
    noise = random.standard_normal((len(vm), 2, vm.shape[1]), np.float32)
    vm_sigma, va_sigma = ((gain * np.sqrt(np.einsum("fb,fb->f", x, x)))[:, None] for x in (vm, relative))
    return vm_pu + vm_sigma * noise[:, 0], wrap(va_rad + va_sigma * noise[:, 1])


def polar_windows(
    vm_pu: np.ndarray, va_rad: np.ndarray, snr_db: float | None, random: np.random.Generator
) -> np.ndarray:
    """(faults, frames, buses) values as (faults, frames, 2, buses), with the angles about each frame's reference."""
    shape = vm_pu.shape
    vm_pu, va_rad = vm_pu.reshape(-1, shape[2]), va_rad.reshape(-1, shape[2])
    if snr_db is not None:
        vm_pu, va_rad = add_noise(vm_pu, va_rad, snr_db, random)
    return np.stack([vm_pu, about_reference(vm_pu, va_rad)], axis=1).reshape(*shape[:2], 2, shape[2])


def windows_after_clearing(grid: Grid, engine: Engine, trials: Trials, lag: np.ndarray) -> np.ndarray:
    """(trials, frames, buses) complex: five cycles at 100 Hz, from `lag` of a frame after the true clearing."""
    frames = np.full(len(trials), window_frames(DEFAULT_RATE_HZ, grid.frequency_hz))
    return engine.trace(
        trials, Sampling(DEFAULT_RATE_HZ, trials.duration_s + lag / DEFAULT_RATE_HZ, frames), 0
    ).voltage_pu


@dataclass(frozen=True, slots=True)
class Recorder:
    """Records from `before_s` ahead of each fault until `after_s` past its clearing."""

    rate_hz: float = DEFAULT_RATE_HZ
    before_s: float = 0.5
    after_s: float = 0.2
    filter: FilterClass | None = None

    def __post_init__(self) -> None:
        require_between("The frame rate (Hz)", self.rate_hz, 10, 1000)

    @property
    def quiet_frames(self) -> int:
        return round(self.before_s * self.rate_hz)

    def onset_s(self, phase: np.ndarray) -> np.ndarray:
        """When each fault starts. `phase` is the part of a frame interval from then to the next frame."""
        return (self.quiet_frames - phase) / self.rate_hz

    def record(
        self, grid: Grid, engine: Engine, trials: Trials, phase: np.ndarray, horizon_s: float = 0.0
    ) -> tuple[list[FrameBlock], Traces]:
        """Noise-free frames for each trial, timed from zero, and the traces behind them."""
        rate_hz, quiet = self.rate_hz, self.quiet_frames
        counts = np.floor((trials.duration_s + self.after_s) * rate_hz - phase + 1e-6).astype(int) + 1
        traces = engine.trace(trials, Sampling(rate_hz, phase / rate_hz, counts), horizon_s)
        time_ns = np.rint(np.arange(quiet + counts.max()) * (NS / rate_hz)).astype(np.int64)
        early = min(quiet, 6)  # a filter shows the fault a few frames before it starts
        blocks, buses = [], grid.bus_numbers
        for k, (prefault, count) in enumerate(zip(trials.prefault_pu, counts, strict=True)):
            voltage = np.concatenate([np.tile(prefault, (early + 1, 1)), traces.voltage_pu[k, :count]])
            if self.filter:
                # Between switchings the phasors change too slowly for the filter to alter them.
                since_s = (np.arange(-early - 1, count) + phase[k])[:, None] / rate_hz - [0, trials.duration_s[k]]
                voltage += _step_error(self.filter, rate_hz, grid.frequency_hz, since_s) @ traces.jumps_pu[k]
            rows = np.maximum(np.arange(early + 1 - quiet, len(voltage)), 0)
            blocks.append(FrameBlock(buses, time_ns[: quiet + count], abs(voltage)[rows], np.angle(voltage)[rows]))
        return blocks, traces
