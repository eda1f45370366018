"""What can be wrong with a potential: its discount, and the ends of episodes."""

from collections.abc import Iterator, Sequence

from shaping.auditing.audited_env import AuditedEnv, AuditedEpisode
from shaping.auditing.exploits import describe
from shaping.auditing.findings import Finding
from shaping.auditing.potentials import Recognised


def findings(
    subject: AuditedEnv,
    potential: Recognised | None,
    episodes: Sequence[AuditedEpisode],
    exactly: bool,
) -> Iterator[Finding]:
    stateful, gamma = subject.stateful, subject.gamma
    assumed = {*stateful.method.traits().discounts} if stateful else ()
    stated = [g for g in assumed if abs(g - gamma) > 1e-7]
    if stated or (potential and potential.mismatched):
        used = stated[0] if stated or not potential else potential.gamma
        yield Finding(
            "discount",
            "severe",
            bool(stated) or exactly,
            f"The shaping {'uses' if stated else 'is a potential with'} the discount "
            f"{used:.4g}, but the learner's is {gamma:g}, which can change the optimal policy.",
            f"Pay {gamma:g} * phi(next) - phi(now), as shaping.Potential(phi) does.",
            {"shaping_gamma": used, "learner_gamma": gamma},
        )
    if potential and potential.standing:
        ended = [describe(subject, episode) for episode in episodes if episode.terminated][:1]
        yield Finding(
            "standing_potential",
            "warning",
            exactly,
            f"The shaping is a potential, but up to {potential.standing:.3g} of it is left "
            "standing at termination, which pays or charges for the way that episodes end.",
            "Take the potential of a terminal state as zero, as shaping.Potential does.",
            {"standing": potential.standing, "episodes": ended},
        )
    if potential and subject.paid_at_limit:
        yield Finding(
            "time_limit",
            "warning",
            False,
            "The shaping is a potential, but pays otherwise for a step at the time limit, though "
            "the learner bootstraps there.",
            "Keep the potential at truncation. If your learner stops there, audit with "
            "bootstraps=False.",
            {"episodes": [describe(subject, subject.paid_at_limit)]},
        )
