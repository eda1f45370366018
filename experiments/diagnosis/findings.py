"""Why a run may be failing, in sentences that say what to try."""

from collections.abc import Iterator

import pandas as pd

from agents.reward_free.learner import LearnerSettings
from experiments.runs.run_config import ResolvedConfig
from shaping.core.payoff import horizon_of

SHORTEST = 5_000  # steps. A shorter run shows too little.
STALLED = 0.02  # the growth of the coverage over the last third of a run, below which it has
DOMINANT = 2  # times the task's reward


def findings(
    config: ResolvedConfig, metrics: pd.DataFrame, has_paid: bool | None, best_reward: float
) -> dict[str, str]:
    """Return a sentence for each fault, by the fault's name."""
    is_paid = config.settings.task_weight and not isinstance(config.agent_settings, LearnerSettings)
    if metrics.empty or metrics["step"].iloc[-1] < SHORTEST or not is_paid:
        return {}
    found = dict(_of_the_search(config, metrics, has_paid))
    if has_paid:
        found |= dict(_of_the_bonuses(config, _last(metrics, 1 / 10), best_reward))
    return found


def _of_the_search(
    config: ResolvedConfig, metrics: pd.DataFrame, has_paid: bool | None
) -> Iterator[tuple[str, str]]:
    late, method = _last(metrics, 1 / 3), config.config["shaping"]["name"]
    method = "auto" if "auto" in method.split("+") else method
    first, last = late.reindex(columns=["coverage"])["coverage"].iloc[[0, -1]]  # NaN if unlogged
    has_stalled = last <= (1 + STALLED) * first
    if has_paid is False:
        remedy = "Coverage is still growing, so try more steps. " * (not has_stalled)
        remedy += "Try shaping=auto." * (method == "none" and not has_stalled)
        yield "never_paid", (
            "The task never paid in training: no step earned more than an ordinary one. If it has "
            f"a goal, the agent has not found it. {remedy}"
        ).strip()  # fmt: skip
    fails = "episode/success" in late and late["episode/success"].mean() < 0.1
    if has_stalled and (has_paid is False or fails):
        since = metrics["step"][metrics["coverage"] * (1 + STALLED) >= last].iloc[0]
        yield "stalled", (
            f"Coverage has stalled since step {since:,.0f}, so more steps alone may not help. "
            + _REMEDIES.get(method, _REMEDIES[""])
        )  # fmt: skip


_FURTHER = "longer episodes (env.max_episode_steps), or a higher agent.gamma."
_REMEDIES = {
    "none": "Try shaping=auto.",
    "auto": f"Give auto an encoder that returns only the position, or try {_FURTHER}",
    "": f"Try shaping=auto, another weight, {_FURTHER}",
}


def _of_the_bonuses(
    config: ResolvedConfig, late: pd.DataFrame, best_reward: float
) -> Iterator[tuple[str, str]]:
    length = (late["step"].iloc[-1] - late["step"].iloc[0]) / max(late["episodes"][1:].sum(), 1)
    span = max(1, min(float(horizon_of(config.agent_settings.gamma)), length))
    task = max(span * abs(late["reward/task"].mean()), abs(best_reward))
    task *= abs(config.settings.task_weight)
    for name, stream in config.shaper.traits().streams.items():
        is_bonus = not (stream.policy_invariant or stream.replaces_task_reward)
        if is_bonus and "gradients" not in stream.needs and f"reward/{name}" in late:
            bonus = span * abs(late[f"reward/{name}"].mean())
            if bonus > DOMINANT * task:
                yield f"dominant/{name}", (
                    f"The bonus {name!r} dominates: at the end of training it is worth {bonus:.3g} "
                    f"over {span:.0f} steps, and the task at most {task:.3g}. Unless you mean it "
                    "to, lower its weight, or fade it out with the guard anneal."
                )  # fmt: skip


def _last(metrics: pd.DataFrame, share: float) -> pd.DataFrame:
    """Return the rows of the last ``share`` of the steps, and the row before them."""
    earlier = metrics["step"] <= (1 - share) * metrics["step"].iloc[-1]
    return metrics.iloc[max(earlier.sum() - 1, 0) :]
