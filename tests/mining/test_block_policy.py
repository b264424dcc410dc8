"""Only the chain decides a block's fate."""

from pathlib import Path

import pytest

from equihash import Params
from equihash.mining import messages as m

from .bench import CARD, NODE, OTHER_NODE, PARENT, POOL, RIVAL, Bench


def found(*servers, **options):
    """A bench whose first node has been sent a block, and that block."""
    bench = Bench(*servers or [NODE], **options)
    bench.template()
    return bench, find(bench)


def find(bench):
    bench.find()
    ((block,),) = bench.take(m.Save)
    bench.post(m.Saved(block))
    return block


def reply(bench, block, answer, at_height=None, below=PARENT, node=0, latency=0.1):
    """To a submission."""
    bench.post(m.Looked(m.Offer(node, block, True), at_height, below, answer, latency))
    bench.take(m.Offer)


def show(bench, block, at_height, below, node=0):
    """Answers the look that the policy must have asked for."""
    look = m.Offer(node, block, False)
    assert bench.take(m.Offer) == [look]
    bench.post(m.Looked(look, at_height, below))


def verdicts(bench):
    return [kind for kind in ("accepted", "rejected", "stale") for _ in bench.told(kind)]


def test_a_block_goes_to_every_node_that_may_share_its_chain():
    others = [OTHER_NODE._replace(chain="zero"), OTHER_NODE._replace(params=Params(96, 5))]
    bench, _ = found(NODE._replace(chain="zcash"), POOL, OTHER_NODE, *others)
    assert [each.source for each in bench.take(m.Offer)] == [0, 2]


def test_a_block_that_cannot_be_saved_is_printed_and_sent_at_once():
    bench = Bench(NODE)
    bench.template()
    bench.find()
    ((block,),) = bench.take(m.Save)
    bench.post(m.Saved(block, "No space left"))
    assert (bench.told("error", "block"), len(bench.take(m.Offer))) == ([block.data.hex()], 1)


def test_a_disk_that_hangs_holds_up_no_block_and_has_it_printed():
    bench = Bench(NODE, wanted=1)
    bench.template()
    bench.find()
    ((block,),) = bench.take(m.Save)
    assert bench.wait_for(m.Offer) == 0.2
    bench.wait(2)
    assert bench.told("error", "block") == [block.data.hex()]
    reply(bench, block, None, block.id)
    assert (bench.has_ended, bench.take(m.Delete)) == (True, [m.Delete(block.path)])


@pytest.mark.parametrize(
    ("answer", "below", "latency"),
    [
        ("inconclusive", PARENT, 1),
        ("duplicate", PARENT, 1),
        ("duplicate-inconclusive", PARENT, 1),
        ("bad-prevblk", None, 1),
        ("Work queue depth exceeded", PARENT, None),
    ],
)
def test_an_answer_that_is_no_verdict_has_the_block_offered_again(answer, below, latency):
    (bench, block), delays = found(), []
    if not below:
        bench.post(m.Lost(0, "it restarts"))
    for _ in range(12):
        reply(bench, block, answer, below=below, latency=latency)
        delays.append(bench.wait_for(m.Offer))
    assert delays == pytest.approx([0.5, 1, 2, 4, 8, 16] + [30] * 6)
    assert (verdicts(bench), bench.take(m.Delete), bench.orders[CARD]) == ([], [], None)
    assert (len(bench.told("warning")), bench.told("error", "block")) == (1, [block.data.hex()])
    reply(bench, block, "duplicate", block.id)
    assert (verdicts(bench), bench.take(m.Delete)) == (["accepted"], [m.Delete(block.path)])


def test_a_node_that_has_caught_up_gets_the_block_at_once():
    bench, block = found()
    bench.template(parent=RIVAL, height=8)
    reply(bench, block, "rejected", below=None)
    bench.template()
    assert (len(bench.take(m.Offer)), bench.orders[CARD], bench.told("error")) == (1, None, [])


