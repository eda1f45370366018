import jax.numpy as jnp
import pytest

import shaping
from shaping.methods.generated_code import feedback
from shaping.methods.generated_code.feedback import Transcript, TranscriptStep
from shaping.methods.generated_code.program import Program
from shaping.methods.generated_code.progress_counts import binned
from tests.toys import Script, play_episode

ECHO = Program("def reward(state, action):\n    return state, {'echo': state}\n", "reward")


def test_the_bins_of_a_falling_and_a_rising_value():
    shaper = shaping.make(
        "progress_counts", code="def progress(s): return [.25, .5], [False, True]"
    )
    x, sizes = shaper.features()["progress"].read(None, {})
    low, high = (
        jnp.array([-1, 0, *[0] * 6]),
        jnp.array([0, 1, *[0] * 6]),
    )  # falling values are negated
    assert binned(x, sizes, low, high).tolist() == [15, 500, *[0] * 6]
    assert binned(high, sizes, low, high).tolist() == [19, 999, *[0] * 6]


def test_visits_one_and_four_pay_the_weight_and_half_of_it_across_episodes():
    shaper = shaping.make("progress_counts", code="def progress(s): return [s['obs'][0]], [True]")
    env = shaping.wrap(Script(([0, 0, 1, 1], "terminated")), shaper)
    rewards = play_episode(env) + play_episode(env)
    assert rewards == pytest.approx([0.001 / n**0.5 for n in (1, 1, 2, 2, 3, 4)])


@pytest.mark.parametrize(("combine", "last"), [("sum", 0.5**0.5), ("tuple", 1)])
def test_a_tuple_keeps_apart_what_a_sum_merges(combine, last):
    code = "def progress(s): return [s % 2, s // 2], [True, True]"
    settings = {"bins": 2, "early_bins": 2, "weight": 1, "state": lambda obs: obs[0]}
    shaper = shaping.make("progress_counts", code=code, combine=combine, **settings)
    rewards = play_episode(shaping.wrap(Script(([0, 0, 3, 1, 2], "truncated")), shaper))
    assert rewards == pytest.approx([1, 1, 1, last])


def test_card_pays_for_the_state_after_the_action():
    code = "def reward(state, action): return 10 * len(state) + action, {}"
    env = shaping.wrap(
        Script((["", "ab"], "truncated")), shaping.make("card", code=code, state="caption")
    )
    env.reset()
    assert env.step(1)[1] == 21


def test_code_that_fails_in_training_names_its_line():
    shaper = shaping.make("card", code="def reward(s, a):\n    return 1 / int(s['obs'][0]), {}")
    with pytest.raises(shaping.ShapingError, match=r"generated code.*line 2: ZeroDivisionError"):
        play_episode(shaping.wrap(Script(([2, 1, 0], "truncated")), shaper))


def episodes(successes, failures):
    """Episodes of several lengths, with these rewards a step."""
    outcomes = [(g, True) for g in successes] + [(g, False) for g in failures]
    return [
        Transcript([TranscriptStep(g, 0, 0.0)] * (9 - i), won)
        for i, (g, won) in enumerate(outcomes)
    ]


@pytest.mark.parametrize(
    ("failures", "accuracy", "passes"),
    [((0.5, 0.1), 0.8, True), ((0.5, 0.1, 0.65), 0.6, False), ((), None, True)],
)
def test_the_preference_check(failures, accuracy, passes):
    scored = feedback.rescore(ECHO, 1.0, episodes((0.9, 0.8, 0.7, 0.6, 0.3), failures))
    found = feedback.preference_accuracy(scored)
    assert (found, feedback.passes(found)) == (accuracy, passes)


def test_the_reports_give_the_learners_rewards():
    long = Transcript([TranscriptStep(0.5, 2, 0.0)] * 249 + [TranscriptStep(0.0, 3, 1.0)], True)
    scored = feedback.rescore(ECHO, 2.0, [long, Transcript([TranscriptStep(3.0, 0, 0.0)], False)])
    process = feedback.process_report({640: scored})
    assert "After 640 steps: return 128 (1.2e+02), length 125.5" in process
    assert "sum of 'echo' 127.5" in process
    best, worst = feedback.trajectory_report(scored).split("\n\n")
    assert [line.split(":")[0] for line in best.splitlines()[1:]] == [
        f"Step {t}" for t in (1, 101, 201, 250)
    ]
    assert "a failure of 1 steps, with a return of 6" in worst
    assert "Only 0% of the successes" in feedback.preference_report(scored)


def test_a_task_without_a_success_flag_is_not_reported_as_failed():
    scored = [feedback.Scored(Transcript([TranscriptStep(0, 0, 0.0)], None), [1.0], [{}])]
    reports = feedback.process_report({1: scored}) + feedback.trajectory_report(scored)
    assert ("return 1" in reports, "success" in reports, "failure" in reports) == (
        True,
        False,
        False,
    )
