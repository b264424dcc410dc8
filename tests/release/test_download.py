"""This system's download, in a folder whose name is not ASCII.

On Linux it runs in a root that holds glibc 2.28 and nothing else.
"""

import os
import shutil
import ssl
import subprocess
import sys

import pytest
import trustme

from equihash.header import ZCASH_GENESIS_HASH

from ..mining.pool import PoolServer
from ..mining.test_command import MINE
from ..support import header_of, json_lines, linux, run
from .conftest import FOLDER

pytestmark = pytest.mark.download
IS_WINDOWS = sys.platform == "win32"


@pytest.fixture(scope="module")
def folder(unpack):
    return unpack("*-windows-x86_64.zip" if IS_WINDOWS else "*-linux-x86_64.tar.gz")


@pytest.fixture(scope="module")
def glibc(tool, tmp_path_factory):
    place = tmp_path_factory.mktemp("glibc") / "env"
    channel = ("--override-channels", "-c", "conda-forge")
    run(tool("micromamba"), "create", "-qy", "-p", place, *channel, "sysroot_linux-64=2.28")
    return place / "x86_64-conda-linux-gnu/sysroot/lib64"


@pytest.fixture
def bare(request, folder, tool, tmp_path):
    """Runs the program with nothing of this machine's. On Linux, `tmp_path` is its root."""
    if IS_WINDOWS:
        start = [folder / "equihash.exe"]
        env = {name: os.environ[name] for name in ("SYSTEMROOT", "TEMP", "USERPROFILE")}
    else:
        glibc = ("--ro-bind", request.getfixturevalue("glibc"), "/lib64")
        system = ("--bind", tmp_path, "/", *glibc, "--proc", "/proc", "--dev", "/dev")
        system += ("--ro-bind", folder, f"/{FOLDER}")
        start, env = [tool("bwrap"), *system, "--chdir", "/", f"/{FOLDER}/equihash"], {}

    def invoke(*arguments, **variables):
        command = list(map(str, [*start, *arguments]))
        options = {"capture_output": True, "text": True, "timeout": 120, "input": ""}
        return subprocess.run(command, env=env | variables, cwd=tmp_path, **options)

    return invoke


def test_solves_and_verifies(bare, tmp_path):
    solved = bare("solve", "--json")
    assert header_of(json_lines(solved.stdout)[0]).hash == ZCASH_GENESIS_HASH
    (tmp_path / "solved").write_text(solved.stdout)
    (tmp_path / "forged").write_text(solved.stdout.replace('"input": "04', '"input": "05'))
    assert [bare("verify", name).returncode for name in ("solved", "forged")] == [0, 1]
    assert "agree" in bare("vectors").stdout
    assert "Traceback" not in bare("--show-completion").stderr


@linux
@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
@pytest.mark.parametrize("name", [b"caf\xe9", "café".encode()], ids=["Latin-1", "UTF-8"])
def test_starts_from_a_folder_in_either_encoding(folder, tmp_path, name, locale):
    moved = shutil.copytree(folder, tmp_path / os.fsdecode(name), copy_function=os.link)
    assert "agree" in run(moved / "equihash", "vectors", env={"LC_ALL": locale}).stdout


def test_has_this_processors_lanes_and_loads_opencl(bare):
    listed = bare("devices", "--json")
    assert json_lines(listed.stdout)[-1]["name"].split()[-1] in ("avx2", "avx512")
    assert "skipped" not in listed.stderr
    refused = bare("solve", "--device=cuda")
    assert (refused.returncode, "the Python package" in refused.stderr) == (3, True)


def test_mines_in_processes_of_its_own(bare, serve):
    server = serve(PoolServer())
    done = bare(*MINE, server.url, "--user=me", "--password=$HOME%TEMP%*", "--shares=3")
    assert (done.returncode, len(server.accepted), server.invalid) == (0, 3, []), done.stderr
    assert server.requests[1]["params"] == ["me", "$HOME%TEMP%*"]


@pytest.mark.parametrize(
    "place",
    ["SSL_CERT_FILE", "nowhere"]
    + ["etc/ssl/certs/ca-certificates.crt", "etc/pki/tls/certs/ca-bundle.crt"] * (not IS_WINDOWS),
)
def test_mines_over_tls_with_the_systems_certificates(bare, serve, tmp_path, place):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
    authority.cert_pem.write_to_path(tmp_path / place)
    server = serve(PoolServer(tls=context))
    variables = {place: place} if place.isupper() else {}
    done = bare(*MINE, server.url, "--user=me", "--shares=2", **variables)
    if place == "nowhere":
        assert (done.returncode, "certificate verify failed" in done.stderr) == (3, True)
    else:
        assert (done.returncode, len(server.accepted)) == (0, 2), done.stderr


def test_holds_the_licences(folder):
    for name in ("python", "openssl", "numpy", "pyopencl", "nvidia-ml-py", "certifi"):
        texts = [
            path.read_bytes() for path in (folder / "licences" / name).rglob("*") if path.is_file()
        ]
        assert any(b"license" in text.lower() for text in texts), name


def test_the_example_mines_once_it_is_filled_in(folder, serve):
    server, example = serve(PoolServer()), next(folder.glob("mine.*"))
    unedited = run(example, input="\n", check=False, errors="replace")
    assert (unedited.returncode, "first edit" in unedited.stdout + unedited.stderr) == (2, True)
    text = example.read_bytes().replace(b"stratum+tcp://HOST:PORT", server.url.encode(), 1)
    filled = shutil.copy(example, example.with_stem("mine-filled"))
    filled.write_bytes(text.replace(b"=ycash", b"=zcash-regtest").replace(b"=ADDRESS", b"=t1", 1))
    run(filled, "--device", "cpu", "--shares", 1, input="\n", errors="replace")
    assert (len(server.accepted), server.requests[1]["params"][0]) == (1, "t1.rig1")


@linux
def test_opencl_runs_in_the_miners_and_the_tuners_children(folder, opencl, serve):
    server, options = serve(PoolServer()), ("--params=48,5", f"--device={opencl.id}")
    run(folder / "equihash", "mine", server.url, "--user=me", "--shares=2", *options)
    assert len(server.accepted) == 2
    assert "--forget" in "".join(
        getattr(run(folder / "equihash", "tune", "--seconds=1", *options), name)
        for name in ("stdout", "stderr")
    )


@linux
def test_another_program_gets_the_users_library_path(folder):
    command = (
        folder / "equihash",
        "vectors",
        "--against",
        "sh -c 'echo $LD_LIBRARY_PATH$OPENSSL_CONF'",
    )
    assert "said '/own'" in run(*command, env={"LD_LIBRARY_PATH": "/own"}, check=False).stderr
