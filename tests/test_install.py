"""Each way to install gives a package that solves outside the checkout."""

import shutil
import sys

import pytest

from equihash.header import ZCASH_GENESIS_HASH

from .support import ROOT, run, run_python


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


@pytest.mark.slow
@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
def test_installs_and_solves(checkout, opencl, tmp_path, form):
    if form == "git":
        source = f"git+{checkout.as_uri()}"
    else:
        run(sys.executable, "-m", "build", f"--{form}", "--outdir", tmp_path / "dist", checkout)
        (source,) = (tmp_path / "dist").iterdir()
        assert form == "sdist" or "-cp311-abi3-" in source.name
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv" / ("Scripts" if sys.platform == "win32" else "bin")
    run(programs / "pip", "install", source, cwd=tmp_path)

    for device in ("auto", opencl.id):
        solved = run(programs / "equihash", "solve", "--device", device, cwd=tmp_path)
        assert ZCASH_GENESIS_HASH in solved.stdout
    assert "agree" in run(programs / "equihash", "vectors", cwd=tmp_path).stdout


def test_a_checkout_without_the_c_module_says_what_to_do():
    done = run_python(
        "import sys; sys.modules['equihash._native'] = None; import equihash", check=False
    )
    assert "pip install -e ." in done.stderr
