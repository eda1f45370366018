"""By default Flax names a submodule after its class. No stored path may depend on ours."""

import flax.linen as nn
import jax
import numpy as np
import pytest
from gymnasium import spaces

from shaping.methods.instructions.learn import RelatednessNetwork
from shaping.methods.instructions.preprocessing import InputSpec
from shaping.methods.instructions.trajectories import Frames
from shaping.nn.encoders import Encoder
from shaping.nn.networks import InverseModel
from shaping.nn.text_encoders import MissionEncoder
from shaping.utils.spaces import zeros
from tests.release import stored
from tests.release.checks import each_release

IMAGE, FRAMES = spaces.Box(0, 255, (8, 8), np.uint8), spaces.Box(0, 255, (2, 8, 8, 3), np.uint8)
PIXELS = spaces.Tuple([IMAGE, FRAMES] * 2)
ACTIONS = spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1)])
INSTRUCTED = spaces.Dict(mission=spaces.MultiDiscrete([5]), a=IMAGE, b=IMAGE)
VECTOR, WORDS = np.zeros((1, 2)), np.zeros((1, 3), int)


@pytest.fixture(autouse=True)
def renamed_classes():
    pending, names = [nn.Module], {}
    while pending:
        pending += (cls := pending.pop()).__subclasses__()
        if cls.__module__.startswith(("shaping.", "agents.")) and cls not in names:
            names[cls], cls.__name__ = cls.__name__, "Renamed"
    yield
    for cls, name in names.items():
        cls.__name__ = name


@each_release
def test_the_networks_of_the_methods_keep_their_paths(fetch, folder):
    fetch("models")
    for name, case in stored.expected(folder, "layouts").items():
        if any(path.endswith("/kernel") for path in case["arrays"]):
            layout = stored.layout(*stored.blank(case))
            assert case["arrays"].keys() <= layout["arrays"].keys(), name


@pytest.mark.parametrize(
    ("network", "inputs", "names"),
    [
        (
            Encoder(PIXELS),
            [zeros(PIXELS, 1)],
            "FramesEncoder_0 FramesEncoder_1 ImageEncoder_0 ImageEncoder_1",
        ),
        (InverseModel(ACTIONS, ()), [VECTOR, VECTOR, zeros(ACTIONS, 1)], "MLP_0 MLP_1"),
        (MissionEncoder(INSTRUCTED), [zeros(INSTRUCTED, 1)], "Encoder_0 Encoder_1 Sentence_0"),
        (Frames([InputSpec([], [8, 8], "pixels")] * 2), [[zeros(IMAGE, 1, 1)] * 2], "Encoder_1"),
        (RelatednessNetwork(5), [VECTOR, WORDS], "Sentence_0"),
    ],
)
def test_submodules_are_numbered_as_flax_numbered_them(network, inputs, names):
    params = jax.eval_shape(network.init, jax.random.key(0), *inputs)["params"]
    assert set(names.split()) <= params.keys()
    assert "Renamed" not in str(params)
