import json
import os
import re

import pytest

from equihash import DeviceError, Params, Solver
from equihash.solving.backend import Found
from equihash.solving.gpu import layouts, programs, tuned, tuning
from equihash.solving.gpu.pipeline import GpuRunner
from equihash.solving.gpu.tuned import Setting
from equihash.solving.gpu.tuning import time_nonce
from equihash.system.child_process import ChildProcess, HangError

from ..support import SMALL, card, choose, expected, mined, random_inputs

CHOSEN = Setting("compact", 256, 4)
pytestmark = pytest.mark.usefixtures("home")


def opened(device="cuda", params=SMALL, **options):
    with Solver(params, device=device, **options) as solver:
        (plan,) = solver.plans
        return plan.device.id, plan.layout, plan.in_flight


@pytest.fixture
def stand_in_cuda(stand_in_cuda, monkeypatch):
    """The stand-in exists only in this process, so the settings are timed here."""
    monkeypatch.setattr(ChildProcess, "call", lambda _, call, *given: call(lambda: None, *given))
    yield stand_in_cuda
    tuning._runtime.cache_clear()


@pytest.fixture
def times(monkeypatch):
    """Takes a function that gives a setting's time in place of the clock."""

    def install(seconds):
        def timed(_heartbeat, device, geometry, *_):
            return seconds(device, Setting.of(geometry.layout))

        monkeypatch.setattr(tuning, "time_nonce", timed)

    return install


@pytest.fixture
def few_settings(monkeypatch):
    """For tests that really time each setting, and so compile it."""
    monkeypatch.setattr(layouts, "varied", lambda layout, *_: layout)
    monkeypatch.setattr(tuning, "GROUP_SIZES", ())


@pytest.fixture
def rig(stand_in_cuda):
    """Two identical cards, and one of another model."""
    first = stand_in_cuda.cards[0]
    stand_in_cuda.cards += [first | {"PCI_BUS_ID": 1}]
    stand_in_cuda.cards += [first | {"PCI_BUS_ID": 2, "MULTIPROCESSOR_COUNT": 46}]


@pytest.fixture
def record(stand_in_cuda, home):
    (device,) = choose("cuda")
    tuned.remember(device, SMALL, CHOSEN, device)
    (path,) = home.rglob("*.json")
    return path


@pytest.mark.usefixtures("few_settings")
def test_tuning_is_remembered_used_and_forgotten(stand_in_cuda, cli):
    default = opened()
    (report,) = cli("tune", "--params=48,5", "--device=cuda", "--seconds=1", "--json").lines
    winner = report["winner"]
    assert winner["seconds"] <= 1.01 * min(trial["seconds"] for trial in report["trials"])
    assert (report["devices"][0]["driver"], "Python" in report["versions"]) == ("CUDA 13.0", True)
    assert opened() == ("cuda:0", winner["layout"], winner["in_flight"])
    assert "forgot" in cli("tune", "--params=48,5", "--forget").out
    assert opened() == default


@pytest.mark.parametrize(("layout", "group"), [("auto", 256), ("shared", 768)])
def test_every_kind_of_choice_is_tried(stand_in_cuda, cli, times, layout, group):
    def seconds(_, setting):
        is_best = setting.layout.startswith(layout)
        return 9 - is_best - (setting.group_size == group) - (setting.in_flight == 2)

    times(seconds)
    outcome = cli("tune", "--params=144,5", "--memory=4GiB")
    (fastest,) = (row.split() for row in outcome.out.splitlines() if "fastest" in row)
    assert fastest[:4] == ["cuda:0", f"{layout}+lean", str(group), "2"]
    sizes = [int(row.split()[4].replace(",", "")) for row in outcome.out.splitlines()[1:]]
    assert max(sizes) <= 4096
    assert outcome.out.splitlines()[1].split()[-2:] == ["4,967", "default"]


@pytest.mark.parametrize(
    ("params", "device", "offered"),
    [
        (Params(144, 5), card(group=1024, local=99 << 10), "auto scattered"),
        (Params(144, 5), card(group=1024, local=64 << 10), "auto shared"),
        (
            Params(),
            card(id="metal:0", group=1024),
            "wide portable wide+packed wide+unspaced wide+rotate64",
        ),
    ],
)
def test_only_forms_that_can_win_are_offered(params, device, offered):
    settings = tuning.settings_to_try(device, params, 8 << 30)
    assert [setting.layout for setting in settings] == offered.split()


