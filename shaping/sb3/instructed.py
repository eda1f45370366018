"""The instruction-conditioned encoder of our PPO, as a features extractor."""

import math
from typing import Any

import jax
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from shaping.core.words import UNKNOWN, Words
from shaping.nn.encoders import symbol_ranges
from shaping.nn.text_encoders import FILTERS, MEANING, is_grid, is_instructed
from shaping.utils.errors import ShapingError
from shaping.utils.spaces import leaves


def instructed_policy(envs: Any) -> dict[str, Any]:
    """Return the ``policy_kwargs`` with which ``"MlpPolicy"`` reads a task's mission.

    ``envs`` comes from ``envs.catalog.make_vec``, with or without wrappers.
    """
    if not reads_missions(envs):
        raise ShapingError(
            "These environments have no mission, or have images. Make them with "
            "envs.catalog.make_vec, from a BabyAI level or with mission_words."
        )
    parts = jax.tree.leaves(leaves(envs.encoding.space))
    mission = _find_mission(parts)
    parts[mission] = spaces.MultiDiscrete(parts[mission].nvec)  # a saved model holds these
    kwargs = {"parts": parts, "mission": mission}
    return {"features_extractor_class": InstructedExtractor, "features_extractor_kwargs": kwargs}


def reads_missions(envs: Any) -> bool:
    instructed = hasattr(envs, "encoding") and is_instructed(envs.encoding.space)
    return instructed and isinstance(envs.observation_space, spaces.Box)


class InstructedExtractor(BaseFeaturesExtractor):  # type: ignore[misc]
    """``MissionEncoder`` in torch. Saved models name this class, so list a move in ``pickling``.

    Args:
        parts: The spaces that the flat observation is made of, in order.
        mission: Which of them is the mission. Release 0.1's models mark it by its class instead.
    """

    def __init__(self, space: spaces.Box, parts: list[Any], mission: int | None = None) -> None:
        self._parts, self._widths = parts, [*map(_width, parts)]
        self._mission = _find_mission(parts) if mission is None else mission
        cells = {i: math.prod(part.shape[:2]) for i, part in enumerate(parts) if is_grid(part)}
        widths = dict(enumerate(self._widths)) | {i: n * FILTERS for i, n in cells.items()}
        super().__init__(space, sum((widths | {self._mission: MEANING}).values()))

        def normal(scale: float, *shape: int) -> torch.nn.Parameter:
            return torch.nn.Parameter(scale * torch.randn(shape))

        # They are no layers, which the policy would initialise anew.
        length, size = len(parts[self._mission].nvec), int(parts[self._mission].nvec[0])
        self.words, self.places = normal(1, size, MEANING), normal(1, length, MEANING)
        filters = {str(i): self._widths[i] // n * FILTERS for i, n in cells.items()}
        self.kernels = torch.nn.ParameterDict(
            {i: normal(0.02, MEANING, n) for i, n in filters.items()}
        )
        self.biases = torch.nn.ParameterDict({i: normal(0.5, n) for i, n in filters.items()})

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        parts, size = list(observations.split(self._widths, dim=1)), len(observations)
        known = parts[self._mission].reshape(size, len(self.places), -1)[..., UNKNOWN + 1 :]
        total = (known @ self.words[UNKNOWN + 1 :] * self.places).sum(dim=1)
        parts[self._mission] = meaning = total / known.sum(dim=(1, 2)).clamp(min=1).sqrt()[:, None]
        for i, kernel in self.kernels.items():
            filters = (meaning @ kernel + self.biases[i]).reshape(size, -1, FILTERS)
            cells = parts[int(i)].reshape(size, -1, filters.shape[1])
            parts[int(i)] = torch.relu(cells @ filters).flatten(1)
        return torch.cat(parts, dim=1)


def _find_mission(parts: list[Any]) -> int:
    return next(i for i, part in enumerate(parts) if isinstance(part, Words))


def _width(part: Any) -> int:
    ranges = symbol_ranges(part)
    return int(ranges[1].sum() if ranges else np.prod(part.shape))
