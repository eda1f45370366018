"""PPO's settings."""

import dataclasses
from typing import Annotated, ClassVar

from pydantic import Field

from shaping.core.traits import Head
from shaping.utils.errors import ShapingError
from shaping.utils.settings import Finite, Fraction, Natural, NonNegative, Positive, Size

MAX_SAMPLES = 2**28
NOT_HUGE = Field(le=2**16)


@dataclasses.dataclass(frozen=True)
class PPOSettings:
    """The settings under ``agent.`` on the command line.

    Attributes:
        num_envs: Environments stepped together.
        workers: Extra processes that each run the policy, on the CPU, in a share of the
            environments. They change the results only by rounding.
        overlap: Whether host environments collect the next rollout during an update. The policy
            that collects is then one update old.
        rollout_steps: Steps of each environment between updates.
        initial_gamma: If set, the discount grows from this to ``gamma``.
        gamma_steps: The steps for which it grows, by default all of the run's.
        anneal: Whether the learning rate decays linearly to zero over the run.
        clip: The clipping range of the probability ratio.
        barrier_weight: Of a loss that keeps every discrete action in use, for as long as the
            shaper reports that it is exploring.
        hidden: The widths of the hidden layers.
        shared_torso: Whether actor and critic share those layers and the encoder. By default they
            do if the observation holds pixels, whose convolutions take most of the time.
        memory: The width of a GRU after them; 0 gives a feed-forward policy.
        recurrence: With a GRU, the length of the sequences that gradients flow through.
        normalize_observations: Whether to standardise Box observations other than images.
        task_clip: If set, task rewards are clipped to this size before they are weighted.
        heads: The reward streams that have their own value head. None removes a default head.
        task_critic: Whether an extra head learns the task return alone, without affecting the
            policy. Bi-level methods switch it on.
    """

    name: ClassVar[str] = "ppo"

    num_envs: Annotated[Size, NOT_HUGE] = 16
    workers: Natural = 0
    overlap: bool = False
    rollout_steps: Size = 128
    minibatch_size: Size = 256
    epochs: Size = 4
    gamma: Fraction = 0.99
    initial_gamma: Fraction | None = None
    gamma_steps: Size | None = None
    gae_lambda: Fraction = 0.95
    learning_rate: Positive = 1e-3
    anneal: bool = True
    clip: Positive = 0.2
    entropy_weight: Finite = 0.01
    barrier_weight: NonNegative = 0.02
    value_weight: NonNegative = 0.5
    max_grad_norm: Positive = 0.5
    hidden: tuple[Annotated[Size, NOT_HUGE], ...] = (64, 64)
    shared_torso: bool | None = None
    memory: Annotated[Natural, NOT_HUGE] = 0
    recurrence: Size = 32
    normalize_observations: bool = True
    task_clip: Positive | None = None
    heads: dict[str, Head | None] = dataclasses.field(default_factory=dict, hash=False)
    task_critic: bool = False

    def __post_init__(self) -> None:
        if self.batch_size * self.epochs > MAX_SAMPLES:
            raise ShapingError(
                f"An update of {self.batch_size * self.epochs} samples would not fit in memory. "
                f"Keep agent.num_envs x agent.rollout_steps x agent.epochs to {MAX_SAMPLES}."
            )
        if self.batch_size % self.minibatch_size:
            raise ShapingError(
                f"A rollout of {self.num_envs} x {self.rollout_steps} = {self.batch_size} steps "
                f"does not divide into minibatches of {self.minibatch_size}. "
                f"Set agent.minibatch_size to a divisor of {self.batch_size}."
            )
        if self.rollout_steps % self.sequence_length or self.minibatch_size % self.sequence_length:
            raise ShapingError(
                f"Set agent.recurrence, now {self.recurrence}, to a divisor of both "
                f"agent.rollout_steps={self.rollout_steps} and "
                f"agent.minibatch_size={self.minibatch_size}."
            )

    @property
    def batch_size(self) -> int:
        return self.num_envs * self.rollout_steps

    @property
    def sequence_length(self) -> int:
        return self.recurrence if self.memory else 1
