import os
import shutil
import sys
from pathlib import Path

import pytest

from ..mining.conftest import serve  # noqa: F401

# No single code page of Windows has all these letters. On Linux the last one is a byte of Latin-1,
# so the name is not even UTF-8.
FOLDER = "a rig's Файлы 矿机 caf" + ("é" if sys.platform == "win32" else os.fsdecode(b"\xe9"))


@pytest.fixture(scope="session")
def unpack(tmp_path_factory):
    """Gives the folder of the archive that a pattern names."""
    if "EQUIHASH_DOWNLOADS" not in os.environ:
        pytest.skip("EQUIHASH_DOWNLOADS names no folder that release/build wrote to")

    def unpacked(pattern):
        (archive,) = Path(os.environ["EQUIHASH_DOWNLOADS"]).glob(pattern)
        assert archive.stat().st_size < 60_000_000
        shutil.unpack_archive(archive, folder := tmp_path_factory.mktemp("rig") / FOLDER)
        assert [path.name for path in folder.iterdir()] == ["equihash"]
        return folder / "equihash"

    return unpacked
