"""The miner keeps earning, or ends and says why."""

import base64
import gc
import html
import json
import re
import ssl
import time
from urllib.parse import quote_plus

import pytest
import trustme

from equihash import DeviceMemoryError, Header, Params, SourceError
from equihash.mining import Node, Pool, channel, retry, source_health, source_manager
from equihash.mining.source_state import SourceState
from equihash.remote.redaction import redacted
from equihash.solver import Result, headers_meeting

from ..support import SMALL, expected, json_lines, mined
from .node import NodeServer
from .pool import Connection, PoolServer
from .test_command import MINE
from .test_pool import first_connection, pool_at


class Rejects(Connection):
    def check(self, *_):
        return [20, "Invalid solution", None]


class AllStale(Connection):
    def check(self, *_):
        return [21, "Job not found", None]


class OtherPuzzle(Connection):
    def new_job(self):
        self.notify("mining.notify", "1", True, "ff" * 32, "cd" * 32)


class Verus(Connection):
    version = "04000100"


class TooLarge(Connection):
    extras = ("496_15", "ZcashPoW")


class Flux(Connection):
    extras = ("125_4", "ZelProof")


class RefusesLogin(Connection):
    def mining_authorize(self, request):
        self.reply(request, False, [24, "Unknown worker", None])


class TurnsToAnotherPuzzle(Connection):
    def after_share(self):
        self.mining_submit = lambda request: self.reply(request, None, [21, "Stale", None])
        self.set_target(0)
        self.new_job()
        for _ in range(3):
            OtherPuzzle.new_job(self)


HOPELESS = {
    Rejects: r"probably not \(48,5\) ZcashPoW",
    AllStale: "Its jobs end before a share arrives",
    OtherPuzzle: "cannot be mined: .* not a Zcash header's",
    TurnsToAnotherPuzzle: "cannot be mined",
    Verus: "cannot be mined: .* Verus",
    TooLarge: r"cannot be mined: .* cannot hold \(496,15\)",
    Flux: "cannot be mined: .* ZelHash",
    RefusesLogin: "Unknown worker",
}


def hopeless(serve, connection):
    return pool_at(serve(PoolServer(connection)), params=None if connection.extras else SMALL)


@pytest.mark.slow
@pytest.mark.parametrize("connection", HOPELESS)
def test_a_hopeless_source_ends_the_miner_with_the_cause(serve, mine, connection):
    with pytest.raises(SourceError, match=HOPELESS[connection]) as ending:
        mine(hopeless(serve, connection))
    assert isinstance(ending.value, DeviceMemoryError) == (connection is TooLarge)


@pytest.mark.slow
@pytest.mark.parametrize("connection", [Rejects, OtherPuzzle, TooLarge, RefusesLogin])
def test_a_hopeless_source_is_left_for_the_next(serve, mine, connection):
    good = serve(PoolServer())
    events = mine([hopeless(serve, connection), pool_at(good)], accepted=3)
    assert (len(good.accepted), events.of("source", "source")[-1]) == (3, good.url)


def test_with_none_left_each_cause_is_given(serve, mine):
    with pytest.raises(SourceError, match=r"(?s)no source is left.*Unknown worker.*probably not"):
        mine([hopeless(serve, RefusesLogin), hopeless(serve, Rejects)])


@pytest.mark.slow
@pytest.mark.parametrize("bad", [OtherPuzzle, TooLarge])
def test_one_bad_job_among_good_ones_is_only_skipped(serve, mine, bad):
    class Once(Connection):
        extras = ("48_5", "ZcashPoW")

        def begin(self):
            self.set_target(self.target)
            self.extras = bad.extras
            bad.new_job(self)
            time.sleep(0.2)
            del self.extras
            self.new_job()

    server, end = serve(PoolServer(Once)), time.monotonic() + 1.6
    mine(pool_at(server, params=None), until=lambda _: server.accepted and time.monotonic() > end)
    assert (len(server.connections), bool(server.accepted)) == (1, True)


