"""Cutting goals into actions and captions into sentences, by rules of English and of no task."""

import re
from collections.abc import Callable

MAX_ACTIONS = 12
MAX_SENTENCES = 8
MAX_CHARACTERS = 2000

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
    r"|it(?: is|'s) \w+ to|e\.g|i\.e|for example"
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
