import contextlib

import pytest

from shaping import JudgeError
from shaping.judges.judge import LocalJudge
from shaping.judges.local_model import DEFAULT_MODEL, LocalModel


@pytest.mark.integration
def test_the_death_of_the_models_process_is_an_error_not_a_score():
    judge = LocalJudge(DEFAULT_MODEL)
    opened, bumped = judge("Open the door.", ["You open the door.", 'A "wall",\nof stone.'])
    assert opened > 0.5 > bumped
    judge._process.kill()
    with pytest.raises(JudgeError, match="ended with status -9"):
        judge("Open the door.", ["You open the door."])
    judge.close()


@pytest.mark.integration
def test_scores_joined_from_sentences_are_the_models_own():
    goal = "Collect gold, but do not kill monsters."
    gold, kill, wall = "$ - 3 gold pieces.", "You kill the jackal!", "It's a wall."
    joined = [f"{wall}  $ - 17 gold pieces.", f"{gold}  {kill}", f"{wall}  Go on? [yn]", "?"]
    joined += [f"{gold}  You see here a bell.", "The kitten drops a key."]  # never asked about
    unknown = ["The cart drops a key.", "You see a newt and you kill it.", f"{gold}  You sit."]
    with contextlib.closing(LocalJudge(DEFAULT_MODEL)) as judge:
        assert judge.recall(goal, joined[:2]) == {}
        judge(goal, [gold, kill, wall, "The kitten eats a newt corpse."])
        recalled = judge.recall(goal, [*joined, *unknown])
        assert judge.recall("Dig.", joined[:2]) == {}
    assert list(recalled) == joined
    assert list(recalled.values()) == pytest.approx(LocalModel()(goal, joined), abs=1e-4)
    assert recalled[joined[0]] > 0.5 > -0.5 > recalled[joined[1]]
