import json
import os
import shutil
import sys
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

import equihash
from equihash import native
from equihash.cli import app
from equihash.gpu import programs

from .support import Outcome

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("EQUIHASH_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"EQUIHASH_NO_SKIPS is set: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def public_folder():
    if "EQUIHASH_VECTORS" not in os.environ:
        pytest.skip("EQUIHASH_VECTORS names no folder of public vectors")
    return Path(os.environ["EQUIHASH_VECTORS"])


@pytest.fixture(scope="session")
def public(public_folder):
    """The records of the public vector files named."""

    @cache
    def load(*names):
        texts = [(public_folder / f"{name}.jsonl").read_text() for name in names]
        records = [json.loads(line) for text in texts for line in text.splitlines()]
        assert records
        return records

    return load


@pytest.fixture(scope="session")
def tool():
    return lambda name: shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="session")
def opencl():
    """The best OpenCL device: a GPU where there is one."""
    try:
        return equihash.device.choose("opencl")[0]
    except equihash.DeviceError:
        pytest.skip("no OpenCL driver is installed")


@pytest.fixture(params=["cpu", "opencl"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("opencl").id


@pytest.fixture(params=native.supported_lanes())
def lanes(request, monkeypatch):
    """Forces each SIMD path that this processor has."""

    def forget():
        native.chosen_lanes.cache_clear()
        native.c_params.cache_clear()

    monkeypatch.setenv("EQUIHASH_LANES", request.param)
    forget()
    yield request.param
    forget()


@pytest.fixture
def plant(monkeypatch):
    """Replaces some text of a kernel file, wherever the package reads it."""

    def replace(file, right, wrong):
        def read(name):
            return real(name).replace(right, wrong) if name == file else real(name)

        real = programs.kernel_file
        assert right in real(file)
        monkeypatch.setattr(programs, "kernel_file", read)

    return replace


@pytest.fixture
def stand_in_metal(tool, monkeypatch):
    """Makes the real Metal runtime module run over the stand-in, and gives its settings."""
    if sys.platform != "linux":
        pytest.skip("the stand-in for Metal needs Linux")
    from .metal import framework

    tool("clang")
    framework.reset()
    for name in ("Metal", "objc"):
        monkeypatch.setitem(sys.modules, name, framework)
    return framework.settings


@pytest.fixture(params=["forward", "reverse"])
def metal(request, stand_in_metal):
    """The stand-in's device, with its lanes in either order."""
    stand_in_metal.reverse = request.param == "reverse"
    return equihash.device.choose("metal")[0]


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command in this process and an empty folder. Keywords name files to put there."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, **files):
        for name, content in files.items():
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        with pytest.raises(SystemExit) as ending:
            app(list(map(str, arguments)), prog_name="equihash")
        return Outcome(ending.value.code, *capsys.readouterr())

    return invoke
