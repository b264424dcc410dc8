"""The HiveOS package, called as HiveOS's `miner-run` and `agent` call a custom miner."""

import json
import shlex
import shutil
import signal
import socket
import subprocess
import time

import pytest

from equihash import Params, __version__
from equihash.mining.events import Progress, Tally
from equihash.mining.status_server import Report, serving

from ..mining.pool import PoolServer
from ..support import COMMAND, ROOT, linux, run

pytestmark = linux


class Rig:
    def __init__(self, folder):
        self.folder, self.log = folder, folder / "logs/equihash.log"
        with (folder / "h-manifest.conf").open("a", errors="surrogateescape") as manifest:
            manifest.write(f"CUSTOM_LOG_BASENAME={shlex.quote(str(self.log.with_suffix('')))}\n")

    def source(self, commands, **sheet):
        """The flight sheet's variables are set, and not exported."""
        start = "".join(f"{name}={shlex.quote(value)}\n" for name, value in sheet.items())
        return run("bash", "-c", start + commands, "-", self.folder, check=False, cwd="/")

    def configure(self, **sheet):
        return self.source('. "$1/h-manifest.conf"; . "$1/h-config.sh"', **sheet)

    def stats(self):
        out = self.source('. "$1/h-stats.sh"; echo "[$khs, $stats]"').stdout
        return json.loads(out)


@pytest.fixture
def rig(tmp_path, tool):
    """The scripts, around a program that prints what it is given."""
    tool("jq"), tool("curl")
    folder = shutil.copytree(ROOT / "release/hiveos", tmp_path / "equihash")
    (folder / "equihash").write_text('#!/bin/sh\nprintf "%s\\n" "$EQUIHASH_PASSWORD" "$@"\n')
    (folder / "equihash").chmod(0o755)
    return Rig(folder)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


@pytest.mark.parametrize(
    ("sheet", "wanted", "unwanted"),
    [
        ({"CUSTOM_URL": "a:1 b:2\r\nssl://c:3"}, "a:1 b:2 ssl://c:3 --device all", "--user"),
        ({"CUSTOM_URL": "a:1 tcp://b:2", "CUSTOM_TLS": "1"}, "ssl://a:1 tcp://b:2", "--params"),
        ({"CUSTOM_TEMPLATE": "t1.%WORKER_NAME%", "WORKER_NAME": "R&D"}, "--user t1.R&D", "%"),
        ({"CUSTOM_ALGO": "equihash 192/7"}, "--params 192/7", "--chain"),
        ({"CUSTOM_USER_CONFIG": "--config rig"}, "--config rig", "--device"),
        ({"CUSTOM_ALGO": "ZHash"}, "--params 144/5", "--chain"),
        ({"CUSTOM_ALGO": "zhash", "CUSTOM_USER_CONFIG": "--chain zero"}, "--chain zero", "144"),
        ({"CUSTOM_USER_CONFIG": '--user "$(id) *"\r\n--json'}, "--user $(id) * --json", "uid"),
    ],
)
def test_the_flight_sheet_becomes_arguments(rig, sheet, wanted, unwanted):
    assert (
        rig.configure(**{"CUSTOM_URL": "a:1", "CUSTOM_PASS": "c=$1 'x\"", **sheet}).returncode == 0
    )
    password, *arguments = run(rig.folder / "h-run.sh").stdout.split("\n")
    assert (password, arguments[:3]) == ("c=$1 'x\"", ["mine", "--log-file", str(rig.log)])
    assert (wanted in " ".join(arguments), unwanted in " ".join(arguments)) == (True, False)


def test_no_other_user_can_read_the_password(rig):
    rig.configure(CUSTOM_URL="a:1", CUSTOM_PASS="secret")
    path = rig.folder / "equihash.conf"
    assert ("secret" in path.read_text(), path.stat().st_mode & 0o077) == (True, 0)


