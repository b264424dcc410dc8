"""Devices that fail, hang and overheat."""

import sys
import threading
import time
from types import SimpleNamespace

import pytest

from equihash import DeviceError
from equihash._engine import cpu
from equihash._engine.cpu import CpuRunner
from equihash.backend import Found
from equihash.device import NVIDIA
from equihash.mining import Progress, Tally, metrics, sensors, worker
from equihash.mining.sensors import Reading

from ..support import card, mined, run
from .pool import Connection, PoolServer
from .test_miner import pool_at


def test_a_wrong_result_has_the_device_reopened_and_self_tested(serve, mine, monkeypatch):
    def poll(self):
        return wrong if len(tests) < 2 else real(self)  # until it has been reopened twice

    wrong, real, tests = Found([mined().solution], 0), CpuRunner.poll, []
    monkeypatch.setattr(CpuRunner, "poll", poll)
    monkeypatch.setattr(cpu, "self_test", lambda: tests.append(1))
    server = serve(PoolServer())
    events = mine(pool_at(server), accepted=3)
    assert [line.split("again in ")[1] for line in events.errors.splitlines()] == [
        "0.02 s.",
        "0.04 s.",
    ]
    assert (len(tests), server.invalid) == (2, [])


def test_a_device_that_fails_now_and_then_is_never_given_up(serve, mine, monkeypatch):
    def poll(self):
        found = real(self)
        polls.append(found) if found else None
        return Found([mined().solution], 0) if found and len(polls) % 40 == 0 else found

    polls, real = [], CpuRunner.poll
    monkeypatch.setattr(CpuRunner, "poll", poll)
    monkeypatch.setattr(worker, "_STEADY_SECONDS", 0)
    assert (
        mine(pool_at(serve(PoolServer())), until=lambda _: len(polls) > 400).errors.count("again")
        > 6
    )


def test_new_jobs_do_not_hide_a_hang(serve, mine, monkeypatch):
    class Busy(Connection):
        def begin(self):
            super().begin()
            for _ in range(20):
                time.sleep(0.1)
                self.new_job()
            ended.set()

    ended = threading.Event()
    monkeypatch.setattr(worker, "HANG_SECONDS", 0.5)
    monkeypatch.setattr(CpuRunner, "poll", lambda _: None)
    with pytest.raises(DeviceError, match=r"cpu .* hangs"):
        mine(pool_at(serve(PoolServer(Busy))))
    assert not ended.is_set()


def test_the_process_ends_though_a_thread_never_returns(serve):
    source = """
import threading
from equihash import cli
from equihash._engine import cpu
from equihash.mining import worker
worker.HANG_SECONDS = 0.5
cpu.steps = lambda *_: threading.Event().wait()
cli.main()
"""
    arguments = ["mine", serve(PoolServer()).url, "--user=me", "--params=48,5", "--device=cpu"]
    done = run(sys.executable, "-c", source, *arguments, check=False, timeout=60)
    assert (done.returncode, "hangs" in done.stderr) == (3, True)


@pytest.mark.usefixtures("stand_in_metal")
def test_a_hot_card_pauses_until_it_has_cooled(serve, mine, monkeypatch):
    def follow(event):
        if event.kind == "accepted" and not rates:
            degrees[0] = 81
        elif event.kind == "rate" and event.fields["paused"]:
            rates.append(event.fields)
            degrees[0] = 71 if len(rates) < 12 else 70
        return event.kind == "accepted" and len(rates) >= 12

    degrees, rates = [80], []
    monkeypatch.setattr(sensors, "read", lambda _: Reading(degrees[0], 120.5, None))
    source = pool_at(serve(PoolServer()))
    events = mine(source, until=follow, device="metal", max_temperature=80, rate_interval=0.1)
    assert [text.split(") ")[1][:14] for text in events.of("warning", "message")] == [
        "is at 81 C, an",
        "has cooled to ",
    ]
    assert rates[11]["nonces"] - rates[0]["nonces"] <= 1  # the one that it was waiting for
    assert (rates[8]["temperature"], rates[8]["power"], rates[8]["fan"]) == (71, 120.5, None)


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
