"""Turns summaries into the networks' input.

Bus voltages move together, so what tells events apart lies in directions of small variance. Whitening
brings those out. It would bring noise out as well, so each direction is scaled by its variance plus the
noise measured on this very event.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pmutwin_inference.summary import INSTANTS, Summaries

_ANGLE_WEIGHT = 2.0
_UNSEEN = 1e4  # the variance given to the angles' common reference, which carries no information
_FLOOR_PU = {"before": 2e-3, "level": 4e-3, "motion": 1e-3, "depth": 2e-2}
_MOST_DISORDER = 0.35
QUIET_SCALARS, EVENT_SCALARS = 3, 5


@dataclass(frozen=True, slots=True)
class Columns:
    """Where each part lies in a row of features. Each model reads the row from its start."""

    buses: int

    @property
    def quiet(self) -> int:
        """The operating point ends here."""
        return 2 * self.buses + QUIET_SCALARS

    @property
    def context(self) -> int:
        """Then the window's mean and the measured duration."""
        return self.quiet + 2 * self.buses + EVENT_SCALARS

    @property
    def window(self) -> int:
        """Then the motion about that mean, instant by instant."""
        return self.context + INSTANTS * 2 * self.buses

    @property
    def total(self) -> int:
        """Then the fault's depth at each bus."""
        return self.window + self.buses


def _groups(summaries: Summaries) -> dict[str, np.ndarray]:
    """(events, rows, channels) for each group of channels that is whitened together."""
    weights = np.array([[1], [_ANGLE_WEIGHT]], np.float32)
    after = (summaries.after * weights).reshape(len(summaries), INSTANTS, -1)
    level = after.mean(axis=1, keepdims=True)
    before = (summaries.before * weights).reshape(len(summaries), 1, -1)
    return {"before": before, "level": level, "motion": after - level, "depth": summaries.depth[:, None]}


class Scaler:
    """Fitted once, with the first model. Updates leave it alone, since SCP's penalty does not protect it."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.arrays = arrays
        self.columns = Columns(len(arrays["depth.mean"]))
        axes = arrays["before.axes"].astype(float)
        precision = axes / (arrays["before.variance"] + 0.02**2) @ axes.T
        self._implied = (precision / precision.diagonal()[:, None])[self.columns.buses :]

    @staticmethod
    def fit(summaries: Summaries) -> Scaler:
        """Fits on the cleanest of these events."""
        noise = summaries.scalar("vm_noise") + summaries.scalar("lost_share") + abs(summaries.scalar("smear")) / 10
        clean = summaries[
            (noise <= np.quantile(noise, 0.3))
            & (summaries.scalar("lost_share") == summaries.scalar("lost_share").min())
        ]
        buses, arrays = summaries.depth.shape[1], dict[str, np.ndarray]()
        reference = np.repeat([0, buses**-0.5], buses)
        for name, values in _groups(clean).items():
            rows = np.nan_to_num(values.reshape(-1, values.shape[2]).astype(float))
            # The wildest swings are easy to judge, and would otherwise set the scale for all.
            size = np.linalg.norm(rows - np.median(rows, axis=0), axis=1)
            rows = rows[size <= np.quantile(size, 0.9 if name in ("level", "motion") else 1)]
            covariance = np.atleast_2d(np.cov(rows, rowvar=False))
            if name != "depth":
                centre = np.eye(2 * buses) - np.outer(reference, reference)
                covariance = centre @ covariance @ centre + _UNSEEN * np.outer(reference, reference)
            variance, axes = np.linalg.eigh(covariance)
            fitted = {"mean": rows.mean(axis=0), "axes": axes, "variance": abs(variance) + _FLOOR_PU[name] ** 2}
            arrays |= {f"{name}.{key}": np.ascontiguousarray(value, np.float32) for key, value in fitted.items()}
        return Scaler(arrays)

    def _whiten(self, name: str, values: np.ndarray, noise_variance: np.ndarray) -> np.ndarray:
        mean, axes, variance = (self.arrays[f"{name}.{key}"] for key in ("mean", "axes", "variance"))
        lost = np.isnan(values[:, 0])
        scale = 1 / np.sqrt(variance + noise_variance[:, None])
        centred = np.where(lost[:, None], 0, values - mean)
        white = (centred.reshape(-1, len(mean)) @ axes).reshape(values.shape) * scale[:, None]
        for k in np.flatnonzero(lost.any(axis=1)):
            # Lost channels take the values that are likeliest given the others.
            free = (axes[lost[k]] * scale[k]).astype(float)
            white[k] -= white[k] @ free.T @ np.linalg.solve(free @ free.T, free)
        return np.arcsinh(white.reshape(len(values), -1) / 2) * 2

    def transform(self, summaries: Summaries) -> np.ndarray:
        """(events, Columns.total) float32."""
        duration, period, vm_noise, va_noise, quiet_frames, frames, lost, smear = summaries.scalars.T
        noise = np.maximum(vm_noise, _ANGLE_WEIGHT * va_noise) ** 2
        shares = {
            "before": noise / quiet_frames,
            "level": noise / frames,
            "motion": 2 * noise / frames,
            "depth": noise / 4,
        }
        white = {name: self._whiten(name, values, shares[name]) for name, values in _groups(summaries).items()}
        quiet = [np.log10(vm_noise + 1e-3) + 2, np.log10(va_noise + 1e-3) + 2, 10 * lost]
        event = [
            (duration - 0.25) * 10,
            np.log(duration + 0.05) * 2 + 2.5,
            100 * period - 1,
            frames / 4 - 2,
            np.clip(5 * smear, -3, 3),
        ]
        parts = (
            white["before"],
            np.transpose(quiet),
            white["level"],
            np.transpose(event),
            white["motion"],
            white["depth"],
        )
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def strangeness(self, phasors: np.ndarray) -> str | None:
        """Why this (2, buses) operating point cannot be this grid's, if so. A changed topology passes."""
        usual_vm, usual_va = self.arrays["before.mean"].reshape(2, -1) / [[1], [_ANGLE_WEIGHT]]
        known = np.isfinite(phasors[0])
        vm, va = phasors[:, known]
        va, usual_va = va - va.mean(), usual_va[known] - usual_va[known].mean()
        if abs(vm - usual_vm[known]).mean() > 0.12:
            return "the magnitudes before the fault are not this grid's in per unit"
        spread, usual = np.sqrt(va @ va), np.sqrt(usual_va @ usual_va)
        if len(va) >= 5 and spread < usual / 8:
            return "the angles before the fault are too close together for this grid: check their unit"
        if len(va) >= 20 and self._disorder(phasors) > _MOST_DISORDER:
            return "the angles before the fault are not this grid's: check their unit, and which column is which bus"
        return None

    def _disorder(self, phasors: np.ndarray) -> float:
        """How far the typical angle lies from what the other channels imply, as a share of the angles' spread.

        An outage disturbs the few buses near it. Another grid, or mixed-up columns, disturb them all.
        """
        values = (phasors * [[1], [_ANGLE_WEIGHT]]).ravel()
        off, angles = values - self.arrays["before.mean"], slice(self.columns.buses, None)
        off[angles] -= np.nanmean(off[angles])
        misses = abs(self._implied @ np.nan_to_num(off))[np.isfinite(off[angles])]
        return float(np.sort(misses)[len(misses) // 2] / np.nanstd(values[angles]))
