"""Running block ranges side by side, with one BLAS thread each."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


@cache
def _blas_libraries(scipy_is_loaded: bool) -> list[Any]:
    """NumPy and SciPy each bring a BLAS, so the search is repeated once SciPy's is there."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(library: Any, count: int) -> None:
    library.set_num_threads(count)
    # Newer threadpoolctl heeds only the thread that set a limit first, until that one lets go.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


class _BlasThreads:
    """BLAS thread counts belong to the process: the first caller in lowers them and the last one out restores them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._inside = threading.local()
        self._found: dict[str, tuple[Any, int]] = {}

    @property
    def held(self) -> bool:
        """Whether this thread is inside `single` already."""
        return getattr(self._inside, "depth", 0) > 0

    def count(self) -> int:
        """The number of threads that the user allows BLAS, and so svdfit."""
        with self._lock:
            counts = [count for _, count in self._found.values()]
            return max(counts or [library.num_threads for library in self._libraries()] or [1])

    @staticmethod
    def _libraries() -> list[Any]:
        return _blas_libraries("scipy.linalg._flapack" in sys.modules)

    @contextmanager
    def single(self) -> Iterator[None]:
        with self._lock:
            self._callers += 1
            for library in self._libraries():
                if library.filepath not in self._found:
                    self._found[library.filepath] = library, library.num_threads
                    _set_threads(library, 1)
        self._inside.depth = getattr(self._inside, "depth", 0) + 1
        try:
            yield
        finally:
            self._inside.depth -= 1
            with self._lock:
                self._callers -= 1
                while self._found and not self._callers:
                    _set_threads(*self._found.popitem()[1])


blas_threads = _BlasThreads()


@cache
def _pool(process: int) -> Any:
    """Starting threads takes as long as a small pass, so they are kept. A forked process needs its own.

    A thread starts only when none is idle, and the bound is so high that a nested pass never waits for its caller.
    """
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(4096, "svdfit")


def in_parallel(work: Callable[[Iterator[Item]], Value], items: Sequence[Item], threads: int) -> list[Value]:
    """Give each thread one consecutive range of `items`, and return the threads' results in order."""
    if threads == 1:
        return [work(iter(items))]
    from concurrent.futures import wait
    from contextvars import copy_context

    abandoned = threading.Event()

    def share(index: int) -> Iterator[Item]:
        for item in items[index * len(items) // threads : (index + 1) * len(items) // threads]:
            if abandoned.is_set():
                raise InterruptedError
            yield item

    with blas_threads.single():
        # The context carries NumPy's floating-point error settings.
        others = [_pool(os.getpid()).submit(copy_context().run, work, share(index)) for index in range(1, threads)]
        try:
            return [work(share(0)), *(future.result() for future in others)]
        except BaseException:
            abandoned.set()
            wait(others)
            raise
