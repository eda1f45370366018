import importlib
import re
import shlex

import pytest

from experiments.cli.command_line import parse
from experiments.runs import run_config
from shaping.runtime.on_host import OnHost
from tests.manual import PAGES, ROOT, blocks
from tests.toys import play_episode

SNIPPETS = [pytest.param(code, id=page.name) for page in PAGES for code in blocks(page, "python")]
COMMANDS = [
    pytest.param(words[2], words[3:], id=f"{page.name}:{words[2]}")
    for page in PAGES
    for block in blocks(page, "console")
    for line in block.replace("\\\n", " ").splitlines()
    if (words := shlex.split(line, comments=True))[:2] == ["python", "-m"]
]
OF_THE_READER = re.compile(
    r"my_pkg|my_rewards|warehouse|reaching|runs/|sweeps/|designs/|\.csv|put-next-v0"
)


@pytest.mark.parametrize("code", SNIPPETS)
def test_each_snippet_runs(code):
    names = {"__name__": "snippet"}
    exec(code, names)
    if "env" in names:
        assert names["env"].shaper.method is not None
    elif "Corridor" in names:
        assert play_episode(OnHost(names["Corridor"]())) == [0] * 50
    else:
        assert "assert " in code, "A snippet that makes no environment must check itself."


@pytest.mark.parametrize(("module", "arguments"), COMMANDS)
def test_each_command_has_the_settings_shown(module, arguments, monkeypatch, tmp_path):
    arguments = parse([a for a in arguments if module != "experiments.compare" or "=" in a])
    command = importlib.import_module(module.replace("paper_figs", "paper_figs.__main__"))
    usage = command.main.usage
    assert {key.partition(".")[0] for key in arguments} <= {*re.findall(r"\b(\w+)[.=]", usage)}
    chosen = {key: value for key, value in arguments.items() if key != "out"}
    if module == "experiments.run" and not OF_THE_READER.search(str(chosen)):
        (tmp_path / "frontier.py").write_text(
            blocks("docs/guides/writing-a-method.md", "python")[0]
        )
        monkeypatch.syspath_prepend(tmp_path)
        run_config.resolve(run_config.compose(chosen))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_source_files_that_a_page_names_exist(page):
    named = re.findall(
        r"`((?:shaping|agents|experiments|paper_figs)/[\w/]+\.py)`", page.read_text("utf-8")
    )
    assert [name for name in named if not (ROOT / name).exists()] == []
