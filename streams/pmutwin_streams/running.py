"""Runs services together until the main one ends, one fails, or the process is told to stop."""

import asyncio
import signal
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any


async def together(main: Coroutine[Any, Any, None], *others: Coroutine[Any, Any, None]) -> None:
    tasks = [asyncio.create_task(each) for each in (main, *others)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def forever() -> None:
    await asyncio.Event().wait()


def run(program: Coroutine[Any, Any, None]) -> None:
    """Ctrl-C and SIGTERM both end the program in good order."""

    async def guarded() -> None:
        task = asyncio.ensure_future(program)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                with suppress(NotImplementedError):  # on Windows, asyncio handles Ctrl-C itself
                    asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(guarded())
