"""The settings of a stable-baselines3 agent: its constructor's own, and a few of ours."""

import dataclasses
import inspect
import pkgutil
import typing
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from shaping.utils.errors import ShapingError, require_extra, unknown
from shaping.utils.settings import Finite, Fraction, Natural, NonNegative, Positive, Size, checked

ALGORITHMS = {
    "sb3_ppo": "stable_baselines3:PPO",
    "sb3_a2c": "stable_baselines3:A2C",
    "sb3_dqn": "stable_baselines3:DQN",
    "sb3_sac": "stable_baselines3:SAC",
    "sb3_td3": "stable_baselines3:TD3",
    "sb3_recurrent_ppo": "sb3_contrib:RecurrentPPO",
    "sb3_maskable_ppo": "sb3_contrib:MaskablePPO",
}
_Width = Annotated[Size, Field(le=2**16)]
_OURS = {
    "num_envs": _Width,
    "hidden": list[_Width] | None,
    "normalize": bool,
    "her": bool,
    "initial_gamma": Fraction | None,
    "gamma_steps": Size | None,
    "action_noise": NonNegative,
}
# The constructor's arguments that may be set, where the algorithm has them.
_THEIRS = {
    **dict.fromkeys(["gamma", "gae_lambda", "tau", "exploration_fraction"], Fraction),
    **dict.fromkeys(["exploration_initial_eps", "exploration_final_eps"], Fraction),
    **dict.fromkeys(["learning_rate", "clip_range", "max_grad_norm", "rms_prop_eps"], Positive),
    **dict.fromkeys(["vf_coef", "target_policy_noise", "target_noise_clip"], NonNegative),
    **dict.fromkeys(["clip_range_vf", "target_kl"], Positive | None),
    **dict.fromkeys(["n_steps", "n_epochs", "train_freq", "policy_delay"], Size),
    **dict.fromkeys(["buffer_size", "target_update_interval"], Size),
    **dict.fromkeys(["ent_coef", "target_entropy"], Finite | typing.Literal["auto"]),
    **dict.fromkeys(["normalize_advantage", "use_rms_prop", "use_sde"], bool),
    **dict.fromkeys(["gradient_steps", "sde_sample_freq"], Annotated[int, Field(ge=-1)]),
    "batch_size": Annotated[int, Field(ge=2)],
    "learning_starts": Natural,
}
# Where we leave its defaults. Its PPO's suit one environment, and its buffers take gigabytes.
_ON_POLICY = {"num_envs": 16, "normalize": True}
_PPO = {"n_steps": 128, "batch_size": 256}
_OFF_POLICY = {"num_envs": 1, "normalize": False, "buffer_size": 100_000, "her": False}
_HER = {"learning_starts": 1000, "normalize": True}
_LEAST_ITERATION = 512  # steps between two rows of the log


@dataclasses.dataclass(frozen=True)
class SB3Settings:
    """What ``agent.<name>=`` sets, with every default filled in."""

    name: str
    values: dict[str, Any]

    @property
    def algorithm(self) -> Any:
        return pkgutil.resolve_name(ALGORITHMS[self.name])

    @property
    def arguments(self) -> dict[str, Any]:
        return {key: value for key, value in self.values.items() if key in _THEIRS}

    @property
    def off_policy(self) -> bool:
        return "buffer_size" in self.values

    @property
    def her(self) -> bool:
        return bool(self.values.get("her"))

    @property
    def gamma(self) -> float:
        return float(self.values["gamma"])

    @property
    def num_envs(self) -> int:
        return int(self.values["num_envs"])

    @property
    def batch_size(self) -> int:
        """The steps of one iteration, which is one or more of the algorithm's rollouts."""
        rollout: int = self.num_envs * self.values["train_freq" if self.off_policy else "n_steps"]
        is_ppo = "clip_range" in self.values
        return rollout if is_ppo else rollout * -(-_LEAST_ITERATION // rollout)


def resolve(name: str, given: Mapping[str, Any]) -> SB3Settings:
    require_extra("sb3", ALGORITHMS[name].partition(":")[0])
    parameters = inspect.signature(SB3Settings(name, {}).algorithm).parameters
    theirs = {key: parameters[key].default for key in parameters if key in _THEIRS}
    defaults = dict.fromkeys(["hidden", "initial_gamma", "gamma_steps"]) | theirs
    defaults |= _OFF_POLICY if "buffer_size" in theirs else _ON_POLICY
    defaults |= _PPO if "clip_range" in theirs else {}
    defaults |= {"action_noise": 0.1} if name == "sb3_td3" else {}  # or else it would not explore
    for key in given.keys() - defaults.keys():
        raise unknown("setting", f"agent.{key}", [f"agent.{known}" for known in defaults])
    rules = _OURS | _THEIRS
    own = {key: checked(f"agent.{key}", given[key], rules[key]) for key in given}
    values = defaults | (_HER if own.get("her") else {}) | own
    if values.get("ent_coef") == "auto" and "target_entropy" not in values:
        raise ShapingError(f"Set agent.ent_coef to a number: {name} cannot tune it.")
    return SB3Settings(name, values)
