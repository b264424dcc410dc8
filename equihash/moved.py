"""Lets files move: a pickle names each class by its module, and must open in every later release.

A public class carries its public module's name. `MOVED` serves the other classes, and the pickles
of earlier releases. `pickle` imports `equihash` on its way to such a module, which installs
`Finder`. Python asks it only for a module that does not exist, so nothing is imported early.
"""

import importlib
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each former module, and where its classes are now. Both are names below `equihash`.
MOVED = {
    "_chains.difficulty": "chain.released",
    "_chains.rules": "chain.released",
    "backend": "solving.backend",
    "chains": "chain.released",
    "device": "solving.device",
    "diagnosis": "checking.diagnosis",
    "difficulty": "chain.released",
    "formats.record": "records.record",
    "gpu.profile": "solving.gpu.profile",
    "grind.blake2b": "grind.algorithm",
    "grind.sha256d": "grind.algorithm",
    "header_chain": "chain.header_chain",
    "mining.desk": "mining.events",
    "mining.source_health": "mining.events",
    "solver": "solving.solver",
}


def publish(module: str, *values: object) -> None:
    """Gives each class among `values` that module's name."""
    for value in values:
        if isinstance(value, type):
            value.__module__ = module


class Finder:
    """Makes each former module, with only the classes, and an empty package for its parent."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if not any(f"equihash.{former}.".startswith(f"{name}.") for former in MOVED):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """An ordinary module will do."""

    def exec_module(self, module: ModuleType) -> None:
        if home := MOVED.get(module.__name__.removeprefix("equihash.")):
            names = vars(importlib.import_module(f"equihash.{home}")).items()
            vars(module).update({name: each for name, each in names if isinstance(each, type)})
