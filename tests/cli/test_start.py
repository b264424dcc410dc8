"""Ctrl-C while the installed command starts."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
START = """
import pkgutil, signal, sys

def interrupt(frame, event, _):
    if event == "call" and moment in (frame.f_globals.get("__name__"), frame.f_code.co_name):
        sys.setprofile(None)
        signal.raise_signal(signal.SIGINT)

_, entry, moment = sys.argv
sys.argv[1:] = ["--version"]
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.setprofile(interrupt)
pkgutil.resolve_name(entry)()
"""


@pytest.mark.parametrize("moment", ["equihash", "equihash.cli.mine", "get_command"])
def test_an_early_ctrl_c_gives_no_traceback(moment):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    command = [sys.executable, "-c", START, project["scripts"]["equihash"], moment]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, timeout=60)
    assert (ended.returncode, ended.stdout, ended.stderr) == (130, b"", b"")
