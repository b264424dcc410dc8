"""The options that commands share, and the values that they stand for."""

import re
from functools import lru_cache
from typing import Annotated

from typer import Option

from ..chains import params_for
from ..errors import InputError
from ..formats.hex_text import hex_digits
from ..params import ZCASH, Params, personalization_bytes
from ..runtimes import RUNTIMES
from ..target import target_from_bits

ParamsOption = Annotated[
    str | None, Option("--params", metavar="N,K", help="Equihash parameters.  [default: 200,9]")
]
PersonalizationOption = Annotated[
    str | None, Option("--personalization", metavar="TEXT", help="8 characters, as in ZcashPoW.")
]
ChainOption = Annotated[
    str | None, Option("--chain", metavar="NAME", help="Take a known chain's parameters.")
]
HeightOption = Annotated[
    int | None, Option("--height", min=0, metavar="N", help="The chain's era.  [default: latest]")
]
DeviceOption = Annotated[
    str,
    Option(
        "--device",
        metavar="D",
        help=f"auto, cpu, {', '.join(RUNTIMES)}, all, or ids from `equihash devices` joined by "
        "commas.",
    ),
]
ThreadsOption = Annotated[
    int | None,
    Option("--threads", min=1, metavar="N", help="Threads of the CPU solver.  [default: all]"),
]
MemoryOption = Annotated[
    str | None,
    Option("--memory", metavar="SIZE", help="The most memory on each device, such as 2000MiB."),
]
JsonOption = Annotated[bool, Option("--json", help="Write JSON Lines.")]


def chosen_params(
    n_k: str | None, personalization: str | None, chain: str | None, height: int | None
) -> Params:
    if chain is None and height is not None:
        raise InputError("--height picks an era of a chain, so it needs --chain")
    return overridden(ZCASH if chain is None else params_for(chain, height), n_k, personalization)


@lru_cache(maxsize=16)
def overridden(base: Params, n_k: str | None, personalization: str | None) -> Params:
    n, k = base.n, base.k
    if n_k is not None:
        if not (match := re.fullmatch(r"\(?(\d{1,9})\s*[,_/]\s*(\d{1,9})\)?", n_k.strip())):
            raise InputError(f"--params takes N,K, such as 200,9, not {n_k!r:.40}")
        n, k = int(match[1]), int(match[2])
    if personalization is None:
        return Params(n, k, base.personalization)
    return Params(n, k, personalization_bytes(personalization))


def params_fields(params: Params) -> dict[str, object]:
    """As a vector record states them."""
    return {"n": params.n, "k": params.k, "personalization": params.personalization.decode()}


def parse_memory(text: str | None) -> int | None:
    """A size in bytes. A bare number is refused if it is small, since it may be meant as MiB."""
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,15}(?:\.\d{1,9})?) *(?:([kmgt])(i?))?(b?)", text.strip().lower())
    if match:
        number, prefix, binary, byte = match.groups()
        # As for systemd and Docker, 3G is 3GiB.
        base = 1000 if byte and not binary else 1024
        size = int(float(number) * base ** " kmgt".index(prefix or " "))
        if size >= (1 if prefix or byte else 1 << 20):
            return size
    raise InputError(
        f"--memory takes a size with its unit, such as 2000MiB or 3GiB, not {text!r:.40}"
    )


def parse_nonce(text: str, option: str = "--nonce") -> int:
    """Decimal, or hex after 0x."""
    if not re.fullmatch(r"0x[0-9a-f]{1,80}|[0-9]{1,80}", text := text.strip().lower()):
        raise InputError(f"{option} takes a decimal number, or hex after 0x, not {text!r:.40}")
    value = int(text, 16 if text.startswith("0x") else 10)
    if value >> 256:
        raise InputError(f"{option} must be below 2**256")
    return value


def parse_bits(text: str) -> int:
    digits = hex_digits(text)
    if len(digits) != 8:
        raise InputError(f"bits are 8 hex digits, such as 1f07ffff, not {text!r:.40}")
    target_from_bits(int(digits, 16))
    return int(digits, 16)


def parse_target(text: str) -> int:
    """64 hex digits, or bits:1f07ffff."""
    if text.lower().startswith("bits:"):
        return target_from_bits(parse_bits(text[5:]))
    digits = hex_digits(text)
    if len(digits) == 8:
        raise InputError(f"a target has 64 hex digits; for compact bits, write bits:{digits}")
    if len(digits) != 64:
        raise InputError(f"a target is 64 hex digits, or bits:1f07ffff; this has {len(digits)}")
    return int(digits, 16)
