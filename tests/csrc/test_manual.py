"""The C library as its manual builds it, with this manual's program and the last release's."""

import re
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

import equihash

from ..support import ROOT, packaged, run
from ..test_docs import blocks

RELEASED = Path(__file__).parent / "released"
PAGE = "docs/c.md"


class Installed(NamedTuple):
    prefix: Path
    env: dict


def command_with(word):
    (command,) = re.findall(rf"^cc .*{word}.*", blocks(PAGE, "sh"), re.MULTILINE)
    return command


def declared():
    header = re.sub(r"/\*.*?\*/", "", (ROOT / "csrc/equihash.h").read_text(), flags=re.DOTALL)
    return set(re.findall(r"(equihash_\w+)\(", header))


def cmake(source, folder, *options):
    run("cmake", "-S", source, "-B", folder, *options)
    run("cmake", "--build", folder)


@pytest.fixture(scope="module", params=["OFF", "ON"], ids=["static", "shared"])
def installed(request, tool, tmp_path_factory):
    tool("cmake"), tool("pkg-config")
    build, prefix = tmp_path_factory.mktemp("build"), tmp_path_factory.mktemp("installed")
    cmake(ROOT, build, f"-DBUILD_SHARED_LIBS={request.param}")
    run("cmake", "--install", build, "--prefix", prefix)
    shutil.rmtree(build)
    (description,) = prefix.glob("**/equihash.pc")
    folders = {"PKG_CONFIG_PATH": description.parent, "LD_LIBRARY_PATH": description.parents[1]}
    return Installed(prefix, {name: str(folder) for name, folder in folders.items()})


@pytest.mark.slow
def test_the_first_command_prints_what_is_shown(tool, tmp_path):
    tool("cc")
    shutil.copytree(ROOT / "csrc", tmp_path / "csrc")
    (tmp_path / "example.c").write_text(blocks(PAGE, "c"))
    assert run("sh", "-c", command_with("csrc"), cwd=tmp_path).stdout == blocks(PAGE, "text")


@pytest.mark.slow
def test_the_verifier_builds_from_the_files_named(tool, tmp_path):
    names = re.findall(r"`(\w+\.c)`", (ROOT / PAGE).read_text().partition("needs only")[2])
    sources = [RELEASED / "check.c", *(ROOT / "csrc" / name for name in names)]
    run(tool("cc"), f"-I{ROOT / 'csrc'}", *sources, "-o", tmp_path / "check")
    assert run(tmp_path / "check", input="", check=False).returncode == 1


@pytest.mark.release
def test_the_example_builds_against_the_installed_library(installed, tmp_path):
    version = run("pkg-config", "--modversion", "equihash", env=installed.env).stdout
    assert version.strip() == equihash.__version__
    (tmp_path / "example.c").write_text(blocks(PAGE, "c"))
    (tmp_path / "CMakeLists.txt").write_text(blocks(PAGE, "cmake"))
    run("sh", "-c", command_with("pkg-config"), cwd=tmp_path, env=installed.env)
    cmake(tmp_path, tmp_path / "own", f"-DCMAKE_PREFIX_PATH={installed.prefix}")
    for program in (tmp_path / "example", tmp_path / "own/example"):
        assert run(program, env=installed.env).stdout == blocks(PAGE, "text")


@pytest.mark.release
def test_the_last_releases_programs_still_work(installed, tmp_path):
    cmake(RELEASED, tmp_path, f"-DCMAKE_PREFIX_PATH={installed.prefix}")
    (record,) = packaged("zcash")
    header = bytes.fromhex(record["input"] + "fd4005" + record["solutions"][0])
    for content, status in ((header, 0), (header[139::-1] + header[140:], 4)):
        (tmp_path / "header.bin").write_bytes(content)
        with (tmp_path / "header.bin").open() as stream:
            done = run(tmp_path / "check", stdin=stream, env=installed.env, check=False)
        assert done.returncode == status

    flags = run("pkg-config", "--cflags", "--libs", "equihash", env=installed.env).stdout.split()
    run("gcc", "-fopenmp", "-Werror", RELEASED / "openmp.c", *flags, "-o", tmp_path / "openmp")
    assert run(tmp_path / "openmp", env=installed.env, check=False).returncode == 3 + 3


@pytest.mark.release
def test_it_exports_just_what_the_header_declares(installed, tool):
    library = min(installed.prefix.glob("**/libequihash.*"))
    table = run(tool("readelf"), "--syms", "--wide", library).stdout
    assert set(re.findall(r"GLOBAL +DEFAULT +\d+ (\w+)", table)) == declared()


@pytest.mark.release
def test_so_does_a_windows_dll(tool, tmp_path):
    compiler = f"-DCMAKE_C_COMPILER={tool('x86_64-w64-mingw32-gcc')}"
    strict = "-DCMAKE_C_FLAGS=-Wall -Wextra -Wpedantic -Werror"
    cmake(ROOT, tmp_path, "-DCMAKE_SYSTEM_NAME=Windows", compiler, strict, "-DBUILD_SHARED_LIBS=ON")
    table = run("x86_64-w64-mingw32-objdump", "-p", tmp_path / "libequihash.dll").stdout
    assert set(re.findall(r"\[ *\d+\] (equihash_\w+)", table)) == declared()
