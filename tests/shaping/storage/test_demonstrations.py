import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium import spaces

import shaping
from shaping.core.words import MISSION
from shaping.methods.instructions import preprocessing
from shaping.storage import archives, demonstrations
from shaping.storage.demonstrations import RecordedEpisode
from shaping.utils.files import cache_folder
from tests.manual import blocks
from tests.shaping.wrappers.test_spaces import OBSERVATIONS
from tests.toys import Script

ACTIONS = spaces.Discrete(2)


def clips(count=12, text=lambda i: ("left", "right")[i % 2]):
    return [
        RecordedEpisode(text(i), i, [[0], [1], [2]], [i % 2] * 2, [0, 1], True)
        for i in range(count)
    ]


def written(path, episodes):
    demonstrations.write(path, Script.observation_space, ACTIONS, episodes, {})
    return path


@pytest.mark.parametrize("kind", OBSERVATIONS)
def test_every_space_is_read_as_it_was_written_and_seen_alike_live(kind, tmp_path):
    space = OBSERVATIONS[kind]
    space.seed(0)
    seen = [space.sample() for _ in range(4)]
    episode = RecordedEpisode("Gå, «vite» 走", 3, seen, [1, 0, 1], [0, 0.5, 0.25], False)
    demonstrations.write(tmp_path / "a", space, ACTIONS, [episode] * 2, {})
    shown = demonstrations.read(tmp_path / "a")
    assert shown.instructions == [episode.instruction] * 2
    assert (shown.action.tolist(), shown.returns.tolist()) == ([1, 0, 1] * 2, [0.75] * 2)
    parts = preprocessing.measure(shown.space, shown.next_obs)
    for part, stored, live in zip(
        parts,
        preprocessing.preprocess(parts, shown.next_obs, batch=1),
        preprocessing.preprocess(parts, seen[2]),
        strict=True,
    ):
        assert np.array_equal(stored[4], live)
        assert live.reshape(part.space.shape) in part.space


@pytest.mark.filterwarnings("ignore:`.*` is set to None", "ignore:Installed minari")
def test_a_dataset_from_minaris_own_collector_is_read(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    base = gym.make("minigrid:BabyAI-GoToObjS4-v0")
    space = spaces.Dict(
        {**base.observation_space, MISSION: spaces.Text(99, charset=map(chr, range(128)))}
    )
    env, missions = minari.DataCollector(base, observation_space=space), []
    for seed in range(3):
        missions.append(env.reset(seed=seed)[0][MISSION])
        while not any(env.step(0)[2:4]):
            pass
    env.create_dataset("clips-v0", description="Turning on the spot.")
    assert demonstrations.read(tmp_path / "clips-v0").instructions == missions
    described = ["Turn left.", "Spin round.", "Stay there."]
    exec(
        *blocks("docs/guides/demonstrations.md", "py"),
        {"minari": minari, "descriptions": described},
    )
    assert demonstrations.read(tmp_path / "clips-v0").instructions == described


def test_a_wide_symbolic_view_is_no_image_and_a_scaled_one_is_refused():
    views = np.full((2, 9, 9, 3), 6, np.uint8)
    parts = preprocessing.measure(spaces.Box(0, 255, (9, 9, 3), np.uint8), views)
    assert parts[0].kind == "symbols"
    with pytest.raises(shaping.ShapingError, match="holds symbols"):
        preprocessing.preprocess(parts, views[0] / 255)


def test_learn_keeps_no_observations_and_the_others_need_every_one(tmp_path):
    path = written(tmp_path / "a", [clip._replace(observations=[[0], [1]]) for clip in clips()])
    assert demonstrations.read(path, with_observations=False).next_obs == ()
    with pytest.raises(shaping.ShapingError, match="lacks an observation"):
        demonstrations.read(path)


def test_minari_opens_our_datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    written(tmp_path / "ours-v0", clips(3))
    episode = minari.load_dataset("ours-v0")[1]
    assert (episode.actions.tolist(), episode.terminations.tolist()) == ([1, 1], [False, True])


def test_an_interrupted_collection_leaves_nothing(tmp_path):
    def interrupted():
        yield from clips()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        written(tmp_path / "a", interrupted())
    assert not list(tmp_path.iterdir())


def test_a_model_is_pretrained_once_unless_its_cache_is_torn_or_its_data_change(tmp_path, capsys):
    def trains(path):
        shaping.make("learn", demonstrations=path, updates=2).loaded()
        return "pretrain" in capsys.readouterr().err

    path = written(tmp_path / "a", clips())
    assert [trains(path), trains(path)] == [True, False]
    (file,) = cache_folder().glob("models/*.npz")
    file.write_bytes(file.read_bytes()[:-100])
    assert [trains(path), trains(written(tmp_path / "b", clips(13)))] == [True, True]


def test_bad_datasets_and_models_are_named(tmp_path):
    def refused(message, **settings):
        with pytest.raises(shaping.ShapingError, match=message):
            shaping.make("learn", **settings).loaded()

    refused("holds no Minari dataset", demonstrations=tmp_path)
    refused("at least 10 episodes", demonstrations=written(tmp_path / "few", clips(4)))
    refused(
        "1 distinct", demonstrations=written(tmp_path / "one", clips(text=lambda i: "Go" + "!" * i))
    )
    refused(
        "0 episodes with an", demonstrations=written(tmp_path / "mute", clips(text=lambda i: ""))
    )
    for i, actions in enumerate([[1, 2], [0, -1], [0.5, 1], [[0, 1], [1, 0]]]):
        wrong = [clip._replace(actions=actions) for clip in clips()]
        refused("Episode 0 .* from 0 to 1", demonstrations=written(tmp_path / f"a{i}", wrong))
    unpaid = [clip._replace(rewards=[0, np.nan]) for clip in clips()]
    refused("NaN or infinite reward", demonstrations=written(tmp_path / "nan", unpaid))
    refused("no episodes", demonstrations=written(tmp_path / "none", []))
    data = written(tmp_path / "cut", clips()) / "data" / "main_data.hdf5"
    data.write_bytes(data.read_bytes()[:5000])
    refused("Cannot read the dataset", demonstrations=tmp_path / "cut")
    refused("There is no .*learn.npz", model=tmp_path)
    archives.save(tmp_path / "other.npz", {}, {})
    refused("is not a pretrained model", model=tmp_path / "other.npz")
    archives.save(tmp_path / "later.npz", {}, {"model": {"format": 2}})
    refused("Upgrade", model=tmp_path / "later.npz")
