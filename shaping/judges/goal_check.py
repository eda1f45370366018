"""An early warning that the judge cannot use a goal as it is worded."""

import warnings
from collections import Counter
from collections.abc import Mapping

from shaping.judges.label_store import Labels
from shaping.judges.reports import shares_words

# A goal is checked after this many steps, once the judge has caught up or has this many labels.
STEPS, LABELS = 20_000, 150
PATIENCE = 100_000  # steps for which it also waits for the captions with a word of the goal
STEPS_PER_EVENT = 10_000  # helpful captions that are rarer than this teach next to nothing
WORDING = 'List concrete events in the captions\' own words, as in "Open doors and collect gold."'


class GoalCheck:
    """Warns once, if the first labels approve nearly nothing or nearly everything."""

    def __init__(self, goal: str) -> None:
        self._goal, self._steps, self._done = goal, 0, False
        self._sightings: Counter[str] = Counter()

    def see(self, sightings: Mapping[str, int], steps: int, labels: Labels, backlog: int) -> None:
        """Take in how often each caption was seen in ``steps`` more steps."""
        if self._done:
            return
        self._steps += steps
        self._sightings.update(sightings)
        if self._is_due(labels, backlog):
            if doubt := self._doubt(labels):
                warnings.warn(f"{doubt} {WORDING} Try the goal with experiments.judge.")
            self._done = True
            self._sightings.clear()

    def _is_due(self, labels: Labels, backlog: int) -> bool:
        if self._steps < STEPS or len(labels) < (LABELS if backlog else 1):
            return False
        waiting = (caption for caption in self._sightings if caption not in labels.scores)
        return self._steps >= PATIENCE or not any(shares_words(c, self._goal) for c in waiting)

    def _doubt(self, labels: Labels) -> str:
        count = len(labels)
        helpful = Counter({c: n for c, n in self._sightings.items() if labels.is_helpful(c)})
        if count >= 20 and labels.helpful >= 0.8 * count:
            return (
                f"The judge finds {labels.helpful:,} of the first {count:,} captions helpful, so "
                f"the bonus says little about {self._goal!r}. Narrow the goal."
            )
        if helpful.total() * STEPS_PER_EVENT >= self._steps:
            return ""
        found = f"none of the first {count:,} captions helpful, so there is no bonus yet"
        if helpful:
            found = (
                f"a helpful caption, such as {helpful.most_common(1)[0][0]!r}, in only "
                f"{helpful.total():,} of the first {self._steps:,} steps"
            )
        return (
            f"The judge finds {found}. That is fine if the events of {self._goal!r} are rare. "
            "If not, reword the goal."
        )
