"""What the user asks of each record."""

from dataclasses import dataclass
from functools import lru_cache

from ..chain.chain import DEFAULT, Chain, unlisted
from ..errors import InputError
from ..params import ZCASH, Params
from ..records.record import Record

_ANY_CHAIN = unlisted(ZCASH)


@dataclass(frozen=True)
class Terms:
    chain: Chain | None = None
    n_k: tuple[int, int] | None = None
    personalization: bytes | None = None
    height: int | None = None  # of every record; if they are linked, of the first
    target: int | None = None  # in place of each header's own
    check_target: bool | None = None  # None leaves it to what each record claims
    linked: bool = False

    def __post_init__(self) -> None:
        if self.check_target is False and (self.linked or self.target is not None):
            raise InputError("a check of the solutions alone takes no target, and is not linked")
        if self.linked and (self.chain, self.n_k, self.personalization) == (None, None, None):
            object.__setattr__(self, "chain", Chain.named(DEFAULT))
        if self.height is not None and not self.linked:
            if self.chain is None:
                raise InputError("a height picks an era of a chain, so it needs a chain")
            self.params_at(self.height)  # for its errors
        _replaced(ZCASH, self.n_k, self.personalization)

    @property
    def rules(self) -> Chain:
        """The chain, or else one with only the rules that every chain has."""
        return self.chain or _ANY_CHAIN

    def is_genesis(self, block_hash: str) -> bool:
        """A chain's first block passes by its hash alone, unless the user overrode parameters."""
        is_altered = self.n_k or self.personalization
        return not is_altered and block_hash == self.rules.genesis

    def params_at(self, height: int | None, solution_size: int | None = None) -> Params:
        base = ZCASH if self.chain is None else self.chain.params_at(height, solution_size)
        return _replaced(base, self.n_k, self.personalization)

    def params_of(self, record: Record, height: int | None, size: int | None = None) -> Params:
        """A record's own parameters count only where the user named none, and no chain."""
        asked = self.params_at(height, size)
        stated = record.params(asked)
        if self.chain or self.linked or stated is asked:
            return asked
        return _replaced(stated, self.n_k, self.personalization)

    def height_of(self, record: Record) -> int | None:
        return record.height if self.height is None else self.height


@lru_cache(maxsize=16)
def _replaced(base: Params, n_k: tuple[int, int] | None, personalization: bytes | None) -> Params:
    return Params(*n_k or (base.n, base.k), personalization or base.personalization)
