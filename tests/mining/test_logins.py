"""Which server is given which login. Nothing connects here; test_secrets.py does that."""

import json
import random
import re
import shlex
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import typer

from equihash import InputError
from equihash.cli import app
from equihash.cli.logins import read_logins, tables_of
from equihash.mining import Node, Pool
from equihash.remote.login import NODE_SCHEMES, POOL_SCHEMES, login_for

from ..support import slow

COMMANDS = typer.main.get_command(app).commands


@pytest.fixture
def read(tmp_path, monkeypatch):
    """The logins that a command makes of its arguments, a configuration and the environment."""
    monkeypatch.chdir(tmp_path)

    def run(arguments, file="", environment=None, command="mine"):
        monkeypatch.setenv("EQUIHASH_PASSWORD", environment or "")
        if command == "follow":
            context = COMMANDS[command].make_context(
                command, [*arguments, "--chain=a", "--state=b"]
            )
            listed = [{"url": url} for url in context.params["arguments"]]
            return read_logins(context, listed, NODE_SCHEMES)
        if file:
            Path("rig").write_text(file)
        context = COMMANDS[command].make_context(command, arguments + ["--config=rig"] * bool(file))
        listed = tables_of(context)
        return read_logins(context, listed, POOL_SCHEMES + NODE_SCHEMES)

    return run


NODE_FILE = "url = 'http://n'\nuser = 'rpc'\npassword = 's'"
POOL_FILE = "url = 'a:1'\nuser = 'w'\npassword = 's'"


@pytest.mark.parametrize(
    ("line", "file", "environment", "expected"),
    [
        ("u:p@a:1 --user w --password s", "", None, "w:s"),
        ("a:1 --user w", "", "s", "w:s"),
        ("w:own@a:1", "", "s", "w:own"),
        ("a:1 b:1 --user w", "", None, "w:- w:-"),
        ("a:1 b:1 --user w --password x", "", None, "w:x w:x"),
        ("a:1 b:1 http://n --user w", "", "x", "w:x w:x -:-"),
        ("a:1 v@b:1 --user w --password s", "", None, "w:s v:-"),
        ("w@a:1 v:@b:1 --password s", "", None, "w:s v:"),
        (":c=YEC@a:1 :c=YEC@b:1 --user w", "", None, "w:c=YEC w:c=YEC"),
        ("w@a:1 v@a:1 --password s", "", None, "w:s v:s"),
        ("http://n w@a:1 --user rpc", "", "s", "rpc:s w:-"),
        ("w@a:1 http://n --user rpc --password s", "", None, "w:- rpc:s"),
        ("a:1 http://n --user w --password s --cookie c", "", None, "w:s -:c"),
        ("http://n http://u:p@m --cookie c", "", None, "-:c u:p"),
        ("", POOL_FILE, "other", "w:s"),
        ("--user r --password t", "url = 'http://n'\ncookie = 'c'", None, "r:t"),
        ("--user v", POOL_FILE, None, "v:s"),
        ("a:1", "urls = [{ url = 'a:1', user = 'w' }]", None, "w:-"),
        ("--password t", POOL_FILE, None, "w:t"),
        ("b:1", POOL_FILE, None, "w:-"),
        ("b:1 a:1", POOL_FILE, None, "w:- w:s"),
        ("v@a:1", POOL_FILE, None, "v:-"),
        ("a:1 --user v", POOL_FILE, None, "v:s"),
        ("a:1", NODE_FILE, None, "-:-"),
        ("http://m", NODE_FILE, None, "rpc:-"),
        ("w@a:1 http://n", NODE_FILE, None, "w:- rpc:s"),
        ("a:1", "user = 'w'\npassword = 's'", None, "w:s"),
        ("v@a:1", "user = 'w'\npassword = 's'", None, "v:-"),
        ("--user v", "urls = ['w@a:1', 'v@b:1']\nuser = 'w'\npassword = 's'", None, "w:s v:-"),
    ],
)
def test_a_login_with_one_owner_reaches_it(read, line, file, environment, expected):
    def shown(login):
        secret = login.cookie or ("-" if login.password is None else login.password)
        return f"{login.user or '-'}:{secret}"

    assert " ".join(map(shown, read(shlex.split(line), file, environment))) == expected


@pytest.mark.parametrize(
    ("line", "file", "environment"),
    [
        ("a:1 b:1 --user w --password s", "", None),
        ("a:1 a:2 --user w", "", "s"),
        ("a:1 http://rpc@n --user w --password s", "", None),
        ("w@a:1 http://n --cookie c", "", "s"),
        ("w@a:1", "url = 'http://n'", "s"),
        ("b:1", "url = 'a:1'\nuser = 'w'", "s"),
        ("", "urls = ['http://n', 'http://m']\ncookie = 'c'", None),
    ],
)
def test_a_secret_with_two_possible_owners_is_refused(read, line, file, environment):
    with pytest.raises(InputError, match=r"could be meant for .* or .*USER:PASSWORD@"):
        read(shlex.split(line), file, environment)


