"""`equihash mine`."""

import re
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .._chains.rules import refuse_other_headers
from ..errors import InputError
from . import config as config_file
from . import options
from .output import Status, note


def mine(
    urls: Annotated[
        list[str],
        Argument(
            metavar="URL...",
            help="stratum+tcp://HOST:PORT, stratum+ssl://, or a node's http://. Later ones are "
            "fallbacks, and each may have its own USER:PASSWORD@.",
        ),
    ],
    config: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            is_eager=True,
            callback=config_file.load,
            help="A TOML file of these options, and a list of urls.",
        ),
    ] = None,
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
    max_temperature: Annotated[
        float | None,
        Option(min=20, max=120, metavar="C", help="Pause a card above this, until it has cooled."),
    ] = None,
    *,
    puzzle: options.Puzzle,
    hardware: options.Hardware,
    as_json: options.JsonOption = False,
) -> Status:
    """Mine to a Stratum pool, or straight to a node.

    \b
    Examples:
      equihash mine http://127.0.0.1:18232 --blocks 1
      equihash mine stratum+ssl://pool.example:3443 --user ADDRESS.rig1 --device all
      equihash mine me@pool.example:3333 me@other.example:3333 --chain ycash
      equihash mine --config rig.toml
    """
    # Other commands need not wait for these to load.
    from ..mining import Miner
    from ..mining.remote import split_urls
    from .mining_sources import Access, is_node, sources
    from .mining_view import viewing

    refuse_other_headers(puzzle.chain, "mine it")
    urls = [url for text in urls for url in split_urls(text)]
    if all(map(is_node, urls)) and (shares or allow_redirect):
        raise InputError("--shares and --allow-redirect are for a pool; a node takes --blocks")
    if not any(map(is_node, urls)) and (blocks or cookie):
        raise InputError("--blocks and --cookie are for a node; a pool takes --shares")
    if shares and blocks:
        raise InputError("give --shares or --blocks; either one counts all that is accepted")
    made = sources(urls, puzzle, Access(user, password, cookie, timeout, ca_file, allow_redirect))
    miner = Miner(made, max_temperature=max_temperature, **hardware.keywords())

    with ExitStack() as stack:
        if metrics is not None:
            from ..mining.metrics import serving

            host, port = _host_and_port(metrics)
            try:
                port = stack.enter_context(serving(miner.tallies, host, port, miner.progress))
            except (OSError, UnicodeError) as error:
                raise InputError(f"cannot serve metrics on {metrics}: {error}") from None
            note(f"Serving metrics on {host}, port {port}.")
        addresses = ", or else ".join(str(source.address) for source in made)
        note(f"Mining to {addresses} on {', '.join(miner.tallies)}.")
        show, rate_interval = stack.enter_context(viewing(miner, as_json))
        stack.enter_context(_ending_on_signals())
        miner.run(show, accepted=shares or blocks, rate_interval=rate_interval)
    return Status.OK


@contextmanager
def _ending_on_signals() -> Iterator[None]:
    """The first of these signals is a Ctrl-C. Later ones must not cut the handing over short."""

    def interrupt(*_: object) -> None:
        for number in earlier:
            if number != signal.SIGINT:
                signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    names = (
        ("SIGINT", "SIGTERM", "SIGHUP")
        if threading.current_thread() is threading.main_thread()
        else ()
    )
    numbers = (getattr(signal, name) for name in names if hasattr(signal, name))
    # One that is ignored stays so, as under nohup.
    earlier = {n: handler for n in numbers if (handler := signal.getsignal(n)) != signal.SIG_IGN}
    for number in earlier:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _host_and_port(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"\[?([^][]+?)\]?:([0-9]{1,5})", text)
    if not match or int(match[2]) > 65535:
        raise InputError("--metrics takes HOST:PORT, such as 127.0.0.1:9100")
    return match[1], int(match[2])
