"""Have a language model write a reward, and train with it.

  python -m experiments.design env=KeyCorridor shaping=progress_counts out=designs/a \\
      server.url=http://127.0.0.1:8000/v1 server.model=NAME

shaping=NAME    progress_counts, which picks among independent functions, or card, which revises one
server.KEY=...  the model's OpenAI-compatible server: url, model, timeout and so on
goal=TEXT       the task in a sentence, or file:PATH; by default that of env=
notes=TEXT      what the state's variables mean, or file:PATH; by default the task's own notes
candidates=N    functions to try: 4 for progress_counts and 3 for card
attempts=N      replies to ask for, until one holds code that works; 10
episodes=N      that card stores after each training, for its preference check; 100
out=DIR         the same command with the same out= continues

All other settings are those of experiments.run. The best function is trained again, on new seeds.
The checks on generated code catch mistakes. They are no security boundary: the code runs as you.
"""

import dataclasses
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from experiments.cli import jax_setup
from experiments.cli.command_line import nest, run_command
from experiments.design.design_run import FORMAT, RewardDesignRun, Stopped
from experiments.runs import directories, run_config, ties
from experiments.trainer import summaries
from shaping.judges.chat import Message
from shaping.judges.server import Server
from shaping.methods.generated_code import coder, feedback
from shaping.methods.generated_code.program import CodeError, Program
from shaping.methods.llm_feedback.judged import Goal
from shaping.utils.errors import ShapingError
from shaping.utils.settings import Mark, Size, build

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


def progress_counts(shop: RewardDesignRun, brief: Message, settings: Settings) -> None:
    """Sample several functions, with no feedback, and train with each."""
    numbers = range(1, 1 + (settings.candidates or 4))
    for number in numbers:  # all first, so that the server is not needed for long
        shop.code(number, [brief], settings.attempts)
    for number in numbers:
        shop.train(number)


def card(shop: RewardDesignRun, brief: Message, settings: Settings) -> None:
    """Revise one function in one conversation. Train only what passes the preference check."""
    conversation, stored = [brief], list[feedback.Transcript]()
    for number in range(1, 1 + (settings.candidates or 3)):
        code = shop.code(number, conversation, settings.attempts, stored)
        failed = "error" in shop.candidates[number - 1]
        scored = [] if failed else feedback.rescore(code, shop.weight, stored)
        accuracy = feedback.preference_accuracy(scored)
        if not failed:
            shop.note(number, preference_accuracy=accuracy)
        if not feedback.passes(accuracy):
            print(f"Candidate {number} prefers failure on stored episodes, and is not trained.")
            reports = feedback.preference_report(scored)
        elif trained := shop.train(number, snapshots=CHECKPOINTS):
            episodes = shop.episodes(trained.path, settings.episodes)
            reports = _training_reports(shop, code, trained, episodes)
            stored += episodes
            if all(episode.success is None for episode in stored):
                warnings.warn(_NO_SUCCESS, stacklevel=1)
        else:
            reports = f"It failed in training. {shop.candidates[number - 1]['error']}"
        shop.write(f"feedback-{number}.txt", reports + "\n")
        conversation += coder.revision(code.source, reports)


def _training_reports(
    shop: RewardDesignRun,
    code: Program,
    run: directories.RunDirectory,
    episodes: list[feedback.Transcript],
) -> str:
    count = min(CHECKPOINT_EPISODES, len(episodes))
    try:
        checkpoints = {
            int(file.stem.removeprefix("step-")): feedback.rescore(
                code, shop.weight, shop.episodes(file, count)
            )
            for file in run.snapshot_files()
        }
        last = feedback.rescore(code, shop.weight, episodes)
    except CodeError as error:
        return f"It failed on the trained agent's episodes: {error}"
    return f"{feedback.process_report(checkpoints)}\n\n{feedback.trajectory_report(last)}"


