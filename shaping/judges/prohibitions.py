"""Rewrites the many ways in which English forbids something as a few, and detects the rest."""

import re
from collections.abc import Iterator

from shaping.judges.english import sentences_of

# Negations that forbid nothing.
EMPHASIS = re.compile(
    r"\b(?:not only|not just|nothing but|(?:do not|don't|never) (?:forget|fail|hesitate) to"
    r"|(?:do not|don't|never) stop(?= \w+ing)|no matter [^,;.]*|whatever you do"
    r"|without (?:delay|fail))\b",
    re.IGNORECASE,
)
_DO_NOT = (
    r"(?:do|does|should|must|may|shall|can|will) ?not|\w+n't|dont|never|not to"
    r"|(?:refrain|abstain|desist) from"
)
_HAZARD = (
    r"avoid(?:ing|s)?|(?:stay|keep|steer)(?:ing)? (?:far |well )?(?:away from|out of|clear of|off)"
    r"|beware(?: of)?|watch out for|(?:keep your )?hands off|keep your distance from"
)
_EXCEPTION = (
    r"except(?:ing| for)?|excluding|other than|(?:apart|aside) from|instead of|rather than"
    r"|with the exception of"
)
NEGATION = re.compile(
    rf"\b(?:(?P<act>{_DO_NOT})|(?P<hazard>{_HAZARD}|^no)|(?P<means>without)"
    rf"|(?P<exception>{_EXCEPTION}|^ignor(?:e|ing)|(?:^|(?<=[(\u2013\u2014])|(?<=[-\u2014] ))not))"
    r"\b\s*(?:(?:ever|even|try to|to)\b\s*)*",
    re.IGNORECASE,
)

_BANNED = (
    r"(?:both |all )?(?:\w+ly )?(?:forbidden|prohibited|banned|disallowed|illegal|off.limits"
    r"|out of bounds|against the \w+|(?:not|never) (?:allowed|permitted))"
)
_BAD = (
    rf"(?:very |always |also |\w+ly )?(?:{_BANNED}|bad|worse|wrong|dangerous|harmful|deadly|fatal"
    r"|lethal|risky|costly|cruel|evil|immoral|rude|foolish|stupid|silly|terrible|awful|taboo"
    r"|poisonous|toxic|(?:use|point|reck|care)less|cheating|discouraged|frowned upon|penali[sz]ed"
    r"|un(?:safe|wise|fair|kind|lawful|ethical|wanted|desir\w+|acceptable)|punish(?:ed|able)"
    r"|inappropriate|an? (?:mistake|error|crime|sin|failure|foul|violation|no-no|bad \w+)"
    r"|(?:not|never) (?:ok|okay|good|safe|wise|wanted|acceptable|supposed|meant|a good \w+))\b"
)
_LOSS = (
    r"(?:you(?: will|'ll)? (?:lose|die|fail|(?:are|be|get) (?:penali[sz]ed|punished))"
    r"|(?:it is |it's )?game over)"
)
_IT_IS = r"(?:you|it|the \w+)(?: is| are|'s|'re| would be)"
_IF_YOU = r"(?:if|when|whenever) you (?!.*(?:not|n't) )"
_CLAUSE = r"(^|[,;:] (?:but )?|\bbut )"
_ASIDE = r"\s*(?:,[^,;]{1,40},|\([^)]*\)|[-\u2013\u2014]+ ?[\w ]{1,40} ?[-\u2013\u2014]+ )"
# Other ways to forbid, and the plain way to say each.
_REWORDINGS = [
    (rf"\b({_DO_NOT})(?: ever)?(?:,? (?:n?ever)\b,?)+", r"\1"),
    (rf"\b({_DO_NOT}|avoid){_ASIDE}\s*", r"\1 "),
    (r"\bcounts? as\b", "is"),
    (
        r"\b(?:penali[sz]e|punish|discourage)(?: (?:it|the \w+) (?:for|from))? (?=\w+ing\b)",
        "avoid ",
    ),
    (r"^(?:it|the \w+) (?:should|must) (?=leave\b)", ""),
    (r", so (?=no \w+ing\b)", "; "),
    (r",? (?:and neither|nor) (?:is|are) (?=\w+ing\b)", "; avoid "),
    (r"(^|[,;] |\b(?:and|but) )no (\w+ (?!\w*thing)\w+ing)$", r"\1never do any \2"),
    (r"\b(is|are)n't (?=allowed|permitted|ok|supposed|meant)", r"\1 not "),
    (rf"\b{_IT_IS} {_BAD} (?:for you )?(?:to|from)\b", "never"),
    (
        rf"{_CLAUSE}((?:\w+, )*(?:(?!\b(?:but|that|which) )[^,;:])+?) "
        rf"(?:(?:is|are) {_BANNED}|(?:must|should|may)(?: not|n't| never) be \w+"
        r"|(?:must|should|is to|are to) be avoided)",
        r"\1avoid \2",
    ),
    (rf"{_CLAUSE}(?!\w*thing|bring)(\w+ing\b[^,;:]*?) (?:is|are|will be) {_BAD}", r"\1avoid \2"),
    (rf"{_CLAUSE}{_LOSS}(?: [\w-]+){{0,3}} {_IF_YOU}", r"\1never "),
    (rf"^{_IF_YOU}([^;]+?),? (?:then )?{_LOSS}[^,;]*", r"never \1"),
    (
        r"\b(?:under no circumstances?|on no account|at no (?:time|point)|in no case)"
        r"(?: (?:should|must|may) (?:you|the \w+))?,?",
        "never",
    ),
    (r"(^|[,;] |\b(?:and|but) )(?:stop|quit|cease|resist) (?!\w*thing)(?=\w+ing\b)", r"\1never "),
    (
        r"\b(?:leave ([^,;]+?) (?:alone|be|untouched|unharmed|in peace)\b"
        r"|spare ((?:the|your|all|any) [^,;]+))",
        r"ignore \1\2",
    ),
    (r"(^|[,;] |\b(?:and|but) )(?!(?:and|but)\b)(\w+(?: up)?) (?:no|none of) ", r"\1never \2 "),
    (r"\b(everything|anything|anyone|everyone|all) but\b", r"\1 except"),
    (
        r"^((?:(?!not\b|n't|never|avoid).)*?),? unless (?:it is|it's|they are|they're) (\w+)$",
        r"\1 except \2 ones",
    ),
    (r"\bneither\b", "not"),
]

