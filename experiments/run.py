"""Train an agent on a shaped task, and evaluate it on the unshaped one.

  python -m experiments.run env=NetHack shaping=oni
  python -m experiments.run env=CartPole-v1 steps=1e5 seed=3 out=runs/a
  python -m experiments.run resume=runs/a

env=NAME          a preset or any Gymnasium id; env.KEY=VALUE goes to gymnasium.make
shaping=NAME      none, potential, count, first_visit, oni, or a sum such as oni+count
shaping.KEY=...   a setting of the method, such as shaping.weight=0.1 or shaping.goal="Eat."
agent.KEY=...     a setting of PPO, such as agent.gamma=0.995 or agent.memory=128
steps=N  seed=N  task_weight=X  eval_episodes=N  checkpoint_seconds=X
out=DIR           the run directory, by default a new one under runs/
resume=DIR        continue a run; steps=N may lengthen it
"""

import contextlib
import statistics
import sys
from pathlib import Path
from typing import Any

import jax

from agents.jax_ppo.agent import PPO
from experiments import curves, evaluation, run_config, runs
from experiments.command_line import run_command
from experiments.training import Trainer, prefer_low_latency, progress_bar
from shaping.errors import ShapingError

_MAY_CHANGE_ON_RESUME = ("steps", "eval_episodes", "checkpoint_seconds")


def main(argv: list[str] | None = None) -> int:
    return run_command(run, __doc__, sys.argv[1:] if argv is None else argv)


def run(arguments: dict[str, Any]) -> int:
    prefer_low_latency()
    resuming = "resume" in arguments
    plan, directory = _plan_resumed(arguments) if resuming else _plan_new(arguments)
    title = " ".join(f"{group}={plan.config[group]['name']}" for group in run_config.GROUPS)
    with contextlib.ExitStack() as stack:
        checkpoint = None
        if resuming:
            stack.enter_context(directory.lock())
            checkpoint = directory.latest_checkpoint()
            done = checkpoint.document["steps"]
            if (
                "steps" in arguments
                and plan.settings.steps + plan.agent_settings.batch_size <= done
            ):
                raise ShapingError(f"This run is at step {done} already. Set steps above that.")
        print(
            f"Starting {title} on {jax.devices()[0].device_kind}, in {directory.path}", flush=True
        )
        agent = stack.enter_context(contextlib.closing(plan.start_agent()))
        if checkpoint:
            agent.restore(checkpoint)
            print(f"Resuming from step {agent.steps}", flush=True)
        else:  # only now, so that a run which cannot start leaves nothing behind
            stack.enter_context(directory.lock())
            runs.require_unused(directory.path)
        trainer = Trainer(
            agent, plan.settings, directory, checkpoint.document if checkpoint else {}
        )
        if not resuming:
            trainer.checkpoint()  # so that every run with a config can be resumed
        directory.write_config(plan.config)
        if agent.steps < plan.settings.steps:
            directory.summary_file.unlink(missing_ok=True)  # it described a shorter run

        stop_signal = trainer.train()
        agent.close()
        curves.draw(directory.path, title)
        if stop_signal:
            print(f"Stopped and saved at step {agent.steps}. Continue with resume={directory.path}")
            return 128 + stop_signal
        summary = _summarize(plan, agent, trainer.clock.steps_per_second)
        runs.write_json(directory.summary_file, summary)
    print(_report(summary, directory.path))
    return 0


def _plan_new(arguments: dict[str, Any]) -> tuple[run_config.Run, runs.RunDirectory]:
    config = run_config.compose(arguments)
    out = config.pop("out", None)
    plan = run_config.resolve(config)
    names = arguments["env"], plan.config["shaping"]["name"]
    directory = runs.RunDirectory(Path(out) if out else runs.fresh_path("runs", *names))
    runs.require_unused(directory.path)
    return plan, directory


def _plan_resumed(arguments: dict[str, Any]) -> tuple[run_config.Run, runs.RunDirectory]:
    changes = dict(arguments)
    directory = runs.RunDirectory(Path(changes.pop("resume")))
    if fixed := [key for key in changes if key not in _MAY_CHANGE_ON_RESUME]:
        raise ShapingError(
            f"A resumed run keeps its settings, so leave out {', '.join(fixed)}. "
            f"Only {', '.join(_MAY_CHANGE_ON_RESUME)} may change."
        )
    return run_config.resolve(directory.read_config() | changes), directory


def _summarize(plan: run_config.Run, agent: PPO, speed: float | None) -> dict[str, Any]:
    seeds = evaluation.evaluation_seeds(plan.settings.seed, plan.config["eval_episodes"])
    episodes = []
    with progress_bar("evaluate", len(seeds), "episode") as bar:
        for episode in evaluation.play(plan.task, agent.policy(), seeds):
            episodes.append(episode)
            bar.update()
    means = evaluation.means(episodes)
    returns = [episode["task_return"] for episode in episodes]
    sem = statistics.stdev(returns) / len(returns) ** 0.5 if len(returns) > 1 else None
    return {
        "format": runs.FORMAT,
        "steps": agent.steps,
        "task_return": means.pop("task_return"),
        "task_return_sem": sem,
        "success_rate": means.pop("success", None),
        "eval_episodes": len(episodes),
        "eval_statistics": means,
        "steps_per_second": speed,
        **agent.shaper.summary(),
    }


def _report(summary: dict[str, Any], path: Path) -> str:
    speed, sem = summary["steps_per_second"], summary["task_return_sem"]
    lines = [
        f"\nTrained for {summary['steps']:,} steps"
        + (f", {speed:,.0f} a second." if speed else "."),
        f"Unshaped evaluation, mean of {summary['eval_episodes']} episodes:",
        f"  {'task return':<18}{summary['task_return']:.4g}"
        + (f" (standard error {sem:.2g})" if sem else ""),
    ]
    measures = {"success rate": summary["success_rate"], **summary["eval_statistics"]}
    lines += [f"  {k.replace('_', ' '):<18}{v:.4g}" for k, v in measures.items() if v is not None]
    if "labels" in summary:
        advice = "Nothing was rewarded: check the goal and the judge with experiments.judge."
        lines.append(
            f"The judge found {summary['positive_labels']:,} of {summary['labels']:,} captions "
            f"helpful. {'Most rewarded:' if summary['most_rewarded'] else advice}"
        )
        # `repr` keeps a caption's control characters from reaching the terminal.
        lines += [f"  {e['reward']:9.1f}  {e['caption']!r}" for e in summary["most_rewarded"]]
    return "\n".join([*lines, f"Results are in {path}"])


if __name__ == "__main__":
    sys.exit(main())
