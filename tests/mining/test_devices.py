"""Devices that fail, hang, are killed and overheat."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest

from equihash import DeviceError
from equihash._worker import launch
from equihash.device import NVIDIA
from equihash.mining import Miner, Progress, Tally, farm, metrics, sensors, thermostat, worker
from equihash.mining.sensors import Reading

from ..support import card, linux, mined, posix, run
from .pool import Connection, PoolServer
from .test_miner import pool_at


def workers(parent=None):
    found = psutil.Process(parent).children()
    return [
        each for each in found if each.status() != "zombie" and "launch.py" in str(each.cmdline())
    ]


def test_a_wrong_result_has_the_device_reopened_and_self_tested(serve, mine, in_workers, tmp_path):
    in_workers(f"""
        @patch(CpuRunner)
        def poll(self):
            is_broken = len(list(flag().glob("tested *"))) < 2
            return Found([{mined().solution}], 0) if is_broken else real["poll"](self)
        cpu.self_test = lambda: flag(f"tested {{os.getpid()}}").touch()
    """)
    server = serve(PoolServer())
    events = mine(pool_at(server), accepted=3)
    delays = [line.split("again in ")[1] for line in events.errors.splitlines()]
    assert (delays, server.invalid) == (["0.02 s.", "0.04 s."], [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise MemoryError", "failed with MemoryError()"),
        ("raise DeviceError('It is on fire.')", "It is on fire. Opening"),
        ("print('Last words', flush=True); os._exit(7)", "status 7, after writing 'Last words'"),
        ("time.sleep(999)", "hangs: it gave no result in 8 s"),
    ],
)
def test_a_failing_card_stops_no_other_and_mines_again(
    serve, mine, cards, monkeypatch, tmp_path, fault, cause
):
    def follow(event):
        if event.kind == "error":
            errors.append(event.fields["device"])
        if event.kind == "accepted" and len(errors) >= (1 if "sleep" in fault else 6):
            (tmp_path / "mended").touch()
        return event.kind == "accepted" and event.fields["device"] == "opencl:0"

    errors = []
    cards(
        2,
        f"""
        def before_opening(card, _):
            if card.id == "opencl:0" and not flag("mended").exists():
                {fault}
    """,
    )
    monkeypatch.setattr(worker, "OPENING_SECONDS", 8)
    # On a busy machine, and above all under Wine, even the good card can take that long to open.
    patience = worker.Worker._patience
    monkeypatch.setattr(
        worker.Worker,
        "_patience",
        lambda self: patience(self) + 60 * (self.device.id != "opencl:0"),
    )
    monkeypatch.setattr(worker, "LONGEST_DELAY", 0.04)
    monkeypatch.setattr(farm, "BUILD_SECONDS", 0.5)
    events = mine(pool_at(serve(PoolServer(target=2**250))), until=follow, device="all")
    assert (cause in events.errors, set(errors), "0.08" in events.errors) == (
        True,
        {"opencl:0"},
        False,
    ), events.errors


def test_the_delay_starts_anew_after_steady_mining(serve, mine, in_workers, monkeypatch):
    in_workers("""
        @patch(main._Link)
        def send(self, report):
            real["send"](self, report)
            if getattr(report, "solutions", 0):
                raise DeviceError("It is on fire.")
    """)
    monkeypatch.setattr(worker, "_STEADY_SECONDS", 0)
    errors = []

    def thrice(event):
        errors.extend([event.fields["message"]] if event.kind == "error" else [])
        return len(errors) == 3

    mine(pool_at(serve(PoolServer())), until=thrice)
    assert set(errors) == {"It is on fire. Opening it again in 0.02 s."}


@pytest.mark.slow
def test_the_miner_ends_when_no_device_has_worked_for_long(serve, mine, in_workers, monkeypatch):
    in_workers("""
        @patch(CpuRunner)
        def poll(self):
            raise DeviceError("It is on fire.")
    """)
    monkeypatch.setattr(farm, "GIVE_UP_SECONDS", 1)
    with pytest.raises(DeviceError, match=r"no device has worked for 1 s.*on fire"):
        mine(pool_at(serve(PoolServer())))
    assert (workers(), [each for each in threading.enumerate() if "equihash" in each.name]) == (
        [],
        [],
    )


@posix
@pytest.mark.parametrize("number", ["SIGKILL", "SIGSTOP"])
def test_a_process_that_is_killed_or_stopped_is_replaced_and_repeats_no_nonce(
    serve, mine, monkeypatch, number
):
    class Narrow(Connection):
        nonce1_size = 30

    def strike(event):
        if event.kind == "accepted" and not struck:
            struck.append(workers()[0])
            struck[0].send_signal(getattr(signal, number))
        before.extend([len(server.accepted)] * (event.kind == "error"))
        return before and len(server.accepted) > before[0] + 20

    struck, before, server = [], [], serve(PoolServer(Narrow))
    monkeypatch.setattr(worker, "HANG_SECONDS", 1)
    events = mine(pool_at(server), until=strike)
    assert ("signal 9" if number == "SIGKILL" else "hangs") in events.errors
    assert (server.invalid, struck[0].is_running()) == ([], False)


class Busy(Connection):
    def begin(self):
        def send_jobs():
            with suppress(OSError):
                while True:
                    time.sleep(0.05)
                    self.new_job()

        super().begin()
        threading.Thread(target=send_jobs, daemon=True).start()


@pytest.mark.slow
@pytest.mark.parametrize(("seconds", "hangs"), [(0.3, False), (999, True)])
def test_jobs_that_come_faster_than_a_nonce_are_no_hang_and_hide_none(
    serve, mine, in_workers, monkeypatch, seconds, hangs
):
    in_workers(f"""
        @patch(CpuRunner)
        def start(self, *arguments, **options):
            self.due = time.monotonic() + {seconds}
            real["start"](self, *arguments, **options)
        @patch(CpuRunner)
        def poll(self):
            return real["poll"](self) if time.monotonic() > self.due else None
    """)
    monkeypatch.setattr(worker, "HANG_SECONDS", 2)
    jobs = []

    def enough(event):
        jobs.extend([event] * (event.kind == "job"))
        return event.kind == "error" or (not hangs and len(jobs) > 120)

    errors = mine(pool_at(serve(PoolServer(Busy))), until=enough).errors
    assert "hangs" in errors if hangs else errors == ""


SCRIPT = """
import sys
from equihash import Params
from equihash.mining import Miner, Pool, worker
worker.HANG_SECONDS = 1.5
print("the script runs", flush=True)
miner = Miner(Pool(sys.argv[1], "me", params=Params(48, 5)), device="cpu", threads=1)
miner.run(lambda event: print(event.kind, event.fields, flush=True))
"""


@pytest.fixture
def script(serve, tmp_path):
    """A miner in a script with no guard, which has had a share accepted."""
    (tmp_path / "rig.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "rig.py", serve(PoolServer(target=2**250)).url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert next(process.stdout) == "the script runs\n"
            assert next(line for line in process.stdout if not line.startswith("job")).startswith(
                "accepted"
            )
            yield process
        finally:
            process.kill()


@pytest.mark.slow
@posix
def test_a_suspended_miner_is_no_hang(script):
    (child,) = workers(script.pid)
    for number in (signal.SIGSTOP, signal.SIGCONT):
        for pid in (script.pid, child.pid):
            os.kill(pid, number)
            time.sleep(0.2)
        time.sleep(2 * (number == signal.SIGSTOP))
    lines = [script.stdout.readline() for _ in range(60)]
    assert ({line.split()[0] for line in lines} - {"rate"}, workers(script.pid)) == (
        {"accepted"},
        [child],
    )


@pytest.mark.parametrize("is_stopped", [False, *[True] * (sys.platform != "darwin")])
def test_no_process_outlives_the_miner(script, is_stopped):
    (child,) = workers(script.pid)
    if is_stopped:
        child.suspend()
    script.kill()
    with suppress(psutil.NoSuchProcess):
        deadline = time.monotonic() + 20
        while child.status() != "zombie" and time.monotonic() < deadline:
            time.sleep(0.05)
        status = child.status()
        child.kill()
        assert status == "zombie"


def test_a_worker_ends_when_its_input_does():
    done = run(sys.executable, "-P", launch.__file__, *sys.path, input="", timeout=60)
    assert done.stdout == ""


@pytest.mark.slow
def test_identical_cards_compile_once_and_show_their_state(serve, cards, tmp_path):
    cards(
        3,
        """
        def before_opening(card, _):
            if not flag("compiled").exists():
                flag(f"compiler {card.id[-1]}").touch()
                time.sleep(2)
                flag("compiled").touch()
    """,
    )
    miner, states, stop = (
        Miner(pool_at(serve(PoolServer(target=0))), device="all"),
        [],
        threading.Event(),
    )

    def look(_):
        states.append({tally.state for tally in miner.tallies.values()})
        if states[-1] == {"mining"} or len(states) > 999:
            stop.set()

    miner.run(look, stop=stop, rate_interval=0.1)
    assert (len(list(tmp_path.glob("compiler *"))), {"starting"} in states) == (1, True)
    assert len(states) < 999


SHORT_OF_MEMORY = """
    main.RETURN_SECONDS = 0.2
    def before_opening(card, _):
        if card.id == "opencl:0" and not flag("freed").exists():
            raise DeviceMemoryError(f"{card} is full")
