"""Small vector sums as plain loops. NumPy's own forms take Numba seconds each to compile."""

import numpy as np

from pmutwin_inference.compiling import compiled


@compiled
def add_times(target: np.ndarray, factor: float, values: np.ndarray) -> None:
    for k in range(len(target)):
        target[k] += factor * values[k]


@compiled
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@compiled
def middle(values: np.ndarray) -> float:
    """The median, or of an even number the upper of the two."""
    return np.sort(values)[len(values) // 2]


@compiled
def orthonormal_powers(places: np.ndarray, weights: np.ndarray, terms: int) -> np.ndarray:
    """(terms, places): polynomials of rising order, which are orthonormal under these weights."""
    basis, weighted = np.empty((terms, len(places))), np.empty((terms, len(places)))
    for order in range(terms):
        for k in range(len(places)):
            basis[order, k] = places[k] ** order
        for lower in range(order):
            add_times(basis[order], -dot(basis[order], weighted[lower]), basis[lower])
        for k in range(len(places)):
            weighted[order, k] = weights[k] * basis[order, k]
        scale = 1 / np.sqrt(dot(basis[order], weighted[order]))
        for k in range(len(places)):
            basis[order, k], weighted[order, k] = scale * basis[order, k], scale * weighted[order, k]
    return basis
