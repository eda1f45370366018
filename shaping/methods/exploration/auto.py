"""The bonus that needs no settings."""

from typing import Annotated, Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from gymnasium import Space

from shaping.core.contract import DEFAULT_GAMMA, Metrics, Spec, State, Transition, static
from shaping.core.outcomes import SUCCESS, outcome_if_any
from shaping.core.payoff import Payoff, Trials, horizon_of
from shaping.core.traits import EXPLORING, Metric, Traits
from shaping.memory.coordinates import Ruler, coordinates
from shaping.memory.frontier import SAME, Repeats, Reservoir, Trail
from shaping.methods.exploration.reader import Reader, raw_inputs
from shaping.nn.normalizing import init_statistics
from shaping.nn.optimize import as_batch
from shaping.nn.wide_numbers import Origin
from shaping.utils.errors import ShapingError
from shaping.utils.moments import Moments
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import Finite, Fraction, NonNegative, Size, SweepRange

WINDOW = 10_000  # steps behind the means that the distances are divided by
RELIABLE = 0.9  # the share of paid episodes at which the bonus is gone


class AutoState(struct.PyTreeNode):
    """The shared state. ``rarity`` and ``novelty`` are the moments of ``l`` and of ``n``."""

    ruler: Ruler
    reservoir: Reservoir
    repeats: Repeats
    rarity: Moments
    novelty: Moments
    payoff: Payoff
    projection: jax.Array | None
    origin: Origin | None
    space: Space[Any] = static()

    def point(self, obs: Tree, features: Tree) -> jax.Array:
        raw, remainders = raw_inputs(obs, features)
        exact = raw if self.origin is None else self.origin.measure(raw, remainders)
        return coordinates(self.space, exact)


