"""The embedded judge: small open models that read a caption against a goal.

The goal is split into actions and the caption into sentences. The caption gets the score of its
best pair, or a negative one if it reports something that the goal forbids.
"""

import math
from collections import OrderedDict
from collections.abc import Collection, Sequence

from shaping.judges import model_files, reports
from shaping.judges.english import clauses, gist, singular, windows
from shaping.judges.goals import ParsedGoal, read_goal
from shaping.utils.errors import ShapingError

DEFAULT_MODEL = "cross-encoder/nli-MiniLM2-L6-H768+google/flan-t5-base"

CLAIM = "You managed to {action}."
RIVAL = "You notice something."
QUESTION = 'A game tells the player: "{sentence}"\nDid the player {action}?'

SUBJECT_CLAIMS = "There is a creature.", "There is an animal or a monster.", "There is a human."

RULED_OUT = -2.0  # log-odds below which nothing further is asked
VETO = 1.0  # log-odds above which a forbidden event counts as reported
MAX_TOKENS = 200  # of an action, and of a piece of a sentence
BATCH_SIZE = 32
MEMO_SIZE = 50_000

Pair = tuple[str, str]  # a sentence and an action
Query = tuple[str, str | tuple[str]]  # in place of an action, a whole claim


class LocalModel:
    """Scores captions against a goal; helpful means a score above 0.5.

    Args:
        model: A Hugging Face name or a folder, of an entailment (NLI) classifier or an
            instruction-tuned T5. Several, joined by ``+``, add their log-odds. Put the fastest
            first: the others see only what it does not rule out.
        offline: Use only what is on this machine.
    """

    PROMPT = "\n".join(["method 6", CLAIM, RIVAL, QUESTION])  # raise it whenever scores change
    # Labels that format 1 cached under this prompt still hold for plain captions.
    EARLIER_PROMPT = PROMPT.replace("method 6", "method 4")

    def __init__(self, model: str = DEFAULT_MODEL, offline: bool = False) -> None:
        self._readers = [PairScorer(name, offline) for name in model_files.model_names(model)]
        self.others: Collection[str] = ()  # the creatures that acted in the latest captions

    def read(self, goal: str) -> ParsedGoal:
        reading = read_goal(goal, self._readers[0].is_word)
        for event in reading.actions + reading.forbidden:
            if not self._fits(event):
                raise ShapingError(
                    f"A part of the goal is over {MAX_TOKENS} tokens long: {event[:60]!r}... "
                    "Write it as several sentences"
                )
        return reading

    def __call__(self, goal: str, captions: Sequence[str]) -> list[float]:
        """Return each caption's score. One that reports nothing scores 0."""
        reading = self.read(goal)
        said = [
            [
                piece
                for sentence in reports.sentences(text, goal)
                for piece in windows(sentence, self._fits)
            ]
            for text in captions
        ]
        parts = [[*own, *(clause for s in own for clause in clauses(s))] for own in said]
        others = self._deeds_of_others({sentence for own in parts for sentence in own}, goal)
        actions = [gist(action, self._readers[0].is_word) for action in reading.actions]
        wanted = self._odds(said, actions, others)
        forbidden = self._odds(parts, reading.forbidden, others)
        return [
            -_sigmoid(bad) if bad > VETO else _sigmoid(good)
            for good, bad in zip(wanted, forbidden, strict=True)
        ]

    def _deeds_of_others(self, sentences: set[str], goal: str) -> set[str]:
        """Return those sentences in which a creature acts that the goal does not mention."""
        doers = {sentence: reports.doer(sentence) for sentence in sorted(sentences)}
        named = [each for each in doers.values() if each and not reports.shares_words(each, goal)]
        classifier = next((reader for reader in self._readers if reader.entails), None)
        self.others = classifier.other_creatures(named) if classifier else ()
        return {sentence for sentence, doer in doers.items() if doer in self.others}

    def _odds(
        self, captions: Sequence[Sequence[str]], events: Sequence[str], ignored: set[str]
    ) -> list[float]:
        """Return the log-odds of each caption's best pair of a sentence and an event."""
        pairs = [
            [(s, e) for s in own if s not in ignored for e in events if reports.may_report(s, e)]
            for own in captions
        ]
        odds = {pair: 0.0 for own in pairs for pair in own}
        for reader in self._readers:
            undecided = [pair for pair in odds if odds[pair] > RULED_OUT]
            for pair, evidence in reader.weigh(undecided).items():
                odds[pair] += evidence
        return [max((odds[pair] for pair in own), default=-math.inf) for own in pairs]

    def _fits(self, text: str) -> bool:
        return all(reader.length(text) <= MAX_TOKENS for reader in self._readers)


