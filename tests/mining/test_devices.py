"""Workers, their processes and the sensors. test_device_policy.py has the rules."""

import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest

from equihash import DeviceError, DeviceMemoryError, Header, Solver
from equihash.mining import Pool, rig, sensors, worker
from equihash.mining.messages import Measured
from equihash.solving import device
from equihash.solving.backend import Found
from equihash.solving.device import Survey
from equihash.solving.gpu import tuned
from equihash.solving.gpu.tuned import Setting
from equihash.solving.solver import Result, headers_meeting
from equihash.system.child_process import ChildProcess

from ..support import SMALL, card, expected, linux, mined, posix, run_python, slow
from .cards import Cards, ThreadProcess, WithOpenCl, rig_of
from .conftest import FAST
from .pool import Connection, PoolServer


def pool_at(server):
    return Pool(server.url, "worker", params=SMALL)


def workers():
    found = (each for each in psutil.Process().children() if each.status() != "zombie")
    return [each for each in found if "child_process" in str(each.cmdline())]


def is_error(event):
    return event.kind == "error"


@pytest.mark.parametrize(
    ("found", "cause"),
    [([mined().solution], "gave a wrong (48,5) solution"), slow([], "found 0 solutions")],
)
def test_a_card_that_gives_wrong_results_or_too_few_has_failed(serve, mine, found, cause):
    class Broken(Cards):
        def result(self, _data, _found):
            return Found(found, 0)

    server = serve(PoolServer())
    assert cause in mine(pool_at(server), until=is_error, device=rig_of(1, Broken())).errors
    assert (server.accepted, server.invalid) == ([], [])


def test_two_cards_solve_no_nonce_twice_across_jobs(serve, mine):
    class Noting(Cards):
        def result(self, data, found):
            solved.append(data)
            return found

    class Busy(Connection):
        def after_share(self):
            if len(self.server.accepted) % 10 == 0:
                self.new_job(clean=False)

    def enough(event):
        devices.update([event.fields["device"]] if event.kind == "accepted" else [])
        return len(devices) == 2 and len(server.accepted) > 30

    solved, devices, server = [], set(), serve(PoolServer(Busy))
    mine(pool_at(server), device=rig_of(2, Noting()), until=enough)
    assert (len(set(solved)), server.invalid) == (len(solved), [])


def test_nonces_wrap_within_the_room_that_a_pool_leaves(serve, mine):
    def is_done(event):
        return event.kind == "rate" and event.fields["nonces"] >= 256

    server = serve(PoolServer(type("Narrow", (Connection,), {"nonce1_size": 31}), target=2**251))
    events = mine(pool_at(server), until=is_done, rate_interval=0.05)
    assert (events.of("rate", "nonces")[-1], server.invalid) == (256, [])
    assert "have run out" in events.of("warning", "message")[0]


def test_a_new_job_does_not_wait_for_the_solve_in_hand(serve, mine):
    class Stuck(Cards):
        """The first job's solves never end, so a share can come only if they are abandoned."""

        first = None

        def result(self, data, found):
            if not self.first:
                self.first = data[:108]
                server.connections[0].new_job()
            return None if data[:108] == self.first else found

    server = serve(PoolServer())
    events = mine(pool_at(server), accepted=1, device=rig_of(1, Stuck()))
    assert (server.accepted, events.errors) == (["1-1"], "")


def test_a_nonce_may_finish_though_jobs_come_faster(serve, mine):
    class Outpaced(Cards):
        """Each nonce takes as long as twenty jobs."""

        def result(self, data, found):
            pool = server.connections[0]
            pool.new_job(clean=False)
            time.sleep(0.01)
            return found if len(pool.jobs) > began.setdefault(data, len(pool.jobs)) + 20 else None

    def has_solved(event):
        return event.kind == "rate" and event.fields["nonces"]

    began, server = {}, serve(PoolServer(target=0))
    options = {"timings": replace(FAST, hang=0.4), "rate_interval": 0.05}
    assert mine(pool_at(server), until=has_solved, device=rig_of(1, Outpaced()), **options)