@pytest.mark.parametrize("is_ours", [False, True])
def test_the_next_template_tells_the_fate(is_ours):
    bench, block = found()
    reply(bench, block, "busy", latency=None)
    assert bench.is_mining(bench.template(parent=block.id if is_ours else RIVAL, height=11))
    assert (verdicts(bench), len(bench.take(m.Delete))) == (["accepted" if is_ours else "stale"], 1)


def test_two_nodes_count_it_once_and_a_rival_waits_for_the_other_answer():
    bench, block = found(NODE, OTHER_NODE)
    reply(bench, block, "inconclusive", RIVAL, node=1)
    assert verdicts(bench) == []
    reply(bench, block, None, block.id)
    bench.template(parent=block.id, height=11)
    assert verdicts(bench) == ["accepted"]


def test_another_chains_block_at_its_height_is_no_rival():
    bench, block = found(NODE, OTHER_NODE)
    reply(bench, block, "bad-prevblk", RIVAL, below="ef" * 32, node=1)
    reply(bench, block, "inconclusive")
    assert (verdicts(bench), bench.take(m.Delete)) == ([], [])


def test_a_node_that_only_claims_to_accept_it_gets_it_again_and_it_is_not_yet_counted():
    bench, block = found(wanted=1)
    for delay in (0.5, 1):
        reply(bench, block, None)
        assert (bench.wait_for(m.Offer), bench.take(m.Delete), verdicts(bench)) == (delay, [], [])
    assert ["not show it" in each for each in bench.told("warning")] == [True]
    reply(bench, block, None, block.id)
    assert (verdicts(bench), len(bench.take(m.Delete)), bench.has_ended) == (["accepted"], 1, True)


def test_a_rival_at_one_node_decides_nothing_while_another_may_take_the_block():
    bench, block = found(NODE, OTHER_NODE)
    reply(bench, block, "busy", latency=None)
    reply(bench, block, "inconclusive", RIVAL, node=1)
    bench.wait(0.5)
    assert [(each.source, each.submits) for each in bench.take(m.Offer)] == [(0, True), (1, False)]
    assert (bench.take(m.Delete), verdicts(bench)) == ([], [])
    reply(bench, block, None, block.id)
    assert verdicts(bench) == ["accepted"]


@pytest.mark.parametrize("busy", [0, 1], ids=["the node mined to", "a fallback"])
def test_a_busy_node_gets_the_block_again_though_another_has_it(busy):
    bench, block = found(NODE, OTHER_NODE)
    reply(bench, block, "busy", latency=None, node=busy)
    reply(bench, block, None, block.id, node=1 - busy)
    bench.wait(0.5)
    assert bench.take(m.Offer) == [m.Offer(busy, block, True)]
    reply(bench, block, None, block.id, node=busy)
    bench.template(parent=block.id, height=11)
    bench.wait(3600)
    assert not any(offer.submits for offer in bench.take(m.Offer))
    assert verdicts(bench) == ["accepted"]


def test_a_parent_is_mined_again_only_after_a_rejection_and_both_blocks_are_kept():
    bench, first = found(obeys=False)
    bench.find(bench.take(m.Mine)[0])
    assert bench.take(m.Save) == []
    reply(bench, first, "bad-txns")
    bench.wait(0.5)
    assert (verdicts(bench), bench.take(m.Offer)) == ([], [m.Offer(0, first, True)])
    second = find(bench)
    reply(bench, first, "bad-txns")
    reply(bench, second, None, second.id)
    assert (verdicts(bench), bench.told("rejected")) == (["accepted", "rejected"], ["bad-txns"])
    assert len(bench.take(m.Delete)) == 2


def test_a_rejected_block_that_the_next_run_delivers_is_counted_once():
    first, block = found()
    reply(first, block, "time-too-new")
    first.post(m.Stop())
    first.wait(2)
    assert first.has_ended
    second = Bench(NODE)
    second.post(m.Restored(block))
    show(second, block, None, PARENT)
    reply(second, block, None, block.id)
    assert verdicts(first) + verdicts(second) == ["accepted"]


