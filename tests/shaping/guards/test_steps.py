import gymnasium as gym
import numpy as np
import pytest

import shaping
from shaping.guards.base import PATIENCE
from tests.toys import Script, every_method, first_entry, play_episode


@shaping.traceable
def arrival(step):
    return step.next_obs[0]


@shaping.traceable
def won(step):
    return step.terminated


@shaping.traceable
def halfway(step):
    return step.next_obs[0] == 0.5


def success(*scores):
    return [0, *scores], "terminated"


def failure(*scores):
    return [0, *scores], "truncated"


def wrapped(*episodes, **guards):
    return shaping.wrap(Script(*episodes), shaping.make("heuristic", aux=arrival, **guards))


def paid(*episodes, **guards):
    env = wrapped(*episodes, **guards)
    return [pytest.approx(play_episode(env), abs=1e-4) for _ in episodes]


def test_clip_only_penalises():
    assert paid(success(0.2, 0.9, 0.5), clip={"eta": 0.6}) == [[-0.4, 0, -0.1]]


def test_clips_default_is_the_mean_of_the_first_steps():
    assert paid(success(1, 3), success(1, 9, 0), clip={"steps": 2})[1] == [-1, 0, -2]


@pytest.mark.parametrize(
    ("mode", "expected"), [("center", -0.5), ("sigmoid", 0.4048), ("quantile", 0.375)]
)
@pytest.mark.parametrize("shift", [0, 7])
def test_a_reference_compares_totals(mode, expected, shift):
    reference = {"mode": mode, "scores": [shift + b for b in range(4)]}
    assert paid(failure(0.25, 0.75 + shift), reference=reference) == [[0, expected]]


def test_by_the_step_a_typical_score_earns_nothing():
    reference = {"mode": "quantile", "per": "step", "size": 2}
    assert paid(success(0, 0, 0, 5, -5, 0), reference=reference) == [[0, 0, 0, 0.5, -0.5, 0]]


@pytest.mark.parametrize(("mode", "expected"), [("mean", 2), ("worst", 1), ("uncertainty", 1.9)])
def test_the_ensembles_modes(mode, expected):
    def pays(weights):
        members = {f"m{i}": shaping.make("heuristic", aux=arrival, weight=w) for i, w in weights}
        ensemble = {"mode": mode, "standardize": False}
        shaper = shaping.guard(shaping.combine(**members), ensemble=ensemble)
        return play_episode(shaping.wrap(Script(success(1)), shaper))

    assert pays(enumerate([1, 2, 3])) == pytest.approx([expected])
    assert pays(enumerate([4, 4, 4])) == pytest.approx([4])


def test_an_ensemble_ignores_its_members_offsets_and_scales():
    other = shaping.make("heuristic", aux=lambda step: 100 + 3 * arrival(step))
    members = shaping.combine(a=shaping.make("heuristic", aux=arrival), b=other)
    env = shaping.wrap(Script(success(1, 3, 5)), shaping.guard(members, ensemble=True))
    assert play_episode(env) == pytest.approx([0, 1, 1.5**0.5], abs=1e-4)


def test_annealing():
    tau = 2
    assert paid(success(1, 1), anneal={"half_life": tau * np.log(2)}) == [np.exp([-0.5, -1])]
    assert paid(success(1, 1, 1), anneal={"until": 2}) == [[0.5, 0, 0]]


@pytest.mark.parametrize(("good", "bad", "trust"), [(0.3, 0.7, 0.6703), (0.7, 0.3, 1)])
def test_trust_falls_when_failures_score_higher(good, bad, trust, tmp_path):
    guards = {"trust": {"success": won}}
    env = wrapped(success(good, good), failure(bad), **guards)
    assert play_episode(env) == pytest.approx([good, good])
    play_episode(env), env.shaper.save(tmp_path / "saved")
    resumed = wrapped(success(1, 1), **guards)
    resumed.shaper.load(tmp_path / "saved")
    assert play_episode(resumed)[0] == pytest.approx(trust, abs=1e-4)


@pytest.mark.parametrize(
    ("mode", "expected"), [("bonus", [1, 0.5, 0, 0.5]), ("cost", [0, 1, 1, 1])]
)
def test_competence_follows_the_recent_successes(mode, expected):
    episodes = failure(1), success(1), success(1), failure(1)
    settings = {"mode": mode, "success": won, "window": 2}
    assert paid(*episodes, competence=settings) == [[x] for x in expected]


