"""Each way to install gives a package that solves outside the checkout."""

import shutil
import sys
import tomllib

import pytest

from equihash.header import ZCASH_GENESIS_HASH

from .support import ROOT, run, run_python, slow

UV = (sys.executable, "-m", "uv", "-q")
NVRTC_VERSION = "from equihash.solving.gpu import nvrtc; print(nvrtc.version()[0])"
# The tests that reach furthest into the dependencies.
USING_DEPENDENCIES = [
    *(
        f"tests/cli/test_{name}.py"
        for name in ("devices_and_bench", "solve", "terminal", "windows")
    ),
    *(f"tests/mining/test_{name}.py" for name in ("command", "node", "output")),
    *(
        "tests/system",
        "tests/following",
        "tests/solving/gpu/cuda/test_runtime.py",
        "tests/solving/test_devices.py",
    ),
]


def environment(folder, *requirements, python=sys.executable):
    """Gives its Python."""
    run(*UV, "venv", "--python", python, folder / "venv")
    python = folder / "venv" / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    run(*UV, "pip", "install", "--python", python, *requirements)
    return python


def passes(python, checkout, *selection):
    """The installed package's, which the source must not stand in for."""
    folder = python.parents[2] / "run"
    shutil.copytree(checkout, folder, ignore=shutil.ignore_patterns("build", "*.egg-info"))
    (folder / "equihash/__init__.py").unlink()
    return run(python, "-m", "pytest", "-qx", *selection, cwd=folder).returncode == 0


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    run(
        *UV,
        "build",
        "--python",
        sys.executable,
        "-o",
        folder := tmp_path_factory.mktemp("dist"),
        checkout,
    )
    (path,) = folder.glob("*-cp311-abi3-*.whl")
    return path


@pytest.fixture(scope="module")
def checkout(tool, tmp_path_factory):
    """A repository of the files that are, or would be, committed."""
    git, folder = tool("git"), tmp_path_factory.mktemp("checkout")
    for name in run(git, "ls-files", "-co", "--exclude-standard", cwd=ROOT).stdout.splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run(git, "init", cwd=folder)
    run(git, "add", ".", cwd=folder)
    run(git, "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "test", cwd=folder)
    return folder


@pytest.mark.parametrize("form", [slow("sdist"), pytest.param("git", marks=pytest.mark.release)])
def test_installs_and_solves(checkout, opencl, tmp_path, form):
    if form == "git":
        programs, source = tmp_path / "bin", f"git+{checkout.as_uri()}"
        places = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(programs)}
        run(*UV, "tool", "install", "--python", sys.executable, source, env=places)
    else:
        run(*UV, "build", "--sdist", "--python", sys.executable, "-o", tmp_path / "dist", checkout)
        programs = environment(tmp_path, *(tmp_path / "dist").glob("*.tar.gz")).parent

    def output(*arguments):
        return run(programs / "equihash", *arguments, cwd=tmp_path).stdout

    assert ZCASH_GENESIS_HASH in output("solve")
    small = ("solve", "--params=48,5", "--nonces=3", "--json", "--device")
    assert output(*small, opencl.id) == output(*small, "cpu") != ""
    assert "agree" in output("vectors")


@pytest.mark.release
def test_the_lowest_version_of_each_dependency_works(checkout, wheel, tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    python = environment(tmp_path, f"{wheel}[test]")
    extras = project["optional-dependencies"]
    bounds = [*project["dependencies"], *extras["cuda"], *extras["ethash"]]
    lowest = ("--upgrade", "--resolution=lowest-direct", "--only-binary=:all:")
    run(*UV, "pip", "install", "--python", python, *lowest, *bounds)
    assert "\nrich==13.0.0\n" in run(*UV[:-1], "pip", "freeze", "--python", python).stdout
    assert passes(python, checkout, *USING_DEPENDENCIES)


@pytest.mark.release
def test_builds_and_runs_on_free_threaded_python(checkout, tool, tmp_path):
    channel = ("--override-channels", "-c", "conda-forge")
    run(
        tool("micromamba"),
        "create",
        "-qy",
        "-p",
        tmp_path / "conda",
        *channel,
        "python-freethreading=3.14",
    )
    python = environment(tmp_path, f"{checkout}[test,cuda]", python=tmp_path / "conda/bin/python")
    assert (
        run(python, "-Ic", "import sys, equihash; print(sys._is_gil_enabled())").stdout == "False\n"
    )
    assert passes(python, checkout, "tests/solving", "tests/test_verifier.py", "-k", "not opencl")


@pytest.mark.release
def test_the_manuals_steps_lead_from_cuda_13_to_12(wheel, tmp_path):
    python = environment(tmp_path, "pip")
    run(python, "-m", "pip", "install", "--no-compile", f"{wheel}[cuda]")
    assert run(python, "-Ic", NVRTC_VERSION).stdout == "13\n"
    run(python, "-m", "pip", "uninstall", "-y", "nvidia-cuda-nvrtc")
    run(python, "-m", "pip", "install", "--no-compile", f"{wheel}[cuda12]")
    assert run(python, "-Ic", NVRTC_VERSION).stdout == "12\n"


def test_a_checkout_without_the_c_module_says_what_to_do():
    done = run_python(
        "import sys; sys.modules['equihash._native'] = None; import equihash", check=False
    )
    assert "pip install -e ." in done.stderr
