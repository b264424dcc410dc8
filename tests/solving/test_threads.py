import threading
from contextlib import closing

import pytest

from equihash.solving.threads import ThreadPool


def test_results_and_errors_reach_the_caller():
    with closing(ThreadPool(2)) as pool:
        name, failure = pool.submit(lambda: threading.current_thread().name), pool.submit([].pop)
        assert name() == "equihash"
        with pytest.raises(IndexError):
            failure()


def test_no_more_threads_start_than_asked_for():
    with closing(ThreadPool(2)) as pool:
        for _ in range(9):
            pool.run(int)
        assert len(pool._threads) == 2


def test_closing_drops_the_jobs_that_have_not_begun():
    pool, begun, release, ran = ThreadPool(1), threading.Event(), threading.Event(), []
    pool.run(lambda: (begun.set(), release.wait(60)))
    pool.run(lambda: ran.append(1))
    assert begun.wait(60)
    pool.close(wait=False)
    release.set()
    for thread in pool._threads:
        thread.join(60)
    assert (ran, thread.is_alive()) == ([], False)
