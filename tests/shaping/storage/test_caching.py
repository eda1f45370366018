import errno
import os

import numpy as np
import pytest

from shaping.storage import caching


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS])
def test_a_cache_works_where_the_file_system_has_no_locks(monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    def make():
        held.append([file.suffix for file in folder.glob("*.lease")])
        return {"x": np.arange(3)}, {}

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    folder, held = caching.path_of("things", "a", 1).parent, []
    for _ in range(2):
        assert caching.archive("things", "a", 1, make).arrays["x"].tolist() == [0, 1, 2]
    assert held == [[".lease"]]
    assert not list(folder.glob("*.lease"))
