"""Cards that the native solver stands in for, and workers that need no process.

A real process imports this too, so it loads nothing of pytest's.
"""

import queue
import threading
import time
from contextlib import suppress

from equihash import Device, DeviceError
from equihash.mining.messages import Measured
from equihash.mining.rig import Rig
from equihash.solving.backend import Found
from equihash.solving.cpu.backend import CpuBackend
from equihash.solving.device import Choice, Limits


class Cards:
    """A rig's `open`. Tests override `before_opening` or `result` to inject a fault."""

    settings = ()

    def before_opening(self, setup, setting):
        pass

    def result(self, data, found):
        """None while the nonce is not finished."""
        return found

    def __call__(self, setup, params, setting):
        self.before_opening(setup, setting)
        backend = CpuBackend(setup.choice.device, params, 1, cap=setup.memory)
        new_runner = backend.new_runner
        backend.new_runner = lambda: _Runner(new_runner(), self)
        return backend, () if setting else self.settings


class WithOpenCl(Cards):
    def before_opening(self, *_):
        import equihash.solving.gpu.opencl  # noqa: F401


class SometimesWrong(Cards):
    """Gives that solution once each time the file appears."""

    def __init__(self, flag, solution):
        self.flag, self.solution = flag, solution

    def result(self, _data, found):
        with suppress(FileNotFoundError):
            self.flag.unlink()
            return Found([self.solution], 0)
        return found


class _Runner:
    def __init__(self, runner, cards):
        self._runner, self._cards = runner, cards
        self.cancel, self.close = runner.cancel, runner.close

    def start(self, data, *more, **options):
        time.sleep(0.002)  # or a test that waits would spend that time solving
        self._data, self._found = data, None
        self._runner.start(data, *more, **options)

    def poll(self):
        self._found = self._found or self._runner.poll()
        return self._found and self._cards.result(self._data, self._found)


class _Killed(BaseException):
    pass


class _Parent:
    def __init__(self, outbox):
        self.inbox, self.send, self.is_killed = queue.SimpleQueue(), outbox.put, False

    def has_message(self):
        self.heartbeat(0)
        return not self.inbox.empty()

    def receive(self, timeout):
        message = self.inbox.get(timeout=timeout)
        self.heartbeat(0)
        return message

    def heartbeat(self, _timeout):
        if self.is_killed:
            raise _Killed


class ThreadProcess:
    """As a `ChildProcess`, which takes a quarter of a second to start. It notices no hang."""

    def __init__(self, _timeout):
        self._outbox = queue.SimpleQueue()
        self._parent = _Parent(self._outbox)
        self.send = self._parent.inbox.put

    def start(self, function, *arguments):
        def run():
            try:
                with suppress(_Killed):
                    function(self._parent, *arguments)
            except Exception as error:
                self._outbox.put(DeviceError(str(error)))

        threading.Thread(target=run, daemon=True).start()

    def receive(self):
        if isinstance(message := self._outbox.get(), DeviceError):
            raise message
        return message

    def kill(self):
        self._parent.is_killed = True
        self.send(None)
        self._outbox.put(DeviceError("it was killed"))

    def stop(self, patience):
        self.kill()


def rig_of(count, cards=None, **parts):
    limits = Limits(256, 32 << 10, 4 << 30, 16 << 30)
    devices = (Device(f"opencl:{n}", "Card", "gpu", "A driver", 32, limits) for n in range(count))
    parts = {"new_process": ThreadProcess, "read_sensors": lambda d: Measured(d.id, 50)} | parts
    return Rig([[Choice(each, False, False, True) for each in devices]], cards or Cards(), **parts)
