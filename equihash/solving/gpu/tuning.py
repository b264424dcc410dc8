"""Finds a card's fastest setting by timing them, one kind of choice after another."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cache

from ...errors import DeviceError, DeviceMemoryError
from ...header import ZCASH_GENESIS
from ...params import Params
from ...system.child_process import ChildProcess, HangError
from ..device import Device
from ..health import verified_solutions
from ..scheduler import Scheduler
from . import layouts, tuned
from .backend import GpuBackend
from .geometry import Geometry
from .layouts import GROUP_SIZES
from .runtime import open_runtime
from .tuned import IN_FLIGHT_COUNTS, Setting

_TIMED_SECONDS = 0.8
# A later trial must win by more than the clock's noise.
_LEAST_GAIN = 0.005
# Ample time to compile and test a setting's kernels. A larger `seconds` raises it.
_HANG_SECONDS = 60.0
# A runtime that hangs this often before any setting has worked is given up.
_MOST_HANGS = 2


@dataclass(frozen=True)
class Trial:
    device: Device
    setting: Setting
    geometry: Geometry
    seconds: float | None  # for one nonce; None if it failed
    fault: str | None = None


class Tuner:
    """Times one card, under each of the runtimes in `devices`, for about `seconds` in all.

    `on_trial` is given the seconds that each trial took.
    """

    def __init__(
        self,
        devices: list[Device],
        params: Params,
        cap: int | None,
        seconds: float,
        on_trial: Callable[[float], object],
    ) -> None:
        self.trials: list[Trial] = []
        self.untried = 0  # settings that fit, and for which there was no time
        self.runtime_faults: list[str] = []  # of runtimes that could time no setting at all
        self._devices, self._params, self._cap, self._on_trial = devices, params, cap, on_trial
        self._time_left, self._duration = seconds, min(_TIMED_SECONDS, seconds / 30)
        self._child = ChildProcess(max(_HANG_SECONDS, seconds))

    def run(self) -> Trial:
        """Gives the fastest trial. Raises `DeviceError` if none works."""
        for device in self._devices:
            try:
                self._tune(device)
            except DeviceError as error:
                self.runtime_faults.append(str(error))
            finally:
                self._child.stop()
        if not (best := self._fastest(*self._devices)):
            faults = [*(trial.fault for trial in self.trials), *self.runtime_faults]
            raise DeviceError(f"no setting works on {self._devices[0].id}: {faults[0]}")
        return best

    def remember(self, winner: Trial) -> None:
        for device in self._devices:
            if best := winner if device == winner.device else self._fastest(device):
                tuned.remember(device, self._params, best.setting, winner.device)

    def _fastest(self, *devices: Device) -> Trial | None:
        best, bar = None, float("inf")
        for trial in self.trials:
            if trial.device in devices and trial.seconds and trial.seconds < bar:
                best, bar = trial, (1 - _LEAST_GAIN) * trial.seconds
        return best

    def _settings(self, device: Device, memory: int) -> Iterator[Setting]:
        """Each kind of choice varies the best setting so far. Only the first runtime that works
        tries them all. The others try its winner, and their own default."""
        settings = settings_to_try(device, self._params, memory)
        if best := self._fastest(*self._devices):
            yield from (best.setting, settings[0])
            return
        yield from settings
        if not self._fastest(device):
            yield from (Setting.of(layouts.named(name)) for name in layouts.LAST_RESORTS)
        if best := self._fastest(device):
            usual = best.setting.group_size
            for size in sorted(GROUP_SIZES, key=lambda size: abs(size - usual))[:3]:
                yield replace(best.setting, group_size=size)
        if best := self._fastest(device):
            for count in IN_FLIGHT_COUNTS:
                if count <= 2 * best.setting.in_flight + 1:
                    # Where memory is short, lean tables let more nonces be in flight.
                    suffix = "+lean" * (count * best.geometry.device_bytes > memory)
                    yield Setting(best.setting.layout + suffix, best.setting.group_size, count)

    def _tune(self, device: Device) -> None:
        memory = layouts.budget(device, self._child.call(_free_memory, device), self._cap)
        hangs = 0
        for wanted in self._settings(device, memory):
            geometry = wanted.geometry(self._params, device)
            if layouts.shortfall(geometry, device, memory):
                continue
            most = layouts.in_flight(geometry, memory)
            in_flight = max(count for count in IN_FLIGHT_COUNTS if count <= most)
            setting = replace(Setting.of(geometry.layout), in_flight=in_flight)
            geometry = setting.geometry(self._params, device)
            if any(t.device == device and _is_same(t.geometry, geometry) for t in self.trials):
                continue
            if self._time_left < 0 and self._fastest(device):
                self.untried += 1
                continue
            began, seconds, fault = time.perf_counter(), None, None
            try:
                seconds = self._child.call(time_nonce, device, geometry, memory, self._duration)
            except HangError as error:  # its time does not count, or no other setting would get any
                began, hangs, fault = time.perf_counter(), hangs + 1, str(error)
            except DeviceError as error:
                fault = str(error)
            self.trials.append(Trial(device, setting, geometry, seconds, fault))
            self._time_left -= (spent := time.perf_counter() - began)
            self._on_trial(spent)
            if hangs == _MOST_HANGS and not self._fastest(device):
                return


def settings_to_try(device: Device, params: Params, memory: int) -> list[Setting]:
    """The few settings that can win, the default first. Each is lean only if memory is short."""
    geometries = layouts.candidates(params, device, None, memory)[:1]
    default = geometries[0].layout.name
    names = [*layouts.contenders(params, device), f"{default}+packed"]
    if device.runtime == "metal":  # other solvers have found these faster on Apple's GPUs
        names += [f"{default}+unspaced", f"{default}+rotate64"]
    for name in names:
        with suppress(DeviceMemoryError):
            geometry = layouts.candidates(params, device, name, memory)[0]
            if not any(_is_same(geometry, other) for other in geometries):
                geometries.append(geometry)
    return [Setting.of(geometry.layout) for geometry in geometries]


def time_nonce(
    heartbeat: Callable[[], None], device: Device, geometry: Geometry, memory: int, duration: float
) -> float:
    """The seconds of a nonce in a steady stream, after the self-test, with verifying."""
    params, backend = geometry.params, GpuBackend(_runtime(device), geometry, memory)
    heartbeat()
    inputs = ZCASH_GENESIS.replace(nonce=secrets.randbits(128)).inputs()
    # Runners tend to finish together, so the clock starts and stops on whole turns of them.
    turn = backend.most_runners
    with closing(Scheduler([backend], params)) as scheduler:
        began = 0.0
        for count, outcome in enumerate(scheduler.solve_in_order(inputs), start=-2 * turn):
            verified_solutions(params, *outcome)
            heartbeat()
            now = time.perf_counter()
            if count == 0:
                began = now
            elif count > 0 and count % turn == 0 and now - began >= duration:
                return (now - began) / count
    raise AssertionError("the inputs have no end")


# A child process keeps its device open from one setting to the next.
_runtime = cache(open_runtime)


def _free_memory(_heartbeat: object, device: Device) -> int | None:
    return _runtime(device).free_memory()


def _is_same(first: Geometry, second: Geometry) -> bool:
    """Two layouts may come to the same kernels, such as where neither has a slot to pad."""
    return first.rounds == second.rounds and all(
        getattr(first.layout, name) == getattr(second.layout, name)
        for name in ("lean", "unspaced", "rotate64", "digests_per_item", "in_flight")
    )
