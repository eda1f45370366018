"""The two design loops, ProgressCounts' and CARD's, and the choice of the best candidate."""

import dataclasses
import warnings
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from experiments.design.design_run import FORMAT, RewardDesignRun
from experiments.runs import directories, ties
from shaping.judges.chat import Message
from shaping.judges.server import Server
from shaping.methods.generated_code import coder, feedback
from shaping.methods.generated_code.program import CodeError, Program
from shaping.methods.llm_feedback.judged import Goal
from shaping.utils.errors import ShapingError
from shaping.utils.settings import Mark, Size

CHECKPOINTS = 5
CHECKPOINT_EPISODES = 10
_NO_SUCCESS = (
    'The task has no info["is_success"] or info["success"], so the preference check cannot fail.'
)


@dataclasses.dataclass(frozen=True)
class Settings:
    server: Server | None = None
    goal: Goal | None = None
    notes: Annotated[str, StringConstraints(max_length=20_000), Mark.PROSE] | None = None
    candidates: Size | None = None
    attempts: Size = 10
    episodes: Annotated[Size, Field(le=10_000)] = 100
    out: Path | None = None


def progress_counts(run: RewardDesignRun, brief: Message, settings: Settings) -> None:
    """Sample several functions, with no feedback, and train with each."""
    numbers = range(1, 1 + (settings.candidates or 4))
    for number in numbers:  # all first, so that the server is not needed for long
        run.code(number, [brief], settings.attempts)
    for number in numbers:
        run.train(number)


def card(run: RewardDesignRun, brief: Message, settings: Settings) -> None:
    """Revise one function in one conversation. Train only what passes the preference check."""
    conversation, stored = [brief], list[feedback.Transcript]()
    for number in range(1, 1 + (settings.candidates or 3)):
        code = run.code(number, conversation, settings.attempts, stored)
        failed = "error" in run.candidates[number - 1]
        scored = [] if failed else feedback.rescore(code, run.weight, stored)
        accuracy = feedback.preference_accuracy(scored)
        if not failed:
            run.note(number, preference_accuracy=accuracy)
        if not feedback.passes(accuracy):
            print(f"Candidate {number} is not trained: it ranks failed episodes above successes.")
            reports = feedback.preference_report(scored)
        elif trained := run.train(number, snapshots=CHECKPOINTS):
            episodes = run.episodes(trained.path, settings.episodes)
            reports = _training_reports(run, code, trained.snapshot_files(), episodes)
            stored += episodes
            if all(episode.success is None for episode in stored):
                warnings.warn(_NO_SUCCESS)
        else:
            reports = f"It failed in training. {run.candidates[number - 1]['error']}"
        run.write(f"feedback-{number}.txt", reports + "\n")
        conversation += coder.revision(code.source, reports)


def _training_reports(
    run: RewardDesignRun, code: Program, snapshots: list[Path], episodes: list[feedback.Transcript]
) -> str:
    count = min(CHECKPOINT_EPISODES, len(episodes))
    try:
        checkpoints = {
            int(file.stem.removeprefix("step-")): feedback.rescore(
                code, run.weight, run.episodes(file, count)
            )
            for file in snapshots
        }
        last = feedback.rescore(code, run.weight, episodes)
    except CodeError as error:
        return f"It failed on the trained agent's episodes: {error}"
    return f"{feedback.process_report(checkpoints)}\n\n{feedback.trajectory_report(last)}"


def conclude(run: RewardDesignRun) -> dict[str, Any]:
    """Train the best candidate again, on seeds that had no part in choosing it."""
    trained = [c for c in run.candidates if "task_return" in c and "error" not in c]
    if not trained:
        raise ShapingError(
            f"Every candidate failed in training; see {run.file}. Run this again "
            "with more candidates."
        )
    best, tied = _best(trained)
    if not (run.path / "best.py").exists():
        run.write("best.py", best["code"])
    final = run.launch("final", best["code"], {"seed": run.config.settings.seed + 1})
    summary = {"format": FORMAT, "method": run.method, "best": best["candidate"], "tied": tied}
    summary |= {
        key: final[key] for key in ("steps", "task_return", "success_rate", "eval_episodes")
    }
    summary["candidates"] = [{k: v for k, v in c.items() if k != "code"} for c in run.candidates]
    summary |= run.usage.summary()
    directories.write_json(run.path / "summary.json", summary)
    return summary


def _best(trained: list[dict[str, Any]]) -> tuple[dict[str, Any], list[int]]:
    """Return the candidate to keep and, if other code did as well, the numbers of all that tie."""

    def result(candidate: dict[str, Any]) -> tuple[float, float]:
        return candidate["success_rate"] or 0, candidate["task_return"]

    best = max(trained, key=result)
    equals = [c for c in trained if ties.equal(result(c), result(best)).all()]
    differ = any(candidate["code"] != best["code"] for candidate in equals)
    return best, [candidate["candidate"] for candidate in equals if differ]
