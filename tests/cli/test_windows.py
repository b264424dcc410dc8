"""What a program must do for itself on Windows. The first two hold on every system."""

import json
import subprocess
import sys

import pytest

from equihash.system import windows

from ..mining.conftest import serve  # noqa: F401
from ..mining.node import Calls, NodeServer
from ..mining.test_command import MINE
from ..mining.test_delivery import busy
from ..support import COMMAND, STATE_VARIABLE, json_lines, mined, run

# CtrlRoutine is what Windows calls for a console's event, before it ends the process.
CLOSING = """
import ctypes, os, threading, time
from equihash.cli import main
def close():
    while not os.path.exists("now"):
        time.sleep(0.05)
    ctypes.windll.kernelbase.CtrlRoutine(EVENT)
    if EVENT == 2:
        os._exit(130)
threading.Thread(target=close, daemon=True).start()
main()
"""


def test_wildcards_name_files(cli, monkeypatch):
    real = windows.with_wildcards
    names = ["a[1].hex", "2.hex", "10.hex", "1"]
    files = {name: bytes(mined(time)).hex() for time, name in enumerate(names)}
    cli("chains", **files)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        expanded = real(["*.hex", "a[1].*", "[1]", "-", "*.none"])
    assert expanded == ["2.hex", "10.hex", "a[1].hex", "a[1].hex", "[1]", "-", "*.none"]
    outcome = cli("verify", "--params=48,5", "--json", "?.hex", "a*")
    sources = [line["source"].partition(":")[0] for line in outcome.lines]
    assert sources == (["2.hex", "a[1].hex"] if sys.platform == "win32" else ["?.hex", "a*"])
    assert ("no file matches" in cli("verify", "*.none").err) == (sys.platform == "win32")


def test_a_verifiers_path_may_be_quoted(cli, tmp_path):
    script = tmp_path / "my verifier.py"
    script.write_text("import sys\nfor _ in sys.stdin: print('valid')")
    outcome = cli("vectors", "--against", f'"{sys.executable}" "{script}"')
    assert (outcome.status, "accepts" in outcome.out) == (1, True)


if sys.platform == "win32":

    def test_arguments_arrive_unchanged(tmp_path):
        (tmp_path / "a file").touch()
        for text in ("Big $$ for $PATH and %PATH%", "~", "*"):
            options = ("--time=1", "--bits=200f0f0f", "--params=48,5", "--device=cpu", "--json")
            done = run(*COMMAND, "genesis", "--text", text, *options, cwd=tmp_path)
            assert (bytes([len(text)]) + text.encode()).hex() in json_lines(done.stdout)[0]["block"]

    @pytest.mark.parametrize("event", [1, 2], ids=["Ctrl-Break", "closing"])
    def test_the_console_hands_over_a_found_block(serve, event, tmp_path, monkeypatch):
        monkeypatch.setenv(STATE_VARIABLE, str(tmp_path))
        server = serve(NodeServer(type("Busy", (Calls,), {"submitblock": busy})))
        command = [sys.executable, "-c", f"EVENT = {event}{CLOSING}", *MINE, server.url, "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as process:
            next(line for line in process.stdout if "keep trying" in line)
            (tmp_path / "now").touch()
            (block,) = (json.loads(line)["block"] for line in process.stdout if '"block"' in line)
        assert (process.returncode, server.take(block)) == (130, None)
