import json
import os
import socket
import ssl
import time
from dataclasses import replace

import pytest
import trustme

from equihash import DeviceMemoryError, InputError, Params, SourceError
from equihash.mining import Pool

from ..support import SMALL, expected, json_lines, slow
from .conftest import FAST
from .pool import EASY_TARGET, Connection, PoolServer
from .test_command import MINE

SECRET = "correct horse"


def pool_at(server, **options):
    return Pool(server.url, "worker", SECRET, **{"params": SMALL, **options})


class SplitLines(Connection):
    def write(self, data):
        for start in range(0, len(data), 7):
            super().write(data[start : start + 7])


class JoinedLines(Connection):
    def mining_authorize(self, request):
        held = []
        self.write = held.append
        super().mining_authorize(request)
        del self.write
        self.write(b"".join(held).replace(b"\n", b"\r\n\n"))


class Garbage(Connection):
    def after_share(self):
        self.write(b"\xff\x00<html>\n[1]\n" + b"[" * 5000 + b'\n{"id": [], "result": 1}\n{}\n')
        for method in ("mining.notify", "mining.set_target", "mining.set_extranonce", "unknown"):
            for params in ([], [None], ["zz", "00"], [{}] * 9, 5):
                self.send({"method": method, "params": params})


class JobBeforeLogin(Connection):
    def mining_authorize(self, request):
        self.begin()
        time.sleep(0.1)
        self.reply(request, True)


class JobBeforeSubscription(Connection):
    def mining_subscribe(self, request):
        super().begin()
        super().mining_subscribe(request)

    def begin(self):
        pass


class TargetAfterJob(Connection):
    def begin(self):
        self.new_job()
        self.set_target(self.target)


class NoIdsOrErrors(Connection):
    def send(self, message):
        super().send({key: value for key, value in message.items() if key != "id" and value})


class TextIds(Connection):
    def reply(self, request, *outcome):
        super().reply({"id": str(request["id"])}, *outcome)

    def mining_extranonce_subscribe(self, request):
        pass


class Horizen(Connection):
    version = "00000020"

    def begin(self):
        self.target = 2**252 - 1
        self.notify("mining.set_target", "f" * 63)
        self.new_job()


