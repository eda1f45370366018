import pytest

from shaping import JudgeError
from shaping.judges.judge import LocalJudge
from shaping.judges.local_model import DEFAULT_MODEL


@pytest.mark.integration
def test_the_death_of_the_models_process_is_an_error_not_a_score():
    judge = LocalJudge(DEFAULT_MODEL)
    opened, bumped = judge("Open the door.", ["You open the door.", 'A "wall",\nof stone.'])
    assert opened > 0.5 > bumped
    judge._process.kill()
    with pytest.raises(JudgeError, match="ended with status -9"):
        judge("Open the door.", ["You open the door."])
    judge.close()
