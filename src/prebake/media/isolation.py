"""Runs decoders in child processes, so that a file that hangs or crashes one costs only itself."""

import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, TypeVar, cast

from prebake.errors import PassingReject, Reject, TransientError
from prebake.media.payload import Seconds

Result = TypeVar("Result")

_FAULTS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGILL)
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)  # meant for the whole job
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


class Isolated:
    """Keeps a process for each thread that calls at once. They end with this object, or with this process."""

    def __init__(self, limit: Seconds) -> None:
        self._limit = limit
        self._idle: list[subprocess.Popen[bytes]] = []
        weakref.finalize(self, _end, self._idle)

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        try:
            child = self._idle.pop()
        except IndexError:
            child = _start()
        reply = self._ask(child, function, arguments)
        if reply is None:  # the fault may be an earlier file's
            reply = self._ask(child := _start(), function, arguments)
        if reply is None:
            raise _crash(child.returncode)
        result, refusal = reply
        if refusal:
            raise refusal
        return cast(Result, result)

    def _ask(self, child: "subprocess.Popen[bytes]", function: Any, arguments: Any) -> tuple[Any, Any] | None:
        """None if the child died."""
        late, reply = threading.Event(), None

        def give_up() -> None:
            late.set()
            child.kill()

        timer = threading.Timer(self._limit, give_up)
        timer.daemon = True
        timer.start()
        try:
            with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
                _send(cast(IO[bytes], child.stdin), (function, arguments, self._limit))
                reply = _Replies(cast(IO[bytes], child.stdout)).load()
            if reply is None:
                child.communicate()  # it may be on its way out, and a kill would hide why
        finally:
            timer.cancel()
            timer.join()
            if reply is None or late.is_set():
                _end([child])
            else:
                self._idle.append(child)
        if reply is None and late.is_set():
            raise PassingReject("decoder_timeout", f"decoding took over {self._limit:g} s, which is `decode_seconds`")
        if reply is None and -child.returncode in _STOPS:
            raise TransientError("The decoder was told to stop.")
        return reply


class _Replies(pickle.Unpickler):
    """Builds plain values, and the records of this package."""

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith(("prebake.media.", "prebake.errors")):
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not a record")


def _crash(status: int) -> Exception:
    """Only a fault says something about the bytes. A kill may be for want of memory. An exit is a bug of ours."""
    if status >= 0:
        return RuntimeError(f"The decoder's process ended twice with exit status {status}. See its output above.")
    cause = signal.strsignal(-status)
    return (Reject if -status in _FAULTS else PassingReject)("decoder_crashed", f"the decoder died twice: {cause}")


def _start() -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-P", "-m", __name__]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | _ONE_THREAD)
    if not cast(IO[bytes], child.stdout).read(1):
        _end([child])
        raise TransientError(f"The decoder's process did not start: exit status {child.returncode}.")
    return child


def _end(children: "list[subprocess.Popen[bytes]]") -> None:
    for child in children:
        with suppress(BrokenPipeError), child:
            child.kill()


def _send(pipe: IO[bytes], message: Any) -> None:
    pickle.dump(message, pipe, protocol=5)
    pipe.flush()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints stays out of the replies
    replies.write(b"!")
    replies.flush()
    with suppress(EOFError):
        while True:
            _send(replies, _answer(*pickle.load(sys.stdin.buffer)))


def _answer(function: Callable[..., Any], arguments: Any, limit: Seconds) -> tuple[Any, Exception | None]:
    signal.alarm(math.ceil(limit) + 60)  # in case the parent is gone
    try:
        return function(*arguments), None
    except Reject as reject:
        return None, type(reject)(reject.reason, reject.detail)
    except (OSError, MemoryError) as error:
        return None, TransientError(f"The machine failed while decoding: {error!r}")
    finally:
        signal.alarm(0)


if __name__ == "__main__":
    _serve()
