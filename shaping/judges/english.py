"""Cutting text into sentences and clauses, and inflecting words, by rules of English."""

import re
from collections.abc import Callable
from typing import TypeAlias

IsWord: TypeAlias = Callable[[str], bool]  # whether a word is a common one

DETERMINER = r"(?:a|an|the|some|any|all|every|each|other|more|your|its|their|\d+)\b"

_SENTENCE_END = re.compile(r"(?:(?<=[.!?])|(?<=[.!?]\"))\s+(?![\s\[(])|\n")
_ASKS = re.compile(r"\?(\s*[\[(].*)?$")  # a question, perhaps followed by its options
_CLAUSE_END = re.compile(r"(?:[,;]? (?:and|but|then|while|before|after)\b|[,;])+ ")
_BARE_PLURAL = re.compile(
    rf"(\w+(?: up| down| out| off)?) ((?:(?!{DETERMINER}|\w\w\b|for\b|with\b)\w+ ){{0,2}}?)"
    r"(\w+[^sui]s)(?<!wards)"
)
_PREPOSITION = r"(?:to|into|onto|in|on|at|for|from|of|with|by|over|through|across|when)"
_MOVES_THINGS = re.compile(
    r"(?:put(?! on| out)|bring|carry|move|place|drop|load|add|store|stack|use|hang|park)\b"
)
_SETTING = re.compile(
    r"^(\w+(?: up| down| out| off| on)? (?!(?:up|down|out|off|to)\b)\w.*?) "
    r"(?:(?:on|in|at|of|for|from) (?:the|this|your|their|its)|to (?:get|make|stay|keep)|when)\b.*"
)
_ONE_THING = re.compile(r" (?:the|an?|your) .*(?:[^s]|ss)$")
_QUANTIFIED = re.compile(
    r"(?!go |climb |walk )(\w+(?: up| down| out| off)?) "
    r"(every|each|all(?: of)?(?: the| your)?|the|any|some|whatever|its|their|other) "
    rf"((?:(?!{_PREPOSITION}\b)[\w']+ ){{0,2}}?[\w']+)(?= {_PREPOSITION}\b|$)"
)


def sentences_of(text: str) -> list[str]:
    return _SENTENCE_END.split(text.strip().encode(errors="replace").decode())


def split_caption(caption: str) -> list[str]:
    """Return the caption's distinct sentences, except questions, which report no event."""
    parts = (" ".join(part.split()) for part in sentences_of(caption))
    sentences = (part for part in parts if re.search(r"\w", part) and not _ASKS.search(part))
    return list(dict.fromkeys(sentences))


def clauses(sentence: str) -> list[str]:
    """Cut "You sit and eat." into "You sit." and "You eat.", each of which reports one event."""
    first, *rest = (part.strip(" .!") for part in _CLAUSE_END.split(sentence))
    if not rest:
        return [sentence]
    subject, _, predicate = first.partition(" ")
    found = [first]
    for part in filter(None, rest):
        if subject.lower() == "you" and not re.match(r"(?:you|it|he|she|they)\b", part):
            is_thing = re.match(DETERMINER, part) and len(part.split()) <= 3
            if is_thing or not re.match(DETERMINER, part):
                part = f"{subject} {predicate.split(' ')[0] + ' ' if is_thing else ''}{part}"
        found.append(part[0].upper() + part[1:])
    return [f"{part}." for part in dict.fromkeys(found)]


def windows(text: str, fits: Callable[[str], bool]) -> list[str]:
    """Return the text itself if it fits, or else overlapping pieces that do, and that cover it."""
    if len(text) < 8 or fits(text):
        return [text]
    reach = len(text) // 2 + min(len(text) // 8, 100)
    halves = windows(text[:reach], fits), windows(text[-reach:], fits)
    return list(dict.fromkeys(piece for half in halves for piece in half))


def singular(action: str, is_word: IsWord) -> str:
    """Turn "light torches" into "light a torch"; return any other kind of action as it is."""
    if match := _BARE_PLURAL.fullmatch(action):
        verb, adjectives, noun = match.groups()
        for one in (noun[:-1], re.sub("es$", "", noun), re.sub("ies$", "y", noun)):
            if one != noun and is_word(one):
                thing = adjectives + one
                return f"{verb} {'an' if thing[0] in 'aeiou' else 'a'} {thing}"
    return action


def gist(action: str, is_word: IsWord) -> str:
    """Turn "clean all the floors of the house" into "clean a floor", which one step can do.

    A place stays if it says where a thing must go, or which single thing is meant.
    """
    short = _SETTING.sub(r"\1", action)
    if not (_MOVES_THINGS.match(action) or _ONE_THING.search(short)):
        action = short
    if not (match := _QUANTIFIED.match(action)):
        return action
    (verb, quantifier, things), rest = match.groups(), action[match.end() :]
    if quantifier in ("every", "each"):
        return f"{verb} a {things}{rest}"
    several = f"{verb} {things}"
    one = singular(several, is_word)
    return action if one == several else one + rest


def base_form(action: str, is_word: IsWord) -> str:
    """Turn "taking damage" into "take damage"; return any other kind of action as it is."""
    if not (match := re.match(r"(\w*[aeiouy]\w*)ing\b", action)):
        return action
    stem = match[1]
    if re.fullmatch(r"\wy", stem):  # dying
        stem = f"{stem[0]}ie"
    elif re.search(r"[^aeiou][aeiou]([^aeioulsfz])\1$", stem):  # stepping
        stem = stem[:-1]
    elif is_word(f"{stem}e") and (re.search(r"[aeiou][^aeiouwy]$", stem) or not is_word(stem)):
        stem += "e"
    return stem + action[match.end() :]


def is_verb(word: str, is_word: IsWord) -> bool:
    """Whether a word has an -ing form."""
    return any(is_word(stem + "ing") for stem in (word, word.removesuffix("e"), word + word[-1]))


def is_object(part: str, is_word: IsWord) -> bool:
    """Whether a list item names a thing: it has a determiner, or is one word with no -ing form."""
    if " " in part:
        return bool(re.match(DETERMINER, part))
    return not part.endswith("ing") and not is_verb(part, is_word)
