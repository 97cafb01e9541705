"""Runs independent pieces of work on threads, processes or a Dask cluster, and yields their results in order."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

from loky import get_reusable_executor
from pmutwin_core.errors import PmutwinError, require_between
from threadpoolctl import threadpool_limits

Piece = TypeVar("Piece")
Result = TypeVar("Result")


def cores(jobs: int | None = None) -> int:
    if jobs is not None:
        require_between("The number of jobs", jobs, 1, 1024)
        return jobs
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _on_one_core(work: Callable[[Piece], Result], piece: Piece) -> Result:
    threadpool_limits(1, "blas")  # BLAS rounds differently when it splits a job
    return work(piece)


def _leave_interrupts_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def ordered_map(
    work: Callable[[Piece], Result],
    pieces: Iterable[Piece],
    jobs: int | None = None,
    scheduler: str | None = None,
    *,
    processes: bool = False,
) -> Iterator[Result]:
    """Only a few pieces run ahead of the caller, so memory stays flat.

    The kernel releases the GIL, so threads serve it. Work that is mostly Python needs `processes`.
    """
    with ExitStack() as stack:
        submit: Callable[..., Any]
        if scheduler:
            client = stack.enter_context(_connect(scheduler))
            ahead = 4 * max(1, sum(client.nthreads().values()))
            submit = partial(client.submit, _on_one_core, work, pure=False)
        elif processes and cores(jobs) > 1:
            ahead = 2 * cores(jobs)
            workers = get_reusable_executor(cores(jobs), timeout=20, initializer=_leave_interrupts_to_parent)
            stack.push(lambda kind, *_: workers.shutdown(kill_workers=True) if kind else None)
            submit = partial(workers.submit, _on_one_core, work)
        else:
            ahead = 2 * cores(jobs)
            stack.enter_context(threadpool_limits(1, "blas"))
            pool = ThreadPoolExecutor(cores(jobs))
            stack.callback(pool.shutdown, cancel_futures=True)
            executor: Any = pool
            submit = partial(executor.submit, work)
        running: deque[Any] = deque()
        for piece in pieces:
            running.append(submit(piece))
            if len(running) > ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise PmutwinError('--scheduler needs Dask. Install it with pip install ".[dask]".') from None
    try:
        client = Client(scheduler, timeout=5, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PmutwinError(f"No Dask scheduler answers at {scheduler}. Check its address.") from error
    try:
        client.wait_for_workers(1, timeout=30)
    except TimeoutError:
        client.close()
        raise PmutwinError(f"The Dask scheduler at {scheduler} has no workers. Start one with `dask worker`.") from None
    return client
