"""What shows only with solutions of Zcash's size."""

from equihash.mining.job import Share

from ..support import mined
from .test_session import Talk


def test_unanswered_shares_of_zcashs_size_fit_what_s_nomp_leaves_unread():
    talk = Talk()
    job = talk.job()
    for _ in range(10):
        talk.session.submit(Share(job, mined().replace(solution=bytes(1344)), "cpu"))
    assert (len(talk.lines), sum(map(len, talk.lines)) <= 10_240) == (3, True)
