import dataclasses
import pkgutil
import subprocess
import sys

import pytest

from experiments import run
from experiments.cli.console import COMMANDS
from experiments.runs import run_config

MODULES = [*(f"experiments.{name}" for name in COMMANDS), "paper_figs"]


def test_help_and_a_typo_wait_for_no_heavy_import():
    code = f"""
import contextlib, runpy, sys
sys.argv[1:] = ["--help"]
for module in {MODULES}:
    with contextlib.suppress(SystemExit):
        runpy.run_module(module, run_name="__main__")
from experiments.run import main
assert main(["env=DoorKey", "stps=3"]) == 1
print({{"jax", "numpy", "hydra", "pydantic"}} & set(sys.modules))
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert all(f"python -m {module}" in printed for module in MODULES)
    assert "  throughput suites=[...]\n      Training speeds" in printed
    assert printed.endswith("set()\n")


SETTINGS = {
    "audit": "shaping.auditing:AuditSettings",
    "demonstrate": "experiments.trainer.demonstrations:Settings",
    "design": "experiments.design.loops:Settings",
    "run": "experiments.runs.run_config:RunSettings",
    "search": "experiments.search.plan:SearchSettings",
}


@pytest.mark.parametrize("name", COMMANDS)
def test_the_usage_names_every_setting_so_that_none_is_taken_for_a_typo(name):
    command = pkgutil.resolve_name(f"experiments.{name}:main")
    own = sys.modules[pkgutil.resolve_name(command.function).__module__]
    settings = pkgutil.resolve_name(SETTINGS[name]) if name in SETTINGS else own.Settings
    fixed = {command.paths, "gamma"}  # the audit takes it from agent.gamma
    assert {field.name for field in dataclasses.fields(settings)} - fixed <= command.names


def test_a_typo_is_named_with_the_nearest_setting(capsys):
    assert {*run_config.KEYS} <= run.main.names
    assert run.main(["env=DoorKey", "Shapng.weight=1"]) == 1
    assert "'Shapng'. Did you mean 'shaping'?" in capsys.readouterr().err