@pytest.mark.parametrize("down_at_start", [False, True])
def test_it_falls_back_in_order_and_returns(serve, mine, down_at_start):
    first, second, node = serve(PoolServer()), serve(PoolServer()), serve(NodeServer(login="a:b"))
    first.is_down = down_at_start
    steps = [(first.url, first.go_down), (second.url, second.go_down)][down_at_start:]
    steps += [(node.url, lambda: setattr(first, "is_down", False)), (first.url, lambda: None)]
    order = [url for url, _ in steps]

    def advance(event):
        has_tried_long = not first.is_down or len(first.connections) > retry.ATTEMPTS_AT_START
        if (
            steps
            and event.kind == "accepted"
            and event.fields["source"] == steps[0][0]
            and has_tried_long
        ):
            steps.pop(0)[1]()
        return not steps

    sources = [
        pool_at(first),
        Pool(second.url, "other", params=SMALL),
        Node(node.url, "a", "b", params=SMALL),
    ]
    events = mine(sources, until=advance)
    assert events.of("source", "source") == order
    assert (first.invalid, second.invalid, set(node.verdicts)) == ([], [], {None})
    assert second.requests[1]["params"] == ["other", "x"]


def test_a_fallback_is_not_bothered_while_the_first_works(serve, mine):
    spare = serve(PoolServer())
    mine([pool_at(serve(PoolServer())), pool_at(spare)], accepted=30)
    assert spare.connections == []


def test_a_source_that_was_left_gets_another_chance(serve, mine, monkeypatch):
    monkeypatch.setattr(source_manager, "FIRST_BACKOFF", 0.3)
    first = serve(PoolServer(first_connection(mining_authorize=RefusesLogin.mining_authorize)))
    spare = serve(PoolServer())
    events = mine([pool_at(first), pool_at(spare)], until=lambda _: first.accepted)
    assert events.of("source", "source") == [spare.url, first.url]


@pytest.mark.slow
def test_nothing_is_kept_of_a_source_that_was_left(serve, mine, monkeypatch):
    monkeypatch.setattr(source_manager, "FIRST_BACKOFF", 0.1)
    monkeypatch.setattr(source_manager, "_LONGEST_BACKOFF", 0.1)
    first, alive = serve(PoolServer(Rejects)), []

    def was_left_often(event):
        if "leaving a source" in str(event.fields.get("message")):
            gc.collect()
            states = [each for each in gc.get_objects() if type(each) is SourceState]
            alive.append(sum(each.name == first.url for each in states))
        return len(alive) == 6

    mine([pool_at(first), pool_at(serve(PoolServer()))], until=was_left_often)
    assert 1 <= alive[-1] <= 2


def test_endless_reconnects_get_longer_delays_and_a_word(serve, mine):
    class Restless(Connection):
        def begin(self):
            self.set_target(0)
            self.new_job()
            self.notify("client.reconnect")

    errors = []

    def count(event):
        errors.extend([event.fields["message"]] if event.kind == "error" else [])
        return len(errors) == 5

    mine(pool_at(serve(PoolServer(Restless))), until=count)
    assert all("client.reconnect again and again" in error for error in errors)
    assert float(errors[4].split()[-2]) >= 0.2


def test_the_wrong_kind_of_port_is_named(serve, mine):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    with pytest.raises(SourceError, match=r"speaks TLS, so give stratum\+ssl://"):
        mine(Pool(f"me@127.0.0.1:{serve(PoolServer(tls=context)).port}"))

    http = first_connection(
        mining_subscribe=lambda self, _: self.write(b"HTTP/1.1 400 Bad\r\n\r\n")
    )
    with pytest.raises(SourceError, match="speaks HTTP"):
        mine(pool_at(serve(PoolServer(http))))


@pytest.mark.parametrize(
    ("url", "scheme"),
    [
        ("", "tcp"),
        ("tcp://", "tcp"),
        ("stratum://", "tcp"),
        ("ssl://", "ssl"),
        ("TLS://", "ssl"),
        ("stratum+tls://", "tls"),
    ],
)
def test_addresses_as_other_miners_spell_them(url, scheme):
    assert (
        str(Pool(f"{url}t1abc.rig@pool.example:3333").address)
        == f"stratum+{scheme}://pool.example:3333"
    )


def scripted(cases, name):
    """A pool that sends a case's lines after the login, and takes shares for its job."""

    class Scripted(Connection):
        def begin(self):
            for message in json_lines((cases / f"{name}.jsonl").read_text()):
                self.send(message)

        def check(self, _worker, _job, _time, nonce2, sized):
            *_, notice = json_lines((cases / f"{name}.jsonl").read_text())
            values = notice["params"]
            data = bytes.fromhex("".join(values[1:7]) + self.nonce1 + nonce2)
            solutions = expected(data, Params(48, 5, values[9].encode()))
            return None if sized[2:] in [s.hex() for s in solutions] else self.invalid("wrong")

    return PoolServer(Scripted)


