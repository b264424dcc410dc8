import threading
from pathlib import Path

import pytest
import typer

from equihash.cli import app

from ..support import Outcome
from .support import LAB, MAIN, NodeServer, lines

PROGRAM = typer.main.get_command(app)  # building it takes longer than most runs


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lab.toml").write_text(LAB)
    monkeypatch.setenv("SSL_CERT_FILE", "none")  # the system's take long to load


@pytest.fixture
def follow(capsys):
    """A source is a list of headers, a file's text, or an argument starting with http or -."""

    def invoke(*sources, chain="lab.toml"):
        arguments = []
        for number, source in enumerate(sources):
            if isinstance(source, str) and source.startswith(("http", "-")):
                arguments.append(source)
            else:
                arguments.append(name := f"f{number}")
                Path(name).write_text(source if isinstance(source, str) else lines(source))
        with pytest.raises(SystemExit) as ending:
            PROGRAM(["follow", *arguments, "--chain", chain, "--state=s", "--json"])
        return Outcome(ending.value.code, *capsys.readouterr())

    return invoke


@pytest.fixture
def serve():
    servers = []

    def start(headers):
        servers.append(server := NodeServer(headers))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def node(serve):
    return serve(MAIN[:10])
