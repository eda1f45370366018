"""The base class of the methods that have a judge."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeAlias

from pydantic import StringConstraints

from shaping.core.contract import Shaper, static
from shaping.core.features import Source
from shaping.core.traits import Metric, Traits
from shaping.judges import captions, goals, reports
from shaping.judges.cache import LabelCache, default_path
from shaping.judges.caption_files import Labelled
from shaping.judges.chat import Usage
from shaping.judges.judge import HELPFUL, FunctionJudge, Judge, LocalJudge
from shaping.judges.local_model import DEFAULT_MODEL, LocalModel
from shaping.judges.questions import HELPS, Question
from shaping.judges.server import Server
from shaping.judges.server_judge import ServerJudge
from shaping.utils.errors import ShapingError
from shaping.utils.settings import Mark

Goal = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000), Mark.PROSE
]
JudgeSetting: TypeAlias = str | Callable[[str, str], float]


class Judged(Shaper):
    """A method whose rewards come from a model's reading of captions.

    Attributes:
        goal: What the agent should do, in a sentence. It is all that the judge knows of the task.
        caption: A function from one observation to text, or the ``info`` key of that text.
        judge: A Hugging Face model's name or folder, or a function of a goal and a caption that
            returns a score from 0 to 1, or -1 for what the goal forbids.
        server: An OpenAI-compatible server, to judge in place of ``judge``.
        cache: The SQLite file of labels. By default one in the user's cache folder.
        corrections: Labels that override the judge's: a CSV file, or a dict by caption.
        question: What a server is asked.
        embedded: The class that runs a Hugging Face model.
    """

    question: ClassVar[Question] = HELPS
    embedded: ClassVar[Any] = LocalModel

    goal: Goal = static(help="one sentence that tells the judge what the agent should do")
    caption: Source = static("caption", from_task=True)
    judge: JudgeSetting = static(DEFAULT_MODEL)
    server: Server | None = static(None)
    cache: Path | None = static(None)
    corrections: Annotated[Labelled, Mark.MAY_CHANGE_ON_RESUME] = static(())

    def traits(self) -> Traits:
        plotted = Metric(plotted=True)
        return super().traits().reporting(labels=plotted, positive_labels=plotted)

    @property
    def helpful_above(self) -> float:
        """The judge's score above which a caption counts as helpful."""
        return HELPFUL

    @property
    def brief(self) -> str:
        """All that the judge is told of the wanted behaviour."""
        return self.goal

    @property
    def rules_version(self) -> int:
        """The oldest version of the rules for parsing this goal whose labels are still right."""
        if self.server:
            return 2 if self.question.rule_for(self.goal) else 1
        return goals.rules_version(self.goal) if isinstance(self.judge, str) else 1

    def as_judged(self, text: str) -> str:
        """Return a text as the judge would get it in training."""
        return captions.clean(text)

    def start_judge(self, usage: Usage) -> Judge:
        if self.server and self.judge != type(self).judge:
            raise ShapingError("Both a judge and a server are set. Leave one of them out.")
        judge: Judge
        if self.server:
            judge = ServerJudge(self.server, self.question, usage)
        elif isinstance(self.judge, str):
            judge = LocalJudge(self.judge, self.embedded)
        else:
            judge = FunctionJudge(self.judge)
        with contextlib.ExitStack() as on_error:
            on_error.callback(judge.close)
            judge.check(self.brief)
            on_error.pop_all()
        if judge.identity and judge.identity[0] not in usage.models:
            usage.models.append(judge.identity[0])
        return judge

    def start_cached_judge(self, usage: Usage) -> tuple[Judge, LabelCache | None]:
        judge = self.start_judge(usage)
        if not judge.identity:
            return judge, None
        model, prompt = judge.identity
        if (version := self.rules_version) > 1:
            prompt += f"\n{self.question.veto if self.server else f'edition {version}'}"
        path = self.cache.expanduser() if self.cache else default_path()
        with contextlib.ExitStack() as on_error:
            on_error.callback(judge.close)
            cache = LabelCache(path, model, prompt, self.brief, judge.unversioned)
            if prompt == LocalModel.PROMPT:
                cache.adopt(model, LocalModel.EARLIER_PROMPT, self.brief, reports.is_plain)
            on_error.pop_all()
        return judge, cache
