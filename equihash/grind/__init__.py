"""Plain nonce searches on the solver's GPU runtimes. docs/grind.md is their manual."""

from ..moved import publish
from .algorithm import Algorithm, Blake2b, Hit, Sha256d
from .ethash import Ethash
from .grinder import Grinder, search
from .table import Blake2bTable

__all__ = ["Algorithm", "Blake2b", "Blake2bTable", "Ethash", "Grinder", "Hit", "Sha256d", "search"]
publish(__name__, *map(globals().get, __all__))
