"""Common-sense inverse RL: the part of a reward that several tasks share."""

from typing import Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnasium import spaces

from shaping.core.contract import Metrics, Spec, State, Transition, static
from shaping.core.goals import DESIRED, without
from shaping.methods.imitation.adversarial import AdversarialState
from shaping.methods.imitation.airl import AIRL, RewardAndPotential
from shaping.storage.steps import Steps
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import NonNegative


class CommonSense(RewardAndPotential):
    """AIRL's discriminator, which knows the task's reward, and whose ``g`` cannot see the task.

    ``usual`` learns the mean of ``g`` over the expert's steps.
    """

    task_keys: tuple[str, ...] = ()

    def setup(self) -> None:
        super().setup()
        self.usual = self.param("usual", nn.initializers.zeros, ())

    def read(self, steps: Steps) -> Tree:
        *inputs, log_pi = super().read(steps)
        return *inputs, log_pi - steps.reward

    def judged(self, steps: Steps) -> jax.Array:
        if not self.task_keys:
            return super().judged(steps)
        # Where an episode ends depends on its task too.
        return self.observations(without(steps.next_obs, *self.task_keys))

    def own_loss(self, experts: Steps, agents: Steps, gamma: Array) -> Array:
        error = self.usual - jax.lax.stop_gradient(self.reward(experts)).mean()
        return super().own_loss(experts, agents, gamma) + error**2


class Curriculum(AdversarialState):
    """Adds the agent's recent task rewards and endings, and the worst return that they implied."""

    recently: jax.Array = struct.field(default_factory=lambda: jnp.zeros(2))
    worst: jax.Array = struct.field(default_factory=lambda: jnp.float32(1e30))

    @property
    def task_return(self) -> jax.Array:
        rewards, endings = self.recently
        return jnp.where(endings > 0, rewards / jnp.maximum(endings, 1e-9), self.worst)


class CSIRL(AIRL, stored_as="CSIRL"):
    r"""Multi-task common-sense inverse RL (Glazer et al., 2024).

    .. math:: \operatorname{logit} D = r + g(s') + \gamma h(s') - h(s) - \log \pi(a | s)

    Here ``r`` is the task's reward, and the bonus is the logit without it. The bonus grows from a
    tenth to its full size as the agent's task return goes from its worst to the expert's. The
    exported reward is the amount by which ``g`` falls short of its mean over the expert's steps.

    Attributes:
        task_keys: The entries of a Dict observation that say what an episode's task is.
    """

    name = "csirl"

    penalty: NonNegative = 0.0
    task_keys: tuple[str, ...] = static((DESIRED,))

    def bind(self, spec: Spec) -> Self:
        space = spec.observation_space
        for key in set(self.task_keys) - set(space if isinstance(space, spaces.Dict) else ()):
            raise ShapingError(
                f"csirl needs to know which entries of a Dict observation name the task, and "
                f"{space} has no {key!r}. List them in task_keys, or use airl for a single task."
            )
        method = super().bind(spec)
        if method.demonstrations and not np.isfinite(method.recorded.steps.reward).all():
            raise ShapingError(
                "The demonstrations have a NaN or infinite reward, and csirl needs the task's. "
                "Record them again, or use airl."
            )
        return method

    def network(self, spec: Spec) -> CommonSense:
        spaces = spec.observation_space, spec.action_space
        return CommonSense(*spaces, self.hidden, self.actions, self.task_keys)

    def init(self, key: jax.Array, spec: Spec) -> State:
        return State(Curriculum(**vars(super().init(key, spec).shared)))

    def update(self, state: State, rollout: Transition, key: jax.Array) -> tuple[State, Metrics]:
        state, metrics = super().update(state, rollout, key)
        new = jnp.array([x.sum(where=rollout.valid) for x in (rollout.reward, rollout.done)])
        own = state.shared.replace(recently=0.5 ** (new[1] / 50) * state.shared.recently + new)
        own = own.replace(worst=jnp.minimum(own.worst, own.task_return))
        return State(own), metrics | {"curriculum": self._share(own)}

    def _share(self, own: Curriculum) -> jax.Array:
        shown = self.recorded.steps
        gap = shown.reward.sum() / jnp.maximum((shown.later == 0).sum(), 1) - own.worst
        gained = jnp.where(gap > 0, (own.task_return - own.worst) / gap, own.recently[1] > 0)
        return 0.1 + 0.9 * gained.clip(0, 1) ** 2  # the square keeps early noise from counting

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        if self.demonstrations:
            bonus = super().score(state, transition, record) - self.weight * transition.reward
            return self._share(state.shared) * bonus
        model = state.shared.model
        g = model.reward(state.shared.inputs(transition))
        return self.weight * jnp.minimum(g - model.usual, 0)
