import importlib.metadata
import shutil
import sys
import tomllib

import pytest

from equihash.system import advice

from ..support import ROOT


@pytest.fixture
def installed(monkeypatch, tmp_path):
    """Leaves only the distributions that the keywords name, each with its installer."""

    def install(**installers):
        for name, installer in installers.items():
            (folder := tmp_path / f"{name}-1.dist-info").mkdir()
            (folder / "INSTALLER").write_text(f"{installer}\n")

    real = importlib.metadata.distributions
    monkeypatch.setattr(
        importlib.metadata, "distributions", lambda name: real(name=name, path=[str(tmp_path)])
    )
    monkeypatch.setattr(sys, "executable", "my python")
    return install


def test_the_extras_are_those_of_the_package():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    del extras["test"], extras["dev"]
    assert {name: list(wanted) for name, wanted in advice.EXTRAS.items()} == extras


@pytest.mark.parametrize(
    ("system", "installer", "command"),
    [
        ("linux", "pip", "'my python' -m pip install"),
        ("win32", "pip", '"my python" -m pip install'),
        ("linux", "uv", "uv pip install --python 'my python'"),
    ],
)
def test_an_extra_goes_to_this_python_by_its_installer(
    installed, monkeypatch, system, installer, command
):
    installed(equihash_solver=installer)
    monkeypatch.setattr(sys, "platform", system)
    assert advice.for_extra("ethash") == f'run {command} --upgrade "ethash>=1.1,<1.2"'


def test_cuda_13s_compiler_is_removed_first_if_it_is_there(installed):
    (install,) = advice.commands_for("cuda12")
    installed(nvidia_cuda_nvrtc="pip")
    removal, same = advice.commands_for("cuda12")
    assert (removal.endswith("uninstall -y nvidia-cuda-nvrtc"), same) == (True, install)


def test_a_download_is_given_no_command(monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    assert "pip" not in advice.for_extra("cuda")
    assert "this download" in advice.for_extra("cuda")


@pytest.mark.parametrize(
    ("system", "apt", "words"),
    [
        ("linux", "/usr/bin/apt", ["PoCL", "apt", "ROCm"]),
        ("linux", None, ["PoCL", "ROCm"]),
        ("win32", None, []),
        ("darwin", "/usr/bin/apt", []),
    ],
)
def test_drivers_are_those_of_the_system(monkeypatch, system, apt, words):
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr(shutil, "which", lambda _: apt)
    assert [word for word in ("PoCL", "apt", "ROCm") if word in advice.for_opencl()] == words


@pytest.mark.parametrize(
    "command",
    [["devices"], ["solve", "--device=opencl:99"], ["solve", "--device=99"]],
    ids=" ".join,
)
def test_a_machine_that_has_opencl_is_not_told_to_get_pocl(cli, opencl, command):
    assert "without a GPU" not in cli(*command).err