# Signs of a prohibition that none of the rules above has read.
VERDICT = re.compile(
    rf"(?:\b(?:is|are|be|as)|'s|'re) {_BAD}|^{_BAD}$|\b{_LOSS}\b|\bpenali[sz]|^penalt"
    r"|\b(?:incurs?|gives?|brings?|carries|earns?|gets?|means|in|is) (?:\w+ ){0,2}penalty"
    r"|\bpenalty (?:for|of|if)\b|\b(?:results? in|leads? to|causes?|means) (?:failure|death|defeat)"
    r"|(?:\bnegative|\bminus \w+|(?<![\w)])[-\u2212][\d.]+) (?:reward|point|score)|^-\d[\d.]*$"
    r"|(?:^lose|\bloses|\bcosts?|\bdeducts?) (?:you|(?:\w+ )?(?:points?|life|health))\b"
    r"|\b(?:kills|hurts|harms|damages|will (?:kill|hurt|harm)) you\b"
    r"|\bends the (?:game|episode)|\b(?:game|episode) (?:ends|is over|is lost)(?: if\b|$)",
    re.IGNORECASE,
)
DENIAL = re.compile(
    r"(?<!-)\b(?:not|no|none|nothing|nobody|nowhere|never|cannot|\w+n't|(?:do|ca|must|should)nt"
    r"|unless|besides|barring|save for|exclude|avoided|forbids?|prohibits?)\b(?!-)"
    r"|^(?:minimi[sz]e|prevent|skip (?:the|any|all)|shun|resist|refuse)\b"
    r"|^be (?:careful|wary) (?:of|with)\b"
    r"|\b(?:zero|as (?:few|little))\b (?!in\b|out\b|the\b)",
    re.IGNORECASE,
)

_FILLER = (
    r"(?:the|these|following|any|of|things?|actions?|moves?|behaviou?rs?|what|list|that|you|it|is"
    r"|are|must|should|may|do|to|ever|please|strictly|if|for)"
)
_HEADING = re.compile(
    rf"[#*\s]*(?:{_FILLER} )*(?:not|don'?ts?|\w+n't|cannot|never|avoid|penalties|{_BAD}|{_LOSS})"
    rf"(?: {_FILLER})*\**",
    re.IGNORECASE,
)
_POINTER = re.compile(r"(?:any of )?(?:these|the following)(?: \w+)?$", re.IGNORECASE)
_BULLET = re.compile(r"\s*(?:[-*\u2022]|\d+[.)])\s*")


def simplify_negations(sentence: str) -> str:
    """Reword a sentence's prohibitions as those that ``NEGATION`` finds."""
    sentence = " ".join(EMPHASIS.sub("", sentence).split()).strip(" .!?")
    for pattern, plain in _REWORDINGS:
        sentence = re.sub(pattern, plain, sentence, flags=re.IGNORECASE)
    return sentence


def sentences(goal: str) -> Iterator[str]:
    """Yield the goal's sentences. Each item under a heading such as "Do not:" is a sentence."""
    negation, style = "", None
    for line in re.sub(r"\u2019|(?<=n)[\u2018\u02bc\xb4`](?=t)", "'", goal).split("\n"):
        if negation and (line.strip() or style == "lower" or style == "upper"):
            # A list goes on for as long as its lines look alike.
            bullet = _BULLET.match(line)
            own = "bullet" if bullet else "upper" if line[:1].isupper() else "lower"
            style = style or own
            if bullet or (own == style and line.strip() and ":" not in line):
                line = _under(negation, line[bullet.end() if bullet else 0 :])
            else:
                negation = ""
        for sentence in sentences_of(line):
            head, colon, rest = sentence.partition(":")
            if colon and (opening := _opening(head, rest := rest.strip(" *"))):
                negation, style = opening, "bullet" if rest else None
                items = re.split(r"[,;]|\b(?:and|or)\b", rest)
                yield from (_under(negation, item) for item in items if item.strip())
            else:
                yield sentence


def _opening(head: str, rest: str) -> str:
    """Return the negation to put before each item under a heading, if the heading forbids."""
    if _HEADING.fullmatch(head):
        return "avoid" if "avoid" in head.lower() else "never"
    head = EMPHASIS.sub("", head)
    if _POINTER.search(head) and NEGATION.search(head):
        return _POINTER.sub("", head)
    has_sign = any(sign.search(head) for sign in (NEGATION, VERDICT, DENIAL))
    return f"{head}:" if has_sign and not rest else ""


def _under(negation: str, item: str) -> str:
    return item if NEGATION.match(item.strip()) else f"{negation} {item.strip()}"
