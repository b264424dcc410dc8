"""Private. Finds a card's fastest setting by timing them, one kind of choice after another."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from .device import Device
from .errors import DeviceError, DeviceMemoryError
from .gpu import layouts, tuned
from .gpu.backend import GpuBackend
from .gpu.runtime import open_runtime
from .gpu.tuned import FLIGHTS, GROUP_SIZES, Setting
from .header import ZCASH_GENESIS
from .params import Params
from .scheduler import Scheduler
from .solver import verified

_TIMED_SECONDS = 0.8
# A later trial must win by more than the clock's noise.
_LEAST_GAIN = 0.005
# The shares of the time by which each step must end: layouts, group sizes and nonces in flight.
_STEP_ENDS = (0.55, 0.7, 0.85)


@dataclass(frozen=True)
class Trial:
    device: Device
    setting: Setting
    nonce_bytes: int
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
        self._devices = devices
        self._params = params
        self._seconds = seconds
        self._on_trial = on_trial
        self._began = time.perf_counter()
        self._runtimes = {device: open_runtime(device) for device in devices}
        self._memory = {
            device: layouts.budget(device, runtime.free_memory(), cap)
            for device, runtime in self._runtimes.items()
        }

    def run(self) -> Trial:
        """Gives the fastest trial. Raises `DeviceError` if none works."""
        first, *others = self._devices
        layouts_end, groups_end, flights_end = _STEP_ENDS
        self._try(first, self._each_layout(first), layouts_end)
        if best := self.fastest([first]):
            usual = best.setting.group_size
            sizes = sorted(GROUP_SIZES, key=lambda size: abs(size - usual))
            self._try(first, (replace(best.setting, group_size=s) for s in sizes), groups_end)
        if best := self.fastest([first]):
            self._try(first, self._each_flight(best), flights_end)
        for device in others:
            winners = [best.setting] if (best := self.fastest([first])) else []
            self._try(device, [*winners, *list(self._each_layout(device))[:1]], 1.0)
        if not (best := self.fastest(self._devices)):
            raise DeviceError(f"no setting works. {self.trials[0].fault}")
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

    def _each_layout(self, device: Device) -> Iterator[Setting]:
        """The default first. Each layout comes padded and packed, and lean only if it must be."""
        params, memory = self._params, self._memory[device]
        yield Setting.of(layouts.candidates(params, device, None, memory)[0].layout)
        for base in layouts.suitable_layouts(params, device):
            for form in (base, layouts.varied(base, packed=True)):
                try:
                    yield Setting.of(
                        layouts.candidates(params, device, form.name, memory)[0].layout
                    )
                except DeviceMemoryError:
                    continue

    def _each_flight(self, best: Trial) -> Iterator[Setting]:
        """Up to twice as many. Where memory is short, lean tables let more be in flight."""
        lean = layouts.varied(layouts.named(best.setting.layout), lean=True).name
        for count in (count for count in FLIGHTS if count <= 2 * best.setting.in_flight + 1):
            fits = count * best.nonce_bytes <= self._memory[best.device]
            yield replace(
                best.setting, layout=best.setting.layout if fits else lean, in_flight=count
            )

    def _try(self, device: Device, settings: Iterable[Setting], end: float) -> None:
        memory = self._memory[device]
        for setting in settings:
            geometry = setting.geometry(self._params, device)
            if layouts.shortfall(geometry, device, memory):
                continue
            setting = replace(setting, in_flight=_listed(layouts.in_flight(geometry, memory)))
            if any((trial.device, trial.setting) == (device, setting) for trial in self.trials):
                continue
            if self.fastest([device]) and time.perf_counter() > self._began + end * self._seconds:
                self.untried += 1
                continue
            try:
                seconds, fault = self._time(device, setting), None
            except DeviceError as error:
                seconds, fault = None, str(error)
                self._runtimes[device] = open_runtime(device)
            self.trials.append(Trial(device, setting, geometry.device_bytes, seconds, fault))
            self._on_trial(self.trials[-1])

    def _time(self, device: Device, setting: Setting) -> float:
        """The seconds of a nonce in a steady stream, after the self-test, with verifying."""
        params = self._params
        geometry = setting.geometry(params, device)
        backend = GpuBackend(self._runtimes[device], geometry, self._memory[device])
        inputs = ZCASH_GENESIS.replace(nonce=secrets.randbits(128)).inputs()
        # Lanes tend to finish together, so the clock starts and stops on whole turns of them.
        turn, duration = backend.most_lanes, min(_TIMED_SECONDS, self._seconds / 30)
        with closing(Scheduler([backend], params)) as scheduler:
            began = 0.0
            for count, outcome in enumerate(scheduler.run(inputs, None), start=-2 * turn):
                verified(params, *outcome)
                now = time.perf_counter()
                if count == 0:
                    began = now
                elif count > 0 and count % turn == 0 and now - began >= duration:
                    return (now - began) / count
        raise AssertionError("the inputs have no end")


def _listed(in_flight: int) -> int:
    return max(count for count in FLIGHTS if count <= in_flight)
