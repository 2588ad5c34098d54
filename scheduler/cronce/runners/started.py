"""Inside a worker: which call has started each thread, process and piece of work in a thread pool.

Python keeps no such record, so the three ways to start them are wrapped.
"""

import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary, WeakSet

if TYPE_CHECKING:
    import asyncio


class Call:
    """Most calls start nothing, so its sets are made on demand."""

    stopped = over = used_a_pool = False

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id

    @cached_property
    def work(self) -> dict[Future[Any], "Work"]:
        return {}

    @cached_property
    def tasks(self) -> "WeakSet[asyncio.Task[Any]]":
        return WeakSet()

    @cached_property
    def processes(self) -> set[int]:
        return set()


CALL: ContextVar[Call | None] = ContextVar("call", default=None)
_call_of_thread: WeakKeyDictionary[threading.Thread, Call] = WeakKeyDictionary()
_submitting = threading.local()


def call_of(thread: threading.Thread) -> Call | None:
    return _call_of_thread.get(thread)


def current_call() -> Call | None:
    call = CALL.get() or call_of(threading.current_thread())
    return None if call is None or call.over else call


class Work:
    """A function that a call has handed to a thread pool."""

    def __init__(self, call: Call, function: Callable[..., Any]) -> None:
        self._call, self._function = call, function
        self._thread: int | None = None
        self._interrupted = False
        self._lock = threading.Lock()

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        token = CALL.set(self._call)
        try:
            self._thread = threading.get_ident()
            return self._function(*arguments, **keywords)
        finally:
            with self._lock:
                self._thread = None
                if self._interrupted:  # If it has not been raised yet, it must not hit the pool's next work.
                    _raise_in(threading.get_ident(), None)
            CALL.reset(token)

    def interrupt(self, error: type[BaseException]) -> None:
        """If it has begun, raise the error in it, once, when it next runs Python code."""
        with self._lock:
            if self._thread and not self._interrupted:
                self._interrupted = True
                _raise_in(self._thread, error)


def _raise_in(thread: int, error: type[BaseException] | None) -> None:
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), error and ctypes.py_object(error))


def keep_track() -> None:
    start, submit, spawn = threading.Thread.start, ThreadPoolExecutor.submit, subprocess.Popen.__init__

    def start_thread(thread: threading.Thread) -> None:
        if not getattr(_submitting, "now", False) and (call := current_call()):
            _call_of_thread[thread] = call
        start(thread)

    def submit_work(pool: ThreadPoolExecutor, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if not (call := current_call()):
            return submit(pool, function, *arguments, **keywords)
        work = Work(call, function)
        _submitting.now = True  # A thread that starts now is the pool's, and outlives the work.
        try:
            future = submit(pool, work, *arguments, **keywords)
        finally:
            _submitting.now = False
        call.used_a_pool = True
        call.work[future] = work
        future.add_done_callback(call.work.pop)
        return future

    @wraps(spawn)
    def spawn_process(process: "subprocess.Popen[Any]", *arguments: Any, **keywords: Any) -> None:
        spawn(process, *arguments, **keywords)
        if call := current_call():
            call.processes.add(process.pid)

    threading.Thread.start = start_thread  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_work  # type: ignore[method-assign, assignment]
    subprocess.Popen.__init__ = spawn_process  # type: ignore[method-assign, assignment]
