"""Runs a miner with its screen, its log and its server, none of which can hold it up."""

import os
import re
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from pathlib import Path

from ..errors import EquihashError, InputError
from ..mining import Event, Miner
from ..mining.log import log_lines, puzzle, stamped, summary
from ..mining.output import BackgroundWriter
from ..mining.screen import viewing
from ..system.windows import is_closed_pipe
from .output import Status, note, report_error
from .signals import ending_on_signals


def run(
    make_miner: Callable[[], Miner],
    wanted: int | None,
    as_json: bool,
    log_file: Path | None,
    metrics: str | None,
) -> Status:
    """Makes the miner once the log is open, so that the log also shows a mistake in the options."""
    stop, status, log, said = threading.Event(), Status.OK, None, ""

    def end(reason: Status) -> None:
        nonlocal status
        status = status or reason
        stop.set()

    def write_log(line: str) -> None:
        if log:
            log.write(f"{line}\n")

    def say(text: str) -> None:
        write_log(stamped(text))
        note(text)

    def on_output_fault(error: OSError) -> None:
        # As in `equihash mine | head`: nobody would ever hear of this miner again.
        if is_closed_pipe(error) and not log:
            end(Status.CLOSED_PIPE)
        else:
            say(f"warning: the output is being lost: {error.strerror}. Mining goes on.")

    def on_log_fault(error: OSError) -> None:
        note(f"warning: cannot write {log_file}: {error.strerror}. Mining goes on.")

    def on_event(event: Event) -> None:
        nonlocal said
        if event.kind == "job" and puzzle(miner.progress) != said:
            say(f"Mining {(said := puzzle(miner.progress))}.")
        write_log(log_lines(event))
        show(event)

    with ExitStack() as stack:
        enter = stack.enter_context
        enter(ending_on_signals(lambda: end(Status.INTERRUPTED)))
        log = log_file and enter(BackgroundWriter(_writable(log_file), on_log_fault))
        enter(redirect_stderr(enter(BackgroundWriter(sys.stderr, lambda _: None))))
        output = enter(redirect_stdout(enter(BackgroundWriter(sys.stdout, on_output_fault))))
        try:
            place = None if metrics is None else _host_and_port(metrics)
            miner = make_miner()
            if place:
                from ..mining.status_server import Report, serving

                enter(serving(Report(miner.tallies, miner.progress), *place, say))
            addresses = ", or else ".join(str(source.address) for source in miner.sources)
            say(f"Mining to {addresses} on {', '.join(miner.tallies)}.")
            try:
                with viewing(miner, as_json) as (show, interval):
                    miner.run(on_event, accepted=wanted, stop=stop, rate_interval=interval)
            finally:
                output.drain()  # so that a terminal has the summary below the table
                say(summary(miner))
        except EquihashError as error:  # here, since standard error may be blocked too
            write_log(stamped(f"error: {error}"))
            if status != Status.INTERRUPTED:  # the signal may have caused the error
                return report_error(error)
    return status


def _writable(log: Path) -> Path:
    is_possible = log.parent.is_dir() and not log.is_dir()
    if not (is_possible and os.access(log if log.exists() else log.parent, os.W_OK)):
        raise InputError(f"cannot write a log at {log}: its folder is missing, or is not writable")
    return log


def _host_and_port(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"\[?([^][]+?)\]?:([0-9]{1,5})", text)
    if not match or int(match[2]) > 65535:
        raise InputError("--metrics takes HOST:PORT, such as 127.0.0.1:9100")
    return match[1], int(match[2])
