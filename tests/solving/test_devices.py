"""Listing and choosing devices, over stand-ins for drivers that misbehave as real ones do."""

import struct
import sys
from types import SimpleNamespace

import pyopencl as cl
import pytest

import equihash
from equihash import DeviceError, DeviceMemoryError, Params, Solver
from equihash.solving.device import NVIDIA, survey
from equihash.solving.gpu import opencl as opencl_module
from equihash.solving.gpu import runtimes
from equihash.solving.gpu.layouts import candidates
from equihash.solving.gpu.runtime import open_runtime

from ..support import COMMAND, SMALL, card, choose, linux, run

AMD, INTEL = 0x1002, 0x8086


def failure(status):
    return cl.LogicError(cl._cl._ErrorRecord("a call", getattr(cl.status_code, status), ""))


def handle(name, vendor_id=AMD, units=20, gib=8, **changes):
    fields = {
        "name": name,
        "type": cl.device_type.GPU,
        "vendor_id": vendor_id,
        "max_compute_units": units,
        "global_mem_size": gib << 30,
        "max_mem_alloc_size": gib << 28,
        "max_work_group_size": 256,
        "local_mem_size": 64 << 10,
        "host_unified_memory": False,
        "driver_version": "1",
        "opencl_c_version": "OpenCL C 1.2",
        "profile": "FULL_PROFILE",
        "extensions": "",
        "available": True,
        "compiler_available": True,
        "endian_little": True,
    }
    return SimpleNamespace(**fields | changes)


def geforce(bus, units=28):
    place = {"pci_domain_id_nv": 0, "pci_bus_id_nv": bus, "pci_slot_id_nv": 6}
    capability = {"compute_capability_major_nv": 8, "compute_capability_minor_nv": 6}
    query = "cl_nv_device_attribute_query"
    return handle("GeForce", NVIDIA, units, extensions=query, **place, **capability)


@pytest.fixture
def platforms(monkeypatch):
    """Takes each platform's name and its devices, or the error that listing them gives."""

    def platform(name, handles):
        def get_devices():
            if isinstance(handles, Exception):
                raise handles
            return [SimpleNamespace(**vars(each), platform=made) for each in handles]

        made = SimpleNamespace(name=name, get_devices=get_devices)
        return made

    def install(**listed):
        monkeypatch.setattr(cl, "get_platforms", lambda: [platform(*i) for i in listed.items()])
        opencl_module._listing.cache_clear()

    yield install
    opencl_module._listing.cache_clear()


def ids(request):
    return [device.id for device in choose(request)]


def test_a_platform_that_errs_is_skipped_and_the_list_says_why(platforms, cli):
    platforms(
        Apple=failure("INVALID_VALUE"), Empty=failure("DEVICE_NOT_FOUND"), ROCm=[handle("RX")]
    )
    assert ids("auto") == ["opencl:0"]
    outcome = cli("devices")
    assert (outcome.status, outcome.err.count("is skipped")) == (0, 1)
    assert "(Apple) is skipped: a call failed: INVALID_VALUE" in outcome.err


def test_without_pyopencl_the_other_runtimes_work(stand_in_metal, monkeypatch, cli):
    monkeypatch.delitem(sys.modules, "equihash.solving.gpu.opencl")
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    assert [device.id for device in equihash.devices()] == ["metal:0", "cpu"]
    outcome = cli("devices", "--check", "--params=48,5")
    assert (outcome.status, "opencl is skipped: import of pyopencl" in outcome.err) == (0, True)
    with pytest.raises(DeviceError, match="import of pyopencl"):
        choose("opencl")


@pytest.mark.parametrize(
    ("platform", "changes", "reason"),
    [
        ("Clover", {"opencl_c_version": "OpenCL C 1.1 "}, "Clover has only OpenCL C 1.1"),
        ("Apple", {"type": cl.device_type.CPU}, "only one work-item"),
        ("Any", {"compiler_available": False}, "no compiler"),
        ("Any", {"profile": "EMBEDDED_PROFILE"}, "no 64-bit integers"),
    ],
)
def test_a_device_that_cannot_run_the_kernels_is_not_offered(platforms, platform, changes, reason):
    platforms(**{platform: [handle("RX", **changes)]}, rusticl=[handle("RX")])
    (device,) = survey().devices
    assert (device.id, device.duplicate) == ("opencl:1", False)
    with pytest.raises(DeviceError, match=rf"opencl:0 \(RX\) is skipped: .*{reason}"):
        choose("opencl:0")


