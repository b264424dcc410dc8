"""`equihash follow`."""

import os
import re
import sys
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from .._following import state
from .._following.branches import DEFAULT_DEPTH
from .._following.follower import Follower
from .._machine import folders
from .._machine.windows import with_wildcards
from ..chain.chain import Chain
from ..errors import InputError, SourceError
from ..records.record import Content, Record
from . import options, sources
from .output import Status, complain, counted, note, progress, say, say_json

if TYPE_CHECKING:
    from .follow_node import NodeSource

_POLL_SECONDS = 1.0
_SAVE_SECONDS = 2.0
# Also a mistyped URL with a login, since an error about a missing file would show its password.
_URL = re.compile(r"https?://|[\w+.%-]*:.*@", re.IGNORECASE)


def follow(
    context: Context,
    arguments: Annotated[
        list[str],
        Argument(metavar="SOURCE...", help="What verify reads, or a node's http:// URL."),
    ],
    chain: Annotated[str, Option(metavar="NAME", help="A known chain.")],
    state_file: Annotated[
        Path, Option("--state", metavar="FILE", help="Where to go on from, and to save.")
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
    arguments = with_wildcards(arguments)
    start = None if checkpoint is None else _parse_checkpoint(checkpoint)
    follower = Follower(Chain.named(chain), state.load(state_file), start, depth)
    run = _Run(follower, state_file, as_json)
    with ExitStack() as stack:
        stack.callback(run.finish)
        nodes = {}
        if urls := [each for each in arguments if _URL.match(each) and not os.path.exists(each)]:  # noqa: PTH110
            # Other commands need not wait for these to load.
            from ..remote.login import NODE_SCHEMES
            from .follow_node import NodeSource
            from .logins import read_logins

            logins = read_logins(context, [(url, {}) for url in urls], NODE_SCHEMES)
            for url, login in zip(urls, logins, strict=True):
                nodes[url] = stack.enter_context(closing(NodeSource(login, timeout, ca_file)))

        can_grow = bool(nodes) or any(map(os.path.exists, arguments))
        while True:
            for argument in arguments:
                run.pull(nodes[argument]) if argument in nodes else run.read(argument)
            is_unreachable = not all(node.has_answered for node in nodes.values())
            run.end_round()
            if not (watch and can_grow) or run.has_failed or is_unreachable:
                return run.status
            run.status = Status.OK
            time.sleep(_POLL_SECONDS)


class _Run:
    """Feeds the follower, says what happens, and saves its state."""

    def __init__(self, follower: Follower, path: Path, as_json: bool) -> None:
        self.status = Status.OK
        self.has_failed = False  # whether a header broke a rule
        self._follower, self._path, self._as_json = follower, path, as_json
        self._saved = follower.state and follower.state.branches.best
        self._saved_at = time.monotonic()
        self._is_tip_shown = False  # as the last line
        self._files_read: dict[str, object] = {}
        self._node_faults: dict[NodeSource, str] = {}

    def read(self, argument: str) -> None:
        """Unless it was read before, and has not changed."""
        if self._files_read.get(argument) == (version := _version_of(argument)):
            return
        self._files_read[argument] = version
        with progress("following", sources.total_size([argument]), in_bytes=True) as advance:
            self._take(sources.Reader(on_wait=self._save, on_read=advance).entries([argument]))

    def pull(self, node: "NodeSource") -> None:
        from .follow_node import DeepBranchError

        try:
            while heights := node.heights(self._follower):
                last = None
                with progress("following", len(heights)) as advance:
                    for place, record in node.records(heights):
                        last = record.height
                        if not self._take([(place, record)]):
                            return
                        advance(1)
                if last == heights[-1]:
                    break
            if self._node_faults.pop(node, None):
                note(f"{node.address} answers again")
        except DeepBranchError as error:
            self._fail(str(node.address), [str(error)])
        except InputError as error:
            raise InputError(f"{node.address}: {error}") from None
        except SourceError as error:
            self.status = Status.FAULT
            if self._node_faults.get(node) != str(error):
                self._node_faults[node] = str(error)
                note(f"error: {error}")

    def end_round(self) -> None:
        if self._follower.state or self.status != Status.FAULT:
            for place, fault in self._follower.loose_ends():
                self._fail(place, [fault])
        self._save()

    def finish(self) -> None:
        self._save()
        if self._follower.state and not self._is_tip_shown:
            self._show_tip()
        if self._follower.state and self._follower.unchecked and not self._as_json:
            note(f"Not checked, as unknown for this chain: {', '.join(self._follower.unchecked)}.")

    def _take(self, entries: Iterable[tuple[str, Content]]) -> bool:
        """Whether all were read, and broke no rule."""
        is_sound = True
        for place, content in entries:
            try:
                if broken := self._follower.take(place, Record.parse(content)):
                    is_sound = False
                    self._fail(place, broken)
            except InputError as error:
                is_sound, self.status = False, max(self.status, complain(place, error))
            if time.monotonic() > self._saved_at + _SAVE_SECONDS:
                self._save()
        return is_sound

    def _fail(self, place: str, broken: list[str]) -> None:
        self.status, self.has_failed = max(self.status, Status.INVALID), True
        self._is_tip_shown = False
        if self._as_json:
            say_json({"source": place, "failures": broken})
        for rule in [] if self._as_json else broken:
            say(f"{place}: failed: {rule}")

    def _save(self) -> None:
        """Nothing is said of a header until it is on the disk."""
        self._saved_at, current = time.monotonic(), self._follower.state
        if current and (best := current.branches.best) != (old := self._saved):
            state.save(self._path, current)
            self._saved = best
            self._show_tip(undone=current.branches.undone_since(old) if old else 0)

    def _show_tip(self, undone: int = 0) -> None:
        assert self._follower.state
        best, self._is_tip_shown = self._follower.state.branches.best, True
        if self._as_json:
            tip = {"height": best.height, "hash": best.stub.hash, "work": best.work}
            say_json(tip | {"unchecked": self._follower.unchecked, "undone": undone})
        else:
            branch = f"; a branch with more work replaced {counted(undone, 'header')}" * bool(
                undone
            )
            say(f"height {best.height}, block hash {best.stub.hash}, work {best.work}{branch}")
        sys.stdout.flush()


def _version_of(argument: str) -> list[tuple[str, int, int]]:
    """Changes when one of its files does."""
    version = []
    for name, _ in folders.walk(argument):
        with suppress(OSError, ValueError):  # it is the text itself, or reading it will say why
            status = Path(name).stat()
            version.append((name, status.st_size, status.st_mtime_ns))
    return version


def _parse_checkpoint(text: str) -> state.Checkpoint:
    if not (found := re.fullmatch(r"([0-9]{1,10}):(?:0x)?([0-9a-f]{64})", text.strip().lower())):
        raise InputError(
            f"--checkpoint takes a height, a colon and 64 hex digits, not {text!r:.80}"
        )
    return state.Checkpoint(int(found[1]), found[2])
