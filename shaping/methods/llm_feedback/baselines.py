"""Two simple choices of ``CaptionBonus``'s ``f``: the model's rating, and a cosine to the goal."""

from typing import Any, ClassVar

from shaping.core.contract import static
from shaping.judges.other_models import DEFAULT_ENCODER, Similarity
from shaping.judges.questions import RATING, Question
from shaping.methods.llm_feedback.judged import JudgeSetting
from shaping.methods.llm_feedback.online import LookupBonus
from shaping.utils.settings import Fraction


class DirectScore(LookupBonus, stored_as="DirectScore"):
    """``f`` is the judge's score itself (Klissarov, Hjelm, Toshev and Mazoure, 2024).

    A server's model rates the caption from 0 to 9, and ``f`` is a ninth of that.
    """

    name: ClassVar[str] = "direct_score"
    question: ClassVar[Question] = RATING

    def reward_for(self, score: float) -> float:
        return score


class ELLM(LookupBonus, stored_as="ELLM"):
    r""":math:`f = c \, [c > \text{threshold}]` (Du et al., 2023).

    ``c`` is the cosine between the embeddings of the caption and of the goal's nearest action.
    ``judge`` names the sentence encoder.
    """

    name: ClassVar[str] = "ellm"
    embedded: ClassVar[Any] = Similarity

    judge: JudgeSetting = static(DEFAULT_ENCODER)
    server: None = static(None)
    threshold: Fraction = static(0.35)

    @property
    def helpful_above(self) -> float:
        return self.threshold

    def reward_for(self, score: float) -> float:
        return score * (score > self.threshold)