@pytest.mark.parametrize("options", ["--password s3 --cookie c", "--cookie __cookie__:s3"])
def test_a_secret_that_would_not_be_used_is_refused_and_not_shown(read, options):
    with pytest.raises(InputError, match="cookie") as refusal:
        read(["http://n", "--user=r", *options.split()])
    assert "s3" not in str(refusal.value)


def test_a_login_is_final_and_shows_no_secret():
    login = login_for("http://u:hunter2@n/key", NODE_SCHEMES)
    assert repr(login) == "<Login at http://n:80>"
    for misuse in (lambda: Pool(login), lambda: Node(login, password="other")):
        with pytest.raises(TypeError, match="cannot be changed"):
            misuse()
    with pytest.raises(AttributeError):
        Node(login).address = login.address._replace(host="m")


POOLS = ["stratum+tcp://a:1", "stratum+tcp://a:2", "stratum+ssl://b:1"]
NODES = ["http://a:3", "http://c:1", "https://c:2"]


@dataclass
class Mix:
    """Every secret in it is a different word."""

    urls: list
    options: dict
    file_urls: list
    file: dict
    environment: str | None
    owners: dict  # of the secrets that stand in a URL or its table

    def arguments(self):
        return [*self.urls, *(f"--{key}={value}" for key, value in self.options.items())]

    def text(self):
        def pairs(table):
            return [f"{key} = {json.dumps(value)}" for key, value in table.items()]

        tables = ", ".join(f"{{ {', '.join(pairs(table))} }}" for table in self.file_urls)
        return "\n".join([f"urls = [{tables}]"] * bool(tables) + pairs(self.file))


def random_mix(rng, servers, has_file):
    owners = {}

    def own_secret(server):
        owners[word := f"secret-{len(owners)}"] = server
        return word

    def url(server):
        user = rng.choice(["", "", "u", "v"])
        login = f"{user}:{own_secret(server)}" if rng.random() < 0.3 else user
        return server.replace("//", f"//{login}@") if login else server

    def some(chance, **values):
        return {key: value for key, value in values.items() if rng.random() < chance}

    def table(server):
        text = url(server) + (f",{rng.choice(servers)}" if rng.random() < 0.05 else "")
        secrets = {key: own_secret(server) for key in ("password", "cookie")}
        return {"url": text, **some(0.15, user=rng.choice("uv"), **secrets)}

    def options(place, chance):
        password = rng.choice([f"secret-{place}"] * 5 + ["x"])
        return some(chance, user=rng.choice("uv"), password=password, cookie=f"secret-{place}-file")

    tables = [table(each) for each in rng.choices(servers, k=rng.randrange(4) * has_file)]
    count = 0 if tables and rng.random() < 0.4 else rng.randint(1, 3)
    urls = [url(each) for each in rng.choices(servers, k=count)]
    environment = rng.choice([None, None, "secret-environment"])
    file = options("top", 0.5 * has_file)
    return Mix(urls, options("line", 0.3), tables, file, environment, owners)


@pytest.mark.parametrize(
    ("command", "cases"), [("mine", 120), slow("mine", 1200), ("follow", 100), slow("follow", 400)]
)
def test_no_secret_is_bound_to_another_server(read, capsys, command, cases):
    def reached(mix):
        """By secret, the servers that get it."""
        found = defaultdict(set)
        try:
            logins = read(mix.arguments(), mix.text(), mix.environment, command)
        except InputError as error:
            refusals.append(str(error))
            return found
        named = ",".join(mix.urls or [table["url"] for table in mix.file_urls]).split(",")
        assert [str(login.address) for login in logins] == [re.sub("//.*@", "//", u) for u in named]
        if any(not (login.is_node or login.user) for login in logins):
            return found  # `Pool` refuses that
        for login in logins:
            for word in map(str, (login.user, login.password, login.cookie)):
                if "secret-" in word:
                    found[word].add(str(login.address))
        return found

    rng, delivered, refusals = random.Random(command), Counter(), []
    for _ in range(cases):
        mix = random_mix(rng, NODES + POOLS * (command == "mine"), has_file=command == "mine")
        found = reached(mix)
        turned = reached(replace(mix, urls=mix.urls[::-1], file_urls=mix.file_urls[::-1]))
        for secret, servers in found.items():
            delivered[secret] += 1
            # One server gets it, and its place in the list is not what chose it.
            assert len(servers | turned[secret]) == 1, (secret, mix)
            (server,) = servers
            assert mix.owners.get(secret, server) == server, (secret, mix)
            assert server in NODES or not secret.endswith("-file"), (secret, mix)
            if secret.startswith("secret-top") and mix.file_urls:
                alone = read([], mix.text())  # it stays where the file by itself puts it
                holders = [each for each in alone if secret in (each.password, str(each.cookie))]
                assert {str(each.address) for each in holders} == servers, mix
            if secret == mix.environment and server in POOLS:
                assert "http" not in str([mix.urls, mix.file_urls]), mix
    assert "secret-" not in "".join([*capsys.readouterr(), *refusals])
    places = ["0", "line", "line-file", "environment"] + ["top", "top-file"] * (command == "mine")
    assert min(delivered[f"secret-{place}"] for place in places) > cases // 120