@pytest.mark.parametrize("answer", ["time-too-new", "rejected", "high-hash", "invalid-solution"])
def test_a_node_that_rejects_five_blocks_is_left_with_its_reason_and_they_are_handed_over(answer):
    bench = Bench(NODE)
    bench.template()
    for _ in range(5):
        reply(bench, find(bench), answer)
        bench.wait(1)
    bench.wait(2)
    assert (len(bench.told("error", "block")), verdicts(bench)) == (5, [])
    assert all(f"was rejected: {answer}." in each for each in bench.told("error")[-5:])
    ((error,),) = bench.take(m.End)
    assert (bench.take(m.Delete), repr(answer) in str(error)) == ([], True)
    assert ("probably" in str(error)) == (answer == "invalid-solution")


def test_a_block_that_the_node_has_is_never_mined_against_and_a_fallback_takes_over():
    bench, block = found(NODE, POOL)
    reply(bench, block, None, block.id)
    for _ in range(9):
        bench.template()
        bench.wait(14.9)
        assert bench.take(m.Offer) == []
        bench.wait(0.2)
        show(bench, block, block.id, PARENT)
    assert (bench.orders[CARD], bench.take(m.Offer)) == (None, [])
    assert ["no template yet on top of" in each for each in bench.told("warning")] == [True]
    assert bench.is_mining(bench.job(1))


@pytest.mark.parametrize("age", [0, 3600])
def test_a_node_that_loses_accepted_blocks_gets_each_again_at_once(age):
    bench, blocks = Bench(NODE), []
    bench.template()
    for height in (11, 12, 13):
        blocks.append(block := find(bench))
        reply(bench, block, None, block.id, block.parent)
        bench.template(parent=block.id, height=height)
    bench.wait(age)
    for block in blocks:
        bench.template(parent=block.parent, height=block.height)
        show(bench, block, None, block.parent)
        assert bench.take(m.Offer) == [m.Offer(0, block, True)]
        reply(bench, block, None, block.id, block.parent)
    assert bench.is_mining(bench.template(parent=block.id, height=13))
    assert ["has lost block" in each for each in bench.told("warning")] == [True] * 3
    assert verdicts(bench) == ["accepted"] * 3


def test_a_block_that_is_found_as_the_devices_leave_its_node_is_delivered():
    bench = Bench(POOL, NODE, obeys=False)
    bench.post(m.Lost(0, "gone"))
    bench.template(1)
    order = bench.orders[CARD]
    bench.wait(1)
    bench.job(0)
    bench.wait(60)
    bench.find(order)
    assert bench.wait_for(m.Offer) == pytest.approx(0.2)


def test_a_block_that_is_found_as_the_miner_stops_is_saved_sent_and_printed():
    bench = Bench(NODE)
    bench.template()
    order, bench.obeys = bench.orders[CARD], False
    bench.post(m.Stop())
    bench.find(order)
    bench.wait(2)
    assert [len(bench.take(kind)) for kind in (m.Save, m.Offer, m.End)] == [1, 1, 1]
    assert bench.told("error", "block")


@pytest.mark.parametrize(
    ("at_height", "below", "actions", "verdict"),
    [
        (None, PARENT, [m.Offer], []),
        (None, None, [], []),
        (RIVAL, "ef" * 32, [], []),
        (RIVAL, PARENT, [m.Delete], ["stale"]),
        ("12" * 32, PARENT, [m.Delete], []),
    ],
    ids=["its turn", "a node behind", "another chain", "outrun", "delivered before"],
)
def test_a_saved_block_goes_only_to_a_node_that_has_its_parent(at_height, below, actions, verdict):
    bench, block = Bench(POOL, NODE), m.Block("12" * 32, PARENT, 10, b"", Path("block"))
    bench.job(0)
    bench.post(m.Restored(block))
    show(bench, block, at_height, below, node=1)
    assert ([*map(type, bench.take(m.Offer | m.Delete))], verdicts(bench)) == (actions, verdict)
