"""The embedded models beside ``LocalModel``. Each scores texts against a goal, from 0 to 1."""

from collections.abc import Sequence
from typing import Any

from shaping.llm.english import split_goal
from shaping.llm.local_model import Reader
from shaping.llm.questions import CONDUCT

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_VERDICT_MODEL = "google/flan-t5-base"


class Similarity:
    """The highest cosine between a caption and one of the goal's actions, or 0 if that is more."""

    PROMPT = "cosine 1"  # count up whenever scores change

    def __init__(self, model: str = DEFAULT_ENCODER, offline: bool = False) -> None:
        from sentence_transformers import SentenceTransformer

        self._encoder = SentenceTransformer(model, local_files_only=offline)

    def actions(self, goal: str) -> list[str]:
        return split_goal(goal, lambda word: len(self._encoder.tokenizer.tokenize(word)) == 1)

    def embed(self, texts: str | list[str]) -> Any:
        return self._encoder.encode(texts, normalize_embeddings=True, show_progress_bar=False)

    def __call__(self, goal: str, captions: Sequence[str]) -> list[float]:
        vectors = self.embed([*captions, *self.actions(goal)])
        cosines = vectors[: len(captions)] @ vectors[len(captions) :].T
        return cosines.max(axis=1).clip(0, 1).tolist()


class Verdicts:
    """An instruction-tuned T5's probability that an episode went as wanted."""

    PROMPT = f"{CONDUCT.template} Yes or no?"

    def __init__(self, model: str = DEFAULT_VERDICT_MODEL, offline: bool = False) -> None:
        self._reader = Reader(model, offline)
        if self._reader.entails:
            raise ValueError(f"{model!r} is a classifier. Use an instruction-tuned T5")

    def actions(self, goal: str) -> list[str]:
        return [goal]

    def __call__(self, goal: str, captions: Sequence[str]) -> list[float]:
        return [self._reader.agrees(f"{CONDUCT.about(goal, [c])} Yes or no?") for c in captions]
