"""Finishing open videos when their recorder or their process goes away."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.util import Finalize
from typing import ClassVar


class ExitGuard:
    """Calls `finish` if `owner` is collected or the process ends, and `disown` after a fork."""

    active: ClassVar[set["ExitGuard"]] = set()

    def __init__(
        self, owner: object, finish: Callable[[], None], disown: Callable[[], None]
    ) -> None:
        self.finish, self.disown = finish, disown
        # Unlike atexit and weakref.finalize, this also runs when a forked worker returns.
        self._finalizer = Finalize(owner, finish, exitpriority=0)
        self.active.add(self)
        # A parent that exits ends its daemon workers, such as a vector environment's, by SIGTERM.
        if multiprocessing.parent_process() is not None:
            _swap_sigterm_handler(signal.SIG_DFL, _on_sigterm)

    def cancel(self) -> None:
        self._finalizer.cancel()
        self.active.discard(self)
        if not self.active:
            _swap_sigterm_handler(_on_sigterm, signal.SIG_DFL)


class _Sigterm(threading.local):
    postponed = False
    came = False


_sigterm = _Sigterm()


@contextmanager
def sigterm_postponed() -> Iterator[None]:
    """Keep the handler from finishing a video that is in the middle of a write."""
    before, _sigterm.postponed = _sigterm.postponed, True
    try:
        yield
    finally:
        _sigterm.postponed = before
        if _sigterm.came and not before:
            _on_sigterm()


def _on_sigterm(*_: object) -> None:
    _sigterm.came = True
    if _sigterm.postponed:
        return
    _sigterm.postponed = True
    # Last in, first out, and each is called even if another raises.
    with ExitStack() as steps:
        steps.callback(signal.raise_signal, signal.SIGTERM)
        steps.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        for guard in list(ExitGuard.active):
            steps.callback(guard.finish)


def _swap_sigterm_handler(old: object, new: Callable[..., None] | signal.Handlers) -> None:
    in_main_thread = threading.current_thread() is threading.main_thread()
    if in_main_thread and signal.getsignal(signal.SIGTERM) is old:
        signal.signal(signal.SIGTERM, new)


def _disown_all() -> None:
    for guard in list(ExitGuard.active):
        guard.disown()
        guard.cancel()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
