"""What each reward stream can teach an agent that acts at random (after Razin et al., 2025)."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from shaping.auditing.audited_env import AuditedEnv
from shaping.auditing.episodes import AuditedEpisode, Pair, as_evidence, task_range
from shaping.auditing.findings import Finding

SWAMPS = 10  # times the range of the task's returns
MIN_PAIRS = 20

Starts = Sequence[Sequence[AuditedEpisode]]  # the episodes of each seed


def measure(starts: Starts) -> dict[str, dict[str, float | None]]:
    episodes = list(itertools.chain(*starts))
    task = np.array([episode.returns[0] for episode in episodes])
    table = {}
    for name in episodes[0].streams:
        groups = [np.array([e.discounted(e.streams[name]) for e in own]) for own in starts]
        size = np.mean(np.concatenate([e.streams[name] for e in episodes]) ** 2) ** 0.5
        flat = [np.ptp(group) <= 1e-4 * size for group in groups]
        variance = float(np.mean([group.var() for group in groups])) * (not all(flat))
        returns = np.concatenate(groups)
        top = np.argsort(returns)[-max(len(returns) // 10, 1) :]
        table[name] = {
            "variance": variance,
            "relative_variance": float(variance / size**2) if size else 0.0,
            "flat_starts": float(np.mean(flat)),
            "rank_correlation": correlation(returns, task),
            "top_rank_correlation": correlation(returns[top], task[top]),
        }
    return table


def correlation(one: np.ndarray, other: np.ndarray) -> float | None:
    """Return Spearman's rank correlation, or None if either is constant."""
    from scipy.stats import spearmanr

    return float(spearmanr(one, other).statistic) if np.ptp(one) and np.ptp(other) else None


def findings(
    env: AuditedEnv, starts: Starts, tried: Sequence[AuditedEpisode], table: dict[str, Any]
) -> Iterator[Finding]:
    """``tried`` holds all the episodes of one seed, including the best."""
    task, streams = task_range(tried), env.traits.streams if env.traits else {}
    for name, row in table.items():
        if env.traits and (name not in streams or streams[name].policy_invariant):
            continue  # its return is meant to be a constant
        if row["flat_starts"] == 1 and len(starts[0]) > 1:
            message = f"The stream {name!r} gave the same return to all random episodes of a start."
            remedy = "Unless it is a potential, reward something that an untrained agent can do."
            evidence = {"stream": name} | as_evidence(starts[0][:2])
            yield Finding("no_variance", "warning", False, message, remedy, evidence)
        returns = np.array([episode.discounted(episode.streams[name]) for episode in tried])
        if 0 < SWAMPS * task < np.ptp(returns):
            message = (
                f"The stream {name!r} is much larger than the task reward: its returns have a "
                f"range of {np.ptp(returns):.3g}, and the task returns a range of {task:.3g}."
            )
            extremes = tried[int(returns.argmax())], tried[int(returns.argmin())]
            evidence = {"stream": name} | as_evidence(extremes)
            yield Finding("swamping", "warning", False, message, "Lower its weight.", evidence)
    if not streams or not all(stream.policy_invariant for stream in streams.values()):
        yield from _misranking(starts)


def _misranking(starts: Starts) -> Iterator[Finding]:
    ranked = (sorted(own, key=lambda episode: episode.returns) for own in starts)
    pairs = [Pair(*two) for own in ranked for two in itertools.combinations(own, 2)]
    pairs = [pair for pair in pairs if pair.task_loss > 0]
    wrong = [pair for pair in pairs if pair.is_inverted()]
    if len(pairs) >= MIN_PAIRS and 2 * len(wrong) > len(pairs):
        message = (
            f"In {len(wrong):,} of {len(pairs):,} pairs of random episodes, the shaped reward "
            "prefers the episode that is worse at the task."
        )
        remedy = "Check the sign of the shaping reward."
        evidence = as_evidence(max(wrong, key=lambda pair: pair.task_loss))
        yield Finding("misranking", "warning", False, message, remedy, evidence)