def test_the_gate_pays_successes_alone():
    episodes = success(0.2, 0.4), failure(1, 1)
    assert paid(*episodes, gate={"success": won}) == [[0, 0.6], [0, 0]]


def test_renormalised_no_failure_beats_a_success():
    episodes = success(0.2, 0.4), success(-3), failure(9, 9), failure(0.25)
    gate = {"success": won, "renormalize": True}
    assert paid(*episodes, gate=gate) == [[0, 0.3], [0], [0, 0], [-0.75]]


def test_a_gate_that_hears_of_no_outcome_says_so():
    env = shaping.wrap(
        Script(success(1)), shaping.make("heuristic", aux=arrival, gate=True), update_every=PATIENCE
    )
    with pytest.warns(UserWarning, match="whether it succeeded"):
        assert [play_episode(env) for _ in range(PATIENCE)] == [[0]] * PATIENCE


def test_progress_pays_for_new_ground_alone():
    route, shuttle = success(0.25, 0.5, 1), success(0.5, 0.25, 0.5, 0.25, 1)
    assert paid(route, shuttle, progress=True) == [[0.25, 0.25, 0.5], [0.5, 0, 0, 0, 0.5]]
    rules = {"infractions": [halfway, halfway], "penalty": 2}
    assert paid(route, progress=rules) == [[0.25, 0.0625, -1.5]]
    assert paid(route, progress=rules | {"success": won}) == [[0.25, 0.0625, 0.5]]


@pytest.mark.parametrize(
    ("mode", "values", "means"),
    [("backward", (-1 / 7, 9 / 7), (0, 1)), ("forward", (-0.8, 0.2), (-0.7, 0))],
)
def test_a_noisy_verdict_is_corrected(mode, values, means):
    denoise = {"false_positives": 0.1, "false_negatives": 0.2, "mode": mode}
    assert paid(success(0, 0), success(0, 1), denoise=denoise) == [[0, y] for y in values]
    assert np.array([[0.9, 0.1], [0.2, 0.8]]) @ values == pytest.approx(means)


@pytest.mark.parametrize("name", ["oni", "episode_judge"])
def test_a_guarded_judge_is_still_served(name):
    guards = {"gate": {"success": won}}
    with shaping.wrap(Script(success(1)), every_method(name, **guards), update_every=1) as env:
        assert [play_episode(env) for _ in range(2)][1][0] > 0


def test_all_guards_together_conform():
    outcome = dict.fromkeys(["gate", "trust", "competence", "progress"], {"success": won})  # noqa: RUF024
    plain = dict.fromkeys(["denoise", "clip", "reference", "delta", "redistribute"], True)
    shaper = shaping.make(
        "heuristic", aux=arrival, ensemble={"copies": 2}, anneal={"until": 9}, **outcome | plain
    )
    shaping.check_shaper(shaper, Script(success(1, 2, 2, 4), failure(3, 1)))


def test_a_guard_on_a_potential_warns_of_the_lost_guarantee():
    shaper = shaping.guard(shaping.Potential(first_entry), clip=True)
    with pytest.warns(UserWarning, match="but not under clip"):
        shaping.wrap(Script(success(1)), shaper, gamma=0.9)


class Clipping(shaping.Shaper):
    clip: float = 1.0


def test_a_methods_own_setting_wins_over_a_guards_name():
    assert shaping.make(f"{__name__}:Clipping", clip=3) == Clipping(3)


@pytest.mark.parametrize(
    ("guards", "message"),
    [
        ({"clipp": True}, "Did you mean 'clip'"),
        ({"clip": {"etta": 1}}, "Did you mean 'clip.eta'"),
        ({"ensemble": {"mode": "uncertainty"}}, "two members or more"),
        ({"denoise": {"false_positives": 0.5, "false_negatives": 0.5}}, "than chance"),
        ({"denoise": {"mode": "forward", "per": "step"}}, "per=episode"),
        ({"trust": {"low": 1}}, "above its low"),
        ({"anneal": True}, "needs a schedule"),
        ({"delta": True}, "agent's rollouts"),
        ({"redistribute": True}, "agent's rollouts"),
    ],
)
def test_bad_guards_are_refused(guards, message):
    with pytest.raises(shaping.ShapingError, match=message):
        shaping.wrap(gym.make("CartPole-v1"), shaping.guard(shaping.make("count"), **guards))
