"""Finds a card's fastest setting by timing them, one kind of choice after another."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator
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
# The shares of the time by which each step must end: layouts, group sizes and nonces in flight.
_STEP_ENDS = (0.55, 0.7, 0.85)
# Longer than compiling a setting's kernels and testing them takes. `seconds` may raise it.
_HANG_SECONDS = 60.0
# A runtime that hangs this often before any setting has worked is given up.
_MOST_HANGS = 2


@dataclass(frozen=True)
class Trial:
    device: Device
    setting: Setting
    geometry: Geometry
    seconds: float | None  # a nonce; None if it failed
    fault: str | None = None


class Tuner:
    """Times one card, under each of the runtimes in `devices`, for about `seconds` in all."""

    def __init__(
        self,
        devices: list[Device],
        params: Params,
        cap: int | None = None,
        seconds: float = 60.0,
        on_trial: Callable[[Trial], object] = lambda _: None,
    ) -> None:
        self.trials: list[Trial] = []
        self.untried = 0  # settings that fit, and for which there was no time
        self.runtime_faults: list[str] = []  # of runtimes that could time no setting at all
        self._devices = devices
        self._params = params
        self._cap = cap
        self._seconds = seconds
        self._on_trial = on_trial
        self._began = time.perf_counter()
        self._child = ChildProcess(max(_HANG_SECONDS, seconds))
        self._memory = self._hangs = 0  # of the runtime that is being timed

    def run(self) -> Trial:
        """Gives the fastest trial. Raises `DeviceError` if none works."""
        for device in self._devices:
            try:
                self._tune(device)
            except DeviceError as error:
                self.runtime_faults.append(str(error))
            finally:
                self._child.stop()
        if not (best := self.fastest(self._devices)):
            faults = [*(trial.fault for trial in self.trials), *self.runtime_faults]
            raise DeviceError(f"no setting works on {self._devices[0].id}: {faults[0]}")
        return best

    def fastest(self, devices: Iterable[Device]) -> Trial | None:
        best, bar = None, float("inf")
        for trial in self.trials:
            if trial.device in devices and trial.seconds and trial.seconds < bar:
                best, bar = trial, (1 - _LEAST_GAIN) * trial.seconds
        return best

    def remember(self, winner: Trial) -> None:
        for device in self._devices:
            if best := winner if device == winner.device else self.fastest([device]):
                tuned.remember(device, self._params, best.setting, winner.device)

    def _tune(self, device: Device) -> None:
        """The first runtime that works tries every kind of choice, and the others its winner."""
        self._memory = layouts.budget(device, self._child.call(_free_memory, device), self._cap)
        self._hangs = 0
        settings = settings_to_try(device, self._params, self._memory)
        if best := self.fastest(self._devices):
            self._try(device, [best.setting, settings[0]], 1.0)
            return
        layouts_end, groups_end, in_flight_end = _STEP_ENDS
        self._try(device, settings, layouts_end)
        if not self.fastest([device]):
            resorts = (Setting.of(layouts.named(name)) for name in layouts.LAST_RESORTS)
            self._try(device, resorts, layouts_end)
        if best := self.fastest([device]):
            usual = best.setting.group_size
            sizes = sorted(GROUP_SIZES, key=lambda size: abs(size - usual))[:3]
            self._try(device, (replace(best.setting, group_size=s) for s in sizes), groups_end)
        if best := self.fastest([device]):
            self._try(device, self._each_in_flight(best), in_flight_end)

    def _each_in_flight(self, best: Trial) -> Iterator[Setting]:
        """Up to twice as many. Where memory is short, lean tables let more be in flight."""
        lean = layouts.varied(layouts.named(best.setting.layout), "lean").name
        for count in (
            count for count in IN_FLIGHT_COUNTS if count <= 2 * best.setting.in_flight + 1
        ):
            fits = count * best.geometry.device_bytes <= self._memory
            yield replace(
                best.setting, layout=best.setting.layout if fits else lean, in_flight=count
            )

    def _try(self, device: Device, settings: Iterable[Setting], end: float) -> None:
        for setting in settings:
            geometry = setting.geometry(self._params, device)
            if layouts.shortfall(geometry, device, self._memory):
                continue
            in_flight = _listed(layouts.in_flight(geometry, self._memory))
            setting = replace(Setting.of(geometry.layout), in_flight=in_flight)
            geometry = setting.geometry(self._params, device)
            if any(t.device == device and _is_same(t.geometry, geometry) for t in self.trials):
                continue
            if self.fastest([device]):
                if time.perf_counter() > self._began + end * self._seconds:
                    self.untried += 1
                    continue
            elif self._hangs >= _MOST_HANGS:
                return
            self.trials.append(Trial(device, setting, geometry, *self._time(device, geometry)))
            self._on_trial(self.trials[-1])

    def _time(self, device: Device, geometry: Geometry) -> tuple[float | None, str | None]:
        """The seconds of a nonce, or what went wrong."""
        began, duration = time.perf_counter(), min(_TIMED_SECONDS, self._seconds / 30)
        try:
            return self._child.call(time_nonce, device, geometry, self._memory, duration), None
        except DeviceError as error:
            if isinstance(error, HangError):
                self._hangs += 1
                self._began += time.perf_counter() - began  # the other settings keep their time
            return None, str(error)


def settings_to_try(device: Device, params: Params, memory: int) -> list[Setting]:
    """The few that can win on some card, the default first. Each is lean only if it must be."""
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


def _listed(in_flight: int) -> int:
    return max(count for count in IN_FLIGHT_COUNTS if count <= in_flight)
