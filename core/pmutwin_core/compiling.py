"""Compiles with Numba, keeps the result on disk, and says so when a first run has to wait for it."""

import hashlib
import logging
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import event


@cache
def _say_once() -> None:
    logging.getLogger("pmutwin").info("Compiling for this processor. That takes under a minute, once.")


class _Announcer(event.Listener):
    def on_start(self, _: object) -> None:
        _say_once()

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _Announcer())


def compiler(sources: Iterable[Path], **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator. Numba's cache would watch only a function's own file, and not those of what it calls."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).hexdigest()

    def decorate(function: Callable[..., Any]) -> Any:
        compiled = njit(cache=True, error_model="numpy", **options)(function)
        compiled._cache._cache_file._source_stamp = digest
        return compiled

    return decorate
