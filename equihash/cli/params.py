"""`equihash params`."""

from typing import Annotated

from typer import Argument

from ..chain.chain import users_by_params
from ..errors import DeviceMemoryError
from ..params import Params
from ..solving.backend import mebibytes
from ..solving.device import Device, Limits
from ..solving.gpu import layouts
from ..solving.health import expected_solutions
from ..system.native import c_params, lib
from . import options
from .output import Status, say_fields, say_json
from .solvers import NEXT_TO_NONE

# A consumer card's limits, with memory to spare.
_ANY_SIZE = 1 << 60
_CARD = Device("gpu", "any", "gpu", "any", 32, Limits(1024, 64 << 10, _ANY_SIZE, _ANY_SIZE))


def params(
    n_k: Annotated[
        str, Argument(metavar="N,K", help="Such as 144,5. `equihash chains` lists those in use.")
    ],
    as_json: options.JsonOption = False,
) -> Status:
    """Show what a choice of n and k means.

    \b
    Examples:
      equihash params 144,5
      equihash params 96,5 --json
    """
    chosen = Params(*options.parse_n_k(n_k, "this command"))
    cpu_bytes: int = lib.equihash_solver_size(c_params(chosen))
    gpu_bytes, mean = _least_gpu_bytes(chosen), expected_solutions(chosen)
    eras = sorted(
        user
        for used, users in users_by_params().items()
        for user in users
        if (used.n, used.k) == (chosen.n, chosen.k)
    )
    if as_json:
        names = ("n", "k", "solution_size", "index_count", "string_count")
        sizes = {"solutions_per_nonce": mean, "cpu_bytes": cpu_bytes, "gpu_bytes": gpu_bytes}
        say_json(
            {name: getattr(chosen, name) for name in names}
            | sizes
            | {"chains": [name for name, _ in eras]}
        )
        return Status.OK
    on_a_gpu = f"{mebibytes(gpu_bytes)} MiB on a GPU" if gpu_bytes else "and no GPU can solve it"
    fields = {
        "solution": f"{chosen.solution_size:,} bytes, with {chosen.index_count:,} indices",
        "strings": f"{chosen.string_count:,} are hashed for a nonce, of {chosen.n} bits each",
        "solutions": f"{mean:.3g} a nonce, on average" if mean >= NEXT_TO_NONE else "next to none",
        "memory": f"at least {mebibytes(cpu_bytes)} MiB on a processor, {on_a_gpu}",
        "chains": ", ".join(description for _, description in eras) or "none that is known",
    }
    say_fields(fields, 10)
    return Status.OK


def _least_gpu_bytes(chosen: Params) -> int | None:
    least, memory = None, _ANY_SIZE
    try:
        while True:  # the layouts that save memory are offered only when it is short
            least = min(
                each.device_bytes for each in layouts.candidates(chosen, _CARD, None, memory)
            )
            memory = least - 1
    except DeviceMemoryError:
        return least
