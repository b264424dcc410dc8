"""A chain's file: what it means, what is refused, and where it is taken."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import equihash
from equihash import Chain, Header, HeaderChain, InputError, Params
from equihash.chain.chain import listed
from equihash.cli import app
from equihash.cli.logins import tables_of

from .support import FILE, lines, loaded, mined

FIRST, LATER = Params(48, 5, b"MyChain1"), Params(32, 3, b"MyChain1")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_later_era_keeps_what_it_does_not_state():
    chain = loaded(FILE + "[[era]]\nfrom = 30\ndifficulty = { spacing = 90 }\nmost_ahead = 5")
    assert [Params.for_chain(chain, height) for height in (19, 20, None)] == [FIRST, LATER, LATER]
    rule = chain.era_at(30).difficulty
    assert (rule.name, rule.spacing, rule.window, rule.divisor) == ("lwma", 90, 5, 90 * 15 * 5)
    assert [chain.era_at(height).most_ahead for height in (29, 30)] == [7200, 5]


def test_an_era_does_not_inherit_when_it_began():
    chain = loaded(FILE + "[[era]]\nfrom = 30\nbegan = [5, 6]\n[[era]]\nfrom = 40\nmost_ahead = 5")
    assert [chain.era_at(height).began for height in (30, 40)] == [(5, 6), None]


def test_a_bom_and_crlf_change_nothing():
    assert loaded("\ufeff" + FILE.replace("\n", "\r\n")) == loaded()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format = 1", "format = 2\nnew = 1", "format 2 is of a later release"),
        ("format = 1", "", "the key format is missing"),
        ("format = 1", "format = true", "format: it must be 1,"),
        ("format = 1", "format = ", r"it is not TOML: .*line 1"),
        ("format = 1", "a." * 1000 + "a = 1", "line 1 has over 2,000 characters"),
        ("format = 1", "a = " + "[\n" * 9999, "it is not TOML"),
        ("format = 1", "#\n" * 40_000, "a chain's file has at most 64 KiB"),
        ("name", "nmae", "unknown key 'nmae'; did you mean name"),
        ('"mychain"', '"a\\u001b"', "name: it must be"),
        ('"mychain"', '"a"\ngenesis = "00"', "genesis: it must be 64 hex .* Leave this line out"),
        ('"mychain"', '"a"\nlast_height = 19', "last_height: it is before"),
        ("limit", "limt", "era 1: unknown key 'limt'; did you mean limit"),
        ("params = [48, 5]", "", "era 1: the key params is missing"),
        ("[32, 3]", "[33, 3]", r"era 2: params: invalid parameters \(33,3\)"),
        ("[32, 3]", '"32,3"', "era 2: params: it must be a list of two"),
        ('"MyChain1"', '"Mine"', "era 1: personalization: .* exactly 8"),
        ("from = 20", "from = 0", "era 2: from: it must be above 0"),
        ("from = 20", "from = 2.5", "era 2: from: it must be a whole number"),
        ("from = 20", "", "era 2: the key from is missing"),
        ('"200f0f0f"', "0x200f0f0f", "era 1: limit: it must be 8 hex digits.* in quotes"),
        ('"200f0f0f"', '"20800001"', "era 1: limit: .* negative"),
        ('"200f0f0f"', f'"{0:064}"', "era 1: limit: .* zero"),
        ('"200f0f0f"', "false", "era 1: difficulty: a rule needs the era to have a limit"),
        ('"lwma"', '"LWMA1"', "era 2: difficulty: rule: it must be one of digishield, lwma"),
        ('"lwma"', "[]", "era 2: difficulty: rule: it must be one of"),
        ('rule = "digishield", ', "", "era 1: difficulty: rule: it must be one of"),
        ("window = 5", "windw = 5", "era 2: difficulty: unknown key 'windw'; did you mean window"),
        ("window = 5", "window = 5, damping = 4", "era 2: difficulty: unknown key 'damping'"),
        (", window = 5", "", "era 2: difficulty: the key window is missing"),
        ("window = 5", "window = 0", "era 2: difficulty: window: it must be a whole number from 1"),
        ("damping = 4", "damping = 0", "era 1: difficulty: damping: "),
        ("[84, 132]", "[132, 84]", "era 1: difficulty: bounds: it must be percentages"),
        ('"lwma", spacing = 60, window = 5', '"fixed", bits = "207fffff"', "era 2: .* the limit"),
        (
            "= 20",
            '= 20\nafter_gap = [{ over = 9, bits = "207fffff" }]',
            "era 2: after_gap: .*limit",
        ),
        ("= 20", "= 20\nafter_gap = [{ over = 9 }]", "era 2: after_gap: the key bits is missing"),
        ("= 20", "= 20\nmedian_of = false\nmost_after_median = 9", "era 2: .* needs median_of"),
        ("= 20", "= 20\nleast_gap = 10\nmost_after_median = 9", "era 2: least_gap: it is above"),
        ("= 20", "= 20\nversions = [5, 4]", "era 2: versions: .* the lower number first"),
        (FILE[FILE.index("[[") :], "[era]\nfrom = 0", r"era: .* \[\[era\]\]"),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_is_refused_with_its_place(old, new, cause):
    with pytest.raises(InputError, match=f"^mychain.toml: {cause}"):
        loaded(FILE.replace(old, new))


def test_what_cannot_be_read_is_refused():
    with pytest.raises(InputError, match="it is not text in UTF-8"):
        loaded(FILE.encode("utf-16"))
    with pytest.raises(InputError, match=r"^other\.toml: No such file"):
        Chain.load("other.toml")
    with pytest.raises(TypeError, match="by its path"):
        Chain.load(0)


def test_each_listed_chain_is_printed_as_a_file_that_loads_to_it(cli):
    for chain in listed():
        assert loaded(cli("chains", chain.name).out) == chain == Chain.named(chain.name)


def test_naming_a_chain_loads_no_other():
    code = (
        "import equihash; from equihash.chain.chain import _listed; "
        "equihash.Params.for_chain('BTG testnet'); print(_listed.cache_info().currsize)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "1"


def test_a_fingerprint_follows_the_meaning_up_to_its_height():
    first = loaded().fingerprint(19)
    assert (
        first == "b44323fcca196d77858b35c442ad73e8ced63e868192e7b74526339fe28918c4"
    )  # states hold it
    for old, new in [
        ('"mychain"', '"other"'),
        ('"200f0f0f"', f'"{"0f" * 32}"'),
        (", damping = 4", ""),
        ("from = 0", "from = 0\nmedian_of = 11\nbegan = [1, 2]"),
        ("from = 20", "from = 9\n[[era]]\nfrom = 20"),
        ("window = 5", "window = 6"),
    ]:
        assert loaded(FILE.replace(old, new)).fingerprint(19) == first, new
    for old, new in [
        ('"mychain"', f'"mychain"\ngenesis = "{"ab" * 32}"'),
        ("MyChain1", "MyChain2"),
        ("damping = 4", "damping = 5"),
        ("from = 0", "from = 0\nleast_gap = 1"),
        ("from = 20", "from = 19"),
    ]:
        assert loaded(FILE.replace(old, new)).fingerprint(19) != first, new


def test_a_files_chain_is_mined_and_checked_through_both_rules(cli):
    chain = loaded()
    headers = mined(chain, 30)
    assert len({header.bits for header in headers[20:]}) == 10
    assert equihash.check(headers, chain, linked=True)
    outcome = cli("verify", "a", "--linked", "--chain=mychain.toml", a=lines(headers))
    assert (outcome.status, "difficulty: checked on 30\n" in outcome.err) == (0, True)
    other = loaded(FILE.replace("spacing = 60", "spacing = 61"))
    findings = equihash.check(headers, other, linked=True).findings
    assert (all(findings[:20]), findings[20].failures[0][:10]) == (True, "difficulty")


def test_a_pickled_header_chain_needs_no_file():
    chain = loaded()
    *earlier, last = mined(chain, 22)
    followed = HeaderChain(chain)
    assert not any(map(followed.append, earlier))
    Path("mychain.toml").unlink()
    opened = pickle.loads(pickle.dumps(followed))
    assert (opened.append(last), opened.checked["difficulty"]) == ([], 22)


def test_genesis_takes_a_files_first_era_and_solve_its_last(cli):
    loaded()
    common = ("--chain=mychain.toml", "--device=cpu", "--json")
    (line,) = cli("genesis", "--text=a", "--time=1", *common).lines
    header = Header.from_hex(line["header"])
    assert (bool(header.verify(FIRST)), header.bits) == (True, 0x200F0F0F)
    assert cli("solve", header.data.hex(), *common).lines[0]["n"] == 32
    assert "give --bits" in cli("genesis", "--text=a", "--time=1").err


def test_a_configurations_chain_is_relative_to_its_folder():
    path = Path("rig/rig.toml")
    path.parent.mkdir()
    path.write_text(
        'chain = "a.toml"\nurls = [{ url = "u", chain = "b.toml" }, { url = "v", chain = "zec" }]'
    )
    mine = typer.main.get_command(app).commands["mine"]
    context = mine.make_context("mine", ["--config", str(path)])
    own = [table["chain"] for table in tables_of(context)]
    assert [context.params["chain"], *own] == [
        str(Path("rig/a.toml")),
        str(Path("rig/b.toml")),
        "zec",
    ]
