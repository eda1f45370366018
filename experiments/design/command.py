"""What ``experiments.design`` does."""

from typing import Any

from experiments.cli import jax_setup
from experiments.cli.command_line import nest, split
from experiments.design import loops
from experiments.design.design_run import RewardDesignRun, Stopped
from experiments.runs import directories, run_config
from experiments.trainer import summaries
from shaping.utils.errors import ShapingError
from shaping.utils.settings import build, schema_of


def design(arguments: dict[str, Any]) -> int:
    jax_setup.configure()
    own, of_a_run = split(arguments, schema_of(loops.Settings))
    settings = build(loops.Settings, nest(own, {}))
    if not settings.server:
        raise ShapingError("Set server.url and server.model to a chat model that can write code.")
    out = (settings.out or directories.fresh_path("runs", "design")).expanduser()
    run = RewardDesignRun(out, run_config.as_data(of_a_run), settings.server)
    if not (goal := settings.goal or run.shaper_defaults.get("goal")):
        raise ShapingError('Set goal="a sentence" that says what the task is.')
    own_state = run.state == run.shaper_defaults.get("state")
    notes = settings.notes or run.shaper_defaults.get("notes", "") * own_state
    try:
        with run.opened({"goal": goal, "notes": notes, "episodes": settings.episodes}):
            if not (out / "best.py").exists():
                loop = loops.card if run.method == "card" else loops.progress_counts
                loop(run, run.brief(goal, notes), settings)
            elif (settings.candidates or 0) > len(run.candidates):
                raise ShapingError(
                    f"{out} is a finished design of {len(run.candidates)} candidates. For more, "
                    "choose another out=."
                )
            summary = loops.conclude(run)
    except Stopped as stop:
        print(f"Continue the design with the same command, and out={out}")
        return int(stop.args[0])
    print(_report(summary), f"The reward function is in {out / 'best.py'}", sep="\n")
    return 0


def _report(summary: dict[str, Any]) -> str:
    def outcome(result: dict[str, Any]) -> str:
        if "task_return" not in result or "error" in result:
            return "failed in training" if "error" in result else "not trained"
        rate = result["success_rate"]
        success = "" if rate is None else f", success rate {rate:.2f}"
        return f"task return {result['task_return']:.4g}{success}"

    lines = [f"Candidate {c['candidate']}: {outcome(c)}" for c in summary["candidates"]]
    if tied := summary["tied"]:
        lines.append(
            f"There is no winner: candidates {', '.join(map(str, tied))} are tied, and "
            f"{summary['best']} was kept. More steps or eval_episodes may tell them apart."
        )
    lines.append(f"Candidate {summary['best']}, trained again on new seeds: {outcome(summary)}")
    return "\n".join(["", *lines, summaries.report_usage(summary)])