def test_auto_prefers_a_discrete_card_and_compares_units_only_within_a_vendor(platforms):
    xe = handle("Xe", INTEL, units=96, gib=24, host_unified_memory=True)
    platforms(Intel=[xe], NVIDIA=[geforce(1, units=22)])
    assert ids("auto") == ["opencl:1"]
    platforms(Intel=[handle("A310", INTEL, 96, gib=4)], NVIDIA=[geforce(1, 22), geforce(2, 68)])
    assert ids("auto") == ["opencl:2"]


def test_a_driver_that_is_installed_twice_counts_once(platforms):
    platforms(**{"ROCm": [handle("RX"), handle("RX")], "ROCm ": [handle("RX"), handle("RX")]})
    assert ids("all") == ["opencl:0", "opencl:1"]


def test_intel_gpus_of_two_families_are_two_cards(platforms):
    platforms(**{"Intel": [handle("Arc", INTEL)], "Intel ": [handle("UHD", INTEL)]})
    assert ids("all") == ["opencl:0", "opencl:1"]
    assert ids("1,0") == ["opencl:1", "opencl:0"]


def test_cards_that_differ_only_in_their_pci_domain_are_two(platforms, monkeypatch):
    monkeypatch.setattr(opencl_module, "_raw_info", lambda card, _: struct.pack("4I", *card.place))
    topology = {"topology_amd": SimpleNamespace(bus=3, device=0, function=0)}
    topology |= {"max_work_group_size_amd": 1024}

    def cards(extensions):
        return [handle("RX", extensions=extensions, place=(n, 3, 0, 0), **topology) for n in (0, 1)]

    amds = "cl_amd_device_attribute_query"
    platforms(ROCm=cards(amds))
    assert ids("all") == ["opencl:0", "opencl:1"]
    platforms(ROCm=cards(f"{amds} cl_khr_pci_bus_info"), rusticl=cards("cl_khr_pci_bus_info"))
    assert [device.bus_id for device in survey().devices] == ["0000:03:00.0", "0001:03:00.0"] * 2
    assert ids("all") == ["opencl:0", "opencl:1"]


def test_a_real_driver_answers_a_raw_question(opencl):
    (real,) = (each for device, each in opencl_module._listing() if str(device) == str(opencl))
    assert opencl_module._raw_info(real, cl.device_info.NAME) == real.name.encode() + b"\0"
    assert opencl_module._raw_info(real, 0x7FFF) is None


def test_a_card_that_cuda_and_opencl_list_counts_once(stand_in_cuda, platforms):
    platforms(NVIDIA=[geforce(0x2B), geforce(0x2C)])  # CUDA is shown only the first
    assert [device.duplicate for device in survey().devices] == [False, True, False]
    assert (ids("auto"), ids("all")) == (["cuda:0"], ["cuda:0", "opencl:1"])
    assert ids("opencl:0,cuda:0") == ["opencl:0"]


@pytest.mark.slow
def test_a_gpu_that_metal_and_opencl_list_opens_under_both(
    stand_in_metal, opencl, monkeypatch, cli
):
    listing = [
        (card(id=opencl.id, local=opencl.limits.local_bytes), opencl_module._listing()[0][1])
    ]
    monkeypatch.setattr(opencl_module, "_listing", lambda: listing)
    lines = cli("devices", "--check", "--params=48,5", "--json").lines
    assert [(line["id"], line["duplicate"], line["passed"]) for line in lines] == [
        ("metal:0", False, True),
        (opencl.id, True, True),
        ("cpu", False, True),
    ]
    assert ids("all") == ["metal:0"]


