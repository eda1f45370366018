"""``summary.json``, for one run and for several seeds, and its report in the terminal."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from agents.episodes import describe_episode, means
from agents.interface import Policy
from experiments.runs import load_policy
from experiments.runs.directories import FORMAT, RunDirectory
from experiments.runs.run_config import ResolvedConfig
from experiments.trainer import evaluation
from shaping.storage import archives
from shaping.utils.progress import progress_bar

Summary = dict[str, Any]
_SCORES = ("task_return", "success_rate")


def evaluate(config: ResolvedConfig, seed: int, policy: Policy, shown: bool = True) -> Summary:
    seeds = evaluation.evaluation_seeds(seed, config.config["eval_episodes"])
    steps = evaluation.evaluation_steps(config.task, policy, seeds)
    played = (describe_episode(s.episode_return, s.t, s.info) for s in steps if s.done)
    episodes = list(progress_bar(f"evaluate seed {seed}", len(seeds), "episode", played, 0, shown))
    averages = means(episodes)
    compiled = config.task.compiled if config.settings.compiled else None
    return {
        "task_return": averages.pop("task_return"),
        "task_return_sem": _sem([episode["task_return"] for episode in episodes]),
        "success_rate": averages.pop("success", None),
        "eval_episodes": len(episodes),
        "eval_statistics": averages,
        **(compiled.report(seeds) if compiled else {}),
    }


def evaluate_best(config: ResolvedConfig, seed: int, directory: RunDirectory) -> Summary:
    """Evaluate the checkpoint that did best in training."""
    results = evaluate(config, seed, load_policy(file := directory.best_file))
    name, steps = str(file.relative_to(directory.path)), archives.load(file).document["steps"]
    return {"file": name, "steps": steps} | {key: results[key] for key in _SCORES}


def over_seeds(summaries: Mapping[int, Summary]) -> Summary:
    """Average the summaries of several runs, with 95% Student intervals over their seeds."""
    each = list(summaries.values())
    result: Summary = {"format": FORMAT, "seeds": list(summaries)}
    result |= {
        key: each[0][key] for key in ("eval_episodes", "device", "pretraining") if key in each[0]
    }
    steps = [run["steps"] for run in each]
    result |= {"steps": max(steps)} | ({"steps_by_seed": steps} if "solved" in each[0] else {})
    result["eval_statistics"] = means(
        [{k: v for k, v in run["eval_statistics"].items() if v is not None} for run in each]
    )
    for key in (*_SCORES, "steps_per_second", "level_overlap", "coverage"):
        values = [run[key] for run in each if run.get(key) is not None]
        if key in each[0]:
            result[key] = statistics.fmean(values) if values else None
        if key in _SCORES:
            result[f"{key}_interval"] = interval(values)
            result[f"{key}_by_seed"] = [run[key] for run in each]
    if bounds := result["success_rate_interval"]:
        result["success_rate_interval"] = [max(bounds[0], 0.0), min(bounds[1], 1.0)]
    return result | {"diagnosis": _diagnosis(summaries)}


def _diagnosis(summaries: Mapping[int, Summary]) -> dict[str, str]:
    """Give each fault once, in the words of the first seed that has it."""
    faults: dict[str, dict[int, str]] = {}
    for seed, summary in summaries.items():
        for fault, text in summary.get("diagnosis", {}).items():
            faults.setdefault(fault, {})[seed] = text
    return {
        fault: f"On {len(own)} of {len(summaries)} seeds, such as seed {min(own)}: {own[min(own)]}"
        for fault, own in faults.items()
    }


def interval(values: Sequence[float]) -> list[float] | None:
    """Return the 95% Student interval of the mean, if there are several values."""
    from scipy.special import stdtrit

    if (sem := _sem(values)) is None:
        return None
    radius = float(stdtrit(len(values) - 1, 0.975)) * sem
    return [statistics.fmean(values) - radius, statistics.fmean(values) + radius]


def report(summary: Summary) -> str:
    speed = summary["steps_per_second"]
    seeds = f"{len(summary['seeds'])} seeds, each " if "seeds" in summary else ""
    lines = [
        f"\nTrained {seeds}for {'up to ' * ('steps_by_seed' in summary)}{summary['steps']:,} steps"
        + (f", at {speed:,.0f} steps per second." if speed else "."),
        f"Evaluation without shaping, mean of {seeds}{summary['eval_episodes']} episodes:",
    ]
    measures = {key: summary[key] for key in _SCORES}
    for key, value in (measures | summary["eval_statistics"]).items():
        if value is not None:
            name = key.replace("_", " ") if key.isprintable() else repr(key)
            lines.append(f"  {name:<17} {value:.4g}{_spread(summary, key)}")
    lines += summary.get("notes", [])
    if "best" in summary:
        lines.append(
            "The task return fell while the shaped return rose. The best checkpoint, {file}, "
            "has a task return of {task_return:.4g} at step {steps:,}.".format(**summary["best"])
        )
    if "level_overlap" in summary:
        share = summary["level_overlap"]
        lines.append(f"{share:.0%} of the evaluation levels are also training levels.")
    for method, measures in summary.get("pretraining", {}).items():
        lines.append(f"The pretrained model of {method}, on held-out demonstrations:")
        lines += [f"  {key.replace('_', ' '):<34}{value:.4g}" for key, value in measures.items()]
    if "snapshots" in summary:
        lines.append("Snapshots, with their distinct states and task return per episode:")
        row = "  {file}  {coverage:7.1f}  {task_return:.4g}"
        lines += [row.format(**snapshot) for snapshot in summary["snapshots"]]
    if "labels" in summary:
        advice = "Nothing was rewarded: check the goal and the judge with experiments.judge."
        if "pairs" in summary:
            lines.append("{decisive_pairs:,} of {pairs:,} pairs had a winner.".format(**summary))
        lines.append(
            f"The {'reward model' if 'pairs' in summary else 'judge'} found "
            f"{summary['positive_labels']:,} of {summary['labels']:,} captions helpful. "
            + ("Most rewarded:" if summary["most_rewarded"] else advice)
        )
        row = "  {reward:9.1f}  {caption!r:.200}"  # `repr` keeps control characters from a terminal
        lines += [row.format(**entry) for entry in summary["most_rewarded"]]
        if summary.get("backlog", 0) > summary["labels"]:
            lines.append(
                f"The judge did not keep up, and {summary['backlog']:,} captions were still "
                "waiting. Set synchronous=true on the method to wait for every label."
            )
        if penalised := summary.get("most_penalised"):
            lines += ["Most penalised, as forbidden:", *(row.format(**e) for e in penalised)]
    if summary.get("unjudged_episodes"):
        lines.append(f"{summary['unjudged_episodes']:,} episodes got no verdict, and no reward.")
    if "requests" in summary:
        lines.append(report_usage(summary))
    return "\n".join([*lines, *summary.get("diagnosis", {}).values()])


def report_usage(usage: Summary) -> str:
    causes = ", ".join(f"{each['count']:,} {each['cause']}" for each in usage["failures_by_cause"])
    text = (
        "The server received {requests:,} requests ({retries:,} were retries), read "
        "{prompt_tokens:,} tokens and wrote {completion_tokens:,}. Failures: {causes}."
    ).format(**usage, causes=causes or "none")
    if usage["without_probabilities"]:
        text += f" {usage['without_probabilities']:,} verdicts came without probabilities."
    return text


def _spread(summary: Summary, key: str) -> str:
    if bounds := summary.get(f"{key}_interval"):
        return f" (95% interval {bounds[0]:.3g} to {bounds[1]:.3g})"
    return f" (standard error {sem:.2g})" if (sem := summary.get(f"{key}_sem")) else ""


def _sem(values: Sequence[float]) -> float | None:
    return statistics.stdev(map(float, values)) / len(values) ** 0.5 if len(values) > 1 else None
