"""What ``experiments.search`` does."""

from typing import Any

from shaping.utils.errors import require_extra


def search(arguments: dict[str, Any]) -> int:
    """Do what the command does with these settings, and return its exit status."""
    require_extra("search", "ribs")
    from experiments.search import session

    return session.run(arguments)
