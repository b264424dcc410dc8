import threading
import time

import pytest

from equihash._machine.threads import spread


def test_the_earliest_items_error_is_raised_though_a_later_one_failed_first():
    later_failed = threading.Event()

    def fail(item):
        if item == "earlier":
            assert later_failed.wait(60)
            time.sleep(0.1)  # for the other thread to record its error
        later_failed.set()
        raise ValueError(item)

    with pytest.raises(ValueError, match="earlier"):
        spread(fail, ["earlier", "later"], 2)
