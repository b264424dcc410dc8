import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from equihash import DeviceError, DeviceMemoryError
from equihash._machine.child_process import ChildProcess, HangError

from ..support import ROOT, posix


def process_id(_heartbeat):
    return os.getpid()


def sleep(heartbeat, *pauses):
    for seconds in pauses:
        time.sleep(seconds)
        heartbeat()


def refuse(_heartbeat):
    raise DeviceMemoryError("full")


def crash(_heartbeat):
    os._exit(7)


@pytest.fixture
def child():
    child = ChildProcess(timeout=60)
    yield child
    child.stop()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ((refuse,), DeviceMemoryError, "full"),
        ((crash,), DeviceError, "exit code 7"),
        ((sleep, 600), HangError, "hung"),
    ],
)
def test_a_failure_ends_the_process_and_the_next_call_has_a_new_one(child, call, error, message):
    first = child.call(process_id)
    assert first == child.call(process_id) != os.getpid()
    child._timeout = 0.2 if error is HangError else 60
    with pytest.raises(error, match=message):
        child.call(*call)
    child._timeout = 60
    assert not psutil.pid_exists(first)
    assert child.call(process_id) != first


@pytest.mark.slow
def test_slow_work_that_shows_progress_is_no_hang(child):
    child.call(process_id)
    child._timeout = 10
    assert child.call(sleep, *[0.1] * 110) is None


@posix
def test_a_busy_child_ends_with_its_parent():
    source = """
from equihash._machine.child_process import ChildProcess
from tests._machine.test_child_process import process_id, sleep
child = ChildProcess(600)
print(child.call(process_id), flush=True)
child.call(sleep, 60)
"""
    with subprocess.Popen(
        [sys.executable, "-c", source], stdout=subprocess.PIPE, cwd=ROOT
    ) as parent:
        parent.stdout.readline()
        time.sleep(0.3)
        parent.send_signal(signal.SIGKILL)
        parent.communicate(timeout=30)  # the child holds the same pipe open while it lives
    assert parent.returncode == -signal.SIGKILL
