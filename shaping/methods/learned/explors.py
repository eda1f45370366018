"""ExploRS: a table of rewards that the agent learns for itself, plus a count bonus."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from gymnasium import spaces

from shaping.core.contract import DEFAULT_GAMMA, Metrics, Spec, State, Transition, static
from shaping.core.features import Source
from shaping.core.frozen import Learned
from shaping.core.traits import Traits
from shaping.memory.count_keys import fitted_key, key_feature
from shaping.memory.tables import MAX_SLOTS, OVERFLOWS, Capacity, CountTable, Slotted, resized
from shaping.nn.optimize import as_batch
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Tree
from shaping.utils.settings import Fraction, NonNegative, Positive

POLICY_WINDOW = 50  # about how many of a state's latest actions estimate the policy there


def recent_shares(shares: Any, taken: Any) -> Any:
    """Estimate a policy ``[S, A]`` from its last estimate and the actions ``taken`` since."""
    return (POLICY_WINDOW * shares + taken) / (POLICY_WINDOW + taken.sum(axis=1, keepdims=True))


class ExploRSState(Slotted):
    """The shared state. Each table has a row per slot of ``counts``, and one for unknown keys.

    Attributes:
        value: The critic of the task's reward alone.
    """

    counts: CountTable
    reward: jax.Array
    policy: jax.Array
    value: jax.Array
    first_action: int = static()

    def fitted(self) -> Self:
        slots, actions = self.counts.tag.shape[-1], self.reward.shape[-1]
        if slots * actions > MAX_SLOTS:
            raise ShapingError(
                f"explors has met too many states to keep {actions} rewards for each. It still "
                "holds all that it learned, and can be saved. Count a coarser key."
            )
        return self.replace(
            reward=resized(self.reward, slots + 1, axis=-2),
            policy=resized(self.policy, slots + 1, axis=-2, blank=1 / actions),
            value=resized(self.value, slots + 1),
        )

    def indices(self, steps: Transition) -> tuple[jax.Array, jax.Array]:
        return self.counts.locate(steps.features["key"]), steps.action - self.first_action


class ExploRS(Learned, stored_as="ExploRS"):
    r"""Exploration-guided reward shaping (Devidze, Kamalaruban and Singla, 2022).

    .. math:: b = R(s, a) + \lambda / \sqrt{(\lambda / B)^2 + N(s')}

    ``R`` ascends :math:`\pi(a|s) \, (G - V(s)) \, (R(s, a) - E_\pi R(s, \cdot))`, where ``G`` and
    ``V`` are of the task's reward. ``N`` counts earlier visits, and a terminal state has no bonus.

    Attributes:
        key, capacity: As for ``count``.
        bonus, max_bonus: :math:`\lambda` and ``B``.
        learning_rate, critic_rate: Of ``R`` and ``V``, for each step.
        limit: The largest size of ``R``.
        gamma: The discount of ``G``, by default the agent's.
    """

    name = "explors"

    key: Source | None = static(None)
    capacity: Capacity = static(2**14)
    bonus: NonNegative = 1.0
    max_bonus: Positive = 1.0
    learning_rate: NonNegative = 0.01
    critic_rate: Fraction = 0.01
    limit: Positive = 1.0
    gamma: Fraction | None = None

    def bind(self, spec: Spec) -> Self:
        space = spec.action_space
        if not isinstance(space, spaces.Discrete) or self.capacity * int(space.n) > MAX_SLOTS:
            raise ShapingError(
                f"explors keeps a reward for each of {self.capacity} states and each action, and "
                f"cannot for {space}. Use Discrete actions, or lower its capacity."
            )
        gamma = next(g for g in (self.gamma, spec.gamma, DEFAULT_GAMMA) if g is not None)
        return self.replace(gamma=gamma, key=fitted_key(self.key, spec.observation_space))

    def for_export(self) -> Self:
        """Frozen counts would reward unvisited states for ever."""
        return self.replace(bonus=0.0)

    def features(self) -> Tree:
        return {"key": key_feature(self.key, lifelong=True)}

    def init(self, key: jax.Array, spec: Spec) -> State:
        space: Any = spec.action_space
        blank = jnp.zeros((self.capacity + 1, int(space.n)))
        counts, uniform = CountTable.create(self.capacity), blank + 1 / int(space.n)
        return State(ExploRSState(counts, blank, uniform, blank[:, 0], int(space.start)))

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        return State(state.shared.replace(counts=state.shared.counts.add(features["key"], mask)[0]))

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        counts, visits = state.shared.counts.add(transition.next_features["key"], transition.valid)
        return State(state.shared.replace(counts=counts)), visits - 1

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        tables: ExploRSState = state.shared
        novelty = self.bonus / jnp.sqrt((self.bonus / self.max_bonus) ** 2 + record + 1e-20)
        learned = tables.reward[tables.indices(transition)]
        return learned + jnp.where(transition.terminated, 0.0, novelty)

    def update(self, state: State, rollout: Transition, key: jax.Array) -> tuple[State, Metrics]:
        tables: ExploRSState = state.shared
        steps = as_batch(rollout)
        s, a = tables.indices(steps)
        known = steps.valid & (s < len(tables.value) - 1)
        onward = tables.value[tables.counts.locate(steps.next_features["key"])]
        returns = self._returns(rollout, onward.reshape(rollout.valid.shape)).ravel()
        blank = jnp.zeros_like(tables.reward)
        taken, gains = (blank.at[s, a].add(known * x) for x in (1.0, returns - tables.value[s]))

        policy, visits = recent_shares(tables.policy, taken), taken.sum(axis=1)
        pushes = policy * gains
        ascent = pushes - policy * pushes.sum(axis=1, keepdims=True)
        reward = jnp.clip(tables.reward + self.learning_rate * ascent, -self.limit, self.limit)
        rate = 1 - (1 - self.critic_rate) ** visits  # as if each visit took its own step
        value = tables.value + rate * gains.sum(axis=1) / jnp.maximum(visits, 1)
        tables = tables.replace(reward=reward, policy=policy, value=value)
        return State(tables), {"largest_reward": abs(reward).max()}

    def traits(self) -> Traits:
        return super().traits().reporting(overflows=OVERFLOWS)

    def diagnostics(self, state: State) -> Metrics:
        return state.shared.counts.diagnostics()

    def _returns(self, rollout: Transition, onward: jax.Array) -> jax.Array:
        """Return ``G`` for ``[T, B]``. It bootstraps at a truncation or the rollout's end."""
        gamma, valid = jnp.asarray(self.gamma), jnp.asarray(rollout.valid)
        cut = rollout.truncated | ~jnp.concatenate([valid[1:], jnp.zeros_like(valid[:1])])

        def step(later: jax.Array, now: Tree) -> tuple[jax.Array, jax.Array]:
            reward, terminated, cut, onward = now
            later = jnp.where(terminated, 0.0, jnp.where(cut, onward, later))
            return (reward + gamma * later,) * 2

        each = rollout.reward, rollout.terminated, cut, onward
        return jax.lax.scan(step, jnp.zeros_like(onward[0]), each, reverse=True)[1]
