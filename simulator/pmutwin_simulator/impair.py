"""Makes a stream of frames worse, in seeded ways that do not depend on how it is split into blocks."""

import numpy as np
from pmutwin_core.frames import NS, FrameBlock
from pmutwin_core.impairments import CLEAN, Impairments

from pmutwin_simulator.pmu import add_noise, filter_weights

SPIKE_PU = 0.5
_FILTER_REACH = 5


class Impairer:
    """A filter, a delay and reordering hold frames back; `flush` gives what is left when the stream ends."""

    def __init__(self, settings: Impairments, grid_hz: float = 60.0, random: np.random.Generator | None = None) -> None:
        self.settings, self._grid_hz = settings, grid_hz
        self._noise, self._chances = (random or np.random.default_rng(settings.seed)).spawn(2)
        self._idle = settings.without("seed") == CLEAN
        self._frozen: FrameBlock | None = None
        self._history: FrameBlock | None = None
        self._weights: np.ndarray | None = None
        self._waiting: FrameBlock | None = None
        self._due_ns = np.zeros(0, np.int64)

    def whole(self, block: FrameBlock) -> FrameBlock:
        return FrameBlock.join([self.feed(block), *self.flush()])

    def feed(self, block: FrameBlock) -> FrameBlock:
        if self._idle:
            return block
        return self._damage(self._filter(block) if self.settings.filter else block)

    def flush(self) -> list[FrameBlock]:
        left = []
        if self._history is not None and self._weights is not None:
            tail = self._history[np.full(len(self._weights) // 2, -1)]
            left.append(self.feed(tail))
        if self._waiting is not None:
            left.append(self._waiting)
        self._history = self._waiting = None
        self._due_ns = self._due_ns[:0]
        return left

    def _filter(self, block: FrameBlock) -> FrameBlock:
        """The class's filter, applied to frames that are already sampled, with its delay compensated."""
        frames = block if self._history is None else FrameBlock.join([self._history, block])
        if self._weights is None:
            if len(frames) < 2:
                self._history = frames
                return frames[:0]
            assert self.settings.filter
            rate_hz = NS / max(int(frames.time_ns[1] - frames.time_ns[0]), 1)
            offsets_s = np.arange(-_FILTER_REACH, _FILTER_REACH + 1) / rate_hz
            weights = np.trim_zeros(filter_weights(self.settings.filter, rate_hz, self._grid_hz, offsets_s))
            self._weights = (weights / weights.sum()).astype(np.float32)
            frames = frames[np.append(np.zeros(len(weights) // 2, int), np.arange(len(frames)))]
        taps = len(self._weights)
        count = max(len(frames) - taps + 1, 0)
        phasors = frames.vm_pu * np.exp(1j * frames.va_rad)
        smooth = np.sum([weight * phasors[k : k + count] for k, weight in enumerate(self._weights)], axis=0)
        self._history = frames[count:]
        return FrameBlock(block.buses, frames.time_ns[taps // 2 :][:count], abs(smooth), np.angle(smooth))

    def _columns(self, block: FrameBlock, buses: tuple[int, ...]) -> list[int]:
        return [k for k, bus in enumerate(block.buses) if bus in buses]

    def _damage(self, block: FrameBlock) -> FrameBlock:
        settings, vm, va = self.settings, block.vm_pu, block.va_rad
        if not len(block):
            return block
        if settings.snr_db is not None:
            vm, va = add_noise(vm, va, settings.snr_db, self._noise)
        dropped, spiked, repeated, late, where = self._chances.random((len(block), 5)).T
        if settings.spikes or settings.dead or settings.frozen:
            vm, va, rows = vm.copy(), va.copy(), np.flatnonzero(spiked < settings.spikes)
            channel, upward = np.divmod((where[rows] * 2 * vm.shape[1]).astype(int), 2)
            vm[rows, channel] += np.where(upward, SPIKE_PU, -SPIKE_PU)
            self._frozen = self._frozen or FrameBlock(block.buses, block.time_ns[:1], vm[:1].copy(), va[:1].copy())
            frozen, dead = self._columns(block, settings.frozen), self._columns(block, settings.dead)
            vm[:, frozen], va[:, frozen] = self._frozen.vm_pu[:, frozen], self._frozen.va_rad[:, frozen]
            vm[:, dead] = va[:, dead] = np.nan
        time_ns = block.time_ns
        block = FrameBlock(block.buses, time_ns + round(settings.clock_offset_s * NS), vm, va)
        if not (settings.drop or settings.duplicates or settings.reorder or settings.delay_s):
            return block
        rows = np.repeat(np.arange(len(block)), (dropped >= settings.drop) * (1 + (repeated < settings.duplicates)))
        due_ns = time_ns + round(settings.delay_s * NS) + (late < settings.reorder) * (NS // 25)
        return self._release(block[rows], due_ns[rows], int(time_ns[-1]))

    def _release(self, block: FrameBlock, due_ns: np.ndarray, now_ns: int) -> FrameBlock:
        """The frames that have arrived by `now_ns`, in their order of arrival."""
        queue = block if self._waiting is None else FrameBlock.join([self._waiting, block])
        due_ns = np.append(self._due_ns, due_ns)
        order = np.argsort(due_ns, kind="stable")
        arrived = int((due_ns <= now_ns).sum())
        self._waiting, self._due_ns = queue[order[arrived:]], due_ns[order[arrived:]]
        return queue[order[:arrived]]
