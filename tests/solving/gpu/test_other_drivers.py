"""The solver on OpenCL drivers other than PoCL. Each runs on the processor."""

import os
from pathlib import Path

import pytest

from equihash.header import ZCASH_GENESIS_HASH

from ...support import COMMAND, json_lines, run

pytestmark = pytest.mark.release


def only_device(env, driver):
    listed = json_lines(run(*COMMAND, "devices", "--json", env=env).stdout)
    (device,) = (line["id"] for line in listed if driver in line["driver"])
    return device


def test_intels_cpu_runtime_solves_zcashs_genesis_header():
    if "EQUIHASH_INTEL_OPENCL" not in os.environ:
        pytest.skip("EQUIHASH_INTEL_OPENCL names no conda environment with intel-opencl-rt")
    prefix = Path(os.environ["EQUIHASH_INTEL_OPENCL"])
    env = {
        "OCL_ICD_VENDORS": str(prefix / "etc/OpenCL/vendors"),
        "LD_PRELOAD": str(prefix / "lib/libstdc++.so.6"),  # newer than the one that numpy loads
    }
    command = [*COMMAND, "solve", "--device", only_device(env, "Intel"), "--memory=256MiB"]
    assert ZCASH_GENESIS_HASH in run(*command, env=env).stdout


def test_mesas_rusticl_solves_and_its_clover_is_skipped():
    if not Path("/etc/OpenCL/vendors/rusticl.icd").exists():
        pytest.skip("mesa-opencl-icd is not installed")
    env = {"LP_CL": "1", "RUSTICL_ENABLE": "llvmpipe"}
    command = [*COMMAND, "solve", "--params=96,5", "--nonces=3", "--json", "--device"]
    right = run(*command, "cpu").stdout
    for _ in ("compiled", "from the cache"):
        assert run(*command, only_device(env, "rusticl"), env=env).stdout == right
    assert "Clover has only OpenCL C 1.1" in run(*COMMAND, "devices", env=env).stderr
