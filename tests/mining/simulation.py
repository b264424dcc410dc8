"""The policy in a made-up world, whose devices, disk, pools and nodes fail, lag and lie at random.

The world plays the adapters, and asserts the guarantees of equihash/mining/policy/__init__.py.
"""

import heapq
import itertools
import math
from collections import Counter
from dataclasses import replace
from random import Random

from equihash import Header, Params, SourceError
from equihash.mining import Job, Progress, Tally
from equihash.mining import messages as m
from equihash.mining.job import Server
from equihash.mining.policy import Policy
from equihash.mining.policy.step import Step
from equihash.mining.timings import Timings
from equihash.remote.address import Address
from equihash.solving.gpu.tuned import Setting

from ..support import SMALL, card

T, HOUR, TIMEOUT = Timings(), 3600, 180
HUGE = Params(496, 15)
SETTINGS = tuple(Setting(name, 256, 1) for name in ("default", "hangs", "fastest"))
# The kinds of source, in order. An "other" is a node of another chain, which has no template.
LINEUPS = [
    ["node"],
    ["node", "pool", "node"],
    ["pool", "node"],
    ["node", "node", "other"],
    ["pool", "pool"],
]


class Part:
    """It works, and now and then has one of its `faults` for a while."""

    faults = ()

    def __init__(self, world):
        self.world, self.fault = world, None
        self.works_since = self.clear_at = 0.0
        world.parts.append(self)

    def fail(self):
        world = self.world
        if self.fault:
            return
        world.check_idleness()
        self.fault, self.works_since = world.random.choice(self.faults), math.inf
        world.seen[type(self).__name__, self.fault] += 1
        world.after(world.random.expovariate(1 / world.random.choice([5, 60, 500])), self.recover)
        self.on_change()

    def recover(self):
        # What was asked of it while it hung or lagged must end first.
        backlog = {"hangs": TIMEOUT, "mute": T.reply, "slow": 40}.get(self.fault, 0)
        self.works_since = self.clear_at = max(self.clear_at, self.world.now + backlog)
        self.fault = None
        self.on_change()

    def on_change(self):
        pass


class Disk(Part):
    faults = ("full", "slow")

    def __init__(self, world):
        super().__init__(world)
        self.files, self.free_at = {}, 0.0

    def save(self, block):
        def write():
            self.files[block.path] = block
            self.world.post(m.Saved(block))

        if self.fault == "full":
            self.in_turn(0.01, self.world.post, m.Saved(block, "no space"))
        else:
            self.in_turn(100 if self.fault else 0.01, write)

    def in_turn(self, seconds, function, *arguments):
        self.free_at = max(self.free_at + 1e-6, self.world.now + seconds)
        self.world.later(self.free_at - self.world.now, function, *arguments)


class Source(Part):
    def __init__(self, world, number):
        super().__init__(world)
        self.number, self.link = number, None

    def send(self, seconds, event):
        link = self.link
        self.world.later(seconds, lambda: self.link is link and self.world.post(event))

    def on_change(self):
        if not self.link:
            return
        if self.fault in ("down", "hangs", "refuses"):
            seconds = TIMEOUT if self.fault == "hangs" else 0.1
            self.send(seconds, m.Lost(self.number, "gone", is_final=self.fault == "refuses"))
        else:
            self.announce()


class Pool(Source):
    faults = (
        *("down", "hangs", "refuses", "mute", "rejects"),
        *("other puzzle", "too large", "redirects"),
    )

    def announce(self):
        if self.fault == "other puzzle":
            for _ in range(3):
                self.send(0.1, m.BadJob(self.number, "another puzzle"))
        elif self.fault == "redirects":
            self.send(0.1, m.Lost(self.number, "go", redirect=Address("stratum+tcp", "pool", 2)))
        else:
            params = HUGE if self.fault == "too large" else SMALL
            header = Header(time=next(self.world.numbers))
            self.send(0.1, m.NewJob(self.number, Job("job", header, 1, params)))

    def take(self, share):
        if self.fault in ("mute", "hangs", "down"):
            self.send(T.reply, m.Lost(self.number, "no answer", was_silent=True))
        else:
            outcome = "rejected" if self.fault == "rejects" else "accepted"
            self.send(0.1, m.Answered(self.number, share, outcome, None, 0.1))


