import pytest

from shaping.core.words import Vocabulary

WORDS = ("ball", "go", "key", "the", "to")


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("Do not go to the ball", ""),
        ("Don't go to the ball, or the key", ""),
        ("Go to the key, never the ball", "go to the key"),
        ("Avoid the ball. Go to the key.", "go to the key"),
    ],
)
def test_what_an_unknown_negation_forbids_is_not_read_as_asked_for(text, read):
    vocabulary = Vocabulary(WORDS, 4)
    with pytest.warns(UserWarning, match="is unknown"):
        words = vocabulary.decode(vocabulary.encode(text))
    assert [word for word in words if word != "?"] == read.split()


def test_a_negation_that_the_model_has_learned_is_read():
    vocabulary = Vocabulary((*WORDS, "not"), 4)
    assert vocabulary.decode(vocabulary.encode("Not the ball.")) == ["not", "the", "ball"]
