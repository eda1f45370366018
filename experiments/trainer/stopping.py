"""Stopping on Ctrl-C or SIGTERM: between rollouts if there is time, and otherwise inside one."""

import contextlib
import os
import select
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Self

import psutil

# Together they stay well below the 30 seconds after which Slurm and Kubernetes kill a job.
ROLLOUT_SECONDS = 8.0  # for the rollout to finish
LEAVING_SECONDS = 5.0  # for an interrupted rollout to unwind
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(BaseException):
    """A signal cut a rollout short."""


class StopSignals:
    """Records signals for the training loop to act on, and ends a loop that does not act.

    Python runs a handler only between two lines of the main thread, so another thread keeps the
    time. It first makes the handler raise ``Interrupted``. If that does not help, as when compiled
    code hangs, it calls ``last_resort`` and ends the process.
    """

    _listening = False

    def __init__(self, last_resort: Callable[[], None]) -> None:
        self.received: int | None = None  # the first signal's number
        self._last_resort = last_resort
        self._overdue = self._interruptible = False
        self._exited = threading.Event()
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> Self:
        if threading.current_thread() is not threading.main_thread():
            return self
        reader, writer = map(self._undo.enter_context, socket.socketpair())
        writer.setblocking(False)
        for number in _SIGNALS:
            self._undo.callback(signal.signal, number, signal.signal(number, self._note))
        self._undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))
        StopSignals._listening = True
        self._undo.callback(setattr, StopSignals, "_listening", False)
        thread = threading.Thread(target=self._watch, args=(reader,), daemon=True)
        thread.start()
        self._undo.callback(thread.join)
        self._undo.callback(writer.send, b"\0")
        return self

    def __exit__(self, *_: Any) -> None:
        self._exited.set()
        self._undo.close()

    @contextlib.contextmanager
    def interruptible(self) -> Iterator[None]:
        self._interruptible = True
        try:
            yield
        finally:
            self._interruptible = False

    def _note(self, number: int, _: Any) -> None:
        self.received = self.received or number
        if self._overdue and self._interruptible:
            self._interruptible = False
            raise Interrupted

    def _watch(self, signals: socket.socket) -> None:
        if not (number := self._wait_until_overdue(signals)):
            return
        self.received, self._overdue = self.received or number, True
        if hasattr(signal, "pthread_kill"):  # which ends a system call that the main thread is in
            signal.pthread_kill(threading.main_thread().ident or 0, number)
        if self._exited.wait(LEAVING_SECONDS):
            return
        try:
            self._last_resort()
        finally:
            if not self._exited.is_set():
                for child in psutil.Process().children(recursive=True):
                    with contextlib.suppress(psutil.Error):
                        child.kill()
                os._exit(128 + self.received)

    def _wait_until_overdue(self, signals: socket.socket) -> int | None:
        """Return a signal that cannot wait: a second one, or a SIGTERM after its deadline."""
        first = 0.0
        deadline: float | None = None
        while not self._exited.is_set():
            timeout = None if deadline is None else max(deadline - time.monotonic(), 0)
            if not select.select([signals], [], [], timeout)[0]:
                return signal.SIGTERM
            if (number := signals.recv(1)[0]) in _SIGNALS:
                first = first or time.monotonic()
                # Launchers such as make pass a signal on, so that one key press can arrive twice.
                if time.monotonic() - first > 1:
                    return number
                deadline = first + ROLLOUT_SECONDS if number == signal.SIGTERM else deadline
        return None


def _stop_listening_in_child() -> None:
    """Otherwise a signal to a simulator's own child would stop the run."""
    if StopSignals._listening:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        StopSignals._listening = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stop_listening_in_child)
