"""For work whose parameters change: holds one solver at a time, for the sake of memory."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Generic, TypeVar

from ..params import Params

S = TypeVar("S")


class SolverCache(Generic[S]):
    def __init__(self, open_solver: Callable[[Params], AbstractContextManager[S]]) -> None:
        self._open_solver, self._stack = open_solver, ExitStack()
        self._solvers: dict[Params, S] = {}

    def has(self, params: Params) -> bool:
        return params in self._solvers

    def get(self, params: Params) -> S:
        if not self.has(params):
            self.close()
            self._solvers[params] = self._stack.enter_context(self._open_solver(params))
        return self._solvers[params]

    def close(self) -> None:
        self._solvers.clear()
        self._stack.close()
