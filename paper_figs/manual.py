"""The manual's generated tables. Each follows a line such as ``<!-- table: bonuses.harm -->``."""

import re
from collections.abc import Mapping
from pathlib import Path

from shaping.utils.files import write_text

DOCS = Path(__file__).parents[1] / "docs"
MARKED = re.compile(r"^(<!-- table: (\S+) -->\n)((?:\|.*\n)*)", re.MULTILINE)


def exists() -> bool:
    """An installed package has none."""
    return (DOCS.parent / "mkdocs.yml").exists()


def update(tables: Mapping[str, str]) -> None:
    def renewed(old: re.Match[str]) -> str:
        return f"{old[1]}{tables[old[2]]}\n" if old[2] in tables else old[0]

    for page in DOCS.rglob("*.md"):
        if (new := MARKED.sub(renewed, text := page.read_text("utf-8"))) != text:
            write_text(page, new)