def test_a_hash_equal_to_the_target_meets_it():
    header = mined()
    result, value = Result(header.data, expected(header.data, SMALL), 0), int(header.hash, 16)
    assert [header in headers_meeting(result, value - less) for less in (0, 1)] == [True, False]
    assert [Header.meets(header, value - less) for less in (0, 1)] == [True, False]


class Failing(Cards):
    """The first card fails to open, until the file is there."""

    def __init__(self, fault, mended):
        self.fault, self.mended = fault, mended

    def before_opening(self, setup, _setting):
        if setup.choice.device.id == "opencl:0" and not self.mended.exists():
            self.fault()


def run_out_of_memory():
    raise MemoryError


def crash():
    os._exit(7)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"), [(run_out_of_memory, "failed with MemoryError()"), (crash, "exit code 7")]
)
def test_a_failing_process_stops_no_other_and_mines_again(serve, mine, tmp_path, fault, cause):
    def follow(event):
        seen.add((event.kind, event.fields.get("device")))
        if {("error", "opencl:0"), ("accepted", "opencl:1")} <= seen:
            (tmp_path / "mended").touch()
        return ("accepted", "opencl:0") in seen

    cards = rig_of(2, Failing(fault, tmp_path / "mended"), new_process=ChildProcess)
    timings = replace(FAST, first_restart=0.3, longest_delay=0.3)
    seen = set()
    events = mine(
        pool_at(serve(PoolServer(target=2**250))), until=follow, device=cards, timings=timings
    )
    assert (set(events.of("error", "device")), workers()) == ({"opencl:0"}, [])
    assert cause in events.errors


class Hanging(Cards):
    def result(self, _data, _found):
        return None


@pytest.mark.slow
def test_jobs_that_keep_coming_hide_no_hang(serve, mine):
    def send_job(event):
        with suppress(IndexError, OSError):  # before the miner connects, and after it has gone
            if event.kind == "rate":
                server.connections[0].new_job()
        return is_error(event)

    server, cards = serve(PoolServer()), rig_of(1, Hanging(), new_process=ChildProcess)
    options = {"timings": replace(FAST, hang=2), "rate_interval": 0.02}
    assert "it hung" in mine(pool_at(server), until=send_job, device=cards, **options).errors


@pytest.mark.slow
@posix
@pytest.mark.parametrize(("name", "cause"), [("SIGKILL", "exit code -9"), ("SIGSTOP", "it hung")])
def test_a_process_that_is_killed_or_stopped_is_replaced(serve, mine, name, cause):
    def strike(event):
        if event.kind == "accepted" and not struck:
            struck.append(workers()[0])
            struck[0].send_signal(getattr(signal, name))
        before.extend([len(server.accepted)] * is_error(event))
        return before and len(server.accepted) > before[0] + 20

    narrow = type("Narrow", (Connection,), {"nonce1_size": 30})
    struck, before, server = [], [], serve(PoolServer(narrow))
    events = mine(pool_at(server), until=strike, device="cpu", timings=replace(FAST, hang=2))
    assert (cause in events.errors, server.invalid, struck[0].is_running()) == (True, [], False)


def test_the_miner_ends_when_no_process_can_start_and_leaves_no_thread(serve, mine):
    class Impossible(ThreadProcess):
        def start(self, *_):
            raise DeviceError("no process can be started for it")

    cards = rig_of(1, new_process=Impossible)
    with pytest.raises(DeviceError, match=r"no device has worked for 0.1 s.*no process"):
        mine(pool_at(serve(PoolServer())), device=cards, timings=replace(FAST, give_up=0.1))
    assert [each for each in threading.enumerate() if "equihash-miner" in each.name] == []


@pytest.mark.slow
def test_a_script_needs_no_main_guard(serve, tmp_path):
    (tmp_path / "rig.py").write_text(f"""
from equihash import Params
from equihash.mining import Miner, Pool
print("the script runs")
Miner(Pool("{serve(PoolServer()).url}", "me", params=Params(48, 5)), device="cpu").run(accepted=1)
""")
    done = subprocess.run([sys.executable, tmp_path / "rig.py"], capture_output=True, timeout=120)
    assert (done.returncode, done.stdout.split(), done.stderr) == (
        0,
        b"the script runs".split(),
        b"",
    )


