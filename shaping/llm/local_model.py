"""The embedded judge: small open models that read a caption against a goal.

The goal is cut into actions and the caption into sentences, and the caption scores what its best
pair does. The rules here are rules of English; the goal is the only knowledge of the task.
"""

import math
import re
from collections import OrderedDict
from collections.abc import Callable, Sequence
from pathlib import Path

DEFAULT_MODEL = "cross-encoder/nli-MiniLM2-L6-H768+google/flan-t5-base"

CLAIM = "You managed to {action}."
RIVAL = "You notice something."
QUESTION = 'A game tells the player: "{sentence}"\nDid the player {action}?'
PROMPT = "\n".join(["method 3", CLAIM, RIVAL, QUESTION])  # count up whenever scores change

HOPELESS = -2.0  # log-odds below which nothing further is asked
MAX_ACTIONS = 12
MAX_SENTENCES = 8
MAX_CHARACTERS = 2000
MAX_TOKENS = 40  # of a sentence, and of an action
BATCH_SIZE = 32
MEMO_SIZE = 50_000

Pair = tuple[str, str]  # a sentence and an action
Query = tuple[str, str | None]  # no action stands for the rival claim

_SENTENCE_END = re.compile(r"(?:(?<=[.!?])|(?<=[.!?]\"))\s+(?![\s\[(])|\n")
_ASKS = re.compile(r"\?(\s*[\[(].*)?$")  # a question, perhaps followed by its options
_NOT = re.compile(
    r"(?:(?:do|does|should|must) )?"
    r"(?:\w+n't|never|not|no|avoid|avoiding|ignore|without|instead of|rather than)\b"
)
_JOINT = re.compile(
    r"([,;:&]|\b(?:and|or|nor|but|then|while|as well as|in order to|so as to|by(?= \w+ing\b))\b"
    r"|(?<= )(?=(?:without|instead of|rather than)\b))",
    re.IGNORECASE,
)
_GOAL = r"(?:goal|task|job|aim|objective|mission)"
_LEAD_IN = re.compile(
    r"(?:[-*]|\d+\)|(?:first|next|finally|also|please|always|to|try to|after that"
    rf"|(?:your|the|my|our) (?:[\w']+ )?{_GOAL} is|(?:your )?{_GOAL}$"
    r"|(?:you|the \w+) (?:should|must|(?:needs?|has|have|wants?) to)"
    r"|I want (?:you|the \w+) to)\b)\s*",
    re.IGNORECASE,
)
_BACKGROUND = re.compile(r"(?:you|this|it|there|the \w+) (?:is|are)\b|you're\b", re.IGNORECASE)
_DETERMINER = r"(?:a|an|the|some|any|all|every|each|other|more|your|its|their|\d+)\b"
_BARE_PLURAL = re.compile(
    rf"(\w+(?: up| down| out| off)?) ((?:(?!{_DETERMINER}|\w\w\b|for\b|with\b)\w+ ){{0,2}}?)"
    r"(\w+[^sui]s)(?<!wards)"
)


def split_caption(caption: str) -> list[str]:
    """Return the caption's distinct sentences, less its questions, which report no event."""
    parts = (" ".join(part.split()) for part in _SENTENCE_END.split(_bounded(caption)))
    sentences = (part for part in parts if re.search(r"\w", part) and not _ASKS.search(part))
    return list(dict.fromkeys(sentences))[:MAX_SENTENCES]


def split_goal(goal: str, is_word: Callable[[str], bool]) -> list[str]:
    """Return the actions that the goal asks for, without its prohibitions and background.

    "Collect wood and stone, but avoid lava." gives "collect wood" and "collect stone".
    """
    goal = _bounded(goal).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    actions: list[str] = []
    for sentence in _SENTENCE_END.split(goal):
        parts = ["", *_JOINT.split(sentence.strip(" .!?"))]
        joints = [joint.lower() for joint in parts[::2]]
        verb, skipping = "", False
        for index, part in enumerate(parts[1::2]):
            part = " ".join(part.split())
            while lead_in := _LEAD_IN.match(part):
                part = part[lead_in.end() :]
            if not re.search(r"[^\W\d]", part):
                continue
            part = part.lower() if part.isupper() else part[0].lower() + part[1:]
            is_object = _is_object(part, is_word)
            if _NOT.match(part) or _BACKGROUND.match(part):
                skipping = True
            elif skipping:  # a prohibition runs on through its list
                joint = next((joint for joint in joints[index:] if joint != ","), "")
                is_gerund = bool(re.match(r"\w{3,}ing\b", part))
                skipping = is_object or is_gerund or joint in ("or", "nor")
            if skipping:
                continue
            if is_object and verb:
                part = f"{verb} {part}"
            elif head := re.match(r"(\S+(?: (?:up|down|out|off|to|for))?) \S", part):
                verb = head[1]
            actions.append(part)
    whole = " ".join(goal.split()).rstrip(".!").lower()
    return list(dict.fromkeys(actions))[:MAX_ACTIONS] or [re.sub(r"^(do not|don't)", "not", whole)]


def singular(action: str, is_word: Callable[[str], bool]) -> str:
    """Turn "light torches" into "light a torch"; return any other kind of action as it is."""
    if match := _BARE_PLURAL.fullmatch(action):
        verb, adjectives, noun = match.groups()
        for one in (noun[:-1], re.sub("es$", "", noun), re.sub("ies$", "y", noun)):
            if one != noun and is_word(one):
                thing = adjectives + one
                return f"{verb} {'an' if thing[0] in 'aeiou' else 'a'} {thing}"
    return action