def design(arguments: dict[str, Any]) -> int:
    jax_setup.configure()
    ours = [field.name for field in dataclasses.fields(Settings)]
    own = {key: value for key, value in arguments.items() if key.partition(".")[0] in ours}
    settings = build(Settings, nest(own, {}))
    if not settings.server:
        raise ShapingError("Set server.url and server.model to a chat model that can write code.")
    out = (settings.out or directories.fresh_path("runs", "design")).expanduser()
    shop = RewardDesignRun(
        out,
        run_config.as_data({k: v for k, v in arguments.items() if k not in own}),
        settings.server,
    )
    if not (goal := settings.goal or shop.shaper_defaults.get("goal")):
        raise ShapingError('Set goal="a sentence" that says what the task is.')
    own_state = shop.state == shop.shaper_defaults.get("state")
    notes = settings.notes or shop.shaper_defaults.get("notes", "") * own_state
    try:
        with shop.opened({"goal": goal, "notes": notes, "episodes": settings.episodes}):
            if not (out / "best.py").exists():
                loop = card if shop.method == "card" else progress_counts
                loop(shop, shop.brief(goal, notes), settings)
            elif (settings.candidates or 0) > len(shop.candidates):
                raise ShapingError(
                    f"{out} is a finished design of {len(shop.candidates)} candidates. For more, "
                    "choose another out=."
                )
            summary = _conclude(shop)
    except Stopped as stop:
        print(f"Continue the design with the same command, and out={out}")
        return int(stop.args[0])
    print(_report(summary), f"The reward is {out / 'best.py'}", sep="\n")
    return 0


def _conclude(shop: RewardDesignRun) -> dict[str, Any]:
    """Train the best candidate again, on seeds that had no part in choosing it."""
    trained = [c for c in shop.candidates if "task_return" in c and "error" not in c]
    if not trained:
        raise ShapingError(
            f"Every candidate failed in training; see {shop.path / 'design.json'}. Run this again "
            "with more candidates."
        )
    best, tied = _best(trained)
    if not (shop.path / "best.py").exists():
        shop.write("best.py", best["code"])
    final = shop.run("final", best["code"], {"seed": shop.plan.settings.seed + 1})
    summary = {"format": FORMAT, "method": shop.method, "best": best["candidate"], "tied": tied}
    summary |= {
        key: final[key] for key in ("steps", "task_return", "success_rate", "eval_episodes")
    }
    summary["candidates"] = [{k: v for k, v in c.items() if k != "code"} for c in shop.candidates]
    summary |= shop.usage.summary()
    directories.write_json(shop.path / "summary.json", summary)
    return summary


def _best(trained: list[dict[str, Any]]) -> tuple[dict[str, Any], list[int]]:
    """Return the candidate to keep and, if other code did as well, the numbers of all that tie."""

    def result(candidate: dict[str, Any]) -> tuple[float, float]:
        return candidate["success_rate"] or 0, candidate["task_return"]

    best = max(trained, key=result)
    equals = [c for c in trained if ties.equal(result(c), result(best)).all()]
    differ = any(candidate["code"] != best["code"] for candidate in equals)
    return best, [candidate["candidate"] for candidate in equals if differ]


def _report(summary: dict[str, Any]) -> str:
    def outcome(run: dict[str, Any]) -> str:
        if "task_return" not in run or "error" in run:
            return "failed in training" if "error" in run else "not trained"
        success = "" if run["success_rate"] is None else f", success {run['success_rate']:.2f}"
        return f"task return {run['task_return']:.4g}{success}"

    lines = [f"Candidate {c['candidate']}: {outcome(c)}" for c in summary["candidates"]]
    if tied := summary["tied"]:
        lines.append(
            f"There is no winner: candidates {', '.join(map(str, tied))} are tied, and "
            f"{summary['best']} stands for them. More steps or eval_episodes may tell them apart."
        )
    lines.append(f"Candidate {summary['best']} again, on new seeds: {outcome(summary)}")
    return "\n".join(["", *lines, summaries.report_usage(summary)])


def main(argv: list[str] | None = None) -> int:
    return run_command(design, __doc__, sys.argv[1:] if argv is None else argv)
