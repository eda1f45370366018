import math
import threading

import pytest

from shaping import JudgeError
from shaping.judges.annotator import Annotator
from shaping.judges.cache import LabelCache
from shaping.judges.judge import FunctionJudge
from tests.toys import wait_for


class Gate:
    """A judge that waits to be let through."""

    def __init__(self):
        self.asked, self.open = [], threading.Event()

    def __call__(self, goal, caption):
        self.asked.append(caption)
        self.open.wait(60)
        return 1.0


def start(function, cache=None, queue_size=100, synchronous=False):
    return Annotator(FunctionJudge(function), "goal", cache, queue_size, synchronous)


def test_the_queue_is_bounded_deduplicated_and_ordered_by_sightings():
    gate = Gate()
    annotator = start(gate, queue_size=3)
    annotator.submit({"first": 1})
    wait_for(lambda: gate.asked)
    # These return although the judge is stuck.
    annotator.submit({"first": 9, "rare": 1, "twice": 3, "common": 5})
    annotator.submit({"twice": 3, "fair": 2})
    assert (annotator.collect(), annotator.backlog) == ({}, 4)
    gate.open.set()
    wait_for(lambda: annotator.backlog == 0)
    annotator.submit({"common": 1})  # judged, but not yet collected
    assert gate.asked == ["first", "twice", "common", "fair"]
    assert (len(annotator.collect()), annotator.backlog) == (4, 0)
    annotator.close()


def test_synchronous_mode_judges_everything_at_once():
    annotator = start(lambda *_: 0.25, queue_size=2, synchronous=True)
    annotator.submit({str(i): 1 for i in range(20)})
    assert annotator.collect() == {str(i): 0.25 for i in range(20)}


def test_the_cache_spares_the_judge(tmp_path):
    cache = LabelCache(tmp_path / "labels.sqlite", "model", "prompt", "goal")
    start(lambda *_: 0.75, cache, synchronous=True).submit({"a": 1})
    second = start(lambda *_: 1 / 0, cache)
    second.submit({"a": 1})
    assert second.collect() == {"a": 0.75}


@pytest.mark.parametrize("answer", [lambda: 1 / 0, lambda: math.nan, lambda: 7, lambda: "yes"])
def test_a_failure_is_raised_and_never_stored(tmp_path, answer):
    cache = LabelCache(tmp_path / "labels.sqlite", "model", "prompt", "goal")
    annotator = start(lambda *_: answer(), cache)
    annotator.submit({"a": 1})
    wait_for(lambda: annotator.backlog == 0)
    with pytest.raises(JudgeError, match="The judge stopped"):
        annotator.collect()
    assert cache.get(["a"]) == {}


def test_a_judge_that_hangs_is_a_failure_in_synchronous_mode_too(monkeypatch):
    monkeypatch.setattr(FunctionJudge, "timeout", 0.0)
    with pytest.raises(JudgeError, match="No answer"):
        start(Gate(), synchronous=True).submit({"a": 1})


def test_a_judge_that_hangs_is_a_failure(monkeypatch):
    monkeypatch.setattr(FunctionJudge, "timeout", 0.0)
    gate = Gate()
    annotator = start(gate)
    annotator.submit({"a": 1})
    wait_for(lambda: gate.asked)
    with pytest.raises(JudgeError, match="No answer"):
        annotator.collect()
    gate.open.set()


@pytest.mark.parametrize(("load", "rest"), [(0.25, 6.0), (1.0, 0.0)])
def test_the_judge_rests_in_proportion_to_its_work(load, rest):
    class Watched(Annotator):  # a patch of the class would also see other tests' threads
        def _rest(self, seconds):
            rests.append(seconds)

    def work(goal, caption):
        judge.cpu_seconds += 2.0
        return 1.0

    judge, rests = FunctionJudge(work), []
    Watched(judge, "goal", None, 10, synchronous=False, load=load).submit({"a": 1})
    wait_for(lambda: rests)
    assert rests == [rest]


def test_a_caption_that_costs_nothing_is_scored_and_cached_while_the_judge_is_busy(tmp_path):
    judge, cache = FunctionJudge(gate := Gate()), LabelCache(tmp_path / "c", "m", "p", "goal")
    judge.recall = lambda goal, captions: {caption: 0.75 for caption in captions if "&" in caption}
    annotator = Annotator(judge, "goal", cache, 100, False)
    annotator.submit({"a": 9, "a & b": 1})
    assert annotator.collect() == cache.get(["a", "a & b"]) == {"a & b": 0.75}
    gate.open.set()
    wait_for(lambda: annotator.backlog == 0)
    assert gate.asked == ["a"]
    annotator.close()


def test_a_rare_caption_with_a_word_of_the_goal_is_judged_early():
    gate = Gate()
    gate.open.set()
    annotator = Annotator(FunctionJudge(gate), "Go down the stairs.", None, 100, synchronous=True)
    annotator.submit({"The wall.": 1000, "The dog barks.": 9, "You descend the stairs.": 1})
    assert gate.asked == ["The wall.", "You descend the stairs.", "The dog barks."]
