import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import shaping
from agents.jax_ppo.compiled_agent import CompiledPPO
from agents.jax_ppo.settings import PPOSettings
from shaping.core.words import Vocabulary, split
from shaping.methods.instructions import answering, eager, fitting
from shaping.methods.instructions.instructed import PretrainedModel
from shaping.methods.instructions.trajectories import Batches, blank_memory
from shaping.storage import archives
from shaping.utils.spaces import default_encoding
from tests.toys import JaxScript, Script, counting, counting_model, every_method, play_episode

GOAL = "Put the red ball next to the blue box"
VOCABULARY = Vocabulary(tuple(dict.fromkeys(GOAL.lower().split())), 9)
UNASKED = tuple(eager.UNASKED.split())


class Scripted(eager.EAGER):
    """An observation of 2.8 is the right answer to question 2, with a confidence of 0.8."""

    def answer(self, episode, transition):
        number = transition.next_obs[:, :, None]
        confidence = (number % 1) * (jnp.arange(4)[:, None] == number // 1)
        right = confidence * jax.nn.one_hot(episode.questions.answers, VOCABULARY.size)
        return episode.memory, right.at[..., answering.NO_ANSWER].set(0.1)


def script_reader(**settings):
    facts = {"format": 1, "method": "Scripted", "actions": 2, "sight": [], "questions": 4}
    facts |= {
        "words": VOCABULARY.words,
        "length": 9,
        "lengths": [1],
        "returns": [100],
        "unasked": UNASKED,
    }
    own = {"goal": GOAL, "model": PretrainedModel({}, facts), "weight": 4 * 2.4}
    return Scripted(**own | {"as_published": True} | settings)


def scripted(states, ending, gamma=0.99, **settings):
    method = script_reader(**settings)
    env = shaping.wrap(Script((states, ending), reward=1.0), method, gamma=gamma, task_weight=0)
    return np.array(play_episode(env))


def test_each_content_word_gives_one_question():
    questions = answering.ask(VOCABULARY, UNASKED, 5, GOAL)
    assert VOCABULARY.decode(questions.answers) == ["red", "ball", "blue", "box"]
    assert np.argwhere(questions.words == VOCABULARY.size)[:, 1].tolist() == [2, 3, 7, 8]


def test_the_worked_example():
    rewards = scripted([0, 0, 0, 0.8, 0, 0, 0, 1.5, 0, 0, 0], "terminated")
    assert rewards == pytest.approx([0, 0, 1.92, 0, 0, 0, 1.2, 0, 0, -3.296674], abs=1e-5)


def test_a_failure_keeps_its_bonus_so_even_the_papers_rule_claims_no_invariance():
    assert scripted([0, 0.8, 0], "truncated").sum() == pytest.approx(1.92)
    assert not script_reader().traits().policy_invariant


class Hesitant(Scripted, stored_as="Scripted"):
    """It mostly declines. Among the words, the observation is the right one's probability."""

    def answer(self, episode, transition):
        right = jax.nn.one_hot(episode.questions.answers, VOCABULARY.size)
        sure = transition.next_obs[:, :, None]
        words = sure * right + (1 - sure) * jnp.roll(right, -1, axis=-1)
        return episode.memory, (0.01 * words).at[..., answering.NO_ANSWER].set(0.99)


def test_by_default_a_sure_answer_pays_though_the_model_would_decline_and_is_never_taken_back():
    method = Hesitant(**vars(script_reader(as_published=False)))
    env = shaping.wrap(Script(([0, 0.9, 0.96, 1, 1], "terminated"), reward=1.0), method, gamma=0.99)
    assert play_episode(env) == pytest.approx([1, 1 + 9.6 * 0.96, 1, 1], abs=1e-4)


def test_a_shaper_from_format_1_keeps_the_papers_rule(tmp_path):
    method = script_reader(as_published=False, success=lambda obs: obs[0] == -1)
    env = shaping.wrap(Script(([0, 0.5, -1], "terminated")), method, gamma=1)
    document = {"format": 1, "shaper": env.shaper.document()}
    archives.save(tmp_path / "old.npz", {"shaper": np.ones(2, bool)}, document)
    env.shaper.load(tmp_path / "old.npz")
    assert play_episode(env) == pytest.approx([1.2, -1.2])


def test_a_question_pays_once_and_only_for_the_top_answer():
    rewards = scripted([0, 2.05, 2.5, 2.9, 0], "truncated")
    assert rewards == pytest.approx([0, 2.4 * 0.5, 0, 0], abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_success_keeps_its_unshaped_return_and_a_failure_stays_below_the_weight(seed):
    random = np.random.default_rng(seed)
    states, gamma = random.uniform(0, 6, random.integers(8, 40)), random.uniform(0.9, 1)
    discounts = gamma ** np.arange(len(states) - 1)
    assert scripted(states, "terminated", gamma) @ discounts == pytest.approx(0, abs=1e-4)
    assert 0 < scripted(states, "truncated", gamma) @ discounts <= 4 * 2.4


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
@pytest.mark.parametrize(("last", "kept"), [(-1, 0), (-2, 1.2)])
def test_success_can_be_the_users_own(last, kept, ending):
    rewards = scripted([0, 0.5, -1, last], ending, 1.0, success=lambda obs: obs[0] == -1)
    assert rewards.sum() == pytest.approx(kept, abs=1e-5)


def test_a_success_key_is_needed_only_at_the_end_and_missed_there():
    class Says(gym.Wrapper):
        def step(self, action):
            *step, info = self.env.step(action)
            return *step, info | ({"won": True} if step[2] else {})

    def total(key):
        env = Says(Script(([0, 0.5, 0, 0], "terminated")))
        env = shaping.wrap(env, script_reader(success=key), gamma=1, update_every=3)
        return sum(play_episode(env)), env.shaper.method.diagnostics(env.shaper.state)

    assert total("won") == (pytest.approx(0, abs=1e-5), {"weight": 9.6, "awaiting_outcome": False})
    assert total("wno") == (pytest.approx(1.2), {"weight": 9.6, "awaiting_outcome": True})


def test_each_success_in_a_row_is_neutralised_in_compiled_code():
    env = JaxScript((0, 0.8, 1.5, 0, 0), "terminated", 1.0)
    settings = PPOSettings(num_envs=2, rollout_steps=8, minibatch_size=16, hidden=(), gamma=1)
    agent = CompiledPPO(settings, env, default_encoding(env.observation_space), script_reader())
    assert [agent.iterate(99)[0]["reward/eager"] for _ in range(2)] == pytest.approx(
        [0, 0], abs=1e-5
    )


@pytest.mark.parametrize(("steps", "limit", "most"), [(40, 128, 2.404), (80, 256, 1.608)])
def test_the_bound_gives_the_authors_weights(steps, limit, most):
    reward = 20 * (1 - 0.9 * steps / limit)
    assert eager.bound(0.99, [steps], [reward]) / 4 == pytest.approx(most, abs=1e-3)


def test_the_default_weight_is_the_bound_of_the_slower_demonstrations():
    env = shaping.wrap(Script(([1, 2], "truncated")), every_method("eager"), gamma=0.9)
    assert env.shaper.method.weight == pytest.approx(0.9**5)


def test_a_weight_above_the_bound_is_warned_of():
    with pytest.warns(UserWarning, match="above 0.59, failing can earn more"):
        shaping.wrap(Script(([1, 2], "truncated")), every_method("eager", weight=2.4), gamma=0.9)


def test_failed_demonstrations_teach_no_answers():
    demos, random = counting(), np.random.default_rng(0)
    demos.returns[:50] = 0
    with pytest.warns(UserWarning, match="50 of the demonstrations"):
        parts = fitting.train_test_split(demos, random)
    assert sorted([*parts.training, *parts.held_out]) == list(range(50, 200))
    assert len(fitting.train_test_split(demos, random, only_successes=False).training) == 180


def test_a_model_is_equal_to_its_saved_copy_which_a_run_of_seeds_offers(tmp_path):
    (tmp_path / "seed-3").mkdir()
    counting_model("eager").save(tmp_path / "seed-3" / "eager.npz")
    loaded = shaping.make("eager", model=tmp_path).loaded().model
    assert {loaded} == {counting_model("eager")}
    assert loaded != PretrainedModel(jax.tree.map(np.negative, loaded.params), loaded.facts)


def test_near_misses_are_favoured():
    kept = answering.keep_probability(np.array([0, 2.25, 4]))
    assert kept == pytest.approx([0.09538, 0.2575, 0.41830], abs=1e-5)


def test_a_mismatched_question_that_is_also_the_episodes_own_is_not_taught():
    own, other = (
        jax.tree.map(lambda x: x[None], answering.ask(VOCABULARY, UNASKED, 4, text))
        for text in (GOAL, GOAL.replace("red", "blue"))
    )
    questions, weights = answering._labelled(own, other)
    assert not questions.answers[0, 4:].any()
    assert (weights[0] > 0).tolist() == [True] * 4 + [False, True, True, True]


def test_the_model_learns_what_the_question_alone_cannot_tell():
    report = counting_model("eager").facts["report"]
    assert report["accuracy"] == report["no_answer_when_mismatched"] == 1
    assert report["accuracy_from_the_question_alone"] < 0.9


def test_answers_are_the_same_step_by_step_and_in_a_padded_batch():
    model, demos = counting_model("eager"), counting()
    network = answering.Answerer(model.inputs, 2, model.vocabulary.size)
    steps = Batches(demos, model.inputs).steps(np.arange(3))
    words = np.repeat(
        answering.ask(model.vocabulary, (), 2, "count upwards").words[None], 3, axis=0
    )
    memory, each = blank_memory(3), []
    step = jax.jit(lambda *inputs: network.apply(model.params, *inputs, words, method="step"))
    for seen, action in zip(steps.obs[0][:5], steps.action, strict=False):
        memory, logits = step(memory, (seen,), action)
        each.append(logits)
    expected = np.array(each)[steps.lengths - 1, range(3)]
    np.testing.assert_allclose(network.apply(model.params, steps, words), expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore:The word")
@pytest.mark.parametrize("name", ["eager", "learn"])
@pytest.mark.parametrize("text", ["", " ?! ", None, "fly away"])
def test_an_instruction_with_no_known_word_pays_nothing(name, text):
    method = every_method(name, instruction=lambda obs: text)
    assert play_episode(shaping.wrap(Script(([0, 1, 2], "truncated")), method, gamma=0.9)) == [0, 0]


def test_unknown_words_and_long_instructions_are_named():
    with pytest.warns(UserWarning, match="'purple' is unknown"):
        assert VOCABULARY.decode(VOCABULARY.encode("the PURPLE box!")) == ["the", "?", "box"]
    with pytest.warns(UserWarning, match="first 9 words"):
        VOCABULARY.encode("box " * 10)
    with pytest.raises(shaping.ShapingError, match="Shorten"):
        VOCABULARY.encode("box " * 10**4)


@pytest.mark.filterwarnings("ignore:The word")
def test_an_added_word_does_not_shift_a_full_instruction():
    for text in f"Please {GOAL}", GOAL.replace("ball", "ball right"), f"{GOAL}, thanks":
        assert VOCABULARY.encode(text).tolist() == VOCABULARY.encode(GOAL).tolist()


def test_words_keep_their_marks_however_they_are_composed():
    assert split("Cafe\u0301, नीचे जाओ!") == ["caf\u00e9", "नीचे", "जाओ"]


def test_a_new_question_is_guessed_from_the_word_before():
    def asked(text):
        return jax.tree.map(lambda x: x[None], answering.ask(VOCABULARY, UNASKED, 4, text))

    assert answering._guessing_accuracy(asked("the red ball"), asked("put the red box")) == 0.5


def test_a_setting_that_the_model_or_the_variant_would_ignore_is_refused():
    with pytest.raises(shaping.ShapingError, match="Leave out unasked"):
        every_method("eager", unasked=["count"]).loaded()
    with pytest.raises(shaping.ShapingError, match="set variant=trajectory"):
        shaping.make("goal_similarity", model="a")


def test_a_model_for_another_environment_is_refused():
    def start(env, **settings):
        shaping.wrap(env, every_method("eager", **settings), gamma=0.9).reset()

    with pytest.raises(shaping.ShapingError, match=r"obs has the shape \(1,\)"):
        start(gym.make("CartPole-v1"))
    with pytest.raises(shaping.ShapingError, match=r"knows Discrete\(2\).*Discrete\(3\)"):
        start(gym.make("MountainCar-v0"))
    with pytest.raises(shaping.ShapingError, match="needs Discrete actions"):
        start(gym.make("Pendulum-v1"))
    with pytest.raises(shaping.ShapingError, match="no 'mission'"):
        start(Script(([1, 2], "truncated")), goal=None)
    with pytest.raises(shaping.ShapingError, match="pretrained for LEARN"):
        start(Script(([1, 2], "truncated")), model=counting_model("learn"))
    with pytest.raises(shaping.ShapingError, match="either a pretrained model"):
        start(Script(([1, 2], "truncated")), model=None)
