"""Runs a function in a forked child that has little memory and time."""

import math
import multiprocessing
import resource
import signal
import traceback

import psutil


def capped(function, megabytes=400, cpu_seconds=5):
    """What `function` returns. The memory is on top of what this process holds."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def work():
        resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + (megabytes << 20),) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(cpu_seconds),) * 2)
        try:
            sender.send((function(), None))
        except BaseException:  # noqa: BLE001 - the parent fails with it
            sender.send((None, traceback.format_exc()))

    child = context.Process(target=work, daemon=True)
    child.start()
    sender.close()
    try:
        result, failure = receiver.recv()
    except EOFError:
        child.join()
        result, failure = None, f"The child crashed or ran out of time: {signal.strsignal(abs(child.exitcode))}"
    finally:
        child.kill()
        child.join()
    assert failure is None, failure
    return result
