import concurrent.futures
import sqlite3

import pytest

from shaping import ShapingError
from shaping.judges import reports
from shaping.judges.cache import LabelCache


def test_labels_are_keyed_by_model_prompt_and_goal(tmp_path):
    path, caption = tmp_path / "new" / "labels.sqlite", "'); DROP TABLE labels; --"
    LabelCache(path, "m", "p", "g").put({caption: 0.9})
    LabelCache(path, "m", "p", "g").put({caption: 0.1})
    assert LabelCache(path, "m", "p", "g").get([caption, "other"]) == {caption: 0.9}
    for other in [("x", "p", "g"), ("m", "x", "g"), ("m", "p", "x")]:
        assert LabelCache(path, *other).get([caption]) == {}


def test_many_writers_lose_nothing(tmp_path):
    def write(worker):
        cache = LabelCache(tmp_path / "labels.sqlite", "m", "p", "g")
        for i in range(10):
            cache.put({f"{worker}-{i}": 1.0, "shared": 0.5})
            assert cache.get(["shared"]) == {"shared": 0.5}
        return cache

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        cache, *_ = pool.map(write, range(6))
    assert len(cache.get(f"{worker}-{i}" for worker in range(6) for i in range(10))) == 60


def test_a_damaged_cache_is_named_and_left_alone(tmp_path):
    path = tmp_path / "labels.sqlite"
    path.write_text("my notes, not a database")
    with pytest.raises(ShapingError, match="Move it aside"):
        LabelCache(path, "m", "p", "g")
    assert path.read_text() == "my notes, not a database"


def test_a_later_format_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "labels.sqlite").execute("PRAGMA user_version = 99")
    with pytest.raises(ShapingError, match="Upgrade"):
        LabelCache(tmp_path / "labels.sqlite", "m", "p", "g")


def test_a_new_prompt_adopts_only_the_labels_that_still_hold(tmp_path):
    path, old = tmp_path / "labels.sqlite", {"You open it.": 0.9, "You hear it open.": 0.7}
    LabelCache(path, "m", "old", "g").put(old)
    cache = LabelCache(path, "m@commit", "new", "g", old_name="m")
    cache.adopt("m@commit", "old", "g", reports.is_plain)
    assert cache.get(old) == {"You open it.": 0.9}
    assert LabelCache(path, "m", "old", "g").get(old) == old
