"""A caption whose score takes no waiting earns its bonus in the rollout that first shows it."""

import contextlib

import pytest

import shaping
from agents.jax_common.env_pool import EnvFactory
from agents.jax_ppo.host_agent import HostPPO
from agents.jax_ppo.settings import PPOSettings
from shaping.judges.judge import FunctionJudge
from shaping.utils.spaces import default_encoding
from tests.toys import Script

SETTINGS = PPOSettings(num_envs=1, rollout_steps=4, minibatch_size=4, epochs=1, hidden=(4,))


@pytest.mark.parametrize(("synchronous", "bonus", "unlabelled"), [(False, 0.1, 0.5), (True, 0, 1)])
def test_a_known_caption_earns_at_first_sight(monkeypatch, synchronous, bonus, unlabelled):
    def recall(self, goal, captions):
        return {caption: 1.0 for caption in captions if caption == "known"}

    monkeypatch.setattr(FunctionJudge, "recall", recall)
    oni = shaping.make("oni", goal="Dig.", judge=lambda goal, caption: 1, synchronous=synchronous)
    shaper = shaping.combine(oni=oni.replace(weight=0.4))
    factory = EnvFactory(
        lambda: Script((["", "known", "", "new", ""], "terminated")), default_encoding
    )
    with contextlib.closing(HostPPO(SETTINGS, factory, shaper)) as agent:
        (row,) = agent.iterate(4)
    assert row["reward/oni"] == pytest.approx(bonus)
    assert row["shaping/oni/unlabelled_share"] == unlabelled
