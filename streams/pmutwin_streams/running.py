"""Runs services together until the main one ends, one fails, or the process is told to stop."""

import asyncio
import signal
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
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
    """Ctrl-C, SIGTERM and a notebook's interrupt all end the program in good order."""
    started: Future[asyncio.Task[None]] = Future()

    async def guarded() -> None:
        started.set_result(task := asyncio.create_task(program))
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                with suppress(NotImplementedError):  # on Windows, asyncio handles Ctrl-C itself
                    asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        with suppress(asyncio.CancelledError):
            await task

    if not asyncio._get_running_loop():
        return asyncio.run(guarded())
    with ThreadPoolExecutor(1) as thread:  # a notebook's own loop holds this one
        ended = thread.submit(asyncio.run, guarded())
        try:
            ended.result()
        except KeyboardInterrupt:
            started.result().get_loop().call_soon_threadsafe(started.result().cancel)
