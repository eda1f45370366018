"""Parses a goal into what it asks for and what it forbids, by general rules of English."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from shaping.judges.english import DETERMINER, IsWord, base_form, is_object, is_verb
from shaping.judges.prohibitions import (
    DENIAL,
    EMPHASIS,
    NEGATION,
    VERDICT,
    sentences,
    simplify_negations,
)

_JOINT = re.compile(
    r"([,;:&]|\b(?:and|or|nor|but|then|while|as well as|in order to|so as to|by(?= \w+ing\b))\b)",
    re.IGNORECASE,
)
_GOAL = r"(?:goal|task|job|aim|objective|mission)"
_WE_WANT = r"(?:so )?(?:we|I)(?:'d| would)? (?:like|want)"
# Wishes that are put as a designer would put them, and not as commands.
_WISH = (
    r"(?:(?:in|on|for) (?:this|the|our) [\w -]+? )?(?:it|(?:the|our|my|your) [\w -]+?) "
    r"(?:(?:should|must|(?:needs|has|ought) to)(?! (?:not|be)\b)|is (?:meant|supposed|expected) to)"
    rf"|{_WE_WANT} (?:it|(?:the|our|my|an?) \w+) to|ideally"
    rf"|(?:{_WE_WANT} to )?(?:reward|encourage)"
    r"(?: (?:it|the \w+) (?:for|to)|(?= (?!\w*thing)\w+ing\b))"
)
_LEAD_IN = re.compile(
    r"(?:\*|-(?![\d.]+(?: point| reward|$))|\d+\)"
    r"|(?:first|next|finally|also|please|always|to|try to|after that"
    rf"|(?:your|the|my|our) (?:[\w']+ )?{_GOAL} is|(?:your )?{_GOAL}$"
    r"|(?:you|the \w+) (?:should|must|(?:needs?|has|have|wants?) to)(?! not\b)"
    r"|it(?: is|'s) \w+ to|e\.g|i\.e|for example|including|such as|whatever happens|above all"
    r"|do (?:it|this|that|so)(?=$| without)|(?:make|be) sure(?= to\b)|remember to"
    rf"|I want (?:you|the \w+) to|{_WISH})\b)\s*",
    re.IGNORECASE,
)
_BACKGROUND = re.compile(
    r"(?:you|this|it|there|the(?: \w+){1,3}?) (?:is|are)\b|you're\b"
    r"|you (?:control|play)\b|(?:we|our|into|onto)\b"
    r"|(?:(?!wh|that|if|until|sure)[\w-]+ ){1,4}(?:is|are) (?:the|an?) ",
    re.IGNORECASE,
)
# What says only where, how or how much, as a part by itself and at the end of an action.
_CIRCUMSTANCE = re.compile(r"(?:on|in|at|inside|during) (?:the|this|each|every)(?: \w+){1,3}$")
_ANYHOW = re.compile(
    r" as (?:many|much)(?= \w)|(?:^| )by any means(?: necessary)?$"
    r"| (?:as (?:\w+ as )?|when(?:ever)? |wherever )(?:you can|possible)$"
    r"| (?:that )?(?:you|it) (?:can )?(?:finds?|sees?|meets?|encounters?|comes? across)$"
)

_TITLE = re.compile(r"([A-Za-z][\w-]*)(?: \w+){0,3}(?::| -) (?=(\w+(?: \w+)?))")
_REASON = re.compile(r"(?:^(?:which|who)|\b(?:because|since|lest))\b.*")
# What leads up to a negation and asks for nothing, as in "make sure that you do not".
_BEFORE_NEGATION = re.compile(
    r"(?:\b(?:(?:make|making|be|being) (?:sure|careful)|take care|ensure|remember|try(?:ing)?|just"
    r"|however|yet|so(?: as)?|as long as|provided|that|to|you|do|it(?: is|'s) \w+|I"
    r"|(?:^|(?<=that )|(?<=sure ))the \w+|should|must)\b|[\s(\u2013\u2014-])+$",
    re.IGNORECASE,
)
_CONDITION = re.compile(r"\b(?:if|when|unless|until|where|which|who|that)\b", re.IGNORECASE)
# What only says which things are meant, or when, as in "coins that do not glow".
_SUBORDINATE = re.compile(
    r"(?<=\w)(?<!sure)(?<!so)(?<!note)(?<!remember) "
    r"(?:if|when|until|before|where|whether|which|who|that|so|because)\b.*"
)
_ALL_BUT = re.compile(r"\b(?:all|any|every|each)\b[^.;]* but\b", re.IGNORECASE)
_PLACE = re.compile(r"(?:if|when|while|in|on|at|near|from|with|during|inside|outside|by)\b")
_PREPOSITION = r"(?:up|down|out|off|to|into|onto|in|on|at|for|from|with|by|over|through|across)"
_PRONOUN = re.compile(r"^((?!make\b)\w+) (?:it|them)\b")
# As in "and roads for the settlers", or "and stone for the base".
_THING_FIRST = re.compile(
    rf"\w+[^sui\W]s(?: {_PREPOSITION} |$)"
    r"|(?!(?:look|search|wait|watch|listen|ask|pay|care|head|aim|go|run|call|hunt|dig|mine|fish"
    r"|check|pray|fight|prepare|vote|apply|bid|shop|stop|forage|scan|reach|trade) )\w+ for "
)
_READ_ANEW = re.compile(
    rf"(?:[,.;]|\b(?:and|or|then|but|to)) \w+ (?:it|them)\b|\b(?:including|such as|whatever"
    rf"|above all|do (?:it|this|that|so)|sure to|remember to|as (?:many|much|you can|possible))\b"
    rf"|\b(?:and|or) (?:{_THING_FIRST.pattern})|\bby \w+ing\b|\byou (?:control|play)\b"
    rf"|\b(?:{_WISH}|we|our)\b|^[\w ]+(?::| - )"
    rf"|\w \w+ {_PREPOSITION} \w+ (?:and|or) \w+s\b",
    re.IGNORECASE,
)
_AFTER_OBJECT = re.compile(rf" (?:{_PREPOSITION}|around|when|that|which|as)\b.*")
# A prohibition that names only a thing forbids the goal's own verbs, and these.
_VERBS = {"hazard": ["touch", "step into"], "means": ["use", "take"], "exception": [], "act": []}


class ParsedGoal(NamedTuple):
    """A goal's parts.

    Attributes:
        actions: The events that are rewarded.
        forbidden: The events that cancel a caption's reward.
        background: All other text, including possible prohibitions that no rule could parse.
        doubtful: Actions that could also be read as part of the prohibition before them.
    """

    actions: list[str]
    forbidden: list[str]
    background: list[str]
    doubtful: list[str]


def read_goal(goal: str, is_word: IsWord) -> ParsedGoal:
    """Cut a goal into its parts, and leave none out.

    "Collect wood and stone, but do not swim." asks for "collect wood" and "collect stone", and
    forbids "swim". ``is_word`` says whether a word is a common one.
    """
    return _GoalParser(goal, is_word).reading()


@functools.lru_cache(maxsize=64)
def forbids(goal: str) -> bool:
    reader = _GoalParser(goal, lambda _: True)
    return bool(reader.found.forbidden or reader.found.doubtful or reader.unread)


def rules_version(goal: str) -> int:
    """Return the oldest version of these rules whose labels are still right for this goal.

    Version 1 knew no prohibition, and read 12 actions of 40 tokens. Version 2 knew only a few
    prohibitions. Version 3 penalised none, and read "it" and "whatever happens" literally.
    """
    actions = read_goal(goal, lambda _: True).actions
    if forbids(goal) or not actions or _ALL_BUT.search(goal) or _READ_ANEW.search(goal):
        return 4
    long = len(actions) > 12 or any(len(action) > 120 for action in actions)
    return 2 if long or EMPHASIS.search(goal) else 1


class _GoalParser:
    """Goes through each sentence's parts. A prohibition, or background, continues over a list."""

    def __init__(self, goal: str, is_word: IsWord) -> None:
        self.found, self._goal, self._is_word = ParsedGoal([], [], [], []), goal, is_word
        self.unread: list[str] = []  # what may forbid something, and so must not be rewarded
        for sentence in sentences(goal):
            self._read(sentence)

    def reading(self) -> ParsedGoal:
        actions, forbidden, background, doubtful = self.found
        if sure := [action for action in actions if action not in doubtful]:
            actions, background, doubtful = sure, background + doubtful, []
        if not (actions or forbidden or self.unread or VERDICT.search(self._goal)):
            wanted_state = " ".join(self._goal.split()).rstrip(".!").lower()
            return ParsedGoal([wanted_state], [], [], [])
        parts = actions, forbidden, background + self.unread, doubtful
        return ParsedGoal(*(list(dict.fromkeys(each)) for each in parts))

    def _read(self, sentence: str) -> None:
        self._mode, self._verb, self._of_things = "action", "", False
        self._banned_verbs: list[str] = []
        self._banned_thing = ""
        self._wants_gerunds = False  # as in "by building and trading", or "reward building"
        self._is_aside = False  # whether the prohibition is one like "while avoiding ..."
        self._earlier = len(self.found.actions)  # how many precede this clause
        parts, follows = list(_parts(self._without_title(sentence))), False
        for index, (joint, part) in enumerate(parts):
            if joint in ("but", ";") or (joint == "then" and self._mode != "unread"):
                self._earlier, follows = len(self.found.actions), False
                self._mode = "action" if self._mode == "unread" else self._mode
            last_joint = next((later for later, _ in parts[index:] if later != ","), "")
            while lead_in := _LEAD_IN.match(part):
                part = part[lead_in.end() :]
                if re.search("(?i)reward|encourage", lead_in[0]):
                    self._mode, self._wants_gerunds = "action", True
            if not re.search(r"[^\W\d]", part):
                continue
            part = part.lower() if part.isupper() else part[0].lower() + part[1:]
            if index == 0 and len(parts) > 1 and _CIRCUMSTANCE.match(part):
                continue
            before, negation = part, NEGATION.search(part)
            if negation:
                before = _BEFORE_NEGATION.sub("", part[: negation.start()])
                describes = re.search(r"\b(?<!sure )(?<!so )that $", part[: negation.start()])
                if negation["act"] and (describes or _CONDITION.search(before)):
                    before, negation = part, None  # as in "coins that do not glow"
            if before:
                # As in "Do not sit down and eat."
                follows |= self._mode == "act" and len(self.found.actions) == self._earlier
                follows &= joint in (",", "and")
                follows |= joint == ":" and self._warns()
                self._add(before, joint, last_joint)
                if follows and self._mode == "action":
                    self.found.doubtful.append(self.found.actions[-1])
            if negation and before and self._mode in _VERBS and not negation["act"]:
                self._qualify(part[negation.start() :])  # as in "or leave without the key"
            elif negation:
                self._mode = str(negation.lastgroup)
                self._is_aside = joint == "while"
                self._forbid(rest := part[negation.end() :].strip(" )"), opens=True)
                if rest in ("", "do") and index + 1 < len(parts):  # its object comes later
                    self._mode = "unread"

    def _without_title(self, sentence: str) -> str:
        """Drop "Football:" from "Football: score goals", but not "Collect:" from its list."""
        if not (title := _TITLE.match(sentence)) or NEGATION.search(title[0]):
            return sentence
        is_command = is_verb(title[1].lower(), self._is_word) or is_object(title[2], self._is_word)
        return sentence if is_command or _may_forbid(title[0]) else sentence[title.end() :]

    def _add(self, part: str, joint: str, last_joint: str) -> None:
        names_thing = is_object(part, self._is_word)
        runs_on = names_thing or _is_gerund(part) or last_joint in ("or", "nor")
        if self._mode == "unread":
            self.unread.append(part)
            return
        if _BACKGROUND.match(part) and joint in ("and", ",") and VERDICT.search(part):
            self._retract(part, joint)
        if _BACKGROUND.match(part) or (self._mode == "background" and runs_on):
            self._mode = "background"
            self.found.background.append(part)
            return
        if self._mode in _VERBS and _REASON.match(part):
            self.found.background.append(part)
            return
        if self._mode == "act" and joint in ("while", "by"):
            self._qualify(f"{joint} {part}")
            return
        if self._mode in _VERBS and joint in (",", "and", "or", "nor", "&", "as well as"):
            first, _, rest = part.partition(" ")
            may_command = rest and is_verb(first, self._is_word) and not self._is_aside
            commands = re.match(DETERMINER, rest) or may_command
            if runs_on or (self._of_things and not commands):
                self._forbid(part, opens=False)
                return
        if _may_forbid(part):
            self._retract(part, joint)
            self.unread.append(part)
            self._mode = "action" if _CONDITION.match(part) else "unread"
            return
        if joint == "but" and self._is_exception(part):
            self._mode = "exception"
            self._forbid(part, opens=True)
            return
        self._mode = "action"
        if not (part := _ANYHOW.sub("", part)):
            return
        if _is_gerund(part) and (joint == "by" or self._wants_gerunds):
            part, self._wants_gerunds = base_form(part, self._is_word), True
        if (is_object(part, self._is_word) or _THING_FIRST.match(part)) and self._verb:
            part = f"{self._shared_words(part)} {part}"
        else:
            self._verb = _verb_of(part) or self._verb
        self._banned_thing = ""
        self.found.actions.append(self._without_pronoun(part))

    def _shared_words(self, thing: str) -> str:
        """Return "give way to" for "cyclists", after "give way to pedestrians"."""
        earlier = self.found.actions[-1] if self.found.actions else ""
        shared = re.match(
            rf"{re.escape(self._verb)} \w.* {_PREPOSITION}(?= (?:the )?\w+$)", earlier
        )
        return shared[0] if shared and " " not in thing else self._verb

    def _without_pronoun(self, part: str) -> str:
        """Turn "zap it" into "zap the wand", after "pick up the wand" or "avoid the wand"."""
        earlier = self.found.actions[-1] if self.found.actions else ""
        verb = _verb_of(earlier)
        thing = self._banned_thing or (verb and _AFTER_OBJECT.sub("", earlier[len(verb) :]).strip())
        return _PRONOUN.sub(lambda found: f"{found[1]} {thing}", part) if thing else part

    def _warns(self) -> bool:
        """Whether the part just read may announce a list of what is forbidden."""
        if self._mode == "background":
            return _may_forbid(self.found.background[-1])
        return self._mode in ("act", "hazard")

    def _is_exception(self, part: str) -> bool:
        """Whether what follows "but" names things, as in "all gems but the red one"."""
        if not self._verb or re.search(r"\b(?:is|are|must|should|will|can)\b|^\w+ly\b", part):
            return False
        if re.match(rf"{DETERMINER}|(?:those|that|this|one)\b|\w+ ones?$", part):
            return True
        of_all = _ALL_BUT.search(f"{self.found.actions[-1]} but") if self.found.actions else None
        first = part.split()[0]
        is_command = is_verb(first, self._is_word) or first in ("only", "be", "do", "hurry")
        return bool(of_all) and not is_command

    def _retract(self, verdict: str, joint: str) -> None:
        """Remove the actions that a verdict condemns, as in "Touch lava and you lose"."""
        actions = self.found.actions
        is_result = joint == ":" or (joint == "and" and re.match(r"you\b|lose|it\b", verdict))
        own = actions[self._earlier :]
        if own and VERDICT.search(verdict):
            is_noun = " " not in own[0] and joint != "," and not verdict.startswith("you")
            subject = is_noun or _is_gerund(own[0]) or re.match(rf"if |when |{DETERMINER}", own[0])
            count = len(own) if subject else int(bool(is_result))
            self.unread += actions[len(actions) - count :]
            del actions[len(actions) - count :]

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
            is_act = mode == "act" and not re.match(DETERMINER, part)
            self._of_things = not (is_act or _is_gerund(part))
        if mode == "exception" and actions and _PLACE.match(part):
            self.found.forbidden.append(f"{actions[-1]} {part}")
        elif _is_gerund(part) or (opens and not self._of_things):
            event = self._without_pronoun(base_form(part, self._is_word))
            self._banned_verbs = [_verb_of(event) or event]
            self.found.forbidden.append(event)
        elif self._of_things:
            if actions:  # "not the red ones"
                part = re.sub(r"\bones?\b", lambda _: actions[-1].split()[-1], part)
            self._banned_thing = part
            own = [_verb_of(action) or action for action in actions]
            verbs = [*own, *_VERBS[mode]] or _VERBS["hazard"]
            self.found.forbidden.extend(f"{verb} {part}" for verb in verbs)
        else:  # in "do not eat cake or fish", the last word may be a noun or a verb
            if not re.match(rf"\S+(?: {_PREPOSITION})? {DETERMINER}|(?:go|step|walk|fall) ", part):
                self.found.forbidden.extend(f"{verb} {part}" for verb in self._banned_verbs)
            if not names_thing:
                self.found.forbidden.append(part)

    def _qualify(self, words: str) -> None:
        if self.found.forbidden:
            self.found.forbidden[-1] += f" {words}"


def _may_forbid(part: str) -> bool:
    """Whether a part that no rule reads as a prohibition still has the sign of one."""
    main = part if _CONDITION.match(part) else _SUBORDINATE.sub("", part)
    return bool(VERDICT.search(main) or DENIAL.search(main))


def _parts(sentence: str) -> Iterator[tuple[str, str]]:
    """Yield each part of a sentence, after the word or the mark that joins it on."""
    pieces = ["", *_JOINT.split(simplify_negations(sentence))]
    for joint, part in zip(pieces[::2], pieces[1::2], strict=True):
        yield joint.lower(), part.strip()


def _verb_of(action: str) -> str:
    """Return the verb of an action that has an object."""
    head = re.match(r"(\S+(?: (?:up|down|out|off|to|into|for))?) \S", action)
    return head[1] if head else ""


def _is_gerund(part: str) -> bool:
    return bool(re.match(r"(?!\w*thing\b)\w*[aeiouy]\w*ing\b", part))