class NiceHash(Connection):
    nonce1_size = 17

    def mining_extranonce_subscribe(self, request):
        self.reply(request, True)

    def after_share(self):
        self.nonce1 = os.urandom(22 - len(self.nonce1) // 2).hex()
        self.notify("mining.set_extranonce", self.nonce1)
        self.new_job()


class ChangingTargets(Connection):
    def after_share(self):
        self.set_target(EASY_TARGET >> 2 if self.target == EASY_TARGET else EASY_TARGET)
        if len(self.server.accepted) % 3 == 0:
            self.new_job(clean=False)


class HangsUpInMidShare(Connection):
    def mining_submit(self, request):
        if self.number < 3:
            self.write(b'{"id": %d, "res' % request["id"])
            self.hang_up()
        else:
            super().mining_submit(request)


def first_connection(**steps):
    """A pool whose first connection alone has these faults."""

    def overriding(name, fault):
        def step(self, *arguments):
            return (fault if self.number == 1 else getattr(Connection, name))(self, *arguments)

        return step

    return type("Faulty", (Connection,), {name: overriding(name, f) for name, f in steps.items()})


@pytest.mark.parametrize(
    "connection",
    [
        Connection,
        SplitLines,
        JoinedLines,
        Garbage,
        JobBeforeLogin,
        JobBeforeSubscription,
        TargetAfterJob,
        NoIdsOrErrors,
        TextIds,
        Horizen,
        NiceHash,
        ChangingTargets,
    ],
)
def test_shares_are_right_on_one_connection(serve, mine, connection):
    server = serve(PoolServer(connection))
    events = mine(pool_at(server), accepted=6)
    assert (len(server.accepted), server.invalid, len(server.connections)) == (6, [], 1)
    assert len(set(events.of("accepted", "hash"))) == 6
    assert not events.of("rejected")
    assert bool(events.errors) == (connection is Garbage)


@pytest.mark.parametrize(
    ("connection", "cause"),
    [
        (HangsUpInMidShare, "127.0.0.1"),
        (first_connection(begin=lambda _: None), "silent for 0.5 s"),
        slow(first_connection(mining_subscribe=lambda *_: None), "silent|unanswered"),
        (first_connection(mining_submit=lambda self, _: self.set_target(1)), "silent|unanswered"),
        (first_connection(begin=lambda self: self.write(b"x" * 70000)), "over 65,536 bytes"),
        (first_connection(check=lambda *_: [24, "Who?", None]), "forgotten the login"),
    ],
)
def test_a_broken_connection_is_made_again(serve, mine, connection, cause):
    server = serve(PoolServer(connection))
    events = mine(pool_at(server, timeout=0.5 if "silent" in cause else 60), accepted=3)
    # On a busy machine the short timeout may end a healthy connection too, and lose an answer.
    assert (len(server.accepted) >= 3, server.invalid) == (True, [])
    assert any(part in events.errors for part in cause.split("|"))


def test_a_run_that_is_to_end_gives_up_on_an_absent_pool(mine):
    with socket.socket() as bound:  # bound, so that nothing else can listen there
        bound.bind(("127.0.0.1", 0))
        errors = []
        with pytest.raises(SourceError, match=r"stratum\+tcp://127.0.0.1"):
            mine(Pool(f"a:b@127.0.0.1:{bound.getsockname()[1]}"), 1, until=errors.append)
    assert sum(event.kind == "error" for event in errors) == 5


@pytest.mark.parametrize(
    ("result", "error", "kind", "message"),
    [
        (False, None, "rejected", "the pool gave no reason"),
        (False, [23, "Low difficulty", None], "rejected", "Low difficulty"),
        (None, {"code": 21, "message": "Too late"}, "stale", "Too late"),
        (None, "Stale share", "stale", "Stale share"),
    ],
)
def test_each_form_of_refusal(serve, mine, result, error, kind, message):
    connection = first_connection(mining_submit=lambda self, r: self.reply(r, result, error))
    events = mine(pool_at(serve(PoolServer(connection))), until=lambda event: event.kind == kind)
    assert events.of(kind, "message")[0] == message
    assert not events.of("accepted")


def test_a_refused_login_stops_with_the_pools_words_less_the_password(serve, mine):
    def refuse(self, request):
        self.reply(request, False, [24, f"No such worker: {request['params']}", None])

    with pytest.raises(SourceError, match=r"No such worker: \['worker', '\*\*\*'\]"):
        mine(pool_at(serve(PoolServer(first_connection(mining_authorize=refuse)))))


class SNomp(Connection):
    extras = ("48_5", "ZcashPoW")

    def after_share(self):
        if self.params == SMALL:
            self.params, self.extras = Params(40, 4, b"Another!"), ("40_4", "Another!")
            self.new_job()


def test_a_pools_parameters_are_followed_from_job_to_job(serve, mine):
    server = serve(PoolServer(SNomp))
    assert mine(pool_at(server, params=None), accepted=6).of("job", "n") == [48, 40]
    assert (server.accepted[-1], server.invalid) == ("1-1", [])


def test_named_parameters_stand_with_one_warning(serve, mine):
    class Mistaken(Connection):
        extras = ("144_5", "BgoldPoW")
        after_share = Connection.new_job

    events = mine(pool_at(serve(PoolServer(Mistaken))), accepted=4)
    assert len(events.of("job")) > 1
    assert events.errors.count("144_5") == 1


@pytest.mark.parametrize(
    ("host", "allowed", "followed"),
    [("127.0.0.1", False, True), ("localhost", False, False), ("localhost", True, True)],
)
def test_another_host_is_followed_only_if_allowed(serve, mine, host, allowed, followed):
    def begin(self):
        self.notify("client.reconnect", host, str(second.port), 0)
        Connection.begin(self)

    first, second = serve(PoolServer(first_connection(begin=begin))), serve(PoolServer())
    events = mine(pool_at(first, allow_redirect=allowed), accepted=2)
    assert (bool(second.connections), bool(first.accepted)) == (followed, not followed)
    assert ("--allow-redirect" in events.errors) != followed


def test_a_bare_reconnect_returns_to_the_same_pool(serve, mine):
    server = serve(PoolServer(first_connection(begin=lambda self: self.notify("client.reconnect"))))
    mine(pool_at(server), accepted=1)
    assert server.accepted == ["2-0"]


@pytest.mark.parametrize(
    ("name", "trusted"), [("127.0.0.1", True), ("127.0.0.1", False), ("a.test", True)]
)
def test_certificates_are_checked(serve, mine, tmp_path, name, trusted):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    server = serve(PoolServer(tls=context))
    source = pool_at(server, ca_file=tmp_path / "ca.pem" if trusted else None)
    if trusted and name == "127.0.0.1":
        assert len(mine(source, accepted=2).of("accepted")) == 2
    else:
        with pytest.raises(SourceError, match="certificate verify failed"):
            mine(source)
        assert SECRET not in json.dumps(server.requests)


@pytest.mark.parametrize(
    "url",
    ["127.0.0.1", "stratum+tcp://a:secret@127.0.0.1", "stratum+tcp://a:secret@[:1", "ftp://a:1"],
)
def test_a_bad_url_is_not_repeated(url):
    with pytest.raises(InputError, match="HOST:PORT") as refusal:
        Pool(url, "worker")
    assert "secret" not in str(refusal.value)


class RefusesLogin(Connection):
    def mining_authorize(self, request):
        self.reply(request, False, [24, "Unknown worker", None])


class OtherPuzzle(Connection):
    def new_job(self):
        self.notify("mining.notify", "1", True, "ff" * 32, "cd" * 32)


class Verus(Connection):
    version = "04000100"


class TooLarge(Connection):
    extras = ("496_15", "ZcashPoW")


class Flux(Connection):
    extras = ("125_4", "ZelProof")


@pytest.mark.parametrize(
    ("connection", "cause"),
    [
        (OtherPuzzle, "cannot be mined: .* not a Zcash header's"),
        (Verus, "cannot be mined: .* Verus"),
        (TooLarge, r"cannot be mined: .* cannot hold \(496,15\)"),
        (Flux, "cannot be mined: .* ZelHash"),
        (RefusesLogin, "Unknown worker"),
    ],
)
def test_a_hopeless_pool_ends_the_miner_with_the_cause(serve, mine, connection, cause):
    source = pool_at(serve(PoolServer(connection)), params=None if connection.extras else SMALL)
    with pytest.raises(SourceError, match=cause) as ending:
        mine(source, timings=replace(FAST, bad_jobs=0.05))
    assert isinstance(ending.value, DeviceMemoryError) == (connection is TooLarge)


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


@pytest.mark.parametrize("options", [(), slow(("--personalization=auto",))])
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


@pytest.mark.parametrize("case", [None, slow("pool_drops_on_extranonce")])
def test_a_pool_that_hangs_up_on_the_extranonce_request_is_not_asked_again(
    serve, mine, request, case
):
    own = type("Own", (Connection,), {})
    server = scripted(request.getfixturevalue("cases"), case) if case else PoolServer(own)
    server.RequestHandlerClass.mining_extranonce_subscribe = lambda self, _: self.hang_up()
    # The case's target is too hard to wait for a share.
    end = (
        {"until": lambda e: e.kind == "job" and server.connections[1:]} if case else {"accepted": 2}
    )
    mine(pool_at(serve(server)), **end)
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


@pytest.mark.slow
def test_aions_pool_ends_the_command_with_status_3(cli, serve, cases):
    outcome = cli(*MINE, serve(scripted(cases, "pool_aion")).url, "--user=me")
    assert (outcome.status, "cannot be mined" in outcome.err) == (3, True)


@pytest.mark.parametrize("fault", [lambda *_: None, lambda self, _: self.hang_up()])
def test_a_pool_that_answers_no_share_gives_way_to_the_next(serve, mine, fault):
    first = serve(PoolServer(type("Mute", (Connection,), {"mining_submit": fault})))
    spare = serve(PoolServer())
    events = mine([pool_at(first, timeout=0.5), pool_at(spare)], accepted=9)
    assert events.of("source", "source")[-1] == spare.url