@pytest.mark.parametrize("options", [(), ("--personalization=auto",)])
def test_the_pools_personalisation_is_followed(cli, serve, cases, options):
    server = serve(scripted(cases, "pool_params_only"))
    outcome = cli(*MINE, server.url, "--user=me", "--shares=3", *options)
    assert (outcome.status, server.invalid, "error" in outcome.out) == (0, [], False)


def test_a_routine_message_is_no_error_and_an_unknown_target_gets_a_warning(serve, mine, cases):
    events = mine(pool_at(serve(scripted(cases, "pool_show_message"))), accepted=1)
    assert (events.errors, len(events.of("message"))) == ("", 1)
    events = mine(
        pool_at(serve(scripted(cases, "pool_set_difficulty"))), until=lambda e: e.kind == "job"
    )
    assert "mining.set_difficulty" in events.of("warning", "message")[0]


def test_aions_pool_ends_the_command_with_status_3(cli, serve, cases):
    outcome = cli(*MINE, serve(scripted(cases, "pool_aion")).url, "--user=me")
    assert (outcome.status, "cannot be mined" in outcome.err) == (3, True)


def test_few_enough_shares_are_unanswered_for_s_nomp(serve, mine):
    class Slow(Connection):
        def mining_submit(self, request):
            time.sleep(0.4 * (not self.server.accepted))
            super().mining_submit(request)

    def watched(self, *arguments):
        real(self, *arguments)
        unanswered.append(sum(request.size for request in self._requests.values()))

    unanswered, real = [], channel.Channel.send
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(channel.Channel, "send", watched)
        mine(pool_at(serve(PoolServer(Slow, target=2**256 - 1))), accepted=150)
    assert 9000 < max(unanswered) <= 10_240


@pytest.mark.slow
@pytest.mark.parametrize("clean", [True, False])
def test_shares_of_an_earlier_job_are_sent_unless_it_was_cleaned(serve, mine, clean):
    class Holding(Connection):
        """Its first answer waits until shares have queued up, and comes after a new job."""

        def mining_submit(self, request):
            if len(self.jobs) == 1:
                time.sleep(0.5)
                self.new_job(clean)
            super().mining_submit(request)

    server = serve(PoolServer(Holding, target=2**256 - 1))
    events = mine(pool_at(server), until=lambda _: "1-1" in server.accepted)
    unsent = [each["job"] for each in events.of("stale") if "not sent" in each["message"]]
    assert ("1-0" in unsent) == clean


@pytest.mark.slow
@pytest.mark.parametrize("change", ["id", "nonce1"])
def test_a_job_also_ends_if_its_id_is_used_again_or_nonce1_changes(serve, mine, change):
    class Holding(Connection):
        def mining_submit(self, request):
            if not self.server.accepted:
                time.sleep(0.5)
                if change == "id":
                    self.notify("mining.notify", "1-0", *self.jobs["1-0"].fields, False)
                else:
                    self.nonce1 = "01020304"
                    self.notify("mining.set_extranonce", self.nonce1)
                    self.new_job(clean=False)
            super().mining_submit(request)

    server = serve(PoolServer(Holding, target=2**256 - 1))
    events = mine(pool_at(server), until=lambda event: event.kind == "stale", patience=20)
    assert "not sent" in events.of("stale", "message")[0]


def test_rejections_among_acceptances_do_not_end_a_pool(serve, mine):
    class Moody(Connection):
        def check(self, *share):
            time.sleep(0.01)
            return [20, "no", None] if len(self.server.requests) % 2 else super().check(*share)

    events = mine(pool_at(serve(PoolServer(Moody))), accepted=40)
    assert len(events.of("rejected")) > 30


def test_a_pool_that_talks_but_never_answers_a_share_is_left(serve, mine, monkeypatch):
    monkeypatch.setattr(channel, "_LONGEST_REPLY_SECONDS", 0.2)
    server = serve(PoolServer(first_connection(mining_submit=lambda *_: None)))
    assert "left a request unanswered" in mine(pool_at(server), accepted=1, patience=20).errors


