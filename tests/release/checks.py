"""Cases from every release's folder, and comparing with what that release did."""

import pytest

from tests.release import stored

each_release = pytest.mark.parametrize("folder", stored.FOLDERS, ids=lambda folder: folder.name)


def each(part, having=""):
    """Run a test for each entry of ``part``, or for those that have the field ``having``."""
    cases = [
        pytest.param(folder, name, case, id=f"{folder.name}-{name}")
        for folder in stored.FOLDERS
        for name, case in stored.expected(folder, part).items()
        if not having or having in case
    ]
    assert cases, f"no release has {part} {having}"
    return pytest.mark.parametrize(("folder", "name", "case"), cases)


def close_to(numbers):
    """Another processor rounds differently, and a few gradient steps magnify that."""
    return pytest.approx(numbers, rel=5e-3, abs=1e-4)


def assert_holds(found, wanted, place="the result"):
    """Check that ``found`` has all of ``wanted``. A later release may report more."""
    if isinstance(wanted, dict):
        for key, value in wanted.items():
            assert key in found, f"{place} lacks {key}"
            assert_holds(found[key], value, f"{place}[{key!r}]")
    elif isinstance(wanted, list):
        assert len(found) == len(wanted), place
        for index, pair in enumerate(zip(found, wanted, strict=True)):
            assert_holds(*pair, f"{place}[{index}]")
    else:
        assert found == (close_to(wanted) if isinstance(wanted, float) else wanted), place
