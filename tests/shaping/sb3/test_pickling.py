"""Models that read missions. The release's own replay buffer is loaded in tests/release."""

import io
import pickle
import sys

import cloudpickle
import jax
import pytest
import torch
from stable_baselines3 import A2C

from envs import catalog
from shaping.core import words
from shaping.sb3 import instructed_policy, pickling
from shaping.utils.spaces import leaves


@pytest.fixture(scope="module")
def envs():
    return catalog.make_vec("BabyAI-GoToRedBallGrey-v0", 1, compiled=False)


def test_the_extractors_arguments_name_no_class_of_ours(envs):
    assert b"shaping" not in pickle.dumps(instructed_policy(envs)["features_extractor_kwargs"])


@pytest.mark.parametrize("name", ["shaping.llm.captions:Caption", "shaping.guards.base:Earlier"])
def test_the_named_tuples_of_old_buffers_are_found(name):
    reference = b"c%s\n." % name.replace(":", "\n").encode()
    assert issubclass(pickling.Unpickler(io.BytesIO(reference)).load(), tuple)


def test_a_model_that_names_the_old_module_of_words_loads(envs, tmp_path, monkeypatch):
    arguments = {"parts": jax.tree.leaves(leaves(envs.encoding.space))}
    kwargs = instructed_policy(envs) | {"features_extractor_kwargs": arguments}
    model = A2C("MlpPolicy", envs, policy_kwargs=kwargs)
    with monkeypatch.context() as release:
        release.setitem(sys.modules, "shaping.language.words", words)
        release.setattr(words.Words, "__module__", "shaping.language.words")
        assert b"shaping.language.words" in cloudpickle.dumps(kwargs)
        model.save(tmp_path / "model")
    loaded, obs = A2C.load(tmp_path / "model"), torch.tensor(envs.reset())
    assert loaded.policy.predict_values(obs) == model.policy.predict_values(obs)
