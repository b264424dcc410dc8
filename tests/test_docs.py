"""The examples in the docs give what they show, and the links lead somewhere."""

import doctest
import functools
import operator
import os
import re
import shutil
import sysconfig

import pytest

import equihash

from .support import ROOT, posix, run, slow

PAGES = [
    path.relative_to(ROOT).as_posix()
    for pattern in ("*.md", "docs/*.md", "js/*.md")
    for path in sorted(ROOT.glob(pattern))
]
# Their examples start many processes, solve at full size many times, or compile kernels.
SLOW_PAGES = ["docs/api.md", "docs/chains.md", "docs/cli.md", "docs/grind.md", "docs/vectors.md"]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL))


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return [slow(page) if page in SLOW_PAGES else page for page in pages]


@pytest.fixture
def page(request, tmp_path):
    """With what its examples need."""
    if request.param == "docs/grind.md":
        request.getfixturevalue("opencl")
    if request.param == "docs/follow.md":
        headers = request.getfixturevalue("cases") / "mainnet_3000000.hex"
        shutil.copy(headers, tmp_path / "headers.hex")
    return request.param


@posix
@pytest.mark.parametrize("page", pages_with("console"), indirect=True)
def test_commands(page, tmp_path):
    path = {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    # A block that starts with a file's name, as a comment, is that file.
    for text, name in re.findall(r"```\w+\n(# (\w+\.\w+)\n.*?)```", text_of(page), re.DOTALL):
        (tmp_path / name).write_text(text)
    for example in re.split(r"^\$ ", blocks(page, "console"), flags=re.MULTILINE)[1:]:
        command, _, shown = example.replace("\\\n", "").partition("\n")
        output = run("sh", "-c", f"exec 2>&1; {command}", cwd=tmp_path, env=path).stdout
        output = re.sub(r"Compiling kernels .*\n", "", output)  # said only on a cold cache
        output = re.sub(r" +\n", "\n", output)  # a table's last column is padded
        assert doctest.OutputChecker().check_output(shown, output, doctest.ELLIPSIS), output


@pytest.mark.parametrize("page", pages_with("pycon"), indirect=True)
def test_python(page):
    examples = doctest.DocTestParser().get_doctest(blocks(page, "pycon"), {}, page, page, 0)
    outcome = doctest.DocTestRunner().run(examples)
    assert outcome.attempted > outcome.failed == 0


def test_the_designs_tree_is_a_real_solution():
    params, picture = equihash.Params(32, 3), blocks("docs/design.md", "text").splitlines()[1:9]
    indices = tuple(int(line.split()[0]) for line in picture)
    assert indices in [each.indices for each in equihash.reference.solve(b"example", params)]
    strings = [equihash.reference.string(b"example", index, params) for index in indices]
    for row, line in enumerate(picture):
        subtrees = (strings[row : row + size] for size in (1, 2, 4, 8) if row % size == 0)
        shown = [int(text.replace(" ", ""), 16) for text in re.findall(r"\w\w(?: \w\w){3}", line)]
        assert shown == [functools.reduce(operator.xor, subtree) for subtree in subtrees]


def test_links():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text_of(page)):
            target = (ROOT / page).parent / file if file else ROOT / page
            assert target.exists(), (page, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
                assert anchor in [title.lower().replace(" ", "-") for title in headings], page
