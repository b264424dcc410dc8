"""The parameters under which `equihash verify` checks each record."""

from .._chains.eras import known_name
from ..params import ZCASH, Params, params_for
from . import options


class AskedParams:
    """What the options ask for, at each height."""

    def __init__(self, puzzle: options.Puzzle, linked: bool) -> None:
        if puzzle.height is not None and not linked:
            puzzle.chosen()  # for its errors
        self.chain = None if puzzle.chain is None else known_name(puzzle.chain)
        self.are_given = puzzle != options.Puzzle(height=puzzle.height)
        self._changes = puzzle.params, puzzle.personalization
        self._height = None if linked else puzzle.height  # it outranks a record's own
        self._unchained = options.overridden(ZCASH, *self._changes)
        self._latest: tuple[tuple[int | None, int], Params] | None = None
        self._first: Params | None = None

    def at(self, height: int | None, solution_size: int) -> Params:
        if self.chain is None:
            return self._unchained
        key = height if self._height is None else self._height, solution_size
        if not self._latest or self._latest[0] != key:
            self._latest = key, options.overridden(params_for(self.chain, *key), *self._changes)
        return self._latest[1]

    def in_chain(self, stated: Params, asked: Params) -> tuple[Params, list[str]]:
        """The parameters of a chain's next header, and the fault if its record states others.

        The first record may settle what the options leave open.
        """
        if self.chain is None:
            asked = self._first = self._first or options.overridden(stated, *self._changes)
        if stated == asked:
            return asked, []
        return asked, [f"parameters: they are {spelled(stated)}, and should be {spelled(asked)}"]


def spelled(params: Params) -> str:
    return f"{params} {params.personalization.decode()}"
