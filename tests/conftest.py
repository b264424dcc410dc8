import dataclasses
import gc
import json
import os
import shutil
import signal
import sys
from functools import cache
from pathlib import Path

import platformdirs
import pytest
import typer
from hypothesis import settings

import equihash
from equihash.cli import app
from equihash.solving.gpu import planner, profile, programs, runtimes
from equihash.system import native

from .support import NEEDS_LINUX, SMALL, STATE_VARIABLE, Outcome, choose, slow

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

PROGRAM = typer.main.get_command(app)  # building it takes longer than most runs


def pytest_collection_finish():
    # A shell's background job ignores Ctrl-C, and so would every child that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.freeze()  # or every full collection would walk through thousands of tests


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("EQUIHASH_NO_SKIPS"):
        if sys.platform != "linux" and report.longrepr[2].endswith(NEEDS_LINUX):
            return report
        report.outcome = "failed"
        report.longrepr = f"EQUIHASH_NO_SKIPS is set: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def public_folder():
    if "EQUIHASH_VECTORS" not in os.environ:
        pytest.skip("EQUIHASH_VECTORS names no folder of public vectors")
    return Path(os.environ["EQUIHASH_VECTORS"])


@pytest.fixture(scope="session")
def cases(public_folder):
    """Real and made-up inputs that were once read wrongly. They lie beside the public vectors."""
    return public_folder.parent / "cases"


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
        return choose("opencl")[0]
    except equihash.DeviceError:
        pytest.skip("no OpenCL driver is installed" if sys.platform == "linux" else NEEDS_LINUX)


@pytest.fixture(params=["opencl", *["cuda"] * runtimes.has_nvidia_driver()])
def accelerator(request):
    """OpenCL's best device, and CUDA's too on a machine that has one."""
    if request.param == "opencl":
        return request.getfixturevalue("opencl")
    pytest.importorskip("cuda.bindings")
    return choose("cuda")[0]


def requested_gpu(request):
    if request.param == "cuda":
        pytest.importorskip("cuda.bindings")
    else:
        request.getfixturevalue("stand_in_metal" if request.param == "metal" else "opencl")
    return choose(request.param)[0]


@pytest.fixture(params=["metal", *["cuda"] * runtimes.has_nvidia_driver()])
def quick_gpu(request):
    """For a test that compiles kernels of its own. The stand-in for Metal compiles five times as
    fast as PoCL."""
    return requested_gpu(request)


@pytest.fixture(params=["metal", slow("opencl"), *["cuda"] * runtimes.has_nvidia_driver()])
def any_gpu(request):
    """As `quick_gpu`, and in the slow suite OpenCL too, whose compiler optimises."""
    return requested_gpu(request)


@pytest.fixture(scope="session", autouse=True)
def _environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # Or each child process would compile the package again, which doubles its time.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        # What the user has tuned neither changes the tests nor is changed by them.
        patch.setenv(STATE_VARIABLE, str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty folder for the package's own files."""
    for name in ("user_cache_path", "user_state_path"):
        monkeypatch.setattr(platformdirs, name, lambda *_, **__: tmp_path / "home")
    return tmp_path / "home"


@pytest.fixture(scope="module", params=["cpu", "opencl"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("opencl").id


@pytest.fixture(scope="module")
def solver(device):
    """A file's tests share it, since PoCL is slow to open one even when its kernels are cached."""
    with equihash.Solver(SMALL, device=device) as opened:
        yield opened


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
def small_launches(monkeypatch):
    """The stand-ins run one work-item at a time, so launches that fill a GPU take them seconds."""
    monkeypatch.setattr(planner, "_LEAST_ROW_BITS", 2)  # a round takes a group for each row
    monkeypatch.setattr(programs, "_RECOVER_GROUPS", 4)  # each then takes several candidates
    monkeypatch.setattr(programs, "_RECOVER_GROUP_SIZE", 16)  # and each item several indices
    monkeypatch.setattr(profile, "COPY_BYTES", 1 << 16)


@pytest.fixture
def stand_in_metal(tool, monkeypatch, small_launches):
    """Makes the real Metal runtime module run over the stand-in, and gives its settings."""
    if sys.platform != "linux":
        pytest.skip(NEEDS_LINUX)
    from .solving.gpu.metal import framework

    tool("clang")
    framework.reset()
    for name in ("Metal", "objc"):
        monkeypatch.setitem(sys.modules, name, framework)
    yield framework.settings
    sys.modules.pop("equihash.solving.gpu.metal", None)  # or later tests would list the stand-in


@pytest.fixture
def stand_in_cuda(tool, monkeypatch, small_launches):
    """Makes the real CUDA runtime module run over the stand-in, and gives that."""
    if sys.platform != "linux":
        pytest.skip(NEEDS_LINUX)
    bindings = pytest.importorskip("cuda.bindings.driver")
    from equihash.solving.gpu import cuda, nvrtc

    from .solving.gpu.cuda import driver

    tool("clang")
    stand_in = driver.Driver()
    functions = {name: getattr(stand_in, name) for name in dir(stand_in) if name.startswith("cu")}
    for name, function in functions.items():
        monkeypatch.setattr(bindings, name, function)
    monkeypatch.setattr(nvrtc, "machine_code", driver.machine_code)
    monkeypatch.setattr(equihash.solving.device, "has_nvidia_driver", lambda: True)
    entry = dataclasses.replace(runtimes.RUNTIMES["cuda"], is_expected=lambda: True)
    monkeypatch.setitem(runtimes.RUNTIMES, "cuda", entry)
    cuda.devices.cache_clear()
    yield stand_in
    gc.collect()  # what a failed test still holds goes while the stand-in is there
    cuda.devices.cache_clear()


@pytest.fixture(params=["forward", "reverse"])
def metal(request, stand_in_metal):
    """The stand-in's device, with its lanes in either order."""
    stand_in_metal.reverse = request.param == "reverse"
    return choose("metal")[0]


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command in this process and an empty folder. Keywords name files to put there."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, **files):
        for name, content in files.items():
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        with pytest.raises(SystemExit) as ending:
            PROGRAM(list(map(str, arguments)), prog_name="equihash")
        return Outcome(ending.value.code, *capsys.readouterr())

    return invoke
