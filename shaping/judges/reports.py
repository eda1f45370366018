"""What a caption's sentence reports, and who acts in it, by rules of English.

Small models know well whether two events are alike, but hardly notice whose deed it is.
"""

import functools
import re
from collections.abc import Collection

from shaping.judges.english import clauses, split_caption

_AGENT = (
    r"(?:[Tt]he )?(?i:agent|player|robot|bot|hero|avatar|learner|drone|rover|gripper|robot arm|arm"
    r"|ego(?: car| vehicle)?)"
)
_AGENT_ACTS = re.compile(rf"{_AGENT}(?: \w+ly)? (\w+)\b(.*)", re.DOTALL)
_IRREGULAR = {"is": "are", "was": "were", "has": "have", "does": "do", "goes": "go"}
# Roguelikes announce a new item by its letter in the inventory, as in "f - an apple."
_INVENTORY_LINE = re.compile(r"^[a-zA-Z$] - (?=(?:an?|the|\d+) [^(]*(?:\(\d+:\d+\))?\.?$)")
_NUMBER = re.compile(r"\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|least|most|than)\b")
_COUNT = re.compile(r"(?<![\w.,:/-])(?:[2-9]|[1-9]\d+)(?= (?:[a-z]+ ){0,2}[a-z]+s\b)")
_GIVEN_NAME = re.compile(r" (?:labell?ed|named|called)(?: [A-Z\d][\w'-]*| of)+")

_COMMON = {"the", "and", "but", "not", "you", "your", "their", "for", "with", "are", "any"}
_PERCEPTION = re.compile(r"(?:There (?:is|are)|You (?:can )?(?:see|hear|smell|notice|sense))\b")
_PERCEIVING = re.compile(
    r"(?:see|hear|smell|notice|sense|spot|find|locate|discover|look|listen|watch|observe|search"
    r"|explore|reach|visit|get to|go to|stand)\b"
)
_FAILURE = re.compile(
    r"You (?:can't|cannot|don't|do not|fail to|are unable to)\b(?!.*\bbut\b)"
    r"|You (?:try|attempt) to\b.*\bbut\b"
)
_NOTHING_NEW = re.compile(
    r"(?:You already|[^,;]*\b(?:is|are|was|were|has|have|It's|You're) already)\b"
    r"(?!.*(?:\b(?:but|so|and|when)\b|;))"
)
_STRANGER = re.compile(
    r"(?:Another|Their|Someone|Somebody|(?:The|An?|Your) (?:other|rival|opponent|opposing))\b"
    r"(?!.*\b(?:is|are|was|were|been)\b|.*\w+ed\W*$)"  # but not "Another room is cleared."
)
# A subject of up to three words, and an active verb in the present tense.
_DEED = re.compile(
    r"(The|Your|An?)((?: [a-z][\w'-]*){1,3}?)"
    r" (?!(?:is|was|has|its|his|as)\b)([a-z]+[^su\W]s|\w+sses)\b(.*)",
    re.DOTALL,
)


def sentences(caption: str, goal: str) -> list[str]:
    return [restated(sentence, goal) for sentence in split_caption(caption)]


def restated(sentence: str, goal: str) -> str:
    """Reword a sentence in the second person, without the details that the goal ignores.

    Sentences that differ only in a count or a given name become equal, and so cost one question.
    """
    if found := _AGENT_ACTS.fullmatch(sentence):
        sentence = f"You {_second_person(found[1])}{found[2]}"
    sentence = _INVENTORY_LINE.sub("You pick up ", sentence)
    if not _NUMBER.search(goal):
        sentence = _COUNT.sub("2", sentence)
    return _GIVEN_NAME.sub(lambda name: name[0] * shares_words(name[0], goal), sentence)


def may_report(sentence: str, event: str) -> bool:
    """A failure, a stranger's deed and what is already so report no event.

    A sight reports only one like "find a key".
    """
    if _PERCEPTION.match(sentence):
        return bool(_PERCEIVING.match(event))
    return not any(kind.match(sentence) for kind in (_FAILURE, _STRANGER, _NOTHING_NEW))


def doer(sentence: str) -> str:
    """Return the subject of a sentence such as "The goblin opens a door.", or else ""."""
    found = _DEED.fullmatch(sentence)
    return found[1] + found[2] if found and re.search(r"\w", found[4]) else ""


def is_ruled_out(sentence: str, events: Collection[str], others: Collection[str]) -> bool:
    """Whether no part of a sentence can report an event, if ``others`` are not the agent."""
    return all(
        doer(part) in others or not any(may_report(part, event) for event in events)
        for part in {sentence, *clauses(sentence)}
    )


def is_plain(caption: str) -> bool:
    """Whether no rule here touches a caption, whatever the goal."""
    return all(
        restated(sentence, "") == sentence and may_report(sentence, "") and not doer(sentence)
        for sentence in split_caption(caption)
    )


def shares_words(one: str, other: str) -> bool:
    """Whether two texts have a word in common, in the singular or the plural."""
    return not _stems(one).isdisjoint(_stems(other))


@functools.lru_cache(2**12)
def _stems(text: str) -> frozenset[str]:
    words = {word.removesuffix("s") for word in re.findall(r"\w{3,}", text.lower())}
    return frozenset(words - _COMMON)


def _second_person(verb: str) -> str:
    if verb in _IRREGULAR or not re.search("[^s]s$", verb):
        return _IRREGULAR.get(verb, verb)
    if verb.endswith("ies") and len(verb) > 4:
        return verb[:-3] + "y"
    return verb[:-2] if re.search("(?:ch|sh|ss|x|zz)es$", verb) else verb[:-1]