def test_a_hash_equal_to_the_target_meets_it():
    header = mined()
    result, value = Result(header.data, expected(header.data, SMALL), 0), int(header.hash, 16)
    assert [header in headers_meeting(result, value - less) for less in (0, 1)] == [True, False]
    assert [Header.meets(header, value - less) for less in (0, 1)] == [True, False]


SECRET = 'p\u00e4ss/"w\\rd" <&>'


@pytest.mark.parametrize(
    "echo",
    [
        json.dumps,
        lambda text: json.dumps(json.dumps(text)).replace("/", "\\/"),
        lambda text: repr([text]),
        lambda text: repr(text.encode()),
        ascii,
        quote_plus,
        html.escape,
        lambda text: text.encode().hex(),
        *(
            lambda text, n=n: "Basic " + base64.b64encode(f"{'u' * n}:{text}".encode()).decode()
            for n in range(3)
        ),
    ],
)
def test_a_password_stays_hidden_however_it_is_echoed(echo):
    shown = redacted(f"no login {echo(SECRET)} here", SECRET)
    assert re.fullmatch(r"""no login (Basic )?[\["'\\b]*\*\*\*[]"'\\]* here""", shown)


class Mute(Connection):
    def mining_submit(self, request):
        pass


class HangsUpOnShares(Connection):
    def mining_submit(self, request):
        self.hang_up()


@pytest.mark.slow
@pytest.mark.parametrize("connection", [Mute, HangsUpOnShares])
def test_a_pool_that_answers_no_share_is_avoided_for_longer_each_time(
    serve, mine, monkeypatch, connection
):
    monkeypatch.setattr(channel, "_LONGEST_REPLY_SECONDS", 0.1)
    monkeypatch.setattr(source_manager, "FIRST_BACKOFF", 0.8)
    monkeypatch.setattr(source_health, "_MOST_REJECTIONS", 10**9)
    first, spare, changes = serve(PoolServer(connection)), serve(PoolServer()), []

    def returned_after_long(event):
        if event.kind == "source":
            changes.append(event)
        is_back = len(changes) > 2 and changes[-1].fields["source"] == first.url
        return is_back and changes[-1].time - changes[-2].time > 2.4

    mine([pool_at(first), pool_at(spare)], until=returned_after_long, patience=40)
    assert spare.accepted


@pytest.mark.parametrize(
    "step",
    [RefusesLogin.mining_authorize, lambda self, _: self.write(b"HTTP/1.1 503 Busy\r\n\r\n")],
    ids=["a refused login", "HTTP 503"],
)
def test_a_lone_pool_that_has_worked_is_tried_again(serve, mine, step):
    class Restarting(Connection):
        def after_share(self):
            if self.number == 1:
                self.hang_up()

        def mining_subscribe(self, request):
            is_http = step is not RefusesLogin.mining_authorize
            (step if is_http and 1 < self.number < 9 else Connection.mining_subscribe)(
                self, request
            )

        def mining_authorize(self, request):
            (step if 1 < self.number < 9 else Connection.mining_authorize)(self, request)

    server = serve(PoolServer(Restarting))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(retry, "LONGEST_DELAY", 0.05)
        mine(pool_at(server), until=lambda _: "9-0" in server.accepted)


@pytest.mark.slow
def test_a_pool_that_hangs_up_on_the_extranonce_request_is_not_asked_again(serve, mine, cases):
    server = scripted(cases, "pool_drops_on_extranonce")
    server.RequestHandlerClass.mining_extranonce_subscribe = lambda self, _: self.hang_up()
    mine(pool_at(serve(server)), accepted=2)
    assert (len(server.connections), server.invalid) == (2, [])


def test_a_pool_that_answered_shares_is_asked_for_the_extranonce_again(serve, mine):
    server = serve(PoolServer(first_connection(after_share=Connection.hang_up)))
    mine(pool_at(server), until=lambda _: "2-0" in server.accepted)
    assert [each["method"] for each in server.requests].count("mining.extranonce.subscribe") == 2


def test_a_difficulty_that_a_target_follows_needs_no_warning(serve, mine):
    class Miningcore(Connection):
        def begin(self):
            self.notify("mining.set_difficulty", 0.01)
            super().begin()

    assert mine(pool_at(serve(PoolServer(Miningcore))), accepted=1).of("warning") == []
