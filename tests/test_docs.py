import re
from pathlib import Path

import pytest

from shaping.on_host import OnHost
from tests.toys import play_episode

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPETS = [
    pytest.param(code, id=page.name)
    for page in PAGES
    for code in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
]


@pytest.mark.parametrize("code", SNIPPETS)
def test_each_snippet_runs(code):
    names = {"__name__": "snippet"}
    exec(code, names)
    if "env" in names:
        assert names["env"].shaper.method is not None
    elif "reward" not in names:  # that snippet checks itself
        assert play_episode(OnHost(names["Corridor"]())) == [0] * 50


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()