def test_rusticls_shortage_is_seen_as_one(opencl, monkeypatch):
    def refuse(*_):
        raise failure("OUT_OF_RESOURCES")

    runtime = open_runtime(opencl)
    monkeypatch.setattr(cl, "Buffer", refuse)
    with pytest.raises(DeviceMemoryError):
        runtime.allocate(1 << 20)


def test_a_runtime_is_one_module_and_one_entry(monkeypatch, opencl):
    def open_device(device):
        runtime = open_runtime(opencl)
        runtime.device = device
        return runtime

    module = SimpleNamespace(devices=lambda: [card(id="novel:0")], open_device=open_device)
    monkeypatch.setitem(sys.modules, "novel", module)
    monkeypatch.setitem(runtimes.RUNTIMES, "novel", runtimes.RuntimeSpec("novel", "", lambda: True))
    with Solver(SMALL, device="novel") as solver:
        assert solver.plans[0].device.id == "novel:0"


def solve_at(home, device):
    folders = ("HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME")
    unset = ["env", "-u", "POCL_CACHE_DIR", "-u", "PYOPENCL_NO_CACHE"]
    command = [*unset, *COMMAND, "solve", "--params=32,3", "--device", device.id]
    done = run(*command, env=dict.fromkeys(folders, str(home)))
    assert "solution" in done.stdout
    assert "Traceback" not in done.stderr
    return "Compiling" in done.stderr


@pytest.mark.slow
@linux
def test_solving_needs_no_home_folder(opencl, tmp_path):
    (tmp_path / "file").touch()  # not even root can make a folder in a file
    assert solve_at(tmp_path / "file" / "home", opencl)


@pytest.mark.slow
@linux
def test_only_the_first_solve_compiles_and_a_damaged_cache_does_no_harm(opencl, tmp_path):
    assert [solve_at(tmp_path, opencl), solve_at(tmp_path, opencl)] == [True, False]
    for path in tmp_path.rglob("*"):
        if path.is_file() and "pocl" not in path.parts:
            path.write_bytes(b"damaged")
    assert solve_at(tmp_path, opencl)


@pytest.mark.parametrize(
    ("text", "limits"),
    [
        ("", (256, 64, 99)),
        ("2048,227", (256, 64, 99)),
        (" 1024, 80 ", (256, 64, 80)),
        ("128,48", (128, 48, 48)),
    ],
)
def test_the_environment_lowers_a_gpus_limits_and_never_raises_them(
    platforms, monkeypatch, text, limits
):
    platforms(NVIDIA=[geforce(1)])
    monkeypatch.setenv("EQUIHASH_GPU_LIMITS", text)
    found = choose("opencl")[0].limits
    assert (found.group_size, found.local_bytes >> 10, found.unreported_local_bytes >> 10) == limits


def test_a_command_says_that_limits_are_imposed(monkeypatch, cli):
    monkeypatch.setenv("EQUIHASH_GPU_LIMITS", "256,48")
    assert "holds each GPU to 256 work-items and 48 KiB" in cli("devices").err


@pytest.mark.parametrize("text", ["1024", "1024,99KiB", "0,99", "1024,-1", "1024,99,3"])
def test_unclear_limits_are_refused(monkeypatch, cli, text):
    monkeypatch.setenv("EQUIHASH_GPU_LIMITS", text)
    outcome = cli("solve", "--params=48,5")
    assert (outcome.status, "such as 1024,99" in outcome.err) == (2, True)


@pytest.mark.parametrize(("limits", "group"), [("", 1024), ("512,64", 512)])
def test_amds_cards_take_larger_groups_than_they_report(platforms, monkeypatch, limits, group):
    place = SimpleNamespace(bus=3, device=0, function=0)
    query = "cl_amd_device_attribute_query"
    platforms(
        ROCm=[handle("RX", extensions=query, topology_amd=place, max_work_group_size_amd=1024)]
    )
    monkeypatch.setenv("EQUIHASH_GPU_LIMITS", limits)
    (device,) = choose("auto")
    # Without a known answer, nothing would show that such groups work.
    firsts = [candidates(p, device, "shared")[0] for p in (Params(144, 5), Params(168, 6))]
    assert [geometry.layout.group_size for geometry in firsts] == [group, 256]
