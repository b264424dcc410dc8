"""The devices that a miner uses, and how it reaches them."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..params import Params
from ..solving.device import Choice, Device, choices_for, survey
from ..solving.gpu.tuned import Setting
from ..system.child_process import ChildProcess
from . import sensors, worker
from .messages import Measured

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rig:
    """`ranks` holds the devices that mine, and then each one that stands in if all before it are
    too small. `open` runs in a device's process."""

    ranks: Sequence[Sequence[Choice]]
    open: Callable[[worker.Setup, Params, Setting | None], worker.Opening] = worker.open_device
    new_process: Callable[[float], ChildProcess] = ChildProcess
    read_sensors: Callable[[Device], Measured] = sensors.read


def rig_for(request: str | None) -> Rig:
    """With no request, every discrete GPU mines, or else the best device that there is."""
    choices = _discrete_gpus() if request is None else choices_for(request)
    mining = {choice.device.id for choice in choices}
    auto = next((choice for choice in choices if choice.any_device), None)
    spares = [each for each in auto.in_order() if each.id not in mining] if auto else []
    ranks = [choices, *([replace(auto, device=spare)] for spare in spares if auto)]
    return Rig([[replace(choice, any_device=False) for choice in rank] for rank in ranks])


def _discrete_gpus() -> list[Choice]:
    found = survey()
    cards = [Choice(gpu, True, True, True) for gpu in found.gpus if not gpu.integrated]
    if advice := found.advice():
        log.warning("%s", advice)
    return cards or choices_for("auto")