def test_a_worker_loads_no_networking_library():
    source = "import sys, equihash.mining.worker; print({'httpx', 'asyncio'} & set(sys.modules))"
    assert run_python(source).stdout == "set()\n"


@pytest.mark.slow
@linux
def test_twelve_cards_take_at_most_60_mib_each(serve, mine):
    """With pyopencl loaded, which counts, and no driver, which does not."""

    def all_mine(event):
        if event.kind == "rate" and event.fields["nonces"]:
            mining.add(event.fields["device"])
        if len(mining) == 12 and not sizes:
            sizes.extend(each.memory_info().rss for each in workers())
        return sizes

    mining, sizes, cards = set(), [], rig_of(12, WithOpenCl(), new_process=ChildProcess)
    mine(pool_at(serve(PoolServer(target=0))), until=all_mine, device=cards, rate_interval=0.5)
    assert (len(sizes), max(sizes) < 60 << 20) == (12, True), max(sizes) >> 20


def ranks(request=None):
    return [[choice.device.id for choice in rank] for rank in rig.rig_for(request).ranks]


@pytest.fixture
def machine(monkeypatch):
    """Gives the machine those GPUs."""

    def install(*found):
        for module in (device, rig):
            monkeypatch.setattr(module, "survey", lambda *_: Survey(found))
        monkeypatch.setattr(device, "has_nvidia_driver", lambda: False)

    return install


def test_every_discrete_gpu_mines_and_the_others_stand_in(machine, caplog):
    first, second = card("cuda:0", bus_id="1"), card("cuda:1", bus_id="2")
    machine(first, second, card("opencl:0", integrated=True), card("opencl:1", duplicate=True))
    assert ranks() == [["cuda:0", "cuda:1"], ["opencl:0"], ["cpu"]]
    assert ranks("auto") == [["cuda:0"], ["cuda:1"], ["opencl:0"], ["cpu"]]
    assert (ranks("all"), ranks("1")) == ([["cuda:0", "cuda:1", "opencl:0"]], [["cuda:1"]])
    machine(card("opencl:0", integrated=True))
    assert (ranks(), caplog.text) == ([["opencl:0"], ["cpu"]], "")


def test_with_no_gpu_the_processor_mines_with_advice_on_drivers(machine, caplog):
    machine()
    assert ranks() == [["cpu"]]
    assert "No GPU was found. To use a GPU, install its driver" in caplog.text


def test_a_spare_mines_until_the_best_card_has_room(serve, mine):
    class Full(Cards):
        def before_opening(self, setup, _setting):
            if setup.choice.device.id == "opencl:0" and not devices:
                raise DeviceMemoryError("It is full")

    def follow(event):
        devices.extend([event.fields["device"]] if event.kind == "accepted" else [])
        return "opencl:0" in devices

    devices, cards = [], rig_of(2, Full())
    cards = replace(cards, ranks=[[choice] for choice in cards.ranks[0]])
    events = mine(pool_at(serve(PoolServer())), until=follow, device=cards)
    assert (devices[0], events.errors) == ("opencl:1", "It is full.")


def test_a_card_pauses_above_90_degrees_though_another_sensor_is_stuck(serve, mine):
    def read(sensed):
        if sensed.id == "opencl:0":
            release.wait(200)
        return Measured(sensed.id, 91, 120.5)

    def both(event):
        warnings.extend([event.fields["message"]] if event.kind == "warning" else [])
        return all(
            words in str(warnings) for words in ("0 (Card) gives no temp", "1 (Card) is at 91")
        )

    warnings, release = [], threading.Event()
    source, cards = pool_at(serve(PoolServer(target=0))), rig_of(2, read_sensors=read)
    events = mine(source, until=both, device=cards, timings=replace(FAST, sensor=0.02))
    release.set()
    last = events.of("rate")[-1]
    assert (last["state"], last["temperature"], last["power"]) == ("paused", 91, 120.5)


