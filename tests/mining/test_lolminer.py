"""lolMiner's command lines, with only the program's name changed."""

import json
import random
import shlex
import socket
import urllib.request
from itertools import zip_longest

import pytest
import typer

from equihash import DeviceError, Params
from equihash.cli import lolminer
from equihash.cli.logins import read_logins, tables_of
from equihash.errors import InputError
from equihash.remote.login import NODE_SCHEMES, POOL_SCHEMES
from equihash.solving import device

from ..support import card, choose
from .pool import Connection, PoolServer
from .test_logins import COMMANDS


@pytest.fixture(autouse=True)
def _no_password(monkeypatch):
    monkeypatch.delenv("EQUIHASH_PASSWORD", raising=False)


def parsed(line):
    """Nothing connects."""
    return COMMANDS["mine"].make_context("mine", shlex.split(line))


def logins(line):
    context = parsed(line)
    listed = tables_of(context)
    return read_logins(context, listed, POOL_SCHEMES + NODE_SCHEMES)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("-a EQUI144_5 --pers BgoldPoW", "--params 144_5 --personalization BgoldPoW"),
        ("--algo=equi192_7 --pers auto", "--params 192_7 --personalization auto"),
        ("--coin AUTO144_5", "--params 144_5 --personalization auto"),
        ("-c YEC -u w", "--chain YEC --user w"),
        ("--apiport 8020", "--metrics 127.0.0.1:8020"),
        ("--tstop 80 --logfile log", "--max-temperature 80 --log-file log"),
        ("--apiport 0 --nocolor --watchdog exit --json --timeprint=on --log", "--json"),
    ],
)
def test_an_option_is_taken_as_ours(theirs, ours):
    assert parsed(f"--pool a:1 {theirs}").params == parsed(f"a:1 {ours}").params


def test_what_is_ignored_is_named(capsys):
    assert list(parsed("--nocolor a:1 --digits 2").params["urls"]) == ["a:1"]
    assert capsys.readouterr().err == "warning: ignoring lolMiner's --nocolor, --digits.\n"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--user u --pass s --pool a:1", "u:s"),
        ("-p a:1 -u u --pass s -p b:1 -u v --pass t", "u:s v:t"),
        ("-p a:1 -p b:1 -u u -u v --pass s --pass t", "u:s v:t"),
        ("-u u --pass s -p a:1 -u v --pass t -p b:1", "u:s v:t"),
        ("-p a:1 -u u --pass s -p b:1", "u:s u:None"),
        ("-p a:1 -u u --pass s -p b:1 -u v", "u:s v:None"),
        ("-p a:1 -p b:1 -u u --pass x", "u:x u:x"),
        ("-p a:1,b:1 -u u --pass x -p c:1 -u v --pass t", "u:x u:x v:t"),
        ("-p a:1 -u u --pass -p", "u:-p"),
        ("a:1 --user v --user u --password -p", "u:-p"),
    ],
)
def test_each_pool_gets_its_login(line, expected):
    assert [f"{each.user}:{each.password}" for each in logins(line)] == expected.split()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-p a:1 --tls on -p stratum+tcp://b:1", "ssl ssl"),
        ("-p a:1 --tls 0 -p b:1,c:1 --tls 1", "tcp ssl ssl"),
        ("-p ssl://a:1 --tls off -p b:1", "ssl tcp"),
        ("-p ssl://a:1,b:1 -u u -p c:1 -u v", "ssl ssl tcp"),
    ],
)
def test_no_pool_loses_its_tls(line, expected):
    assert [each.address.scheme[-3:] for each in logins(line)] == expected.split()


A, B, C = (f"127.0.0.1:{port}" for port in (1, 2, 3))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"-p {A} -p {B} -u u --pass hunter2", "command line's password could be meant for"),
        (f"-p {A} -u u -p {B} -u v --pass hunter2", "one server only"),
        (f"-p {A},{B} -u u --pass hunter2", "one server only"),
        (f"-p {A},{B} -u u --pass hunter2 -p {C}", "one server only"),
        (f"-p {A} -u u --pass s -p {B} -p {C} --pass hunter2", "which pool each --pass"),
        (f"-p {A} -u u --pass s --pass hunter2", "which pool each --pass"),
        (f"-p u:hunter2@{A} -u u -p {B} -u v", "not both"),
        (f"-p {A} -u u --pass", "--pass needs a value"),
        (f"-p {A} -u u --tls yes", "on or off"),
        (f"-p {A} -u u --algo ETCHASH", "EQUI144_5 or EQUI192_7"),
        (f"-p {A} -u u --coin BEAM", "BeamHash"),
        (f"-p {A} -u u --apiport 65536", "--apiport takes a port"),
        (f"-p {A} -u u --pl 120", "No such option"),
    ],
)
def test_a_line_in_doubt_is_refused(cli, line, words):
    outcome = cli("mine", "--shares=1", "--device=cpu", *line.split())
    assert (outcome.status, words in outcome.err, "hunter2" in outcome.err) == (2, True, False)


