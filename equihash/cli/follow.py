"""`equihash follow`."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from ..errors import InputError
from ..following import DEFAULT_DEPTH, VERDICTS, Best, Kind, Problem
from ..records.record import Content
from ..system import folders
from ..system.windows import with_wildcards
from . import options, sources
from .output import Status, counted, note, progress, say, say_json

# Also a mistyped URL with a login, since an error about a missing file would show its password.
_URL = re.compile(r"https?://|[\w+.%-]*:.*@", re.IGNORECASE)
_STATUSES = {Kind.NO_ANSWER: Status.FAULT} | dict.fromkeys(VERDICTS, Status.INVALID)


def follow(
    context: Context,
    arguments: Annotated[
        list[str],
        Argument(metavar="SOURCE...", help="Any input that verify takes, or a node's http:// URL."),
    ],
    chain: Annotated[
        str, Option(metavar="NAME", help="A listed chain, or the path of a .toml file.")
    ],
    state_file: Annotated[
        Path, Option("--state", metavar="FILE", help="The file to resume from and save to.")
    ],
    checkpoint: Annotated[
        str | None,
        Option(metavar="HEIGHT:HASH", help="A block that you trust, for a new state to start at."),
    ] = None,
    watch: Annotated[bool, Option("--watch", help="Keep following.")] = False,
    depth: Annotated[
        int, Option(min=0, metavar="N", help="The most headers that another branch may replace.")
    ] = DEFAULT_DEPTH,
    user: Annotated[str | None, Option(metavar="NAME", help="The node's RPC user.")] = None,
    password: options.PasswordOption = None,
    cookie: options.CookieOption = None,
    timeout: Annotated[
        float, Option(min=0.1, metavar="SECONDS", help="How long a node may be silent.")
    ] = 30,
    ca_file: options.CaFileOption = None,
    as_json: options.JsonOption = False,
) -> Status:
    """Check every header after a block that you trust.

    \b
    Examples:
      equihash follow headers.hex --chain zcash --state zcash.json
      equihash follow http://127.0.0.1:8232 --chain zcash --state zcash.json --watch
      equihash follow headers/ --chain zcash --state new.json --checkpoint HEIGHT:HASH
    """
    # Other commands need not wait for these to load.
    from ..following.follower import Follower
    from ..following.node import Node
    from ..following.state import Checkpoint
    from ..remote.login import NODE_SCHEMES
    from .logins import read_logins

    arguments = with_wildcards(arguments)
    urls = [each for each in arguments if _URL.match(each) and not os.path.exists(each)]  # noqa: PTH110
    logins = read_logins(context, [{"url": url} for url in urls], NODE_SCHEMES) if urls else []
    printer = _Printer(as_json)
    follower = Follower(
        options.parse_chain(chain),
        state_file,
        printer,
        files=[_Files(each) for each in arguments if each not in urls],
        nodes=[Node(login, timeout, ca_file) for login in logins],
        checkpoint=None if checkpoint is None else Checkpoint(*_parse_checkpoint(checkpoint)),
        depth=depth,
        watch=watch,
    )
    kinds = follower.run()
    return max((_STATUSES.get(kind, Status.BAD_INPUT) for kind in kinds), default=Status.OK)


class _Files:
    """A source that is not a node: a file, a folder, a pipe or the text itself."""

    def __init__(self, argument: str) -> None:
        self._argument = argument
        self._version: object = None
        self.can_change = os.path.exists(argument)  # noqa: PTH110

    def changes(self, on_wait: Callable[[], None]) -> Iterator[tuple[str, Content]] | None:
        earlier, self._version = self._version, _version_of(self._argument)
        return None if self._version == earlier else self._entries(on_wait)

    def _entries(self, on_wait: Callable[[], None]) -> Iterator[tuple[str, Content]]:
        with progress("following", sources.total_size([self._argument]), in_bytes=True) as advance:
            yield from sources.Reader(on_wait=on_wait, on_read=advance).entries([self._argument])


class _Printer:
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._unchecked: list[str] = []

    def on_best(self, best: Best) -> None:
        if self._as_json:
            say_json(best._asdict())
        else:
            branch = f"; a branch with more work replaced {counted(best.undone, 'header')}"
            line = f"height {best.height}, block hash {best.hash}, work {best.work}"
            say(line + branch if best.undone else line)
            if best.unchecked and best.unchecked != self._unchecked:
                note(f"Not checked, as unknown or lacking history: {', '.join(best.unchecked)}.")
            self._unchecked = best.unchecked
        sys.stdout.flush()

    def on_problem(self, problem: Problem) -> None:
        if problem.kind not in VERDICTS:
            note(f"error: {problem.place}: {problem.reasons[0]}")
        elif self._as_json:
            say_json({"source": problem.place, "failures": problem.reasons})
        else:
            verdict = "put off" if problem.kind == Kind.PUT_OFF else "failed"
            for reason in problem.reasons:
                say(f"{problem.place}: {verdict}: {reason}")
        sys.stdout.flush()

    def on_recovery(self, node: str) -> None:
        note(f"{node} answers again")

    def progress(self, total: int) -> AbstractContextManager[Callable[[int], None]]:
        return progress("following", total)


def _version_of(argument: str) -> list[tuple[str, int, int]]:
    """Changes when one of its files does."""
    version = []
    for name, _ in folders.walk(argument):
        with suppress(OSError, ValueError):  # it is the text itself, or reading it will say why
            status = Path(name).stat()
            version.append((name, status.st_size, status.st_mtime_ns))
    return version


def _parse_checkpoint(text: str) -> tuple[int, str]:
    if not (found := re.fullmatch(r"([0-9]{1,10}):(?:0x)?([0-9a-f]{64})", text.strip().lower())):
        raise InputError(
            f"--checkpoint takes a height, a colon and 64 hex digits, not {text!r:.80}"
        )
    return int(found[1]), found[2]