def test_a_limit_of_0_is_none(serve, mine):
    def has_reading(event):
        return event.kind == "rate" and event.fields["temperature"]

    cards = rig_of(1, read_sensors=lambda sensed: Measured(sensed.id, 110))
    source, options = pool_at(serve(PoolServer(target=0))), {"rate_interval": 0.02}
    events = mine(source, until=has_reading, device=cards, max_temperature=0, **options)
    assert (events.of("warning"), events.of("rate", "paused")[-1]) == ([], False)


def test_hwmon_gives_an_amd_cards_readings(tmp_path):
    (folder := tmp_path / "0000:03:00.0/hwmon/hwmon4").mkdir(parents=True)
    for name, value in {"temp1_input": 64000, "power1_input": 131000000, "pwm1": 102}.items():
        (folder / name).write_text(f"{value}\n")
    for bus_id, readings in (("0000:03:00.0", (64, 131, 40)), ("0000:04:00.0", (None,) * 3)):
        assert sensors.read(card(vendor_id=0x1002, bus_id=bus_id), tmp_path)[1:] == readings


def test_nvml_gives_what_it_can():
    def no_fan(_):
        raise LookupError

    library = SimpleNamespace(
        NVMLError=LookupError,
        NVML_TEMPERATURE_GPU=0,
        nvmlDeviceGetHandleByPciBusId={"0000:01:00.0": 55}.__getitem__,
        nvmlDeviceGetTemperature=lambda handle, _: handle,
        nvmlDeviceGetPowerUsage=lambda _: 170500,
        nvmlDeviceGetFanSpeed=no_fan,
    )
    assert sensors.from_nvml(library, "0000:01:00.0") == (55, 170.5, None)


@pytest.mark.parametrize("nonces_a_job", [9, 14, 1000])
def test_a_trial_leaves_out_the_start_of_each_job(nonces_a_job):
    """Four runners finish together each second, and a job's first turn takes twice as long."""
    stopwatch = worker.Stopwatch(turn=4, duration=5)
    counts = itertools.cycle(range(1, nonces_a_job + 1))
    times = (stopwatch.add(count, (count % 4 == 1) * (1 + (count == 1))) for count in counts)
    assert next(filter(None, times)) == 0.25


def test_a_trial_ends_though_jobs_are_too_short_for_a_steady_stream():
    stopwatch = worker.Stopwatch(turn=4, duration=5)
    assert [stopwatch.add(1, 3) for _ in range(5)] == [None] * 4 + [3]


def test_a_card_tunes_itself_while_its_shares_count(serve, mine, home):
    default, broken, fastest = (Setting(name, 256, 1) for name in ("sorted", "portable", "compact"))

    class Untuned(Cards):
        settings = default, broken, fastest

        def before_opening(self, _setup, setting):
            if setting == broken:
                raise DeviceError("It does not build")
            self.setting = setting

        def result(self, _data, found):
            time.sleep(0.25 * (self.setting is None))
            return found

    server, cards = serve(PoolServer(target=2**256 - 1)), rig_of(1, Untuned())
    options = {"device": cards, "timings": replace(FAST, trial=0.2)}
    events = mine(pool_at(server), until=lambda event: event.kind == "message", **options)
    assert ("does not build" in events.errors, bool(server.accepted)) == (True, True)
    chosen = cards.ranks[0][0].device
    assert tuned.geometry_for(chosen, SMALL, 1 << 30) == fastest.geometry(SMALL, chosen)


@pytest.mark.slow
def test_a_real_runtime_tunes_itself_once(serve, mine, opencl):
    def is_tuned(event):
        return "is tuned" in str(event.fields)

    server, timings = serve(PoolServer()), replace(FAST, trial=0.3, hang=300, tuning=900)
    options = {"device": opencl.id, "timings": timings, "patience": 900}
    events = mine(pool_at(server), until=is_tuned, **options)
    assert (events.errors, server.invalid) == ("", [])
    geometry = tuned.geometry_for(opencl, SMALL, 1 << 30)
    with Solver(SMALL, device=opencl.id) as solver:
        assert solver.plans[0].layout == geometry.layout.name
    setup = worker.Setup(device.choices_for(opencl.id)[0], 1, None, FAST, worker.open_device)
    assert worker.open_device(setup, SMALL, None)[1] == []