def test_a_secret_reaches_only_the_pool_that_both_its_place_and_its_order_allow():
    rng, taken = random.Random(0), 0
    for _ in range(300):
        count = rng.randint(1, 4)
        secrets = [f"{n}{''.join(rng.choices('@:/,% =-é', k=4))}" for n in range(rng.randint(1, 4))]
        places = sorted(rng.randint(0, count) for _ in secrets)  # how many pools come before each
        words = ["--user", "u"]
        for number in range(count + 1):
            words += ["--pool", f"host{number}:1"] * (number > 0)
            words += [f"--pass={s}" for s, at in zip(secrets, places, strict=True) if at == number]
        if len(secrets) == count or places == [*range(1, len(secrets) + 1)]:
            found = [(each.address.host, each.password) for each in logins(shlex.join(words))]
            assert found == [*zip_longest([f"host{n + 1}" for n in range(count)], secrets)]
            taken += 1
        else:
            with pytest.raises((InputError, typer.TyperException)):
                logins(shlex.join(words))
    assert taken > 50


def test_a_worker_is_added_once_and_never_to_a_node(capsys):
    named = logins("w@a:1 w.rig@b:1 w.own@c:1 http://rpc:s@n")
    users = [lolminer.with_worker(login, "rig").user for login in named]
    assert users == ["w.rig", "w.rig", "w.own", "rpc"]
    assert capsys.readouterr().err.count("--worker is not used for stratum+tcp://c:1") == 1


def test_a_configuration_takes_only_our_names(cli):
    outcome = cli("mine", A, "--config=rig", "--shares=1", rig="worker = 'rig'\ndevices = 'ALL'")
    assert (outcome.status, "unknown key 'devices'" in outcome.err) == (2, True)


def test_devices_count_the_cards_by_their_addresses(monkeypatch):
    gpus = (
        card("cuda:0", vendor_id=0x10DE, bus_id="0000:0a:00.0"),
        card("cuda:1", vendor_id=0x10DE, bus_id="0000:01:00.0"),
        card("opencl:0", vendor_id=0x10DE, bus_id="0000:01:00.0", duplicate=True),
        card("opencl:1", vendor_id=0x8086, bus_id="0000:00:02.0", integrated=True),
        card("opencl:2", vendor_id=0x1002, bus_id="0000:03:00.0"),
    )
    monkeypatch.setattr(device, "survey", lambda *_: device.Survey(gpus))

    def ids(request):
        return [each.id for each in choose(lolminer.own_devices(request))]

    assert ids("0,1,2") == ["cuda:1", "opencl:2", "cuda:0"]
    assert (ids("NVIDIA"), ids("AMD"), ids("cpu")) == (["cuda:1", "cuda:0"], ["opencl:2"], ["cpu"])
    assert lolminer.own_devices("ALL") is None
    with pytest.raises(DeviceError, match="3 names no GPU: 0 is cuda:1"):
        ids("3")


def test_a_whole_line_mines_to_its_fallback(serve, cli):
    class Refusing(Connection):
        def mining_authorize(self, request):
            self.reply(request, False)

    class Naming(Connection):
        extras = ("48_5", "BgoldPoW")

        def mining_submit(self, request):
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(f"http://127.0.0.1:{port}/status") as reply:
                statuses.append(json.load(reply))
            super().mining_submit(request)

    with socket.create_server(("127.0.0.1", 0)) as spare:
        port, statuses = spare.getsockname()[1], []
    first = serve(PoolServer(Refusing))
    second = serve(PoolServer(Naming, Params(48, 5, b"BgoldPoW")))
    line = (
        f"--algo EQUI48_5 --pers auto --pool 127.0.0.1:{first.port} --user one --pass a/b@c "
        f"--pool 127.0.0.1:{second.port} --user two --pass c=YEC,d=4 "
        f"--worker rig --devices cpu --apiport {port} --tls off --nocolor"
    )
    outcome = cli("mine", *line.split(), "--shares=2")
    assert (outcome.status, second.invalid) == (0, [])
    for server, login in ((first, ("one.rig", "a/b@c")), (second, ("two.rig", "c=YEC,d=4"))):
        asked = (each for each in server.requests if each["method"] == "mining.authorize")
        assert {tuple(each["params"]) for each in asked} == {login}
    assert [each["id"] for each in statuses[0]["devices"]] == ["cpu"]
    assert statuses[0]["personalization"] == "BgoldPoW"