class PairScorer:
    """One model, which gives the log-odds that a sentence reports an action.

    The offsets and weights in ``weigh`` were chosen on ``tests/data/judge-development.csv``.
    """

    def __init__(self, name: str, offline: bool) -> None:
        import torch
        import transformers as hf

        source = model_files.source(name, offline)
        config = hf.AutoConfig.from_pretrained(name, **source)
        labels = {label.lower(): int(index) for index, label in config.id2label.items()}
        self.entails = "entailment" in labels and len(labels) > 1
        if not self.entails and config.model_type != "t5":
            raise ValueError(
                f"{name!r} is a {config.model_type} model with no 'entailment' label. Use an NLI "
                f"classifier, an instruction-tuned T5, or both, as in {DEFAULT_MODEL!r}."
            )
        kind = hf.AutoModelForSequenceClassification if self.entails else hf.AutoModelForSeq2SeqLM
        self._tokenizer = hf.AutoTokenizer.from_pretrained(name, **source)
        model_files.require_vocabulary(name, self._tokenizer)
        self._model, report = kind.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True, **source
        )
        model_files.require_weights(name, report["missing_keys"])
        if self.entails:
            self._yes = [labels["entailment"]]
            self._no = [index for index in labels.values() if index not in self._yes]
            if config.model_type == "roberta":  # its head reads one token: skip the rest at the end
                attention = self._model.roberta.encoder.layer[-1].attention
                attention.register_forward_hook(lambda _, __, out: (out[0][:, :1], *out[1:]))
        else:  # of the whole vocabulary, only the answers need logits
            answers = [self._tokenizer.encode(word)[0] for word in ("yes", "Yes", "no", "No")]
            head = torch.nn.Linear(config.d_model, len(answers), bias=False)
            head.weight.data = self._model.lm_head.weight.data[answers]
            self._model.lm_head = head
            self._yes, self._no = [0, 1], [2, 3]
        self._model.to("cuda" if torch.cuda.is_available() else "cpu").eval()
        self._memo: OrderedDict[Query, float] = OrderedDict()

    def is_word(self, word: str) -> bool:
        """Whether a word is common enough to have a token of its own."""
        return len(self._tokenizer.tokenize(f" {word}")) == 1

    def length(self, text: str) -> int:
        return len(self._tokenizer(text, truncation=False, verbose=False)["input_ids"])

    def agrees(self, question: str) -> float:
        """Return the probability of "yes" to a question of any length."""
        return _sigmoid(
            *self._run([dict(self._tokenizer(question, truncation=False, verbose=False))])
        )

    def other_creatures(self, subjects: Sequence[str]) -> set[str]:
        """Return the subjects that are surely not the agent, as "The miner" could well be."""
        asked = {s: [(f"{s} is here.", (claim,)) for claim in SUBJECT_CLAIMS] for s in subjects}
        answers = self._ask([query for own in asked.values() for query in own])

        def is_other(subject: str) -> bool:
            creature, beast, human = (answers[query] for query in asked[subject])
            is_any = subject.startswith("A")  # "A guard" is never the agent
            return creature > 2.5 and (is_any or beast > human / 2 - 1.5)

        return set(filter(is_other, asked))

    def weigh(self, pairs: list[Pair]) -> dict[Pair, float]:
        if not self.entails:
            answers = self._ask(pairs)
            return {pair: 3 * answers[pair] + 1.5 for pair in pairs}

        claims = self._ask(pairs)
        odds = {pair: claims[pair] + 1.5 for pair in pairs}
        # Seeing a thing, or seeing someone else act, resembles acting.
        pairs = [pair for pair in pairs if odds[pair] > RULED_OUT]
        rivals = self._ask([(sentence, (RIVAL,)) for sentence, _ in pairs])
        for pair in pairs:
            odds[pair] -= 2 * max(0.0, rivals[pair[0], (RIVAL,)] - 1)
        # A bare plural can read as an idiom ("open doors"), so its singular must hold too.
        once = {(s, a): (s, singular(a, self.is_word)) for s, a in pairs if odds[s, a] > RULED_OUT}
        singulars = self._ask(list(once.values()))
        for pair, reworded in once.items():
            odds[pair] -= max(0.0, claims[pair] - singulars[reworded])
        return odds

    def _ask(self, pairs: Sequence[Query]) -> dict[Query, float]:
        """Return the model's own log-odds of "yes", through an LRU cache."""
        new = {pair: self._encode(*pair) for pair in dict.fromkeys(pairs) if pair not in self._memo}
        order = sorted(new, key=lambda pair: len(new[pair]["input_ids"]))
        for start in range(0, len(order), BATCH_SIZE):
            batch = order[start : start + BATCH_SIZE]
            self._memo.update(zip(batch, self._run([new[pair] for pair in batch]), strict=True))
        answers = {pair: self._memo[pair] for pair in pairs}
        for pair in answers:
            self._memo.move_to_end(pair)
        while len(self._memo) > MEMO_SIZE:
            self._memo.popitem(last=False)
        return answers

    def _encode(self, sentence: str, action: str | tuple[str]) -> dict[str, list[int]]:
        if isinstance(action, tuple):
            return dict(self._tokenizer(sentence, *action))
        if self.entails:
            return dict(self._tokenizer(sentence, CLAIM.format(action=action)))
        return dict(self._tokenizer(QUESTION.format(sentence=sentence, action=action)))

    def _run(self, batch: list[dict[str, list[int]]]) -> list[float]:
        import torch

        inputs = self._tokenizer.pad(batch, return_tensors="pt").to(self._model.device)
        with torch.inference_mode():
            if self.entails:
                logits = self._model(**inputs).logits
            else:
                first = self._model.config.decoder_start_token_id
                inputs["decoder_input_ids"] = inputs["input_ids"].new_full((len(batch), 1), first)
                logits = self._model(**inputs, use_cache=False).logits[:, 0]
        return (logits[:, self._yes].logsumexp(1) - logits[:, self._no].logsumexp(1)).tolist()


def _sigmoid(odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(odds / 2)