class Node(Source):
    faults = (
        *("down", "hangs", "syncing", "behind", "slow", "busy", "loses its answers"),
        *("inconclusive", "duplicate", "rejected", "claims to accept"),
    )

    def __init__(self, world, number):
        super().__init__(world, number)
        self.own, self.joined_at = None, 0.0  # its own chain, while it has no peers
        self.moved_at, self.deaf_until = 0.0, -math.inf
        self.tip = None  # the connection and the parent of its latest template

    def chain(self):
        chain = self.own or self.world.chain
        return chain[: self.length] if self.fault == "behind" else chain

    def lose_peers(self):
        """It works on, perhaps after a restart without its newest blocks, and may miss a rival."""
        world = self.world
        if self.own:
            return
        lost = world.random.randrange(4)
        world.seen["lost blocks", lost] += 1
        self.own, self.joined_at = world.chain[: max(1, len(world.chain) - lost)], math.inf
        self.moved_at = world.now
        world.after(world.random.choice([5, 100, 500]), self.find_peers)
        if self.link and world.random.random() < 0.5:
            self.send(0.01, m.Lost(self.number, "it restarts"))
        elif self.link:
            self.announce()

    def find_peers(self):
        self.own, self.joined_at, self.moved_at = None, self.world.now, self.world.now
        self.world.expect_delivery()
        if self.link:
            self.announce()

    def add(self, block):
        """The longest chain wins."""
        world = self.world
        world.heights[block.id] = block.height
        if self.own:
            self.own.append(block.id)
            if len(self.own) > len(world.chain):
                world.chain = self.own[:-1]
        if block.height == len(world.chain):
            world.extend(block.id)
        elif self.link:
            self.announce()

    def has_waited_on(self, parent, since):
        is_prompt = self.deaf_until < since - 2 * T.reply
        return is_prompt and self.moved_at <= since and self.chain()[-1] == parent

    def expect_offer(self, parent, seconds):
        """Unless its tip moves, or it has a fault that delays the calls to it."""

        def check():
            if self.has_waited_on(parent, since):
                is_sent = self.world.submitted[self.number, parent] > before
                assert is_sent, "a node whose tip is a block's parent was not offered it"

        since, before = self.world.now, self.world.submitted[self.number, parent]
        self.world.later(seconds + 1, check)

    def on_change(self):
        self.length = max(1, len(self.world.chain) - self.world.random.randrange(1, 3))
        is_deaf = self.fault in ("down", "hangs", "syncing", "behind", "slow")
        self.deaf_until = math.inf if is_deaf else min(self.deaf_until, self.world.now)
        self.world.expect_delivery()
        super().on_change()

    def lag(self):
        return {"slow": 20, "hangs": T.reply}.get(self.fault, 0.05)

    def announce(self):
        def give():
            if self.link is link:
                chain = self.chain()
                header = Header(previous_hash=chain[-1], time=next(self.world.numbers))
                if self.tip != (link, chain[-1]) and chain[-1] in self.world.recent_parents():
                    self.expect_offer(chain[-1], 0)
                self.tip = link, chain[-1]
                self.world.post(
                    m.NewJob(self.number, Job("job", header, 1, SMALL, b"", len(chain)))
                )

        link = self.link
        if self.fault == "syncing":
            self.send(0.05, m.NewJob(self.number, None))
        elif self.fault not in ("down", "hangs"):
            self.world.later(self.lag(), give)

    def take(self, offer):
        if offer.submits:
            answer = self.submit(offer.block)
            self.world.later(self.lag(), self.look, offer, *answer)
        else:
            self.look(offer)

    def submit(self, block):
        world, latency = self.world, self.lag()
        world.submitted[self.number, block.parent] += 1
        if self.fault in ("down", "hangs", "syncing", "busy"):
            answer, latency = "no answer", None
        elif self.fault in ("inconclusive", "duplicate", "rejected"):
            answer = self.fault
        elif self.fault == "claims to accept":
            answer = None
        elif self.fault == "behind":
            answer = "bad-prevblk" if block.height > self.length else "inconclusive"
        elif block.parent != self.chain()[-1]:
            answer = "duplicate" if block.id in self.chain()[block.height :] else "inconclusive"
        else:
            answer = None
            self.add(block)
        if block.parent == self.chain()[-1] and block.parent in world.recent_parents():
            tries = world.looks[self.number, block.id] + 1
            self.expect_offer(block.parent, T.delay(T.first_retry, tries))
        if self.fault == "loses its answers":
            answer, latency = "no answer", None
        return answer, latency

    def look(self, offer, *answer):
        block = offer.block
        self.world.looks[self.number, block.id] += 1
        chain = [] if self.fault in ("down", "hangs", "syncing") else self.chain()
        ids = (chain[at] if at < len(chain) else None for at in (block.height, block.height - 1))
        self.world.later(self.lag(), self.world.post, m.Looked(offer, *ids, *answer))


