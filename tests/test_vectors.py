import sys

import pytest

from equihash import Reason

from .support import ROOT, packaged, run


@pytest.mark.slow
def test_the_generator_gives_the_packaged_files(tmp_path):
    run(sys.executable, ROOT / "vectors/generate.py", tmp_path)
    for name in ("complete_sets.jsonl", "single_faults.jsonl"):
        assert (tmp_path / name).read_text() == (ROOT / "vectors" / name).read_text()


def test_each_rule_is_broken_alone():
    broken = {tuple(record["all_reasons"]) for record in packaged("single_faults")}
    assert broken == {(reason,) for reason in Reason}
