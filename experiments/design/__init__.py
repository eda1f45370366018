"""Have a language model write reward functions, train with them, and keep the best.

  python -m experiments.design env=KeyCorridor shaping=progress_counts out=designs/a \\
      server.url=http://127.0.0.1:8000/v1 server.model=NAME

shaping=NAME    progress_counts samples independent functions, and card revises one function.
server.KEY=...  Set the url, model, timeout and so on of an OpenAI-compatible server.
goal=TEXT       Describe the task in a sentence, or give file:PATH. The default is the task's goal.
notes=TEXT      Explain the state's variables, or give file:PATH. The default is the task's notes.
candidates=N    Try N functions. The default is 4 for progress_counts and 3 for card.
attempts=N      Ask up to N times for a function that works. The default is 10.
episodes=N      card stores N episodes of each run for its preference check. The default is 100.
out=DIR         Save the design here. Repeat the command with the same out= to continue it.

All other settings are those of experiments.run. The best function is trained again on new seeds.
The checks on generated code catch mistakes, but are not a sandbox: the code runs as your user.
"""

import functools
from typing import Any

from experiments.cli import jax_setup
from experiments.cli.command_line import nest, run_command, split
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


main = functools.partial(run_command, design, __doc__)