@pytest.mark.slow
def test_a_setting_that_fails_its_self_test_never_wins(stand_in_cuda, cli, plant):
    plant("collide.cl", "total += lengths[turn] =", "lengths[turn] =")  # only sorted layouts
    (report,) = cli("tune", "--params=48,5", "--seconds=1", "--json").lines
    assert "self-test" in report["trials"][0]["fault"]
    assert "sorted" not in report["winner"]["layout"]


@pytest.mark.slow
def test_a_setting_that_gives_a_wrong_solution_while_it_is_timed_fails(
    stand_in_cuda, cli, monkeypatch
):
    monkeypatch.setattr(GpuRunner, "poll", lambda _: Found([mined().solution], 0))
    outcome = cli("tune", "--params=48,5", "--seconds=1")
    assert (outcome.status, "gave a wrong (48,5) solution" in outcome.err) == (3, True)


@pytest.mark.slow
def test_auto_takes_the_runtime_that_won(stand_in_cuda, opencl, monkeypatch, cli, times):
    from equihash.solving.gpu import opencl as module

    twin = card(id=opencl.id, vendor_id=0x10DE, bus_id="0000:2b:06.0", local=64 << 10)
    listing = [(twin, module._listing()[0][1])]
    monkeypatch.setattr(module, "_listing", lambda: listing)
    times(lambda device, _: 1 + (device.runtime == "cuda"))
    assert cli("tune", "--params=48,5").status == 0
    assert [opened(name)[0] for name in ("auto", "all", "cuda")] == [twin.id, twin.id, "cuda:0"]


def test_a_lean_record_lapses_once_there_is_room_for_full_tables(stand_in_cuda):
    (device,) = choose("cuda")
    params, lean = Params(), Setting("wide+lean", 1024, 1)
    tuned.remember(device, params, lean, device)
    size = lean.geometry(params, device).device_bytes
    assert tuned.geometry_for(device, params, size).layout.name == lean.layout
    assert tuned.geometry_for(device, params, 4 * size) is None


@pytest.mark.usefixtures("record")
def test_a_record_serves_only_its_own_parameters_and_yields_to_the_caller():
    assert opened() == opened(params=Params(48, 5, b"Another!")) == ("cuda:0", "compact", 4)
    assert opened(params=Params(32, 3))[1] == opened(layout="sorted")[1] == "sorted"
    size = CHOSEN.geometry(SMALL, card()).device_bytes
    assert opened(memory=2 * size)[1:] == ("compact", 2)
    with Solver(SMALL, device="cuda") as solver:
        assert all(
            r.solutions == expected(r.data, SMALL) for r in solver.solve_many(random_inputs(9))
        )


@pytest.mark.parametrize(
    "change",
    [
        {"version": "0.0.1"},
        {"driver": "CUDA 12.0"},
        {"format": 2},
        {"layout": "huge"},
        {"layout": None},
        {"group_size": 7},
        {"in_flight": 0},
        b"",
        b"\xff{",
        b"[]",
    ],
    ids=str,
)
def test_a_stale_or_damaged_record_is_ignored(record, change):
    is_text = isinstance(change, bytes)
    record.write_bytes(
        change if is_text else json.dumps(json.loads(record.read_text()) | change).encode()
    )
    assert opened()[1] == "sorted"


@pytest.mark.usefixtures("record")
def test_a_remembered_setting_that_no_longer_works_is_passed_over(monkeypatch):
    def refuse(geometry, tail_size):
        if geometry.layout.name == CHOSEN.layout:
            raise DeviceError("it does not build")
        return real(geometry, tail_size)

    real = programs.solver_kernels
    monkeypatch.setattr(programs, "solver_kernels", refuse)
    assert opened()[1] == "sorted"


def test_every_layouts_own_setting_can_be_remembered():
    for layout in layouts.LAYOUTS.values():
        assert (
            layout.group_size in layouts.GROUP_SIZES,
            layout.in_flight in tuned.IN_FLIGHT_COUNTS,
        ) == (
            True,
            True,
        )


@pytest.mark.parametrize("params", [SMALL, Params(), Params(144, 5), Params(192, 7)], ids=str)
@pytest.mark.parametrize("memory", [4 << 30, 12 << 30])
def test_a_miner_gets_a_few_distinct_settings_that_fit_the_default_first(params, memory):
    device = card(group=1024, local=48 << 10)
    settings = tuning.settings_to_try(device, params, memory)
    geometries = [setting.geometry(params, device) for setting in settings]
    assert geometries[0] == layouts.candidates(params, device, None, memory)[0]
    assert 1 < len(set(geometries)) == len(settings) <= 5
    assert not any(layouts.shortfall(geometry, device, memory) for geometry in geometries)