class OtherNode(Node):
    def __init__(self, world, number):
        self.world, self.number, self.link = world, number, None
        self.fault, self.works_since = "syncing", math.inf

    def submit(self, block):
        assert block.id in self.world.found_now, "a saved block went to another chain"
        return "bad-prevblk", 1

    def look(self, offer, *answer):
        self.world.later(0.01, self.world.post, m.Looked(offer, "e" * 64, "f" * 64, *answer))


class Card(Part):
    faults = ("crashes", "hangs", "hot", "full")

    def __init__(self, world, device):
        super().__init__(world)
        self.device, self.id = device, device.id
        self.reset()

    def reset(self):
        self.process = self.order = self.opened = None
        self.is_doomed, self.idle_since = False, self.world.now

    def send(self, seconds, event):
        process = self.process
        self.world.later(seconds, lambda: self.process is process and self.world.post(event))

    def start(self):
        assert not self.process, "two processes on one device"
        self.process, self.free_at = object(), 0.0

    def die(self, seconds):
        def fail():
            self.reset()
            self.world.post(m.Failed(self.id, "it failed", seconds > 1))
            self.world.later(0.1, self.world.post, m.Exited(self.id))

        if not self.is_doomed:
            self.is_doomed = True
            self.world.later(seconds, fail)

    def on_change(self):
        if self.world.policy:
            self.world.post(m.Measured(self.id, 95 if self.fault == "hot" else 60))
        if self.process and self.fault in ("crashes", "hangs"):
            self.die(T.hang if self.fault == "hangs" else 0.1)

    def obey(self, order):
        world = self.world
        if isinstance(order, m.Mine):
            assert self.fault != "hot", "a hot card mines"
            world.check_idleness()
            first = order.counts.start
            assert first not in world.first_counts, "nonces are given out twice"
            world.first_counts.add(first)
            if self.fault in ("crashes", "hangs"):
                self.die(T.opening if self.fault == "hangs" else 0.1)
            elif order.setting == SETTINGS[1] and not self.is_doomed:
                world.hung_trials += 1
                self.die(T.hang)
        if self.is_doomed:
            return
        if self.order:
            self.in_turn(0.001, m.Finished(self.id, self.order.order))
        elif isinstance(order, m.Mine):
            self.idle_since = math.inf
        self.order = None
        if isinstance(order, m.Rest):
            self.idle_since = min(self.idle_since, world.now)
        elif self.opened == (order.params, order.setting):
            self.mine(order)
        elif self.fault == "full" and order.setting:
            self.die(0.5)
        elif self.fault == "full" or order.params == HUGE:
            self.opened, self.idle_since = None, world.now
            self.in_turn(0.5, m.TooSmall(self.id, order.params, "it is full"))
            self.in_turn(0.001, m.Finished(self.id, order.order))
        else:
            self.opened = order.params, order.setting
            settings = () if world.record or order.setting else SETTINGS
            self.in_turn(3, m.Opened(self.id, *self.opened, settings))
            self.in_turn(0.1, m.Solved(self.id, 1, 2))
            self.mine(order)

    def in_turn(self, seconds, event):
        """A process says one thing after another."""
        self.free_at = max(self.free_at, self.world.now) + seconds
        self.send(self.free_at - self.world.now, event)

    def mine(self, order):
        self.order, self.idle_since = order, math.inf
        if order.is_trial:
            seconds = 1 if order.setting == SETTINGS[2] else 2
            self.in_turn(T.trial, m.Timed(self.id, order, seconds, 7))

    def find(self):
        world = self.world
        if self.order and not self.is_doomed and self.free_at < world.now:
            data = self.order.prefix + next(world.numbers).to_bytes(32, "little")
            header = Header.from_bytes(data + b"\x24" + bytes(36))
            if header.previous_hash in world.heights:
                world.on_found(header)
            world.post(m.Found(self.id, self.order.order, header))


