"""The parameters of an Equihash instance, and every size that follows from them."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from .arguments import integer
from .errors import InputError, WrongTypeError

if TYPE_CHECKING:
    from .chain.chain import Chain

# No valid set has more than 2**16 indices of 32 bits.
MAX_SOLUTION_SIZE = 4 << 16

_OTHER_ALGORITHMS = {(150, 5): "Beam's BeamHash", (125, 4): "Flux's ZelHash"}


@dataclass(frozen=True, slots=True, init=False)
class Params:
    """Equihash on `n`-bit strings with `2**k` indices a solution. The defaults are Zcash's."""

    n: int
    k: int
    personalization: bytes

    def __init__(
        self, n: int = 200, k: int = 9, personalization: bytes | str = b"ZcashPoW"
    ) -> None:
        object.__setattr__(self, "n", integer(n, "n"))
        object.__setattr__(self, "k", integer(k, "k"))
        if fault := _fault(self.n, self.k):
            nearest = ", ".join(f"({n},{k})" for n, k in _nearest_valid(self.n, self.k))
            raise InputError(
                f"invalid parameters {self}: {fault}. The nearest valid ones are {nearest}"
            )
        if not isinstance(personalization, bytes) or len(personalization) != 8:
            personalization = personalization_bytes(personalization)
        object.__setattr__(self, "personalization", personalization)

    @staticmethod
    def for_chain(name: "str | Chain", height: int | None = None) -> "Params":
        """A chain's parameters: its latest, or those at `height`."""
        from .chain.chain import chain_of  # which imports this module

        return chain_of(name).params_at(height)

    def __str__(self) -> str:
        return f"({self.n},{self.k})"

    @property
    def spelled(self) -> str:
        """With the personalisation, as in "(200,9) ZcashPoW"."""
        return f"{self} {self.personalization.decode(errors='backslashreplace')}"

    @property
    def digit_bits(self) -> int:
        """The bits that each round collides on."""
        return self.n // (self.k + 1)

    @property
    def index_bits(self) -> int:
        return self.digit_bits + 1

    @property
    def string_count(self) -> int:
        """How many strings one input has; every index is below this."""
        return 1 << self.index_bits

    @property
    def string_bytes(self) -> int:
        return (self.n + 7) // 8

    @property
    def strings_per_digest(self) -> int:
        return 512 // self.n

    @property
    def index_count(self) -> int:
        """How many indices a solution has."""
        return 1 << self.k

    @property
    def solution_size(self) -> int:
        """The bytes in a solution's minimal encoding."""
        return self.index_count * self.index_bits // 8


@cache
def valid_sets() -> list[tuple[int, int]]:
    sets = ((digit * (k + 1), k) for k in range(3, 17) for digit in range(8, 32))
    return [(n, k) for n, k in sets if not _fault(n, k)]


@cache
def solution_sizes() -> frozenset[int]:
    return frozenset(Params(n, k).solution_size for n, k in valid_sets())


def params_fields(params: Params) -> dict[str, object]:
    """The parameters as the fields of a vector record."""
    return {"n": params.n, "k": params.k, "personalization": params.personalization.decode()}


def personalization_bytes(text: object) -> bytes:
    if not isinstance(text, str) or not text.isascii() or len(text) != 8:
        raise (InputError if isinstance(text, str | bytes) else WrongTypeError)(
            f"the personalization must be exactly 8 ASCII characters, such as ZcashPoW, "
            f"not {text!r:.40}"
        )
    return text.encode()


def _nearest_valid(n: int, k: int) -> list[tuple[int, int]]:
    """Adding 1 to k changes the memory about as much as taking 16 from n."""
    return sorted(valid_sets(), key=lambda other: abs(other[0] - n) + 16 * abs(other[1] - k))[:3]


def _fault(n: int, k: int) -> str | None:
    if (n, k) in _OTHER_ALGORITHMS:
        return f"that is {_OTHER_ALGORITHMS[n, k]}, which hashes differently from Equihash"
    if not 3 <= k <= 16:
        return "k must be from 3 to 16"
    if n % (k + 1):
        return f"k + 1 = {k + 1} must divide n"
    if not 8 <= n // (k + 1) <= 31:
        return f"the digit n / (k + 1) has {n // (k + 1)} bits, and must have 8 to 31"
    if (n % 8 or n > 512) and (n, k) != (210, 9):
        return "n must be a multiple of 8, up to 512"
    return None


ZCASH = Params()