def test_the_plainest_layout_is_tried_if_all_others_fail(stand_in_cuda, cli, times):
    def seconds(_, setting):
        if setting.layout != "compact":
            raise DeviceError("it does not build")
        return 1

    times(seconds)
    assert cli("tune", "--params=48,5", "--json").lines[0]["winner"]["layout"] == "compact"


def test_the_native_solver_has_nothing_to_tune(cli):
    outcome = cli("tune", "--device=cpu")
    assert (outcome.status, "no settings to tune" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("options", "limits"),
    [([], ""), (["--device=cuda:2"], ""), (["--device=cuda:0, cuda:2"], "256,48")],
)
@pytest.mark.usefixtures("rig")
def test_the_printed_command_undoes_the_tuning(cli, times, home, monkeypatch, options, limits):
    times(lambda *_: 1)
    monkeypatch.setenv("EQUIHASH_GPU_LIMITS", limits)
    (command,) = re.findall("`equihash (.*?)`", cli("tune", "--chain=ycash", *options).err)
    monkeypatch.delenv("EQUIHASH_GPU_LIMITS")
    assert "there is no setting for (200,9)" in cli("tune", "--forget", *options).out
    assert list(home.rglob("*.json"))
    assert cli(*command.split()).status == 0
    assert not list(home.rglob("*.json"))


@pytest.mark.usefixtures("record")
def test_a_record_serves_only_the_limits_that_it_was_made_within(monkeypatch):
    monkeypatch.setenv("EQUIHASH_GPU_LIMITS", "512,64")
    assert opened()[1] == "sorted"


@pytest.mark.parametrize(
    ("dead", "timed", "status"),
    [(None, ["cuda:0", "cuda:2"], 0), ("cuda:0", ["cuda:1", "cuda:2"], 3)],
)
@pytest.mark.usefixtures("rig")
def test_identical_cards_are_timed_once_and_a_dead_one_is_passed(cli, times, dead, timed, status):
    def seconds(device, _):
        tried.append(device.id)
        if device.id == dead:
            raise HangError("it hung")
        return 1

    tried = []
    times(seconds)
    outcome = cli("tune", "--params=144,5", "--device=all", "--json")
    assert ([line["winner"]["device"] for line in outcome.lines], outcome.status) == (timed, status)
    assert tried.count(dead) == (2 if dead else 0)


def test_a_card_that_cannot_be_opened_is_passed(rig, cli, times, monkeypatch):
    def free_memory(_, device):
        if device.id == "cuda:0":
            raise DeviceError("it fell off the bus")

    times(lambda *_: 1)
    monkeypatch.setattr(tuning, "_free_memory", free_memory)
    outcome = cli("tune", "--params=48,5", "--device=cuda:0,cuda:2")
    assert (outcome.status, "fell off" in outcome.err, "cuda:2" in outcome.out) == (3, True, True)


def misbehaving(heartbeat, device, geometry, *more):
    """Runs in the child process: `sorted` never ends on the device, and `portable` crashes."""
    if geometry.layout.name == "portable":
        os.abort()
    if geometry.layout.name == "sorted":
        real, endless = programs.kernel_file, "while (global_add(report, 0) + 1) {} const u32 i ="
        programs.kernel_file = lambda name: real(name).replace(
            "const u32 i =", endless, name == "reset.cl"
        )
    return time_nonce(heartbeat, device, geometry, *more)


@pytest.mark.slow
def test_tuning_goes_on_past_a_kernel_that_hangs_and_a_driver_that_crashes(
    opencl, cli, monkeypatch
):
    def call(child, function, device, *more):
        """Only the setting that hangs has a limit that a busy machine could reach."""
        child._timeout = 12 if more and more[0].layout.name == "sorted" else 600
        return real(child, function, device, *more)

    real = ChildProcess.call
    monkeypatch.setattr(ChildProcess, "call", call)
    monkeypatch.setattr(tuning, "time_nonce", misbehaving)
    outcome = cli("tune", "--params=48,5", "--device", opencl.id, "--seconds=1", "--json")
    faults = {trial["layout"]: trial["fault"] for trial in outcome.lines[0]["trials"]}
    assert ("hung" in faults["sorted"], "exit code -6" in faults["portable"]) == (True, True)
    assert (outcome.status, outcome.lines[0]["winner"]["layout"]) == (0, "compact")
