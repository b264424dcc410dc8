"""Chooses the parameters for a node's blocks from its newest header, before any work is done."""

from collections.abc import Callable

from ..chain.chain import Chain, listed, unlisted, users_by_params
from ..errors import InputError
from ..params import ZCASH, Params
from ..wire.replies import ZERO_HASH, parse_reply
from .blocks import header_of

ParamsAt = Callable[[int], Params]  # by a block's height


def checked_params(
    newest: object, height: int, chain: Chain | None, any_personalization: bool = False
) -> ParamsAt:
    """Raises `InputError` if mining would be useless.

    `newest` is the node's header at `height`, and `chain` has the parameters that the user named,
    if any. With `any_personalization` they named only n and k.
    """
    reply = parse_reply(newest)
    header = header_of(reply.header)
    holding = next(filter(header.verify, users_by_params()), None)

    if chain:
        wanted = chain.params_at(height + 1)
        begins_era = holding and wanted in _following(holding, height)
        if begins_era or any(map(header.verify, _taken(chain, height))):
            return chain.params_at
        if holding and any_personalization and (holding.n, holding.k) == (wanted.n, wanted.k):
            return unlisted(holding).params_at
    elif holding:
        return unlisted(holding).params_at
    # No node checks its genesis block, and Zebra's Regtest makes blocks with a solution of zeros.
    if header.previous_hash == ZERO_HASH or not any(header.solution or b""):
        return (chain or unlisted(ZCASH)).params_at

    if reply.doubt and not holding:
        raise InputError(reply.doubt)
    subject = f"its newest block, at height {height},"
    if not chain:
        raise InputError(
            f"{subject} is valid under no listed chain's parameters; "
            "give --params and --personalization"
        )
    instead = f"but under {holding.spelled}" if holding else "nor under any listed chain's"
    raise InputError(f"{subject} is not valid under {chain.params_at(height).spelled}, {instead}")


def _following(params: Params, height: int) -> set[Params]:
    """The next block's parameters, on each listed chain that takes `params` at `height`."""
    chains = (chain for chain in listed() if params in _taken(chain, height))
    return {chain.params_at(height + 1) for chain in chains if _taken(chain, height + 1)}


def _taken(chain: Chain, height: int) -> list[Params]:
    """There are two where eras overlap, and none where the chain does not use Equihash."""
    return [
        params
        for params, first, last in chain.spans
        if first <= height and (last is None or height <= last)
    ]
