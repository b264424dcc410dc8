"""lolMiner's options for `equihash mine`. Most are rewritten as our own before any is parsed."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from ..errors import DeviceError, InputError
from ..solving import device
from .config import Table
from .output import warn

if TYPE_CHECKING:
    from ..remote.login import Login

HELP = [
    ("-p, --pool URL", "A pool. Repeat it for fallbacks, each with its own --user and --pass."),
    ("--pass TEXT", "That pool's password."),
    ("--tls on|off", "With on, use TLS for that pool."),
    ("-a, --algo NAME", "EQUI144_5 or EQUI192_7."),
    ("-c, --coin TICKER", "A listed chain, or AUTO144_5 or AUTO192_7."),
    ("--pers TEXT", "8 characters, or auto for the pool's."),
    (
        "--devices D",
        "Use this or --device. It takes ALL, AMD, NVIDIA, or GPUs such as 0,1, which it numbers "
        "by PCI address as lolMiner does.",
    ),
    ("--apiport PORT", "As --metrics 127.0.0.1:PORT."),
]
_SHORT = {"-p": "--pool", "-u": "--user", "-a": "--algo", "-c": "--coin"}
_RENAMED = {
    "--pers": "--personalization",
    "--tstop": "--max-temperature",
    "--logfile": "--log-file",
}
_FOR_EACH_POOL = ("--user", "--pass", "--tls")
_WITH_VALUE = {*_SHORT.values(), *_RENAMED, *_FOR_EACH_POOL, "--apiport"}
# None of these changes what is mined, or how hard a card is driven.
_IGNORED = {
    *("--nocolor", "--basecolor", "--timeprint", "--compactaccept", "--digits", "--log"),
    *("--longstats", "--shortstats", "--statsformat", "--hstats", "--vstats"),
    *("--apihost", "--dns-over-https", "--watchdog", "--tstart"),
}
_SWITCH = {"on": True, "1": True, "true": True, "off": False, "0": False, "false": False}
_VENDORS = {"amd": 0x1002, "nvidia": device.NVIDIA}


class _Given(NamedTuple):
    value: str
    urls_before: int


def own_arguments(
    arguments: Sequence[str], with_value: Collection[str]
) -> tuple[list[str], list[Table]]:
    """Our options, and a table for each URL. `with_value` has our options that take a value."""
    options: list[str] = []
    urls: list[str] = []
    ignored: list[str] = []
    given: dict[str, list[_Given]] = {name: [] for name in _FOR_EACH_POOL}
    parts = list(_parts(arguments, {*with_value, *_WITH_VALUE}))
    has_pool = any(name == "--pool" for name, _ in parts)
    for name, value in parts:
        if name in _IGNORED:
            ignored.append(name)
        elif value is None:
            options.append(name)
        elif name in ("", "--pool"):
            urls.append(value)
        elif name in given and (has_pool or name != "--user"):
            given[name].append(_Given(value, len(urls)))
        else:
            options += _own_options(name, value)
    if ignored:
        warn(f"ignoring lolMiner's {', '.join(ignored)}.")

    # What is given once for all pools keeps to the usual rules, which bind a secret to one server.
    for name, own_name in (("--user", "--user"), ("--pass", "--password")):
        values = given[name]
        is_first_pools = name == "--pass" and len(urls) > 1 and _follow_their_pools(values)
        if len(values) == 1 and not is_first_pools:
            options.append(f"{own_name}={values.pop().value}")
    if len(given["--tls"]) == 1 and urls:  # so that no fallback loses its TLS
        given["--tls"] *= len(urls)
    columns = (_for_each(name, given[name], len(urls)) for name in _FOR_EACH_POOL)
    return options, list(map(_table, urls, *columns))


def _parts(arguments: Sequence[str], with_value: set[str]) -> Iterator[tuple[str, str | None]]:
    """Each option with its value, if it has one. A URL has an empty name."""
    rest = list(arguments)
    while rest and (word := rest.pop(0)) != "--":
        name, equals, value = word.partition("=")
        name = _SHORT.get(name, name)
        if not word.startswith("-"):
            yield "", word
        elif equals:
            yield name, value
        elif name in with_value and not rest:
            raise InputError(f"{name} needs a value")
        elif name in with_value or (name in _IGNORED and rest and not re.search("^-|:", rest[0])):
            yield name, rest.pop(0)
        else:
            yield name, None
    yield from (("", url) for url in rest)


def _own_options(name: str, value: str) -> list[str]:
    puzzle = re.fullmatch(r"(EQUI|AUTO)([0-9]+_[0-9]+)", value.upper())
    if name in ("--algo", "--coin") and puzzle:
        return [f"--params={puzzle[2]}"] + ["--personalization=auto"] * (puzzle[1] == "AUTO")
    if name == "--algo":
        raise InputError(f"--algo takes EQUI144_5 or EQUI192_7, not {value!r:.40}")
    if name == "--coin":
        return [f"--chain={value}"]
    if name == "--apiport":
        if not re.fullmatch("[0-9]{1,5}", value) or int(value) > 65535:
            raise InputError(f"--apiport takes a port, or 0 for none, not {value!r:.40}")
        return [f"--metrics=127.0.0.1:{value}"] if int(value) else []
    return [f"{_RENAMED.get(name, name)}={value}"]


def _follow_their_pools(values: Sequence[_Given]) -> bool:
    """Whether the first stands after the first pool, the second after the second, and so on."""
    return all(each.urls_before == number for number, each in enumerate(values, 1))


def _for_each(name: str, values: Sequence[_Given], pools: int) -> list[str | None]:
    """lolMiner pairs them by their order. With too few, their places must say the same."""
    if len(values) != pools and not _follow_their_pools(values):
        raise InputError(f"it is not clear which pool each {name} is for; give one for each --pool")
    return [each.value for each in values] + [None] * (pools - len(values))


def _table(url: str, user: str | None, password: str | None, tls: str | None) -> Table:
    from ..remote.address import split_urls  # other commands need not wait for it to load

    login = {
        key: text for key, text in (("user", user), ("password", password)) if text is not None
    }
    if login and "@" in url:
        raise InputError("give a pool's login in its URL, or with --user and --pass, not both")
    if (uses_tls := _SWITCH.get((tls or "off").lower())) is None:
        raise InputError(f"--tls takes on or off, not {tls!r:.40}")
    return {"url": ",".join(map(_secured, split_urls(url))) if uses_tls else url, **login}


def _secured(url: str) -> str:
    scheme = "https://" if re.match("(?i)https?://", url) else "ssl://"
    return scheme + re.sub(r"^[a-zA-Z0-9+]+://", "", url)


def with_worker(login: "Login", worker: str) -> "Login":
    """Pools read a worker's name from after the first dot of the user."""
    if login.is_node or not login.user or login.user.endswith(f".{worker}"):
        return login
    if "." in login.user:
        warn(f"--worker is not used for {login.address}, whose user names a worker.")
        return login
    return replace(login, user=f"{login.user}.{worker}")


def own_devices(request: str) -> str | None:
    """`--devices` as a value for `--device`, where None is the default. This loads the drivers."""
    if request.lower() == "all":
        return None
    gpus = device.survey().gpus
    # lolMiner counts the cards by their PCI addresses, and `--device` counts `gpus` as they come.
    cards = [gpu for gpu in gpus if not gpu.integrated] or gpus
    cards = sorted(cards, key=lambda gpu: (gpu.bus_id is None, gpu.bus_id))
    names: list[str] = []
    for name in map(str.strip, request.lower().split(",")):
        if name in _VENDORS:
            chosen = [card for card in cards if card.vendor_id == _VENDORS[name]]
        elif cards and re.fullmatch("[0-9]{1,3}", name):
            chosen = cards[int(name) :][:1]
        else:
            names.append(name)
            continue
        if not chosen:
            listing = ", ".join(f"{number} is {card}" for number, card in enumerate(cards))
            raise DeviceError(f"--devices {name} names no GPU: {listing or 'none was found'}")
        names += [str(gpus.index(card)) for card in chosen]
    return ",".join(names)
