import pytest

from equihash import Header
from equihash.mining import Job, Pool
from equihash.mining.nonces import Nonces

from ..support import SMALL
from .pool import Connection, PoolServer


def pool_at(server):
    return Pool(server.url, "worker", params=SMALL)


@pytest.mark.slow
def test_no_nonce_is_solved_twice_across_devices_and_jobs(
    serve, mine, opencl, in_workers, tmp_path
):
    def enough(event):
        if event.kind == "accepted":
            devices.add(event.fields["device"])
        return len(devices) == 2 and len(server.accepted) > 100

    class Busy(Connection):
        def after_share(self):
            if len(self.server.accepted) % 20 == 0:
                self.new_job(clean=False)

    in_workers("""
        @patch(main.Solver)
        def _verified(self, data, *rest):
            print(data.hex(), file=solved, flush=True)
            return real["_verified"](self, data, *rest)
        solved = flag(f"solved {os.getpid()}").open("w")
    """)
    devices, server = set(), serve(PoolServer(Busy, target=2**251))
    mine(pool_at(server), device=f"cpu,{opencl.id}", until=enough)
    solved = [line for path in tmp_path.glob("solved *") for line in path.read_text().split()]
    assert len(set(solved)) == len(solved) > 100
    assert server.invalid == []


def test_two_miners_start_far_apart():
    first, second = (Nonces(1).take(Job("1", Header(), 0, SMALL)).start for _ in range(2))
    assert abs(first - second) > 2**128


def test_a_job_that_comes_again_gets_no_nonce_again():
    nonces, counts = Nonces(2), []
    for number in range(999):
        counts += nonces.take(Job(str(number), Header(), 0, SMALL, nonce_start=bytes(31)))
        assert nonces.take(Job("other", Header(time=1 + number), 0, SMALL, nonce_start=bytes(31)))
    assert sorted(count % 256 for count in counts) == list(range(256))


def test_nonces_that_run_out_get_a_warning_and_the_next_job_renews_them(serve, mine):
    class Narrow(Connection):
        nonce1_size = 31

    def follow(event):
        if event.kind == "warning":
            warnings.append(event.fields["message"])
            server.connections[0].new_job() if len(warnings) == 1 else None
        return len(warnings) == 2 and event.kind == "rate" and event.fields["state"] == "idle"

    warnings, server = [], serve(PoolServer(Narrow))
    events = mine(pool_at(server), until=follow, rate_interval=0.2)
    assert "nonces of job 1-1 have run out" in warnings[1]
    assert (server.invalid, 500 < events.of("rate", "nonces")[-1] <= 512) == ([], True)


def test_a_new_job_does_not_wait_for_the_solve_in_hand(serve, mine, in_workers, tmp_path):
    """The first job's solves never end, so a share can come only if they are abandoned."""

    def follow(_):
        if (tmp_path / "stuck").exists() and len(server.connections[0].jobs) == 1:
            server.connections[0].new_job()

    in_workers("""
        first = []
        @patch(CpuRunner)
        def start(self, data, *rest, **options):
            first.append(data[:108])
            if data[:108] == first[0]:
                flag("stuck").touch()
                self._job = type(self._job)(data)  # which no thread is given
            else:
                real["start"](self, data, *rest, **options)
    """)
    server = serve(PoolServer())
    events = mine(pool_at(server), accepted=1, until=follow, rate_interval=0.1)
    assert (server.accepted, events.errors) == (["1-1"], "")


def test_auto_falls_back_to_the_processor_and_says_so(serve, mine, cards):
    cards(
        1,
        """
        def before_opening(card, _):
            raise DeviceMemoryError("It is full")
    """,
    )
    events = mine(pool_at(serve(PoolServer())), accepted=2, device="auto")
    assert events.of("accepted", "device") == ["cpu"] * 2
    assert "opencl:0 (Card) cannot hold (48,5), so cpu" in events.errors


def test_a_yield_that_chance_cannot_explain_is_reported(serve, mine, in_workers):
    in_workers("CpuRunner.poll = lambda _: Found([], 0)")
    events = mine(pool_at(serve(PoolServer())), until=lambda event: event.kind == "error")
    assert "found 0 solutions" in events.errors
