"""The options that commands share, and the values that they stand for."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Option

from ..chain.chain import Chain, is_chain_file
from ..checking.terms import Terms
from ..errors import InputError
from ..params import Params, personalization_bytes
from ..records.record import Record
from ..solving.gpu.runtimes import RUNTIMES
from ..target import target_from_bits
from ..wire.hex_text import hex_digits

T = TypeVar("T")

ParamsOption = Annotated[
    str | None, Option("--params", metavar="N,K", help="Equihash parameters.  [default: 200,9]")
]
ChainOption = Annotated[
    str | None,
    Option("--chain", metavar="NAME", help="A listed chain, or the path of a .toml file."),
]
_DEVICES = ", ".join(RUNTIMES)
DeviceOption = Annotated[
    str,
    Option(
        "--device",
        metavar="D",
        help=f"auto, cpu, {_DEVICES}, all, GPUs such as 0,1, or ids from `equihash devices`.",
    ),
]
OneGpuOption = Annotated[
    str, Option("--device", metavar="D", help=f"auto, {_DEVICES}, or an id such as opencl:0.")
]
ThreadsOption = Annotated[
    int | None, Option(min=1, metavar="N", help="Threads of the CPU solver.  [default: all]")
]
MemoryOption = Annotated[
    str | None,
    Option("--memory", metavar="SIZE", help="Use at most this on each device, such as 2000MiB."),
]
PasswordOption = Annotated[
    str | None,
    Option(
        metavar="TEXT",
        envvar="EQUIHASH_PASSWORD",
        help="The password for a server whose URL has none. With several servers, put each "
        "password in its URL.",
    ),
]
CookieOption = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="A node's cookie file.  [default: Zebra's, for local ports 8232 and 18232]",
    ),
]
CaFileOption = Annotated[
    Path | None, Option(metavar="FILE", help="Trust these certificates, not the system's.")
]
JsonOption = Annotated[bool, Option("--json", help="Write JSON Lines.")]


@dataclass(frozen=True)
class Puzzle:
    """The options that name the parameters."""

    params: ParamsOption = None
    personalization: Annotated[
        str | None, Option(metavar="TEXT", help="8 characters, as in ZcashPoW.")
    ] = None
    chain: ChainOption = None
    height: Annotated[
        int | None, Option(min=0, metavar="N", help="Take the chain's parameters at this height.")
    ] = None

    @property
    def is_given(self) -> bool:
        return self != Puzzle()

    @functools.cached_property
    def rules(self) -> Chain | None:
        return None if self.chain is None else parse_chain(self.chain)

    def terms(self, **others: Any) -> Terms:
        if self.chain is None and self.height is not None and not others.get("linked"):
            raise InputError("--height picks an era of a chain, so it needs --chain")
        return Terms(
            self.rules,
            None if self.params is None else parse_n_k(self.params),
            None if self.personalization is None else personalization_bytes(self.personalization),
            self.height,
            **others,
        )

    def chosen(self) -> Params:
        return self.terms().params_at(self.height)

    def of(self, record: Record) -> Params:
        """Raises if the record contradicts the options."""
        terms = self.terms()
        params = terms.params_of(record, terms.height_of(record))
        if (stated := record.params(params)) != params:
            raise InputError(
                f"the record states {stated.spelled}, and the options give {params.spelled}"
            )
        return params


@dataclass(frozen=True)
class Hardware:
    """The options that say where to solve."""

    device: DeviceOption = "auto"
    threads: ThreadsOption = None
    memory: MemoryOption = None

    def keywords(self) -> dict[str, Any]:
        """These options as keyword arguments for `Solver`."""
        return {"device": self.device, "threads": self.threads, "memory": parse_memory(self.memory)}


def with_groups(command: Callable[..., T]) -> Callable[..., T]:
    """Shows typer each field of a parameter such as `puzzle: Puzzle` as an option of its own."""
    shown: list[inspect.Parameter] = []
    groups: dict[str, Any] = {}
    for parameter in inspect.signature(command).parameters.values():
        if is_dataclass(group := parameter.annotation):
            groups[parameter.name] = group
            shown += inspect.signature(group).parameters.values()  # type: ignore[arg-type]
        else:
            shown.append(parameter)

    @functools.wraps(command)
    def run(**values: Any) -> T:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        return command(**values)

    shown = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in shown]
    run.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    return run


def parse_chain(text: str) -> Chain:
    return Chain.load(text) if is_chain_file(text) else Chain.named(text)


def parse_n_k(text: str, taker: str = "--params") -> tuple[int, int]:
    if not (match := re.fullmatch(r"\(?(\d{1,9})\s*[,_/]\s*(\d{1,9})\)?", text.strip())):
        raise InputError(f"{taker} takes N,K, such as 200,9, not {text!r:.40}")
    return int(match[1]), int(match[2])


def parse_memory(text: str | None) -> int | None:
    """A size in bytes. A small number with no unit is refused, since it may be meant as MiB."""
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
    """Decimal, hex after 0x, or the 64 hex digits that `genesis` and nodes print."""
    text = text.strip().lower()
    if re.fullmatch(r"(?!\d*$)[0-9a-f]{64}|0[0-9]{63}", text):
        text = f"0x{text}"
    elif re.fullmatch(r"[0-9]{64}", text):
        raise InputError(
            f"{option} could be hex or decimal: put 0x before hex, or 0 before decimal"
        )
    if not re.fullmatch(r"0x[0-9a-f]{1,80}|[0-9]{1,80}", text):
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
