"""The models that one worker serves, and the twins that go with them."""

from __future__ import annotations

from collections.abc import Iterable

from pmutwin_core.errors import PmutwinError
from pmutwin_inference.bundle import BadBundle, Bundle, Card
from pmutwin_inference.model import Model
from pmutwin_simulator.catalog import BUNDLED, load_grid
from pmutwin_simulator.grid import Grid
from pmutwin_simulator.twin import Twin
from pmutwin_trainer.registry import Registry


class Shelf:
    """With a `grid`, it holds that grid's model alone. Otherwise a stream's buses choose among all there are."""

    def __init__(self, registries: Iterable[Registry], grids: Iterable[Grid] = (), *, twin: bool = True) -> None:
        self._registries = {registry.grid: registry for registry in registries}
        self._cards = {name: registry.card() for name, registry in self._registries.items() if registry.active_name()}
        self._grids, self._wants_twin = {grid.name: grid for grid in grids}, twin
        self._models: dict[str, Model] = {}
        self._twins: dict[str, Twin | None] = {}

    def card(self, grid: str) -> Card | None:
        return self._cards.get(grid)

    def model(self, grid: str) -> Model:
        if grid not in self._models:
            self._models[grid] = Model(self._registries[grid].load())
        return self._models[grid]

    def grid(self, name: str) -> Grid | None:
        return self._grids.get(name) or (load_grid(name) if name in BUNDLED else None)

    def twin(self, name: str) -> Twin | None:
        if name not in self._twins:
            grid = self.grid(name) if self._wants_twin else None
            self._twins[name] = Twin(grid) if grid and not grid.andes_only else None
        return self._twins[name]

    def grid_of(self, buses: tuple[int, ...]) -> str | None:
        """The grid whose buses these are, or most nearly are."""
        given = set(buses)

        def likeness(card: Card) -> float:
            return max(len(given & set(own)) / len(given | set(own)) for own in (card.buses, card.grid_buses))

        fits = sorted(((likeness(card), name) for name, card in self._cards.items() if given <= set(card.grid_buses)), reverse=True)
        if len(fits) > 1 and fits[0][0] == fits[1][0] >= 0.5:
            raise PmutwinError(f"These buses fit both {fits[0][1]} and {fits[1][1]}. Name one with --grid.")
        return fits[0][1] if fits and fits[0][0] >= 0.5 else None

    def offer(self, grid: str, payload: bytes) -> Model | None:
        """Checks a published bundle. Returns it, ready to serve, unless it is the present one or not for this shelf."""
        if grid not in self._registries:
            return None
        bundle, present = Bundle.from_bytes(payload), self._cards.get(grid)
        if bundle.card.grid != grid or (present and bundle.card.grid_buses != present.grid_buses):
            raise BadBundle(f"{bundle.card.name} is not a model of {grid}.")
        return None if present and present.name == bundle.card.name else Model(bundle)

    def swap(self, model: Model) -> None:
        self._models[model.card.grid], self._cards[model.card.grid] = model, model.card
