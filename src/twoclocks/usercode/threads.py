"""Where the user's functions run: a thread for each plain call, and one event loop for the async ones."""

import asyncio
import contextvars
import functools
import inspect
import os
import threading
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_on_callers_loop: weakref.WeakSet[Any] = weakref.WeakSet()


async def run_function(function: Callable[..., Any], *args: Any) -> Any:
    """The result of a plain or async function, with a stream of text joined. It raises only ordinary exceptions."""
    result = await _result(function, *args)
    if isinstance(result, AsyncIterator):
        return await _on_lasting_loop(_joined_async(result))
    return await on_own_thread(_joined, result) if isinstance(result, Iterator) else result


def _joined(stream: Iterable[Any]) -> str:
    pieces = list(stream)
    if others := [type(piece).__name__ for piece in pieces if not isinstance(piece, str)]:
        raise TypeError(f"the function yielded a {others[0]}. Yield only text, or return a list")
    return "".join(pieces)


async def _joined_async(stream: AsyncIterator[Any]) -> str:
    return _joined([piece async for piece in stream])


async def _result(function: Callable[..., Any], *args: Any) -> Any:
    if not inspect.iscoroutinefunction(function):
        result = await on_own_thread(function, *args)
        return await _on_lasting_loop(result) if inspect.isawaitable(result) else result
    if inspect.isfunction(function) and function in _on_callers_loop:
        return await _guarded(function(*args))
    return await _on_lasting_loop(function(*args))


def on_callers_loop(function: T) -> T:
    """Marks an async stand-in for the user's function, which shares the sweep's own loop and clock."""
    _on_callers_loop.add(function)
    return function


async def on_own_thread(function: Callable[..., T], *args: Any) -> T:
    """Call on a daemon thread, so that a call that never returns holds up neither a shared pool nor the exit."""
    future: Future[T] = Future()

    def run() -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(_ordinary(error))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(future)


async def _on_lasting_loop(call: Awaitable[T]) -> T:
    """An async client belongs to the loop that first used it, and each sweep's own loop ends with the sweep."""
    running = asyncio.run_coroutine_threadsafe(_guarded(call), _lasting_loop(os.getpid()))
    return await _guarded(asyncio.wrap_future(running))


def pending_tasks() -> set[asyncio.Task[Any]]:
    """The tasks of async functions that have not ended."""
    return asyncio.all_tasks(_lasting_loop(os.getpid()))


@functools.cache
def _lasting_loop(process_id: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a fork takes no thread along."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="twoclocks-user-code", daemon=True).start()
    return loop


async def _guarded(call: Awaitable[T]) -> T:
    try:
        return await call
    except (SystemExit, KeyboardInterrupt) as error:
        raise _ordinary(error) from None
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise _ordinary(error) from None  # It is the function's own, not an order to stop.


def _ordinary(error: BaseException) -> Exception:
    """asyncio takes SystemExit as an order to stop, and cannot carry StopIteration."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    return RuntimeError(f"the function raised {error!r}")
