"""Work spread over the cores, one item to a thread."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

# Like `map`. The work and the items may be sent to another process.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

_IS_OVER = ContextVar[threading.Event | None]("is_over", default=None)


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    cores, is_over = core_count(), threading.Event()
    with ThreadPoolExecutor(cores, initializer=_IS_OVER.set, initargs=(is_over,)) as pool:
        try:
            yield from in_order(lambda item: pool.submit(work, item), items, cores)
        finally:
            is_over.set()


def stop_if_unwanted() -> None:
    """Long work calls this now and then, or an interrupt would have to wait for its end."""
    if (is_over := _IS_OVER.get()) and is_over.is_set():
        raise CancelledError


def in_order[Item, Result](
    submit: Callable[[Item], Future[Result]], items: Iterable[Item], at_once: int
) -> Iterator[Result]:
    """Only a few items are in hand at a time, however many there are."""
    pending = deque[Future[Result]]()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) > 2 * at_once:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
