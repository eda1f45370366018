import re
from pathlib import Path

import pytest

from shaping.jax_env import OnHost

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPETS = [
    pytest.param(code, id=page.name)
    for page in PAGES
    for code in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
]


@pytest.mark.parametrize("code", SNIPPETS)
def test_each_snippet_makes_an_environment_that_steps(code):
    names = {"__name__": "snippet"}
    exec(code, names)
    env = names.get("env") or OnHost(names["Corridor"]())
    env.reset(seed=0)
    assert env.step(env.action_space.sample())[0] in env.observation_space


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()
