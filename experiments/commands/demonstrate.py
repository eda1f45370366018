"""What ``experiments.demonstrate`` does."""

import dataclasses
from typing import Any

from experiments.cli import jax_setup
from experiments.runs import directories
from experiments.trainer import demonstrations
from experiments.trainer.players import player_of
from shaping.utils.settings import build


def demonstrate(arguments: dict[str, Any]) -> int:
    jax_setup.configure()
    _, task, policy, own = player_of(arguments, "its expert")
    settings = build(demonstrations.Settings, own, also=["env", "run"])
    settings = dataclasses.replace(settings, out=directories.new_file(settings.out))
    count = demonstrations.collect(task, policy, settings)
    print(f"Saved {count:,} episodes in {settings.out}")
    return 0
