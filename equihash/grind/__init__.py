"""Plain nonce searches on the solver's GPU runtimes. docs/grind.md is their manual."""

from ..moved import publish
from .algorithm import Algorithm, Hit
from .blake2b import Blake2b
from .ethash import Ethash
from .grinder import Grinder, search
from .sha256d import Sha256d
from .table import Blake2bTable

__all__ = ["Algorithm", "Blake2b", "Blake2bTable", "Ethash", "Grinder", "Hit", "Sha256d", "search"]
publish(__name__, *map(globals().get, __all__))
