"""The best header does not depend on the order of the sources, or on how they are split."""

import random
from functools import cache
from itertools import count, pairwise
from pathlib import Path

import pytest

from equihash.following import state

from ..support import reply_of, slow
from .support import (
    HARD_BITS,
    LAB,
    MAIN,
    START,
    branch,
    follower,
    real,
    spoiled,
    tip,
)


@cache
def world():
    """Valid branches, each from the first block, and chains that end in headers which must fail."""
    valid = [
        MAIN,  # long and cheap
        MAIN[:1] + branch(MAIN[0], 16, "b", bits=HARD_BITS),  # shorter, with more work
        MAIN[:1] + branch(MAIN[0], 16, "c", bits=HARD_BITS),  # as much work
        MAIN[:13] + branch(MAIN[12], 10, "d", bits=HARD_BITS),
    ]
    forged = spoiled(MAIN[9])
    lies = [
        [*MAIN[:9], forged, *branch(forged, 15, "e", bits=HARD_BITS)],
        MAIN + branch(MAIN[-1], 2, "e", bits=HARD_BITS, gap=10**9),  # too far ahead
        MAIN + branch(MAIN[-1], 2, "e", bits=HARD_BITS, gap=-9),  # too early
    ]
    return valid, lies


def pieces(rng, headers):
    """Files that hold them all. Some overlap, and some are shuffled."""
    cuts = sorted(rng.choices(range(len(headers)), k=rng.randrange(4)))
    for first, end in pairwise([0, *cuts, len(headers)]):
        piece = headers[max(0, first - rng.randrange(3)) : end]
        yield rng.sample(piece, len(piece)) if rng.random() < 0.3 else piece


@pytest.mark.parametrize("seed", [*range(4), *map(slow, range(4, 40))])
def test_any_order_and_splitting_gives_the_valid_branch_with_the_most_work(serve, seed):
    rng, (valid, lies) = random.Random(seed), world()
    honest = [each[: rng.choice([99, rng.randint(1, 30)])] for each in rng.sample(valid, 3)]
    lying = rng.sample(lies, rng.randrange(3))
    # A liar's headers count, up to its first false one.
    sound = honest + [MAIN[:9] if each is lies[0] else MAIN for each in lying]
    wanted = min(sound, key=lambda run: (-sum(h.work for h in run), len(run), run[-1].hash))[-1]
    noise = [
        reply_of(wanted) | {"height": 99},
        reply_of(wanted) | {"hash": "1" * 64},
        wanted.replace(previous_hash="2" * 64),
        b"nonsense",
    ]
    depth, states = rng.choice([0, 2, 1000]), set()
    for trial in range(3):
        files, nodes = [rng.sample(noise, 4)] * (seed % 2), []
        for headers in honest + lying:
            if rng.random() < 0.1:
                nodes.insert(rng.randint(0, len(nodes)), serve(headers))
            else:
                files += pieces(rng, headers)
        rng.shuffle(files)
        files[:2] = [[entry for file in files[:2] for entry in file]]  # two branches may share one
        # With the faster clock it saves in the middle of the round.
        clock = count(1_800_000_000, rng.choice([0, 0.1])).__next__
        subject = follower(*files, *nodes, path=f"s{trial}", depth=depth, clock=clock)
        assert bool(subject.run()) == bool(lying or seed % 2)
        assert subject.listener.bests[-1].hash == wanted.hash
        saved = state.load(Path(f"s{trial}"))
        states.add(repr(saved._replace(ends=())))
    assert len(states) == 1


SEEDS = [*range(10), *map(slow, range(10, 50))]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_round_with_a_mishap_shuts_out_no_branch(serve, seed):
    rng = random.Random(seed)
    fork, depth = rng.choice([0, 2, 12]), rng.choice([0, 2, 5])
    heavy = branch(MAIN[fork], 16, "b", bits=HARD_BITS)
    cut, node = rng.randrange(1, 5), serve(MAIN[: fork + 1] + heavy)
    node.is_down = rng.random() < 0.5
    node.on_call = lambda _, params: params[:1] == [heavy[cut].hash] and bytes(MAIN[1]).hex()
    mishaps = [node, [*heavy[:cut], b"nonsense"], heavy[:cut] + heavy[cut + 1 :]]
    sources = [*pieces(rng, MAIN), mishaps[seed % 3]]
    assert follower(*rng.sample(sources, len(sources)), depth=depth).run()
    assert state.load(Path("s")).final_height == 0
    subject = follower(*pieces(rng, heavy), depth=depth)
    assert subject.run() == set()
    best = subject.listener.bests[-1]
    assert (best.hash, best.undone) == (heavy[-1].hash, 29 - fork)


@pytest.mark.parametrize("seed", SEEDS)
def test_after_any_runs_the_same_files_give_the_same_status_and_no_false_header(follow, seed):
    rng = random.Random(seed)
    depth, height = f"--depth={rng.choice([0, 2, 5])}", rng.randrange(6, 15)
    follow(MAIN[: height + 1], START, rng.choice([depth, "--depth=99"]))
    if seed % 2:  # a rule that looks back further than the state keeps
        Path("lab.toml").write_text(LAB + f"[[era]]\nfrom = {height + 1}\nmedian_of = 9")
    false = branch(MAIN[height], 1, "f", gap=-20)
    for end in sorted(rng.choices(range(height + 2, 31), k=3)):
        old = rng.randrange(height)
        extras = [
            MAIN[old : old + rng.randint(1, 9)],
            branch(MAIN[rng.randrange(end)], 2, "b"),
            branch(MAIN[height], 1, "b"),
            false,
        ]
        files = [*pieces(rng, MAIN[rng.choice([0, height + 1]) : end])]
        files = [each for each in files + rng.sample(extras, rng.randrange(3)) if each] or [false]
        rng.shuffle(files)
        outcome = follow(*files, depth)
        assert tip(follow(*files, depth)) == tip(outcome)
        assert outcome.lines[-1]["unchecked"] == []
        assert false[0].hash not in Path("s").read_text()


@pytest.mark.parametrize("step", [1, -1])
def test_cheap_headers_beyond_the_depth_do_not_shut_out_a_heavier_branch(follow, step):
    cheap, heavy, *_ = world()[0]
    assert tip(follow(*[cheap, heavy][::step], START, "--depth=5")) == (0, heavy[-1].hash)


@pytest.mark.parametrize("step", [1, -1])
def test_a_tie_between_new_branches_goes_to_the_lower_hash(follow, step):
    ties = world()[0][1:3]
    assert tip(follow(*ties[::step], START)) == (0, min(each[-1].hash for each in ties))


def test_a_checkpoints_history_may_come_in_any_order(follow, cases):
    headers = real(cases, "mainnet_run")
    shuffled = random.Random(0).sample(headers, len(headers))
    outcome = follow(shuffled, f"--checkpoint=2940848:{headers[27].hash}", chain="zcash")
    assert tip(outcome) == (0, headers[-1].hash)
