"""What each stream tells a learner who acts at random (after Razin et al., 2025)."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from shaping.auditing import exploits
from shaping.auditing.audited_env import AuditedEnv, AuditedEpisode, discounted
from shaping.auditing.findings import Finding

SWAMPS = 10  # times the range of the task's returns
MIN_PAIRS = 20

Starts = Sequence[Sequence[AuditedEpisode]]  # the episodes of each seed


def measure(starts: Starts, gamma: float) -> dict[str, dict[str, float | None]]:
    episodes = list(itertools.chain(*starts))
    task = np.array([discounted(episode.task, gamma) for episode in episodes])
    table = {}
    for name in episodes[0].streams:
        groups = [np.array([discounted(e.streams[name], gamma) for e in own]) for own in starts]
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
    """Spearman's, which a constant does not have."""
    from scipy.stats import spearmanr

    return float(spearmanr(one, other).statistic) if np.ptp(one) and np.ptp(other) else None


def findings(
    subject: AuditedEnv,
    starts: Starts,
    tried: Sequence[AuditedEpisode],
    table: dict[str, dict[str, Any]],
) -> Iterator[Finding]:
    """``tried`` are all the episodes of one seed, the best ones among them."""
    task = np.ptp([subject.returns(episode)[0] for episode in tried])
    parts = subject.stateful.method.traits().streams if subject.stateful else {}
    for name, row in table.items():
        if subject.stateful and (name not in parts or parts[name].policy_invariant):
            continue  # it is meant to add up to a constant
        returns = [discounted(episode.streams[name], subject.gamma) for episode in tried]
        extremes = [tried[int(pick(returns))] for pick in (np.argmax, np.argmin)]
        evidence = {"stream": name, "episodes": [exploits.describe(subject, e) for e in extremes]}
        if row["flat_starts"] == 1 and len(starts[0]) > 1:
            message = f"In random play, {name!r} gave all episodes from a start the same return."
            remedy = "Unless it is a potential, pay for something that a beginner sometimes does."
            alike = {"episodes": [exploits.describe(subject, e) for e in starts[0][:2]]}
            yield Finding("no_variance", "warning", False, message, remedy, evidence | alike)
        if 0 < SWAMPS * task < np.ptp(returns):
            message = (
                f"{name!r} swamps the task: its returns span {np.ptp(returns):.3g}, and the "
                f"task's {task:.3g}."
            )
            yield Finding("swamping", "warning", False, message, "Lower its weight.", evidence)
    if not parts or not all(part.policy_invariant for part in parts.values()):
        yield from _misranking(subject, starts)


def _misranking(subject: AuditedEnv, starts: Starts) -> Iterator[Finding]:
    pairs = [
        exploits.Pair(worse, better)
        for own in starts
        for worse, better in itertools.combinations(sorted(own, key=subject.returns), 2)
        if subject.returns(worse)[0] < subject.returns(better)[0]
    ]
    wrong = [pair for pair in pairs if exploits.is_inverted(subject, pair)]
    if len(pairs) >= MIN_PAIRS and 2 * len(wrong) > len(pairs):
        worst = max(wrong, key=lambda p: subject.returns(p.honest)[0] - subject.returns(p.gamed)[0])
        yield Finding(
            "misranking",
            "warning",
            False,
            f"Of two random episodes, the shaped reward prefers the one that is worse at the task "
            f"in {len(wrong):,} of {len(pairs):,} pairs.",
            "Check the shaping's sign, or guard it with trust.",
            {"episodes": [exploits.describe(subject, episode) for episode in worst]},
        )
