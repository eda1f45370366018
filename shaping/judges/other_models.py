"""The embedded models of ELLM and of the episode judge. Each scores texts from 0 to 1."""

from collections.abc import Sequence
from typing import Any

from shaping.judges import model_files
from shaping.judges.english import clauses, split_caption, windows
from shaping.judges.goals import ParsedGoal, read_goal
from shaping.judges.local_model import PairScorer
from shaping.judges.questions import CONDUCT
from shaping.utils.errors import ShapingError

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_VERDICT_MODEL = "google/flan-t5-base"

RELATED = 0.3  # the cosine below which a clause has nothing to do with a forbidden event
MAX_QUESTION = 2048  # tokens; a T5's memory grows with their square


class Similarity:
    """The highest cosine between a caption and one of the goal's actions, clipped at 0.

    It is also 0 if any clause is nearer to a forbidden event than to every action.
    """

    PROMPT = "cosine 1"  # raise it whenever scores change

    def __init__(self, model: str = DEFAULT_ENCODER, offline: bool = False) -> None:
        from sentence_transformers import SentenceTransformer

        source = model_files.source(model, offline)
        self._encoder = SentenceTransformer(model, **source)
        network = self._encoder.transformers_model
        self._has_limit = network is not None
        if network is not None and model not in model_files.PINNED:
            model_files.require_vocabulary(model, self._encoder.tokenizer)
            # Only transformers' own loader tells what it did not find. No embedding uses a pooler.
            _, report = type(network).from_pretrained(
                network.name_or_path, config=network.config, output_loading_info=True, **source
            )
            missing = (key for key in report["missing_keys"] if "pooler" not in key)
            model_files.require_weights(model, missing)

    def read(self, goal: str) -> ParsedGoal:
        return read_goal(goal, lambda word: len(self._encoder.tokenizer.tokenize(word)) == 1)

    def embed(self, texts: str | list[str]) -> Any:
        for text in [texts] if isinstance(texts, str) else texts:
            if not self._fits(text):
                raise ShapingError(
                    f"The sentence encoder reads {self._encoder.max_seq_length} tokens, and "
                    f"{text[:60]!r}... has more. Shorten it, or name an encoder that reads more."
                )
        return self._encoder.encode(texts, normalize_embeddings=True, show_progress_bar=False)

    def __call__(self, goal: str, captions: Sequence[str]) -> list[float]:
        actions, forbidden, *_ = self.read(goal)
        if not actions:
            return [0.0] * len(captions)
        scores = [max(own) for own in self._nearest([[text] for text in captions], actions)]
        if forbidden:
            parts = [[c for s in split_caption(text) for c in clauses(s)] for text in captions]
            cosines = zip(*(self._nearest(parts, to) for to in (forbidden, actions)), strict=True)
            for index, (bad, good) in enumerate(cosines):
                scores[index] *= all(b <= max(g, RELATED) for b, g in zip(bad, good, strict=True))
        return scores

    def _nearest(self, groups: Sequence[Sequence[str]], events: list[str]) -> list[list[float]]:
        """For each piece of each group's texts, return its cosine to the nearest event."""
        pieces = [[w for text in group for w in windows(text, self._fits)] for group in groups]
        vectors = self.embed([*(piece for own in pieces for piece in own), *events])
        cosines = vectors[: -len(events)] @ vectors[-len(events) :].T
        nearest = iter(cosines.max(axis=1).clip(0, 1).tolist())
        return [[next(nearest) for _ in own] for own in pieces]

    def _fits(self, text: str) -> bool:
        if not self._has_limit:
            return True
        tokens = self._encoder.tokenizer(text, truncation=False, verbose=False)["input_ids"]
        return len(tokens) <= (self._encoder.max_seq_length or len(tokens))


class Verdicts:
    """An instruction-tuned T5's probability that an episode went as wanted."""

    PROMPT = f"{CONDUCT.template} Yes or no?"

    def __init__(self, model: str = DEFAULT_VERDICT_MODEL, offline: bool = False) -> None:
        self._reader = PairScorer(model, offline)
        if self._reader.entails:
            raise ValueError(f"{model!r} is a classifier. Use an instruction-tuned T5")

    def read(self, goal: str) -> ParsedGoal:
        return ParsedGoal([goal], [], [], [])

    def __call__(self, goal: str, captions: Sequence[str]) -> list[float]:
        questions = [f"{CONDUCT.about(goal, [account])} Yes or no?" for account in captions]
        if (tokens := max(map(self._reader.length, questions), default=0)) > MAX_QUESTION:
            raise ShapingError(
                f"An episode's account takes {tokens:,} tokens with the goal, and an embedded "
                f"judge reads {MAX_QUESTION:,}. Judge with a server's model or a function, or "
                "caption only the events that matter"
            )
        return [self._reader.agrees(question) for question in questions]
