"""Runs a miner with its screen, its log and its server, none of which can hold it up."""

import os
import re
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from ..errors import EquihashError, InputError
from ..mining import Event, Miner, Node, Pool
from ..mining.log import log_lines, puzzle, stamped, summary
from ..mining.output import BackgroundWriter, appending_to, standard_streams
from ..mining.screen import viewing
from ..system.windows import is_closed_pipe
from .output import Status, note, report_error
from .signals import ending_on_signals


class MiningRun:
    def __init__(self, as_json: bool, log_file: Path | None, metrics: str | None) -> None:
        self._as_json, self._log_file, self._metrics = as_json, log_file, metrics
        self._log: BackgroundWriter | None = None
        self._stop, self._status = threading.Event(), Status.OK
        if log_file and not _is_writable(log_file):
            raise InputError(
                f"cannot write a log at {log_file}: its folder is missing, or it is not writable"
            )

    def run(
        self,
        make_sources: Callable[[], list[Pool | Node]],
        make_miner: Callable[[list[Pool | Node]], Miner],
        wanted: int | None,
    ) -> Status:
        """Calls both once the log is open, so that it also shows a mistake in the options."""
        with ExitStack() as stack:
            stack.enter_context(ending_on_signals(lambda: self._end(Status.INTERRUPTED)))
            if self._log_file:
                self._log = appending_to(self._log_file, self._on_log_fault)
                stack.enter_context(closing(self._log))
            output = stack.enter_context(standard_streams(self._on_output_fault))
            try:
                sources = make_sources()
                metrics = None if self._metrics is None else _host_and_port(self._metrics)
                miner = make_miner(sources)
                if metrics:
                    self._serve_metrics(stack, miner, *metrics)
                addresses = ", or else ".join(str(source.address) for source in sources)
                self._say(f"Mining to {addresses} on {', '.join(miner.tallies)}.")
                try:
                    self._mine(miner, wanted)
                finally:
                    output.drain()  # so that a terminal has the summary below the table
                    self._say(summary(miner))
            except EquihashError as error:  # here, since standard error may be blocked too
                self._write_log(stamped(f"error: {error}"))
                if self._status != Status.INTERRUPTED:  # the signal may have caused the error
                    return report_error(error)
        return self._status

    def _end(self, status: Status) -> None:
        self._status = self._status or status
        self._stop.set()

    def _mine(self, miner: Miner, wanted: int | None) -> None:
        said = ""

        def on_event(event: Event) -> None:
            nonlocal said
            if event.kind == "job" and (words := puzzle(miner.progress)) != said:
                self._say(f"Mining {(said := words)}.")
            self._write_log(log_lines(event))
            show(event)

        with viewing(miner, self._as_json) as (show, interval):
            miner.run(on_event, accepted=wanted, stop=self._stop, rate_interval=interval)

    def _serve_metrics(self, stack: ExitStack, miner: Miner, host: str, port: int) -> None:
        from ..mining.status_server import serving

        stack.enter_context(serving(miner.tallies, miner.progress, host, port, self._say))

    def _say(self, text: str) -> None:
        self._write_log(stamped(text))
        note(text)

    def _write_log(self, line: str) -> None:
        if self._log:
            self._log.write(f"{line}\n")

    def _on_output_fault(self, error: OSError) -> None:
        # As in `equihash mine | head`: nobody would ever hear of this miner again.
        if is_closed_pipe(error) and not self._log_file:
            self._end(Status.CLOSED_PIPE)
        else:
            self._say(f"warning: the output is being lost: {error.strerror}. Mining goes on.")

    def _on_log_fault(self, error: OSError) -> None:
        note(f"warning: cannot write {self._log_file}: {error.strerror}. Mining goes on.")


def _is_writable(path: Path) -> bool:
    if path.exists():
        return not path.is_dir() and os.access(path, os.W_OK)
    return path.parent.is_dir() and os.access(path.parent, os.W_OK)


def _host_and_port(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"\[?([^][]+?)\]?:([0-9]{1,5})", text)
    if not match or int(match[2]) > 65535:
        raise InputError("--metrics takes HOST:PORT, such as 127.0.0.1:9100")
    return match[1], int(match[2])
