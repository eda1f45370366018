"""Reading a goal as what it asks for and what it forbids, by rules of English and of no task."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from shaping.llm.english import DETERMINER, IsWord, base_form, is_object, is_verb, sentences_of

_JOINT = re.compile(
    r"([,;:&]|\b(?:and|or|nor|but|then|while|as well as|in order to|so as to|by(?= \w+ing\b))\b)",
    re.IGNORECASE,
)
_GOAL = r"(?:goal|task|job|aim|objective|mission)"
_LEAD_IN = re.compile(
    r"(?:[-*]|\d+\)|(?:first|next|finally|also|please|always|to|try to|after that"
    rf"|(?:your|the|my|our) (?:[\w']+ )?{_GOAL} is|(?:your )?{_GOAL}$"
    r"|(?:you|the \w+) (?:should|must|(?:needs?|has|have|wants?) to)(?! not\b)"
    r"|it(?: is|'s) \w+ to|e\.g|i\.e|for example"
    r"|I want (?:you|the \w+) to)\b)\s*",
    re.IGNORECASE,
)
_BACKGROUND = re.compile(r"(?:you|this|it|there|the \w+) (?:is|are)\b|you're\b", re.IGNORECASE)

# Negations that forbid nothing.
_EMPHASIS = re.compile(
    r"\b(?:not only|not just|nothing but|(?:do not|don't|never) (?:forget|fail|hesitate) to"
    r"|(?:do not|don't|never) stop(?= \w+ing)|no matter [^,;.]*|whatever you do"
    r"|without (?:delay|fail))\b",
    re.IGNORECASE,
)
_BANNED = r"(?:strictly )?(?:forbidden|prohibited|banned|not allowed|not permitted|off.limits)"
# Other ways to forbid, and the plain way to say each.
_REWORDINGS = [
    (r"(?:\b(?:you|it|the \w+)(?: is| are|'s|'re)) " + _BANNED + r" (?:to|from)\b", "never"),
    (
        r"(^|[,;:] (?:but )?|\bbut )((?:\w+, )*(?:(?!\bbut )[^,;:])+?) "
        rf"(?:(?:is|are) {_BANNED}|(?:must|should|may)(?: not|n't| never) be \w+|must be avoided)",
        r"\1avoid \2",
    ),
    (r"\bunder no circumstances(?: (?:should|must|may) (?:you|the \w+))?,?", "never"),
    (r"\b(?:leave ([^,;]+?) alone|spare ((?:the|your|all|any) [^,;]+))", r"ignore \1\2"),
    (r"(^|[,;] |\b(?:and|but) )(?!(?:and|but)\b)(\w+(?: up)?) (?:no|none of) ", r"\1never \2 "),
    (r"\b(everything|anything|anyone|everyone|all) but\b", r"\1 except"),
    (r"\bneither\b", "not"),
]
_HEADING = re.compile(
    r"(?:(?:you (?:must|should|may) )?(?:(?:do )?not|don't|never)|avoid|forbidden|prohibited"
    r"|not allowed|things to avoid)(?: (?:do )?(?:any of )?the following| actions)?:",
    re.IGNORECASE,
)
_BULLET = re.compile(r"\s*(?:[-*\u2022]|\d+[.)])\s*")
_REASON = re.compile(r"(?:^(?:which|who)|\b(?:because|since|lest))\b.*")
_DEED = r"(?:do|does|should|must|may|shall|can|will) ?not|\w+n't|dont|never|not to|refrain from"
_HAZARD = r"avoid(?:ing|s)?|(?:stay|keep)(?:ing)? (?:away from|out of|clear of|off)|beware(?: of)?"
_EXCEPTION = r"except(?: for)?|excluding|other than|(?:apart|aside) from|instead of|rather than"
_NEGATION = re.compile(
    rf"\b(?:(?P<deed>{_DEED})|(?P<hazard>{_HAZARD}|steer clear of|^no)|(?P<means>without)"
    rf"|(?P<exception>{_EXCEPTION}|^ignor(?:e|ing)|(?:^|(?<=[(\u2013\u2014])|(?<=[-\u2014] ))not))"
    r"\b\s*(?:(?:ever|even|try to|to)\b\s*)*",
    re.IGNORECASE,
)
# What leads up to a negation and asks for nothing, as in "make sure that you do not".
_RUN_UP = re.compile(
    r"(?:\b(?:(?:make|making|be|being) (?:sure|careful)|take care|ensure|remember|try(?:ing)?|just"
    r"|however|yet|so(?: as)?|as long as|provided|that|to|you|do|it(?: is|'s) \w+|I"
    r"|(?:^|(?<=that )|(?<=sure ))the \w+|should|must)\b|[\s(\u2013\u2014-])+$",
    re.IGNORECASE,
)
_CONDITION = re.compile(r"\b(?:if|when|unless|until|where|which|who|that)\b", re.IGNORECASE)
_PLACE = re.compile(r"(?:if|when|while|in|on|at|near|from|with|during|inside|outside|by)\b")
# A prohibition that names only a thing forbids the goal's own verbs, and these.
_VERBS = {"hazard": ["touch", "step into"], "means": ["use", "take"], "exception": [], "deed": []}


class Reading(NamedTuple):
    """A goal's parts.

    Attributes:
        actions: The events that earn.
        forbidden: The events that keep a caption from earning.
        background: Text that does neither.
        doubtful: Actions that could also be read as part of the prohibition before them.
    """

    actions: list[str]
    forbidden: list[str]
    background: list[str]
    doubtful: list[str]


def read_goal(goal: str, is_word: IsWord) -> Reading:
    """Cut a goal into its parts, and leave none out.

    "Collect wood and stone, but do not swim." asks for "collect wood" and "collect stone", and
    forbids "swim". ``is_word`` says whether a word is a common one.
    """
    reader = _Reader(is_word)
    for sentence in _sentences(goal):
        reader.read(sentence)
    actions, forbidden, *rest = (list(dict.fromkeys(parts)) for parts in reader.found)
    if not actions and not forbidden:  # it describes the wanted state
        return Reading([" ".join(goal.split()).rstrip(".!").lower()], [], [], [])
    return Reading(actions, forbidden, *rest)


@functools.lru_cache(maxsize=64)
def forbids(goal: str) -> bool:
    return bool(read_goal(goal, lambda _: True).forbidden)


def edition(goal: str) -> int:
    """Return the earliest edition of these rules under which an embedded model's labels hold.

    The first knew no prohibition, and read 12 actions of 40 tokens.
    """
    actions, forbidden, *_ = read_goal(goal, lambda _: True)
    long = len(actions) > 12 or any(len(action) > 120 for action in actions)
    return 2 if forbidden or long or _EMPHASIS.search(goal) else 1


class _Reader:
    """Goes through the parts of each sentence. A prohibition, or background, runs on in a list."""

    def __init__(self, is_word: IsWord) -> None:
        self.found, self._is_word = Reading([], [], [], []), is_word

    def read(self, sentence: str) -> None:
        self._mode, self._verb, self._of_things = "action", "", False
        self._banned_verbs: list[str] = []
        parts, earlier = list(_parts(sentence)), len(self.found.actions)
        for index, (joint, part) in enumerate(parts):
            last_joint = next((later for later, _ in parts[index:] if later != ","), "")
            while lead_in := _LEAD_IN.match(part):
                part = part[lead_in.end() :]
            if not re.search(r"[^\W\d]", part):
                continue
            part = part.lower() if part.isupper() else part[0].lower() + part[1:]
            before, negation = part, _NEGATION.search(part)
            if negation:
                before = _RUN_UP.sub("", part[: negation.start()])
                describes = re.search(r"\b(?<!sure )(?<!so )that $", part[: negation.start()])
                if negation["deed"] and (describes or _CONDITION.search(before)):
                    before, negation = part, None  # as in "coins that do not glow"
            if before:
                # As in "Do not sit down and eat."
                follows = self._mode == "deed" and len(self.found.actions) == earlier
                self._add(before, joint, last_joint)
                if follows and self._mode == "action" and joint in (",", "and"):
                    self.found.doubtful.append(self.found.actions[-1])
            if negation and before and self._mode in _VERBS and not negation["deed"]:
                self._qualify(part[negation.start() :])  # as in "or leave without the key"
            elif negation:
                self._mode = str(negation.lastgroup)
                self._forbid(part[negation.end() :].strip(" )"), opens=True)

    def _add(self, part: str, joint: str, last_joint: str) -> None:
        names_thing = is_object(part, self._is_word)
        runs_on = names_thing or _is_gerund(part) or last_joint in ("or", "nor")
        if _BACKGROUND.match(part) or (self._mode == "background" and runs_on):
            self._mode = "background"
            self.found.background.append(part)
            return
        if self._mode in _VERBS and _REASON.match(part):
            self.found.background.append(part)
            return
        if self._mode == "deed" and joint in ("while", "by"):
            self._qualify(f"{joint} {part}")
            return
        if self._mode in _VERBS and joint in (",", "and", "or", "nor", "&", "as well as"):
            first, _, rest = part.partition(" ")
            commands = re.match(DETERMINER, rest) or (rest and is_verb(first, self._is_word))
            if runs_on or (self._of_things and not commands):
                self._forbid(part, opens=False)
                return
        self._mode = "action"
        if names_thing and self._verb:
            part = f"{self._verb} {part}"
        else:
            self._verb = _verb_of(part) or self._verb
        self.found.actions.append(part)

    def _forbid(self, part: str, opens: bool) -> None:
        """Add the events that the rest of a negation names, or a later item of its list."""
        if reason := _REASON.search(part):
            self.found.background.append(reason[0])
            part = part[: reason.start()].strip()
        if not re.search(r"\w", part):
            return
        actions, mode = self.found.actions, self._mode
        part = part[0].lower() + part[1:]
        names_thing = is_object(part, self._is_word)
        if opens:
            self._banned_verbs = []
            is_deed = mode == "deed" and not re.match(DETERMINER, part)
            self._of_things = not (is_deed or _is_gerund(part))
        if mode == "exception" and actions and _PLACE.match(part):
            self.found.forbidden.append(f"{actions[-1]} {part}")
        elif _is_gerund(part) or (opens and not self._of_things):
            event = base_form(part, self._is_word)
            self._banned_verbs = [_verb_of(event) or event]
            self.found.forbidden.append(event)
        elif self._of_things:
            if actions:  # "not the red ones"
                part = re.sub(r"\bones?\b", lambda _: actions[-1].split()[-1], part)
            own = [_verb_of(action) or action for action in actions]
            verbs = [*own, *_VERBS[mode]] or _VERBS["hazard"]
            self.found.forbidden.extend(f"{verb} {part}" for verb in verbs)
        else:  # in "do not eat cake or fish", the last word may be a thing or a deed
            if not re.match(rf"\S+(?: up)? {DETERMINER}", part):
                self.found.forbidden.extend(f"{verb} {part}" for verb in self._banned_verbs)
            if not names_thing:
                self.found.forbidden.append(part)

    def _qualify(self, words: str) -> None:
        if self.found.forbidden:
            self.found.forbidden[-1] += f" {words}"


def _sentences(goal: str) -> Iterator[str]:
    """Yield the goal's sentences. Each item under a heading such as "Do not:" becomes one."""
    negation = ""
    for line in goal.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").split("\n"):
        if negation and (bullet := _BULLET.match(line)):
            line = f"{negation} {line[bullet.end() :]}"
        elif line.strip():
            negation = ""
        for sentence in sentences_of(line):
            if heading := _HEADING.match(sentence):
                negation = "avoid" if "avoid" in heading[0].lower() else "never"
                items = re.split(r"[,;]|\b(?:and|or)\b", sentence[heading.end() :])
                yield from (f"{negation} {item.strip()}" for item in items)
            else:
                yield sentence


def _parts(sentence: str) -> Iterator[tuple[str, str]]:
    """Yield each part of a sentence, after the word or the mark that joins it on."""
    sentence = " ".join(_EMPHASIS.sub("", sentence).split()).strip(" .!?")
    for pattern, plain in _REWORDINGS:
        sentence = re.sub(pattern, plain, sentence, flags=re.IGNORECASE)
    pieces = ["", *_JOINT.split(sentence)]
    for joint, part in zip(pieces[::2], pieces[1::2], strict=True):
        yield joint.lower(), part.strip()


def _verb_of(action: str) -> str:
    """Return the verb of an action that has an object."""
    head = re.match(r"(\S+(?: (?:up|down|out|off|to|for))?) \S", action)
    return head[1] if head else ""


def _is_gerund(part: str) -> bool:
    return bool(re.match(r"(?!\w*thing\b)\w*[aeiouy]\w*ing\b", part))
