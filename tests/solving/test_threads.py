import queue
import threading
from contextlib import closing

import pytest

from equihash.solving.threads import ThreadPool


def test_results_and_errors_reach_the_caller():
    with closing(ThreadPool(2, "test")) as pool:
        name, failure = pool.submit(lambda: threading.current_thread().name), pool.submit([].pop)
        assert name() == "equihash-test"
        with pytest.raises(IndexError):
            failure()


def test_no_more_threads_start_than_asked_for():
    with closing(ThreadPool(2, "test")) as pool:
        for _ in range(9):
            pool.run(int)
        assert len(pool.threads) == 2


def test_closing_drops_the_jobs_that_have_not_begun():
    pool, begun, release, ran = ThreadPool(1, "test"), threading.Event(), threading.Event(), []
    pool.run(lambda: (begun.set(), release.wait(60)))
    pool.run(lambda: ran.append(1))
    assert begun.wait(60)
    pool.close(wait=False)
    release.set()
    for thread in pool.threads:
        thread.join(60)
    assert (ran, thread.is_alive()) == ([], False)


def test_a_job_that_comes_just_as_an_idle_thread_gives_up_is_done():
    class Late(queue.SimpleQueue):
        def get(self, timeout):
            try:
                return super().get(timeout=timeout)
            except queue.Empty:
                if late:
                    pool.run(late.pop())
                raise

    pool, done = ThreadPool(1, "test", idle_seconds=0.01), threading.Event()
    pool._jobs, late = Late(), [done.set]
    pool.run(int)
    assert done.wait(10)


def test_an_idle_thread_ends_and_another_starts_for_the_next_job():
    pool = ThreadPool(1, "test", idle_seconds=0.01)
    first = pool.submit(threading.current_thread)()
    first.join(60)
    assert (first.is_alive(), pool.threads) == (False, set())
    assert pool.submit(threading.current_thread)() not in (first, threading.current_thread())
