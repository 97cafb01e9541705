"""How long jobs report to whoever is watching."""

import logging
from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with what is being done, how much of it is done, and how much there is."""


_ANNOUNCED: list[bool] = []


def silent(task: str, done: int, total: int) -> None:
    """The default: nobody is watching."""


def announce_compiling() -> None:
    """Logs once if Numba has to compile, so that a first run says what it is waiting for."""
    from numba.core import event

    class Once(event.Listener):
        def on_start(self, _: object) -> None:
            if not _ANNOUNCED:
                _ANNOUNCED.append(True)
                logging.getLogger("pmutwin").info("Compiling for this processor. That takes up to half a minute, once.")

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Once())
