"""The command on a terminal of 80 by 24, and with its streams closed."""

import json
import os
import re
import signal
import subprocess

import pytest

import equihash
from equihash import Header
from equihash.cli import app

from ..support import COMMAND, NEEDS_LINUX, mined, run

pty = pytest.importorskip("pty", reason=NEEDS_LINUX)
termios = pytest.importorskip("termios", reason=NEEDS_LINUX)

SOLVING = ["--params=48,5", "--device=cpu"]
GENESIS = ["genesis", "--text=A headline", "--time=1"]


def on_terminal(*arguments, interrupt_at=None):
    """The status, and the lines shown. Ctrl-C is pressed once `interrupt_at` has appeared."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    env = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = subprocess.Popen([*COMMAND, *arguments], env=env | {"TERM": "xterm"}, **streams)
    os.close(theirs)
    shown = b""
    try:
        while chunk := os.read(ours, 4096):
            shown += chunk
            assert len(shown) < 100_000
            if interrupt_at and interrupt_at.encode() in shown:
                process.send_signal(signal.SIGINT)
                interrupt_at = None
    except OSError:  # as Linux ends a terminal
        process.wait(60)
    finally:
        process.kill()
        os.close(ours)
    return process.wait(), re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode()).splitlines()


def rows(lines):
    return sum(max(1, -(-len(line) // 80)) for line in lines)


def test_solve_fits_one_screen_and_names_the_genesis_block():
    status, lines = on_terminal("solve", "--device=cpu")
    assert (status, rows(lines) < 24) == (0, True)
    assert sum("this is Zcash's genesis block" in line for line in lines) == 1


@pytest.mark.slow
def test_a_new_chains_nonce_and_hash_stay_on_the_screen():
    _, lines = on_terminal(*GENESIS, "--bits=207fffff", "--device=cpu")
    assert [line[:12].strip() for line in lines[-3:]] == ["nonce", "merkle root", "block hash"]


def test_help_fits_one_screen_and_cuts_no_summary():
    _, lines = on_terminal("--help")
    summaries = [line.split(maxsplit=1)[1] for line in lines[lines.index("Commands:") + 1 :]]
    assert summaries == [each.callback.__doc__.splitlines()[0] for each in app.registered_commands]
    assert rows(lines) <= 24


@pytest.mark.slow
def test_bench_shows_its_rate_while_it_runs():
    status, lines = on_terminal("bench", "--nonces=1000000000", *SOLVING, interrupt_at="Sol/s")
    assert (status, any(re.search(r"[1-9][\d,]*\.\d Sol/s", line) for line in lines)) == (130, True)


@pytest.mark.slow
def test_devices_keeps_names_whole():
    _, lines = on_terminal("devices")
    for device in equihash.devices():
        assert f"{device.id:<10}{device.name}" in lines


def test_a_search_shows_its_outlook_and_where_to_resume():
    status, lines = on_terminal(*GENESIS, "--bits=1d00ffff", *SOLVING, interrupt_at="expected time")
    assert status == 130
    assert any(re.search(r"[\d.]+ Sol/s, expected time [\d.,]+ (hours|days)", x) for x in lines)
    assert int(re.search(r"give --nonce (0x\w+)", " ".join(lines))[1], 16) > 0


@pytest.mark.parametrize(("n_k", "warns"), [("88,10", True), ("120,9", True), ("96,5", False)])
def test_parameters_with_next_to_no_solutions_get_a_warning(cli, n_k, warns):
    outcome = cli("solve", "--params", n_k, "--target=bits", "--nonces=1", "--device=cpu")
    assert ("next to no solutions" in outcome.err) == warns


def test_the_nonce_that_genesis_prints_is_read_back(cli):
    def genesis(*more):
        (line,) = cli(*GENESIS, "--bits=2000ffff", *SOLVING, "--json", *more).lines
        return line

    first = genesis("--nonce=0x1000", "--header-version=7")
    assert Header.from_hex(first["header"]).version == 7
    assert genesis("--nonce", first["nonce"], "--header-version=7") == first
    assert genesis("--nonce", f"{0x1000:064x}", "--header-version=7") == first


def test_a_nonce_that_could_be_hex_or_decimal_is_refused(cli):
    outcome = cli("solve", "--nonce", "1" * 64, *SOLVING)
    assert (outcome.status, outcome.out, "hex or decimal" in outcome.err) == (2, "", True)
    for start, base in (("0x", 16), ("0", 10)):
        outcome = cli("solve", "--nonce", start + "1" * 64, *SOLVING)
        assert f"nonce {int('1' * 64, base):#x}:" in outcome.out


@pytest.mark.slow
def test_the_shell_completes_commands():
    words = {"_EQUIHASH_COMPLETE": "complete_bash", "COMP_WORDS": "equihash ve", "COMP_CWORD": "1"}
    assert run(*COMMAND, env=words).stdout.split() == ["verify", "vectors"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "redirection", "status"),
    [
        (["verify", "-"], "<&-", 2),
        (["verify", "HEADER", "--params=48,5"], "<&-", 0),
        (["verify", "HEADER", "--params=48,5"], ">&-", 2),
        (["solve", *SOLVING, "--json"], ">&- 2>&-", 2),
        (["--version"], ">&-", 2),
        (["solve", *SOLVING, "--json"], "2>&-", 0),
    ],
)
def test_a_closed_stream_is_never_status_1(arguments, redirection, status):
    arguments = [bytes(mined()).hex() if each == "HEADER" else each for each in arguments]
    done = run("sh", "-c", f'"$@" {redirection}', "sh", *COMMAND, *arguments, check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False)
    if "--json" in arguments and not status:
        assert "solutions" in json.loads(done.stdout)