"""


def test_auto_takes_the_next_card_watches_its_heat_and_returns(
    serve, mine, cards, monkeypatch, tmp_path
):
    def follow(event):
        if event.kind == "warning" and "pauses" in event.fields["message"]:
            degrees["opencl:1"] = 50
            (tmp_path / "freed").touch()
        return event.kind == "accepted" and event.fields["device"] == "opencl:0"

    degrees = {"opencl:0": 50, "opencl:1": 105}
    monkeypatch.setattr(sensors, "read", lambda card: Reading(degrees[card.id]))
    cards(2, SHORT_OF_MEMORY)
    events = mine(pool_at(serve(PoolServer())), until=follow, device="auto", max_temperature=80)
    assert "opencl:0 (Card) cannot hold (48,5), so opencl:1 (Card) mines" in events.errors
    assert events.of("warning", "device") == ["opencl:1", "opencl:1", "opencl:0"]


@pytest.mark.slow
def test_a_card_that_is_too_small_is_idle_until_it_has_room(serve, cards, monkeypatch, tmp_path):
    monkeypatch.setattr(worker, "ROOM_SECONDS", 0.2)
    cards(2, SHORT_OF_MEMORY)
    miner, stop, errors = Miner(pool_at(serve(PoolServer())), device="0,1"), threading.Event(), []
    small = miner.tallies["opencl:0"]

    def follow(event):
        errors.extend([event] * (event.kind == "error"))
        if (small.state, small.detail) == (
            "idle",
            "too small for (48,5)",
        ) and miner.progress.uptime > 3:
            (tmp_path / "freed").touch()
        if small.accepted or miner.progress.uptime > 90:
            stop.set()

    miner.run(follow, stop=stop)
    assert (small.accepted > 0, small.detail, len(errors)) == (True, None, 1)


@pytest.mark.slow
def test_a_hot_card_pauses_until_it_has_cooled_though_another_sensor_is_stuck(
    serve, mine, cards, monkeypatch
):
    def read(card):
        if card.id == "opencl:0" and readings:
            release.wait(120)
        readings.extend([card] * (card.id == "opencl:0"))
        return Reading(degrees[0], 120.5, None)

    def follow(event):
        if event.fields.get("device") != "opencl:1":
            return False
        if event.kind == "accepted" and not rates:
            degrees[0] = 81
        elif event.kind == "rate" and event.fields["state"] == "paused":
            rates.append(event.fields)
            degrees[0] = 71 if len(rates) < 20 else 70
        return event.kind == "accepted" and len(rates) >= 20

    degrees, rates, readings, release = [80], [], [], threading.Event()
    monkeypatch.setattr(sensors, "read", read)
    monkeypatch.setattr(thermostat, "READING_SECONDS", 0.1)
    monkeypatch.setattr(thermostat, "_MOST_MISSED", 15)
    cards(2)
    source = pool_at(serve(PoolServer(target=2**250)))
    events = mine(source, until=follow, device="all", max_temperature=80, rate_interval=0.1)
    release.set()
    words = sorted(text.split(") ")[1][:14] for text in events.of("warning", "message"))
    assert words == ["gives no tempe", "has cooled to ", "is at 81 C, an"]
    assert rates[19]["nonces"] == rates[12]["nonces"]
    assert (rates[15]["temperature"], rates[15]["power"], rates[15]["fan"]) == (71, 120.5, None)


def test_hwmon_gives_an_amd_cards_readings(tmp_path, monkeypatch):
    (folder := tmp_path / "0000:03:00.0/hwmon/hwmon4").mkdir(parents=True)
    for name, value in {"temp1_input": 64000, "power1_input": 131000000, "pwm1": 102}.items():
        (folder / name).write_text(f"{value}\n")
    monkeypatch.setattr(sensors, "_PCI_DEVICES", tmp_path)
    assert sensors.read(card(vendor_id=0x1002, bus_id="0000:03:00.0")) == (64, 131, 40)
    assert sensors.read(card(vendor_id=0x1002, bus_id="0000:04:00.0")) == Reading()


def test_nvml_gives_what_it_can(monkeypatch):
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
    monkeypatch.setattr(sensors, "_nvml", lambda: library)
    assert sensors.read(card(vendor_id=NVIDIA, bus_id="0000:01:00.0")) == (55, 170.5, None)


def test_metrics_have_the_readings_and_the_miners_state():
    tallies = {"cuda:0": Tally("Card", dropped=7, bus_id="0000:01:00.0", temperature=61)}
    collected = metrics._Tallies(tallies, Progress("stratum+tcp://a:1", 0.5)).collect()
    samples = {sample.name: sample for metric in collected for sample in metric.samples}
    names = ("dropped_entries_total", "temperature_celsius", "share_difficulty")
    assert [samples[f"equihash_{name}"].value for name in names] == [7, 61, 0.5]
    assert samples["equihash_source"].labels == {"source": "stratum+tcp://a:1"}
    assert samples["equihash_device"].labels["bus_id"] == "0000:01:00.0"
    assert ("equihash_uptime_seconds" in samples, "equihash_fan_percent" in samples) == (
        True,
        False,
    )


@pytest.mark.slow
@linux
def test_twelve_cards_take_at_most_60_mib_each(serve, mine, cards):
    """With pyopencl loaded, which counts, and no driver, which does not."""

    def all_mine(event):
        if event.kind == "rate" and event.fields["nonces"]:
            mining.add(event.fields["device"])
        if len(mining) == 12 and not sizes:
            sizes.extend(each.memory_info().rss for each in workers())
        return sizes

    mining, sizes = set(), []
    cards(12, "import equihash.gpu.opencl")
    mine(pool_at(serve(PoolServer(target=0))), until=all_mine, device="all", rate_interval=0.5)
    assert (len(sizes), max(sizes) < 60 << 20) == (12, True)
