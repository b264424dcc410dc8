import platformdirs
import pytest

from equihash.system import storage

from ..support import posix


@posix
def test_a_user_without_a_home_gets_ordinary_errors(monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("could not determine the home directory")

    monkeypatch.setattr(platformdirs, "user_state_path", refuse)
    assert not storage.is_writable(storage.state_folder())
    with pytest.raises(OSError, match="no home folder"):
        storage.write_whole(storage.state_folder() / "block", b"")