class Auto(Reader, stored_as="auto"):
    r"""Pays for states that are new in their episode and rare in the run, until the task pays.

    .. math:: b = w \, \frac{U}{H} \, (1 - p / 0.9)^+ \, \frac{n}{\bar n}, \quad
        n = e \, (0.1 + l / \bar l)

    ``e`` is the distance from ``s'`` to the nearest earlier state of its episode, and ``l`` to the
    nearest in a sample of the whole run. A ``Ruler`` measures both. Where states repeat exactly,
    ``e`` is 1 on a first visit and 0 on any other. A bar marks a running mean.
    ``U`` is the return at stake and ``p`` the share of episodes that are paid (see ``Payoff``), and
    ``H`` is the horizon. All of the bonus that lies ahead is thus worth about ``w U``. The record
    is :math:`n / \bar n`. Until the bonus has faded, a termination that ``info`` calls a failure
    also loses the running cost that it saves.

    Attributes:
        weight: ``w``.
        fade: Whether the bonus ends once the task pays reliably, or turns out to be dense.
        capacity: The states kept of each episode, and in the sample of the run.
        gamma, task_weight: The agent's, unless you set them.
    """

    name = "auto"

    weight: Annotated[NonNegative, SweepRange(0.01, 3, log=True)] = 0.1
    fade: bool = static(True)
    capacity: Size = static(1024)
    gamma: Fraction | None = None
    task_weight: Finite | None = None

    def bind(self, spec: Spec) -> Self:
        if self.module:
            raise ShapingError("auto has no networks. Set its encoder to a plain function.")
        gamma = next(g for g in (self.gamma, spec.gamma, DEFAULT_GAMMA) if g is not None)
        task_weight = spec.task_weight if self.task_weight is None else self.task_weight
        return super().bind(spec).replace(gamma=gamma, task_weight=task_weight)

    def features(self) -> Tree:
        outcomes = {key: outcome_if_any(key) for key in (SUCCESS, "success")}
        return super().features() | {"outcomes": outcomes}

    def init(self, key: jax.Array, spec: Spec) -> State:
        ruler = Ruler.create(space := self.input_space(spec))
        sizes = ruler.size, self.capacity, min(ruler.size, self.dimension)
        projection = None
        if ruler.size > self.dimension:
            projection = jax.random.normal(key, (ruler.size, self.dimension)) / self.dimension**0.5
        own = AutoState(
            ruler=ruler,
            reservoir=Reservoir.create(*sizes),
            repeats=Repeats.create(),
            rarity=Moments.create(),
            novelty=Moments.create(),
            payoff=Payoff.create(),
            projection=projection,
            origin=Origin.create(space),
            space=space,
        )
        return State(own, (Trail.create(spec.num_envs, *sizes), Trials.create(spec.num_envs)))

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        own: AutoState = state.shared
        if own.origin is not None:
            unused = init_statistics(own.space, images=True)
            origin, _ = own.origin.fixed_at(*raw_inputs(obs, features), mask, unused)
            own = own.replace(origin=origin)
        return State(own, tuple(part.restart(mask) for part in state.episodic))

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        own: AutoState = state.shared
        (trail, trials), valid = state.episodic, transition.valid
        here = own.point(transition.obs, transition.features)
        there = own.point(transition.next_obs, transition.next_features)

        trail = trail.begun(here, own.ruler.weights(), own.ruler.moments.count, valid)
        trail, episodic = trail.add(there, own.projection, valid)
        lifelong = own.reservoir.distance(there, own.projection)
        rarity = own.rarity.update(lifelong, valid & (own.reservoir.steps > 0), WINDOW)
        repeats = own.repeats.observe(episodic, (here != there).any(axis=1) & valid)
        episodic = jnp.where(repeats.are_common, episodic > SAME, episodic)
        new = episodic * (0.1 + _relative(lifelong, rarity, limit=5))
        novelty = own.novelty.update(new, valid, WINDOW)

        ruler = own.ruler.observe(trail.start, here, there, valid)
        payoff, trials = own.payoff.observe(trials, transition, self._horizon, _failed(transition))
        own = own.replace(
            ruler=ruler, repeats=repeats, rarity=rarity, novelty=novelty, payoff=payoff
        )
        return State(own, (trail, trials)), _relative(new, novelty, limit=30)

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        payoff: Payoff = state.shared.payoff
        saved = payoff.saved_by(transition, _failed(transition), self._horizon)
        taken_back = self._left(payoff) * jnp.asarray(self.task_weight) * saved
        return self._mean_bonus(payoff) * record - taken_back

    def update(self, state: State, rollout: Transition, key: jax.Array) -> tuple[State, Metrics]:
        own, steps = state.shared, as_batch(rollout)
        points = own.point(steps.next_obs, steps.next_features)
        reservoir = own.reservoir.add(points, steps.valid, key)
        reservoir = reservoir.weighed(own.ruler.weights(), own.projection)
        own = own.replace(reservoir=reservoir, payoff=own.payoff.fitted())
        return state.replace(shared=own), {}

    def diagnostics(self, state: State) -> Metrics:
        payoff: Payoff = state.shared.payoff
        dense = payoff.is_dense & self._fades
        used, sparse = state.shared.ruler.weights() > 0, payoff.is_settled & ~dense
        counts = state.shared.repeats.are_common
        return {
            "counts": sparse & counts,
            "measures": sparse & ~counts,
            "ignored": sparse * (~used).mean(),
            "unit": sparse * self._unit(payoff),
            "dense": payoff.is_settled & dense,
            "paid_share": payoff.share,
            EXPLORING: self._left(payoff) * (self.weight > 0),
            "mean_bonus": self._mean_bonus(payoff),
        }

    def traits(self) -> Traits:
        return super().traits().replace(scales_itself=True).reporting(**_METRICS)

    @property
    def _horizon(self) -> jax.Array:
        return horizon_of(self.gamma)

    @property
    def _fades(self) -> jax.Array:
        return self.fade & (jnp.asarray(self.task_weight) > 0)

    def _unit(self, payoff: Payoff) -> jax.Array:
        task_weight = jnp.asarray(self.task_weight)
        return jnp.where(task_weight > 0, task_weight * payoff.unit(self._horizon), 1)

    def _left(self, payoff: Payoff) -> jax.Array:
        paid = self._fades * jnp.where(payoff.is_dense, 1, payoff.share)
        return jnp.maximum(1 - paid / RELIABLE, 0)

    def _mean_bonus(self, payoff: Payoff) -> jax.Array:
        return self.weight * self._unit(payoff) / self._horizon * self._left(payoff)


def _failed(step: Transition) -> jax.Array:
    """Whether ``info`` says that the episode has not succeeded."""
    return jnp.maximum(*step.next_features["outcomes"].values()) == 0


def _relative(x: Array, moments: Moments, limit: float) -> jax.Array:
    """Divide by the running mean. The floor is far below one step, and above rounding errors."""
    return jnp.minimum(x / jnp.maximum(moments.mean, 1e-4), limit)


_METRICS = {
    "counts": Metric(
        note="Observations repeat exactly, so auto pays for each episode's first visit to one, and "
        "most if it is rare in the run."
    ),
    "measures": Metric(
        note="Observations seldom repeat, so auto pays for the distance from earlier ones, and "
        "most along the entries that change slowly."
    ),
    "ignored": Metric(
        note="auto ignores {:.0%} of the observation, as constant, a clock or noise."
    ),
    "unit": Metric(
        note="auto takes a return of {:.3g} to be at stake, and scales its bonus to that. It "
        "follows the task's reward, and fades as the task starts to pay."
    ),
    "dense": Metric(
        note="The task's reward is dense, so auto adds no bonus. Set fade=false to have one."
    ),
    "paid_share": Metric(plotted=True),
}