def _is_object(part: str, is_word: Callable[[str], bool]) -> bool:
    """Whether a list item names a thing: it has a determiner, or is one word with no -ing form."""
    if " " in part:
        return bool(re.match(_DETERMINER, part))
    stems = (part, part.removesuffix("e"), part + part[-1])
    return not part.endswith("ing") and not any(is_word(stem + "ing") for stem in stems)


def _bounded(text: str) -> str:
    return text.strip()[:MAX_CHARACTERS].encode(errors="replace").decode()


class LocalModel:
    """Scores captions against a goal; helpful means a score above 0.5.

    Args:
        model: A Hugging Face name or a folder, of an entailment (NLI) classifier or an
            instruction-tuned T5. Several, joined by ``+``, add their log-odds. Put the fastest
            first: the others see only what it does not rule out.
        device: A torch device; by default the GPU when there is one.
    """

    def __init__(self, model: str = DEFAULT_MODEL, device: str | None = None) -> None:
        import torch

        device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        names = [model] if Path(model).is_dir() else model.split("+")
        self._readers = [_Reader(name.strip(), device) for name in names]

    def __call__(self, goal: str, captions: Sequence[str]) -> list[float]:
        """Return a score in [0, 1] for each caption; one that reports nothing scores 0."""
        actions = split_goal(goal, self._readers[0].is_word)
        pairs = [[(s, a) for s in split_caption(caption) for a in actions] for caption in captions]
        odds = {pair: 0.0 for own in pairs for pair in own}
        for reader in self._readers:
            undecided = [pair for pair in odds if odds[pair] > HOPELESS]
            for pair, evidence in reader.weigh(undecided).items():
                odds[pair] += evidence
        best = (max((odds[pair] for pair in own), default=-math.inf) for own in pairs)
        return [0.5 + 0.5 * math.tanh(value / 2) for value in best]


class _Reader:
    """One model, which gives the log-odds that a sentence reports an action.

    The offsets and weights in ``weigh`` were chosen on ``tests/data/judge-development.csv``.
    """

    def __init__(self, name: str, device: str) -> None:
        import torch
        import transformers as hf

        config = hf.AutoConfig.from_pretrained(name, trust_remote_code=False)
        labels = {label.lower(): int(index) for index, label in config.id2label.items()}
        self._entails = "entailment" in labels and len(labels) > 1
        if not self._entails and config.model_type != "t5":
            raise ValueError(
                f"{name!r} is a {config.model_type} model with no 'entailment' label. Use an NLI "
                f"classifier, an instruction-tuned T5, or both, as in {DEFAULT_MODEL!r}."
            )
        kind = hf.AutoModelForSequenceClassification if self._entails else hf.AutoModelForSeq2SeqLM
        self._tokenizer = hf.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        self._model = kind.from_pretrained(name, dtype=torch.float32, trust_remote_code=False)
        if self._entails:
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
        self._model.to(device).eval()
        self._memo: OrderedDict[Query, float] = OrderedDict()

    def is_word(self, word: str) -> bool:
        """Whether a word is common enough to have a token of its own."""
        return len(self._tokenizer.tokenize(f" {word}")) == 1

    def weigh(self, pairs: list[Pair]) -> dict[Pair, float]:
        """Return the log-odds for each (sentence, action)."""
        if not self._entails:
            answers = self._ask(pairs)
            return {pair: 3 * answers[pair] + 1.5 for pair in pairs}

        claims = self._ask(pairs)
        odds = {pair: claims[pair] + 1.5 for pair in pairs}
        # Seeing a thing, or seeing someone else act, resembles doing the deed.
        pairs = [pair for pair in pairs if odds[pair] > HOPELESS]
        rivals = self._ask([(sentence, None) for sentence, _ in pairs])
        for pair in pairs:
            odds[pair] -= 2 * max(0.0, rivals[pair[0], None] - 1)
        # A bare plural can read as an idiom ("open doors"), so its singular must hold too.
        once = {(s, a): (s, singular(a, self.is_word)) for s, a in pairs if odds[s, a] > HOPELESS}
        singulars = self._ask(list(once.values()))
        for pair, reworded in once.items():
            odds[pair] -= max(0.0, claims[pair] - singulars[reworded])
        return odds

    def _ask(self, pairs: Sequence[Query]) -> dict[Query, float]:
        """Return the model's own log-odds of "yes", remembering the most recently used."""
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

    def _encode(self, sentence: str, action: str | None) -> dict[str, list[int]]:
        sentence = self._clip(sentence)
        if action is None:
            return dict(self._tokenizer(sentence, RIVAL))
        action = self._clip(action)
        if self._entails:
            return dict(self._tokenizer(sentence, CLAIM.format(action=action)))
        return dict(self._tokenizer(QUESTION.format(sentence=sentence, action=action)))

    def _clip(self, text: str) -> str:
        while len(self._tokenizer.tokenize(text, verbose=False)) > MAX_TOKENS:
            text = text[: len(text) * 3 // 4]
        return text

    def _run(self, batch: list[dict[str, list[int]]]) -> list[float]:
        import torch

        inputs = self._tokenizer.pad(batch, return_tensors="pt").to(self._model.device)
        with torch.inference_mode():
            if self._entails:
                logits = self._model(**inputs).logits
            else:
                first = self._model.config.decoder_start_token_id
                inputs["decoder_input_ids"] = inputs["input_ids"].new_full((len(batch), 1), first)
                logits = self._model(**inputs, use_cache=False).logits[:, 0]
        return (logits[:, self._yes].logsumexp(1) - logits[:, self._no].logsumexp(1)).tolist()
