"""`equihash mine`."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..chains import refuse_other_headers
from ..errors import InputError
from . import options
from .output import Status, note


def mine(
    url: Annotated[
        str,
        Argument(
            metavar="URL", help="stratum+tcp://HOST:PORT, stratum+ssl://, or a node's http://"
        ),
    ],
    user: Annotated[str | None, Option(metavar="NAME", help="The worker, or the RPC user.")] = None,
    password: Annotated[
        str | None, Option(metavar="TEXT", envvar="EQUIHASH_PASSWORD", help="Its password.")
    ] = None,
    cookie: Annotated[
        Path | None,
        Option(metavar="FILE", help="A node's cookie.  [default: Zebra's, on this machine]"),
    ] = None,
    shares: Annotated[
        int | None, Option(min=1, metavar="N", help="Stop once a pool has accepted N.")
    ] = None,
    blocks: Annotated[
        int | None, Option(min=1, metavar="N", help="Stop once a node has accepted N.")
    ] = None,
    timeout: Annotated[
        float, Option(min=0.1, metavar="SECONDS", help="How long a source may be silent.")
    ] = 180,
    ca_file: Annotated[
        Path | None, Option(metavar="FILE", help="Trust these certificates, not the system's.")
    ] = None,
    allow_redirect: Annotated[
        bool, Option("--allow-redirect", help="Let a pool send the miner to another host.")
    ] = False,
    metrics: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Serve Prometheus metrics there.")
    ] = None,
    params: options.ParamsOption = None,
    personalization: options.PersonalizationOption = None,
    chain: options.ChainOption = None,
    height: options.HeightOption = None,
    device: options.DeviceOption = "auto",
    threads: options.ThreadsOption = None,
    memory: options.MemoryOption = None,
    as_json: options.JsonOption = False,
) -> Status:
    """Mine to a Stratum pool, or straight to a Zebra node.

    \b
    Examples:
      equihash mine http://127.0.0.1:18232 --blocks 1
      equihash mine stratum+ssl://pool.example:3443 --user ADDRESS.rig1 --device all
    """
    # Other commands need not wait for these to load.
    from ..mining import Miner, Node, Pool, node, pool, remote
    from .mining_view import viewing

    refuse_other_headers(chain, "mine it")
    choice = (params, personalization, chain, height)
    named = None if choice == (None,) * 4 else options.chosen_params(*choice)
    address, _, _ = remote.parse_url(url, pool.SCHEMES + node.SCHEMES)
    source: Node | Pool
    if address.scheme in node.SCHEMES:
        if shares or allow_redirect:
            raise InputError("--shares and --allow-redirect are for a pool; a node takes --blocks")
        source = Node(
            url, user, password, cookie=cookie, params=named, timeout=timeout, ca_file=ca_file
        )
    else:
        if blocks or cookie:
            raise InputError("--blocks and --cookie are for a node; a pool takes --shares")
        source = Pool(
            url,
            user,
            password,
            params=named,
            timeout=timeout,
            ca_file=ca_file,
            allow_redirect=allow_redirect,
        )
    miner = Miner(source, device=device, threads=threads, memory=options.parse_memory(memory))

    with ExitStack() as stack:
        if metrics is not None:
            from ..mining.metrics import serving

            host, port = _host_and_port(metrics)
            try:
                port = stack.enter_context(serving(miner.tallies, host, port))
            except (OSError, UnicodeError) as error:
                raise InputError(f"cannot serve metrics on {metrics}: {error}") from None
            note(f"Serving metrics on {host}, port {port}.")
        note(f"Mining to {address} on {', '.join(miner.tallies)}.")
        show, rate_interval = stack.enter_context(viewing(miner.tallies, as_json))
        miner.run(show, accepted=shares or blocks, rate_interval=rate_interval)
    return Status.OK


def _host_and_port(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"\[?([^][]+?)\]?:([0-9]{1,5})", text)
    if not match or int(match[2]) > 65535:
        raise InputError("--metrics takes HOST:PORT, such as 127.0.0.1:9100")
    return match[1], int(match[2])
