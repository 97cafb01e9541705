"""The CCT paper's ten regressors, behind scikit-learn's estimator interface."""

from collections.abc import Callable
from typing import Any

from pmutwin_core.errors import PmutwinError
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeRegressor

from pmutwin_trainer.regressors.estimators import Anfis, Cnn, Grnn, Kan, Standardised


def _xgboost(seed: int) -> Any:
    from xgboost import XGBRegressor

    return XGBRegressor(n_estimators=400, learning_rate=0.05, max_depth=5, subsample=0.8, n_jobs=1, random_state=seed)


_MAKERS: dict[str, Callable[[int], Any]] = {
    "linear": lambda seed: LinearRegression(),
    "tree": lambda seed: DecisionTreeRegressor(min_samples_leaf=3, random_state=seed),
    "knn": lambda seed: KNeighborsRegressor(5, weights="distance"),
    "forest": lambda seed: RandomForestRegressor(100, min_samples_leaf=2, max_features=0.6, random_state=seed),
    "xgboost": _xgboost,
    "mlp": lambda seed: MLPRegressor(
        hidden_layer_sizes=(15,) * 5,
        alpha=0.01,
        learning_rate_init=3e-3,
        batch_size=64,
        max_iter=400,
        n_iter_no_change=25,
        random_state=seed,
    ),
    "anfis": lambda seed: Anfis(random_state=seed),
    "grnn": lambda seed: Grnn(random_state=seed),
    "cnn": lambda seed: Cnn(random_state=seed),
    "kan": lambda seed: Kan(random_state=seed),
}
REGRESSORS = tuple(_MAKERS)


def regressor(name: str, seed: int = 0) -> Standardised:
    """An unfitted estimator that standardises its own inputs and target."""
    if name.lower() not in _MAKERS:
        raise PmutwinError(f"There is no regressor {name!r}. Choose from {', '.join(REGRESSORS)}.")
    return Standardised(_MAKERS[name.lower()](seed))
