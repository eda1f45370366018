import numpy as np
import pytest

from agents.search import ppga
from agents.search.baselines import MapElites
from agents.search.elites import Elites
from agents.search.emitters import Emitters
from agents.search.novelty import NoveltySearch
from agents.search.records import Policies
from agents.search.selection import fronts, novelty
from agents.search.settings import SearchSettings
from shaping import ShapingError


def policies(genes, returns, places):
    genes, places = np.float32(genes), np.float64(places)
    return Policies(genes, np.arange(len(genes)), np.float64(returns), places, places[:, :0])


def evolved(start, play, size, bounds, evaluations, cells=2500):
    """Return the elites of a search over plain vectors."""
    random = np.random.default_rng(0)
    first = play(0.1 * random.standard_normal((100, size)))
    elites = Elites.around(first, cells, bounds, None)
    elites.add(first)
    method = start(first, elites)
    while evaluations > 0:
        elites.add(generation := play(method.ask(random)))
        method.tell(generation, random)
        evaluations -= len(generation)
    return elites


def test_novelty_is_the_mean_distance_to_the_nearest_others():
    points = np.array([[0.0], [1.0], [3.0]])
    assert novelty(points, points[:0], k=2) == pytest.approx([2, 1.5, 2.5])
    assert novelty(points[:1], points[1:], k=2) == pytest.approx([2])


def test_the_pareto_front_is_what_nothing_dominates():
    assert fronts(np.array([[0, 3], [2, 2], [1, 1], [0, 0]])).tolist() == [0, 0, 1, 3]


@pytest.mark.parametrize("usual", [0, -200])
def test_only_a_reward_starts_an_emitter(usual):
    random, places = np.random.default_rng(0), lambda each: each.places
    found = policies(np.eye(4), [usual] * 4, np.eye(4))
    emitters = Emitters(found)
    emitters.offer(found, found.genes, places)
    assert len(emitters.ask(places, random)) == 0
    emitters.offer(found.replace(returns=found.returns + np.eye(4)[2]), found.genes, places)
    children = emitters.ask(places, random)
    assert len(children) == 12
    steps = np.linalg.norm(children - found.genes[2], axis=1)
    assert np.sqrt((steps**2).mean()) == pytest.approx(2**0.5 / 3, rel=0.25)


def test_serene_refines_the_rewards_that_novelty_search_only_finds():
    areas = np.array([(0.25, 0.25), (0.85, 0.85), (0.25, 0.9)])

    def pay(tips):
        return (1 - np.linalg.norm(tips[:, None] - areas, axis=-1) / 0.05).clip(0)

    def play(angles):
        turned = np.exp(1j * angles.cumsum(axis=1)).mean(axis=1)
        tips = 0.5 + np.c_[turned.real, turned.imag]
        return policies(angles, pay(tips).max(axis=1), tips)

    def best(method):
        def start(first, elites):
            return NoveltySearch(SearchSettings(method, mutation=0.05), first, elites, 0)

        return pay(evolved(start, play, 20, [(0, 1)] * 2, 50_000).policies.places).max(axis=0)

    found, refined = best("ns"), best("serene")
    assert found.min() > 0
    assert refined.min() > 0.99 > found.mean()


def test_a_threshold_rises_a_tenth_of_the_way_and_survives_a_checkpoint():
    def start():
        return ppga.PPGA(Sphere(), np.zeros(100), 0, 4, Elites(100, 4, np.array([[0, 1]]), True))

    method, thresholds = start(), []
    for _ in range(2):
        method.thresholds.add([[0]], [10], [[0.3]])
        (state, method) = method.state(), start()
        method.restore(state)
        thresholds += method.thresholds.data("threshold").tolist()
    assert thresholds == pytest.approx([1, 1.9])


class Sphere:
    """The task of Fontaine and Nikolaidis (2021), with exact gradients."""

    @staticmethod
    def play(x):
        returns = 100 * (1 - ((x - 2.048) ** 2).mean(axis=1) / 7.168**2)
        clipped = np.where(abs(x) > 5.12, 5.12 / np.where(x, x, 1), x)
        return policies(x, returns, clipped.reshape(len(x), 2, 50).sum(axis=2))

    def gradients(self, x):
        slopes = np.where(abs(x) > 5.12, -5.12 / np.where(x, x, 1) ** 2, 1)
        each = np.r_[[2.048 - x], np.eye(2).repeat(50, axis=1) * slopes]
        return 5 * each / (np.linalg.norm(each, axis=1, keepdims=True) + 1e-9)

    def walk(self, x, coefficients):
        return x + coefficients @ self.gradients(x)

    def state(self):
        return {}

    def restore(self, state):
        pass


def test_branching_along_exact_gradients_beats_map_elites_on_the_sphere():
    starts = (
        lambda first, elites: ppga.PPGA(Sphere(), np.zeros(100), 0, 36, elites),
        lambda first, elites: MapElites(SearchSettings(mutation=0.5), first, elites, 0),
    )
    ours, theirs = (
        evolved(start, Sphere.play, 100, [(-256, 256)] * 2, 500 * 36, 400) for start in starts
    )
    assert ours.coverage > theirs.coverage
    assert ours.policies.returns.sum() > theirs.policies.returns.sum()


def test_xnes_finds_the_top_of_a_bowl():
    random, search, top = np.random.default_rng(0), ppga.XNES.start(3), np.array([3, -1, 2])
    for _ in range(150):
        draws = random.standard_normal((16, 3))
        gaps = np.linalg.norm(search.mean + draws @ search.factor.T - top, axis=1)
        search = search.updated(draws[gaps.argsort()])
    assert search.mean == pytest.approx(top, abs=1e-3)


def test_a_cell_keeps_its_best_policy_while_the_bounds_grow():
    elites = Elites(1, 4, np.array([[0.0, 1.0]]), stated=False)
    elites.add(policies([[1], [2], [3]], [5, 7, 1], [[0.1], [0.2], [0.9]]))
    assert sorted(elites.policies.returns) == [1, 7]
    elites.add(policies([[4]], [0], [[-2.5]]))
    assert elites.bounds.tolist() == [[-3, 1]]
    assert sorted(elites.policies.returns) == [0, 7]


def test_an_archive_that_would_not_fit_is_refused():
    with pytest.raises(ShapingError, match="Set cells=268 or less"):
        Elites(10**6, 2500, np.array([[0, 1]]), True)
