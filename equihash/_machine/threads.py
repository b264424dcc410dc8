"""Threads that help where they can be had.

`concurrent.futures` is avoided here: it refuses work once the main thread has ended, and a Ctrl-C
at the wrong instant leaves one of its locks held.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def started(
    target: Callable[[], object], name: str, *, daemon: bool = True
) -> threading.Thread | None:
    """None if the system or the interpreter allows no more threads."""
    thread = threading.Thread(target=target, name=f"equihash-{name}", daemon=daemon)
    try:
        thread.start()
    except RuntimeError:
        return None
    return thread


def spread(function: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """`map` on up to that many threads, of which the caller's is one.

    As with `map`, the error raised is the earliest item's, whichever thread failed first.
    """
    waiting, results, errors = deque(enumerate(items)), dict[int, R](), dict[int, Exception]()

    def work() -> None:
        while not errors:
            try:
                number, item = waiting.popleft()
            except IndexError:
                return
            try:
                results[number] = function(item)
            except Exception as error:
                errors[number] = error

    try:
        helpers = [started(work, "helper") for _ in range(min(threads, len(items)) - 1)]
        work()
    finally:
        waiting.clear()
    for helper in filter(None, helpers):
        helper.join()
    if errors:
        raise errors.pop(min(errors))
    return [results[number] for number in range(len(items))]
