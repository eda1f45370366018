import jax
import numpy as np
import pytest
import torch

import shaping
from envs import catalog
from shaping.nn.text_encoders import MissionEncoder
from shaping.sb3 import instructed_policy


def test_the_extractor_computes_what_our_encoder_does():
    envs = catalog.make_vec("BabyAI-PutNextLocalS5N3-v0", 4, compiled=False)
    flat, kwargs = envs.reset(), instructed_policy(envs)
    obs = envs.encoding.encode([obs for obs, _ in envs.raw_starts.values()])
    ours, params = MissionEncoder(envs.encoding.space).init_with_output(jax.random.key(0), obs)
    extractor = kwargs["features_extractor_class"](
        envs.observation_space, **kwargs["features_extractor_kwargs"]
    )
    dense, sentence = params["params"]["Dense_0"], params["params"]["Sentence_0"]
    weights = sentence | {"kernels.1": dense["kernel"], "biases.1": dense["bias"]}
    extractor.load_state_dict({name: torch.tensor(np.array(x)) for name, x in weights.items()})
    theirs = extractor(torch.tensor(flat)).detach().numpy()
    assert theirs.shape[1] == extractor.features_dim
    np.testing.assert_allclose(np.roll(theirs, 32, axis=1), ours, atol=1e-5)  # the mission first


def test_word_order_changes_what_is_seen():
    task = catalog.find("BabyAI-PutNextLocalS5N3-v0")
    with task.make() as env:
        obs, encoding = env.reset(seed=0)[0], task.encoding(env.observation_space)
    texts = "put the red key next to the blue box", "put the blue box next to the red key"
    both = encoding.encode([obs | {"mission": text} for text in texts])
    seen, _ = MissionEncoder(encoding.space).init_with_output(jax.random.key(0), both)
    assert np.abs(seen[0] - seen[1])[32:].max() > 0.1


def test_any_task_with_a_mission_can_list_its_words():
    task = catalog.find(
        "MiniGrid-Fetch-5x5-N2-v0", mission_words=["Red key", "a"], mission_length=4
    )
    with task.make() as env:
        obs, encoding = env.reset(seed=0)[0], task.encoding(env.observation_space)
    with pytest.warns(UserWarning, match="'fetch' is unknown"):
        words = encoding.encode([obs | {"mission": "fetch a red"}])["mission"]
    assert words.tolist() == [[1, 4, 2, 0]]
    with pytest.raises(shaping.ShapingError, match="has no 'mission'"):
        catalog.make_vec("CartPole-v1", 1, mission_words=["a"])
    with pytest.raises(shaping.ShapingError, match="no mission"):
        instructed_policy(catalog.make_vec("CartPole-v1", 1))