@pytest.mark.parametrize(
    ("sheet", "fault"),
    [
        ({"CUSTOM_URL": " "}, "no pool"),
        ({"CUSTOM_USER_CONFIG": '"'}, "quote"),
        ({"CUSTOM_USER_CONFIG": "--metrics 127.0.0.1"}, "HOST:PORT"),
        ({"CUSTOM_ALGO": "beamhashv3"}, "beamhashv3 is unknown"),
    ],
)
def test_a_bad_sheet_does_not_leave_the_one_before(rig, sheet, fault):
    rig.configure(CUSTOM_URL="old:1")
    assert fault in rig.configure(**{"CUSTOM_URL": "a:1", **sheet}).stderr
    done = run(rig.folder / "h-run.sh", check=False)
    assert (done.returncode, done.stdout, rig.stats()) == (2, "", [0, None])
    assert (fault in done.stderr, rig.log.read_text()) == (True, done.stderr)


def check_that_a_misspelt_option_is_logged(rig, server):
    rig.configure(CUSTOM_URL=server.url, CUSTOM_USER_CONFIG="--chian=ycash", CUSTOM_PASS="secret")
    done = run(rig.folder / "h-run.sh", check=False)
    assert (done.returncode, server.requests, rig.log.read_text()) == (2, [], done.stderr)
    assert ("--chian" in done.stderr, "secret" in done.stderr) == (True, False)


def test_a_misspelt_option_reaches_the_log(rig, serve):
    (rig.folder / "equihash").write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    check_that_a_misspelt_option_is_logged(rig, serve(PoolServer()))


def test_only_the_sheets_password_is_used(rig, monkeypatch):
    monkeypatch.setenv("EQUIHASH_PASSWORD", "a node's")
    rig.configure(CUSTOM_URL="a:1")
    assert run(rig.folder / "h-run.sh").stdout.startswith("\nmine\n")


def test_each_cards_figures_reach_the_agent(rig):
    address = free_address()
    rig.configure(CUSTOM_URL="a:1", CUSTOM_USER_CONFIG=f"--metrics=127.0.0.1:0 --metrics {address}")
    assert rig.stats() == [0, None]
    tallies = {
        "opencl:0": Tally("A", bus_id="0000:0a:00.0", sol_per_s=40.5, temperature=61.6, fan=70.0),
        "opencl:1": Tally(
            "B", bus_id="0001:c1:00.0", sol_per_s=9.5, accepted=7, rejected=1, stale=2
        ),
    }
    host, port = address.split(":")
    with serving(Report(tallies, Progress(params=Params(192, 7))), host, int(port), print):
        khs, stats = rig.stats()
    assert (khs, stats.pop("uptime") < 60) == (0.05, True)
    assert stats == {
        "hs": [40.5, 9.5],
        "hs_units": "hs",
        "temp": [62, None],
        "fan": [70, None],
        "bus_numbers": [10, 193],
        "ar": [7, 3],
        "algo": "equihash 192/7",
        "ver": __version__,
    }


@pytest.mark.download
def test_the_package_mines_and_reports(unpack, serve):
    rig, server = Rig(unpack(f"equihash-{__version__}_hiveos.tar.gz")), serve(PoolServer())
    assert rig.source('. "$1/h-manifest.conf"; echo $CUSTOM_VERSION').stdout == f"{__version__}\n"
    check_that_a_misspelt_option_is_logged(rig, server)
    rig.configure(
        CUSTOM_URL=server.url,
        CUSTOM_TEMPLATE="t1.rig",
        CUSTOM_PASS="c=YEC",
        CUSTOM_ALGO="equihash 48/5",
        CUSTOM_USER_CONFIG=f"--device cpu --threads 1 --metrics={free_address()}",
    )
    with subprocess.Popen([rig.folder / "h-run.sh"], stdout=subprocess.DEVNULL) as miner:
        try:
            deadline = time.monotonic() + 60
            while not (figures := rig.stats())[0] and time.monotonic() < deadline:
                time.sleep(0.5)
        finally:
            miner.send_signal(signal.SIGINT)
    khs, stats = figures
    assert (khs * 1000, stats["ar"][0] > 0) == (pytest.approx(stats["hs"][0]), True)
    assert (miner.returncode, server.requests[1]["params"]) == (130, ["t1.rig", "c=YEC"])
    assert "accepted" in rig.log.read_text()
