import pytest

from equihash import InputError
from equihash.mining import Pool
from equihash.remote.address import parse_url, split_urls

from .pool import PoolServer
from .test_command import MINE

SCHEMES = ("stratum+tcp", "stratum+ssl", "http")


def parsed(text):
    found = (parse_url(url, SCHEMES) for url in split_urls(text))
    return [(str(address), user, password) for address, user, password in found]


def test_logins_that_people_pasted(cases):
    found = [parsed(url)[0] for url in (cases / "urls_with_slash.txt").read_text().split()]
    assert found == [
        ("stratum+tcp://127.0.0.1:3333", "t1Wallet/rig1/me@example.org", None),
        *(
            ("http://127.0.0.1:8232", "rpcuser", word)
            for word in ("ab/cd+e=", "/cd+e=", "12/cd+e=")
        ),
    ]


@pytest.mark.parametrize(
    "password", ["a/b", "1/b", "a#b?c", "[a", "c=ZEC,mc=YEC", "a@b", "x://y", ""]
)
@pytest.mark.parametrize("scheme", ["", "tcp://"])
def test_no_part_of_a_password_becomes_the_host(scheme, password):
    assert parsed(f"{scheme}me:{password}@a:1") == [("stratum+tcp://a:1", "me", password)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("u:p,q@a:1,v:r@b:2", [("stratum+tcp://a:1", "u", "p,q"), ("stratum+tcp://b:2", "v", "r")]),
        ("ssl://a:1, b:2,", [("stratum+ssl://a:1", None, None), ("stratum+ssl://b:2", None, None)]),
        ("a:1,ssl://v@b:2", [("stratum+tcp://a:1", None, None), ("stratum+ssl://b:2", "v", None)]),
        (
            "http://u:p@a,tcp://[::1]:2",
            [("http://a:80", "u", "p"), ("stratum+tcp://[::1]:2", None, None)],
        ),
        ("u:12%2Cx@a:1", [("stratum+tcp://a:1", "u", "12,x")]),
    ],
)
def test_urls_joined_by_commas(text, expected):
    assert parsed(text) == expected


@pytest.mark.parametrize("text", ["u:12,secret@a:1", "u:secret@a:1,v:other@b:2"])
def test_a_comma_is_never_guessed_at(text):
    with pytest.raises(InputError, match="comma") as refusal:
        Pool(text)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("between", [",", ":1x,", ":1 ", ":1;", ":1|", ":1/"])
def test_a_mistyped_list_sends_no_password_to_the_next_pool(between):
    with pytest.raises(InputError, match="another URL"):
        Pool(f"u:secret@a{between}v:other@b:2")


def test_each_pool_gets_its_own_password(cli, serve):
    first, second = serve(PoolServer()), serve(PoolServer())
    first.is_down = True
    urls = f"a/rig:one@127.0.0.1:{first.port},b:two@127.0.0.1:{second.port}"
    assert cli(*MINE, urls, "--shares=1").status == 0
    assert second.requests[1]["params"] == ["b", "two"]
