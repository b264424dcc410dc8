import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from equihash import DeviceError, DeviceMemoryError
from equihash.system.child_process import ChildProcess, HangError

from ..support import ROOT, posix


def process_id(_heartbeat):
    return os.getpid()


def sleep(heartbeat, *pauses):
    for seconds in pauses:
        time.sleep(seconds)
        heartbeat()


def promise_and_hang(parent):
    parent.heartbeat(0.2)
    time.sleep(600)


def refuse(_heartbeat):
    raise DeviceMemoryError("full")


def crash(_heartbeat):
    print("Last words", flush=True)
    os._exit(7)


def exhaust(_heartbeat):
    raise MemoryError


def echo(parent):
    while True:
        parent.send(parent.receive())


@pytest.fixture
def child():
    child = ChildProcess(timeout=60)
    yield child
    child.stop()


def test_a_failure_ends_the_process_and_the_next_call_has_a_new_one(child):
    for function, error, message in [
        (refuse, DeviceMemoryError, "full"),
        (crash, DeviceError, "exit code 7, after writing 'Last words'"),
        (exhaust, DeviceError, "failed with MemoryError"),
    ]:
        process = child.call(process_id)
        assert process == child.call(process_id) != os.getpid()
        with pytest.raises(error, match=message):
            child.call(function)
        assert not psutil.pid_exists(process)
        assert child.call(process_id) != process


def test_a_message_for_a_process_that_never_started_is_dropped(child):
    child.send("an order")
    assert child.call(process_id)


def test_a_missed_heartbeat_is_a_hang(child):
    child.start(promise_and_hang)
    with pytest.raises(HangError, match="hung"):
        child.receive()


@pytest.mark.slow
def test_slow_work_that_shows_progress_is_no_hang():
    child = ChildProcess(timeout=10)
    assert child.call(sleep, *[0.1] * 110) is None
    child.stop()


@posix
def test_a_signal_to_end_never_reaches_it_even_as_it_starts(child):
    before = set(psutil.Process().children())
    child.start(echo)
    (process,) = set(psutil.Process().children()) - before
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) * 2:
        process.send_signal(number)
        child.send(number)
        assert child.receive() == number


# It has no `__main__` guard.
SCRIPT = """
import sys
sys.path.insert(0, sys.argv[1])
from equihash.system.child_process import ChildProcess
from tests.system.test_child_process import process_id, sleep
child = ChildProcess(float(sys.argv[2]))
print(child.call(process_id), flush=True)
print(child.call(sleep, *[0.1] * int(sys.argv[3])))
"""


@contextmanager
def family(tmp_path, timeout, naps):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "script.py", ROOT, str(timeout), str(naps)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as parent:
        try:
            yield parent, psutil.Process(int(parent.stdout.readline()))
        finally:
            parent.kill()


@pytest.mark.parametrize("is_stopped", [False, *[True] * (sys.platform != "darwin")])
def test_a_busy_child_ends_with_its_parent(tmp_path, is_stopped):
    with family(tmp_path, 600, 6000) as (_, child):
        if is_stopped:
            child.suspend()
    with suppress(psutil.NoSuchProcess):
        deadline = time.monotonic() + 30
        while child.status() != "zombie" and time.monotonic() < deadline:
            time.sleep(0.02)
        status = child.status()
        child.kill()
        assert status == "zombie"


@pytest.mark.slow
@posix
def test_a_suspended_program_is_no_hang(tmp_path):
    with family(tmp_path, 10, 30) as (parent, child):
        time.sleep(0.5)
        for number, seconds in ((signal.SIGSTOP, 11), (signal.SIGCONT, 0)):
            for pid in (parent.pid, child.pid):
                os.kill(pid, number)
                time.sleep(0.5)
            time.sleep(seconds)
        assert parent.stdout.read() == "None\n"
