import threading

import pytest

from equihash import DeviceError, Header
from equihash._engine.cpu import CpuRunner
from equihash.backend import Found
from equihash.mining import Job, Pool
from equihash.mining.job import Board
from equihash.solver import Solver

from ..support import SMALL
from .pool import Connection, PoolServer


def pool_at(server):
    return Pool(server.url, "worker", params=SMALL)


def nonces(board, job):
    board.post(job)
    return board.inputs(job, board.posting.first_count)


def test_no_nonce_is_solved_twice_across_devices_and_jobs(serve, mine, opencl, monkeypatch):
    def recording(self, data, device, found):
        solved.append(data[112:])
        return real(self, data, device, found)

    def enough(event):
        if event.kind == "accepted":
            devices.add(event.fields["device"])
        return len(devices) == 2 and len(server.accepted) > 100

    class Busy(Connection):
        def after_share(self):
            if len(self.server.accepted) % 20 == 0:
                self.new_job(clean=False)

    solved, devices, real = [], set(), Solver._verified
    monkeypatch.setattr(Solver, "_verified", recording)
    server = serve(PoolServer(Busy, target=2**251))
    mine(pool_at(server), device=f"cpu,{opencl.id}", until=enough)
    assert len(set(solved)) == len(solved) > 100
    assert server.invalid == []


def test_two_miners_start_far_apart():
    job = Job("1", Header(), 0, SMALL)
    first, second = (Header.from_bytes(next(nonces(Board(), job))).nonce for _ in range(2))
    assert abs(first - second) > 2**128


def test_a_small_nonce_runs_out_and_a_repeated_job_does_not_renew_it():
    board, job = Board(), Job("1", Header(), 0, SMALL, nonce_start=bytes(31))
    inputs = list(nonces(board, job))
    assert len(set(inputs)) == len(inputs) == 256
    board.post(None)
    assert list(nonces(board, Job("2", Header(), 0, SMALL, nonce_start=bytes(31)))) == []
    assert (
        len(list(nonces(board, Job("3", Header(time=1), 0, SMALL, nonce_start=bytes(31))))) == 256
    )


def test_a_new_job_does_not_wait_for_the_solve_in_hand(serve, mine, monkeypatch):
    """The first job's solves never end, so a share can come only if they are abandoned."""

    def start(self, data, params, is_alone):
        if server.connections[0].jobs.keys() == {"1-0"}:
            stuck.set()
            server.connections[0].new_job()
            self._job = type(self._job)(data)  # which no thread is given
        else:
            real(self, data, params, is_alone)

    stuck, real = threading.Event(), CpuRunner.start
    monkeypatch.setattr(CpuRunner, "start", start)
    server = serve(PoolServer())
    mine(pool_at(server), accepted=1)
    assert (stuck.is_set(), server.accepted) == (True, ["1-1"])


def test_auto_falls_back_to_the_processor_and_says_so(serve, mine, stand_in_metal):
    stand_in_metal.free_bytes = 100_000
    events = mine(pool_at(serve(PoolServer())), accepted=2, device="auto")
    assert events.of("accepted", "device") == ["cpu"] * 2
    assert "metal:0 (Stand-in GPU) cannot hold (48,5), so cpu" in events.errors


def test_a_yield_that_chance_cannot_explain_is_reported(serve, mine, monkeypatch):
    monkeypatch.setattr(CpuRunner, "poll", lambda _: Found([], 0))
    events = mine(pool_at(serve(PoolServer())), until=lambda event: event.kind == "error")
    assert "found 0 solutions" in events.errors


@pytest.fixture
def broken_cpu(monkeypatch):
    def poll(_):
        raise DeviceError("cpu is on fire.")

    monkeypatch.setattr(CpuRunner, "poll", poll)


@pytest.mark.usefixtures("broken_cpu")
def test_one_device_fails_and_the_other_goes_on(serve, mine, opencl):
    def both(event):
        kinds.add("given up" if "go on" in str(event.fields) else event.kind)
        return kinds >= {"given up", "accepted"}

    kinds = set()
    events = mine(pool_at(serve(PoolServer())), until=both, device=f"cpu,{opencl.id}")
    assert events.errors.endswith("again in 0.16 s.\ncpu is on fire. The other devices go on.")
    assert set(events.of("accepted", "device")) == {opencl.id}


@pytest.mark.usefixtures("broken_cpu")
def test_the_last_devices_failure_is_raised_and_leaves_no_thread(serve, mine):
    with pytest.raises(DeviceError, match="on fire"):
        mine(pool_at(serve(PoolServer())))
    assert not [thread for thread in threading.enumerate() if "equihash" in thread.name]