class World:
    """`tamper` may change the policy, to show that the checks can fail."""

    def __init__(self, seed, tamper=lambda policy: policy):
        self.random, self.tamper, self.numbers = Random(seed), tamper, itertools.count()
        self.now, self.agenda, self.seen, self.parts = 0.0, [], Counter(), []
        self.chain, self.heights, self.sources, self.policy = [], {}, [], None
        kinds = {"node": Node, "pool": Pool, "other": OtherNode}
        for number, kind in enumerate(LINEUPS[seed % len(LINEUPS)]):
            self.sources.append(kinds[kind](self, number))
        self.nodes = [source for source in self.sources if type(source) is Node]
        devices = [card("opencl:0"), card("opencl:1"), replace(card("opencl:2"), name="Other")]
        self.cards = {each.id: Card(self, each) for each in devices[: self.random.randint(1, 3)]}
        self.disk, self.record, self.accepted = Disk(self), None, set()
        self.run_number = 0
        self.extend("ab" * 32)
        self.every(HOUR, self.others_mine)
        self.every(HOUR, self.devices_find)
        self.every(2 * HOUR, self.trouble)
        self.every(20 * HOUR, self.interrupt)
        self.start()

    # Time

    def after(self, seconds, function, *arguments):
        heapq.heappush(self.agenda, (self.now + seconds, next(self.numbers), function, arguments))

    def later(self, seconds, function, *arguments):
        """As `after`, unless this run of the miner has ended by then."""
        self.after(seconds, self.within, self.run_number, function, arguments)

    def within(self, run_number, function, arguments):
        if run_number == self.run_number and self.policy:
            function(*arguments)

    def every(self, mean, function):
        def call():
            function()
            self.every(mean, function)

        self.after(self.random.expovariate(1 / mean), call)

    def run(self, hours):
        while self.now < hours * HOUR:
            if self.policy and self.policy.step.wake_at <= self.agenda[0][0]:
                assert self.policy.step.wake_at > self.now, "the policy spins"
                self.now = self.policy.step.wake_at
                self.post(None)
            else:
                self.now, _, function, arguments = heapq.heappop(self.agenda)
                function(*arguments)
        self.check_idleness()
        return self.seen

    # What happens by chance

    def extend(self, block_id):
        self.heights[block_id] = len(self.chain)
        self.chain.append(block_id)
        for node in self.nodes:
            if node.link:
                node.announce()

    def trouble(self):
        """Faults come together, and blocks with them, far more often than in life."""
        for part in self.parts:
            if self.random.random() < 0.35:
                self.after(self.random.random() * 10, part.fail)
        for node in self.nodes:
            if self.random.random() < 0.2:
                self.after(self.random.random() * 20, node.lose_peers)
        self.after(self.random.random() * 15, self.devices_find)

    def others_mine(self):
        self.extend(self.random.randbytes(32).hex())
        for source in self.sources:
            if isinstance(source, Pool):
                source.on_change()

    def devices_find(self):
        """Sometimes several at once, and again and again while a source has a fault."""
        finders = self.random.choices(list(self.cards.values()), k=self.random.choice([1, 1, 3]))
        for finder in finders:
            self.later(self.random.random() / 100, finder.find)
        if self.random.random() < 0.03:
            self.after(self.random.random() ** 4 * 20, self.others_mine)
        struggling = any(source.fault for source in self.sources if type(source) is not OtherNode)
        if struggling and self.random.random() < 0.02:
            self.later(self.random.random() * 5, self.interrupt)
        if struggling and self.random.random() < 0.9:
            self.after(self.random.expovariate(1 / 5), self.devices_find)

    def interrupt(self):
        if self.policy and self.random.random() < 0.5:
            self.post(m.Stop())
        elif self.policy:
            self.seen["killed"] += 1
            self.end()

    # The adapters

    def start(self):
        self.found_now, self.printed, self.kept = set(), set(), []
        self.submitted, self.looks = Counter(), Counter()
        self.counted, self.first_counts = set(), set()
        self.unanswered, self.solved, self.hung_trials = set(), set(), 0
        self.began, self.is_stopping = self.now, False
        for each in self.cards.values():
            each.reset()
        tallies = {device: Tally("Card") for device in self.cards}
        policy = Policy(
            Step(T, self.random, tallies, Progress(began=self.now), wanted=None),
            [Server(f"source {s.number}", isinstance(s, Node)) for s in self.sources],
            [[each.device for each in self.cards.values()]],
            hottest=90,
            rate_interval=math.inf,
        )
        self.policy = self.tamper(policy)
        for each in self.cards.values():
            each.on_change()
        for block in list(self.disk.files.values()):
            self.solved.add(block.parent)
            self.seen["restored"] += 1
            self.post(m.Restored(block))
        self.expect_delivery()

    def end(self):
        self.check_idleness()
        self.policy, self.run_number = None, self.run_number + 1
        for part in self.sources:
            part.link = None
        for each in self.cards.values():
            each.reset()
        self.after(30, self.start)

    def post(self, event):
        self.seen["events"] += 1
        self.is_stopping |= type(event) is m.Stop
        for action in self.policy.handle(event, self.now):
            match action:
                case m.Mine() | m.Rest():
                    self.cards[action.device].obey(action)
                case m.Tell(kind, fields):
                    self.on_told(kind, fields)
                case m.Connect(number):
                    assert not self.sources[number].link, "two connections to one source"
                    self.sources[number].link = object()
                    Source.on_change(self.sources[number])
                case m.Disconnect(number):
                    self.sources[number].link = None
                case m.Send(number, share):
                    self.unanswered.add(share.header.hash)
                    self.sources[number].take(share)
                case m.Offer(number):
                    self.sources[number].take(action)
                case m.Save(block):
                    self.kept.append((block, self.now))
                    self.disk.save(block)
                case m.Delete(path):
                    height = int(path.name.partition("-")[0])
                    assert height < len(self.chain), "deleted too soon"
                    self.disk.in_turn(0, self.disk.files.pop, path, None)
                case m.Start(device):
                    self.cards[device].start()
                case m.Remember(setting=setting):
                    self.record = setting
                    self.seen["tuned", setting.layout] += 1
                case m.End(error):
                    self.on_end(error)

    # The guarantees

    def recent_parents(self):
        """Of blocks that must be among the last 16 to be decided, though not in their order."""
        return [block.parent for block, _ in self.kept[-4:]]

    def is_open(self, parent):
        """Whether the chain has no block on it yet."""
        return parent == self.chain[-1]

    def on_found(self, header):
        def check_sent():
            for node in self.nodes:
                is_sent = (node.number, parent) in self.submitted
                assert is_sent or not self.is_open(parent), "a node was not sent the block at once"

        parent = header.previous_hash
        self.found_now.add(header.hash)
        if parent not in self.solved:
            self.solved.add(parent)
            self.later(T.saving + 0.01, check_sent)
            self.later(T.disk + 0.01, self.check_kept, parent)
            self.expect_delivery()

    def check_kept(self, parent):
        is_saved = any(block.parent == parent for block in self.disk.files.values())
        is_kept = is_saved or parent in self.printed
        assert is_kept or not self.is_open(parent), "a block is neither saved nor printed"

    def expect_delivery(self):
        def check(parent, since):
            has_worked = any(max(node.works_since, node.joined_at) <= since for node in self.nodes)
            assert not (has_worked and self.is_open(parent)), "a block was not delivered"

        if self.policy and (parent := self.chain[-1]) in self.solved:
            since = max(self.now, min(max(n.works_since, n.joined_at) for n in self.nodes))
            if since < math.inf:
                self.later(since - self.now + T.longest_delay + 1, check, parent, since)

    def check_idleness(self):
        if not self.policy or self.is_stopping:
            return
        source_since = min(source.works_since for source in self.sources)
        twins = [each for each in self.cards.values() if each.device.name == "Card"]
        has_hung = any(each.is_doomed or each.works_since > self.now - 90 for each in twins)
        allowed = T.longest_delay + T.room + len(self.sources) * T.fallback + T.compiling * has_hung
        for each in self.cards.values():
            idle = self.now - max(each.idle_since, each.works_since, source_since)
            if not each.is_doomed and idle > 0:
                assert idle <= allowed, f"{each.id} has been idle for {idle:.0f} s"
                self.seen["longest idle"] = max(idle, self.seen["longest idle"])

    def on_told(self, kind, fields):
        if "block" in fields:
            self.printed.add(bytes.fromhex(fields["block"])[35:3:-1].hex())
            self.seen["printed"] += 1
        if kind not in ("accepted", "rejected", "stale"):
            return
        own_id, height = fields["hash"], fields["height"]
        assert own_id not in self.counted, "counted twice"
        self.counted.add(own_id)
        self.unanswered.discard(own_id)
        self.seen["share" if height is None else "block", kind] += 1
        if height is not None and kind == "accepted":
            assert own_id in self.heights, "wrongly called accepted"
            assert own_id not in self.accepted, "counted twice, in two runs"
            self.accepted.add(own_id)
        elif height is not None and kind == "rejected":
            assert height < len(self.chain), "called rejected too soon"
        elif height is not None and kind == "stale":
            assert own_id not in self.chain[height:], "wrongly called stale"
            assert height < len(self.chain), "called stale too soon"
            for block, since in self.kept[-4:]:
                if block.id == own_id and self.recent_parents().count(block.parent) == 1:
                    is_wanted = any(node.has_waited_on(block.parent, since) for node in self.nodes)
                    assert not is_wanted, "called stale too soon, as a node may take it"

    def on_end(self, error):
        assert not self.unanswered, "a share was never counted"
        assert self.hung_trials <= len(self.cards), "a setting that hangs is tried again"
        for parent in self.solved:
            self.check_kept(parent)
        if error:
            parts = self.sources if isinstance(error, SourceError) else self.cards.values()
            is_justified = all(part.works_since > self.now - 2 * TIMEOUT for part in parts)
            assert is_justified or "it is full" in str(error), f"it gave up: {error}"
        self.seen["ended", type(error).__name__] += 1
        self.is_stopping = True
        self.end()


def simulate(worlds, hours, **options):
    """What happened, over that many worlds of that many hours each."""
    seen = Counter()
    for seed in range(worlds):
        try:
            own = World(seed, **options).run(hours)
        except AssertionError as error:
            error.add_note(f"in the world with seed {seed}")
            raise
        longest = max(own.pop("longest idle", 0), seen["longest idle"])
        seen += own
        seen["longest idle"] = longest
    return seen
