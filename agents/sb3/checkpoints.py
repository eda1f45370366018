"""A stable-baselines3 model as plain arrays. Its own files run code when they are loaded."""

import re
from typing import Any

import jax
import numpy as np
import torch

from shaping.storage.archives import Archive
from shaping.utils.errors import ShapingError, first_line

_COUNTERS = ("num_timesteps", "_n_updates", "_n_calls", "_episode_num", "exploration_rate")
_STEPS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")


def snapshot(model: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the arrays and the document of its networks, optimisers, statistics and replay."""
    parts = {name: part.get("state", part) for name, part in model.get_parameters().items()}
    if getattr(model, "log_ent_coef", None) is not None:
        parts["entropy"] = {"log_ent_coef": model.log_ent_coef}
    arrays = {"model": jax.tree.map(lambda tensor: tensor.detach().cpu().numpy(), parts)}
    arrays["statistics"] = _statistics(model)
    document = {name: getattr(model, name) for name in _COUNTERS if hasattr(model, name)}
    if buffer := getattr(model, "replay_buffer", None):
        arrays["replay"] = jax.tree.map(lambda x: x[: buffer.size()], _replay(buffer))
        document["replay"] = buffer.pos, buffer.full
    return arrays, document


def restore_networks(model: Any, archive: Archive) -> None:
    parameters = model.get_parameters()
    for name, part in parameters.items():
        stored = {k: torch.tensor(v) for k, v in archive.under(f"model/{name}").items()}
        if "state" not in part:
            parameters[name] = stored
            continue
        for path, tensor in stored.items():
            index, key = path.split("/")
            part["state"].setdefault(int(index), {})[key] = tensor
    try:
        model.set_parameters(parameters)
    except RuntimeError as error:
        raise ShapingError(
            f"{archive.path} was saved with other settings ({first_line(error)}). "
            "Load it with the settings that it was saved with."
        ) from error
    for value in archive.under("model/entropy").values():
        model.log_ent_coef.data.copy_(torch.tensor(value))
    statistics = _statistics(model)
    for name, stored in archive.fill({"statistics": statistics}, np.array)["statistics"].items():
        statistics[name].update(stored)


def restore_policy(model: Any, archive: Archive) -> None:
    """Take what acting needs, and leave the critics, the optimisers and the rewards' scale new."""
    own, stored = model.policy.state_dict(), archive.under("model/policy")
    statistics = {k: v for k, v in _statistics(model).items() if k != "ret_rms"}
    if own.keys() != stored.keys() or bool(statistics) != bool(archive.under("statistics/obs_rms")):
        raise ShapingError(f"{archive.path} holds a network with other layers or statistics.")
    acting = {k: v for k, v in own.items() if not re.search("value_net|vf_features|critic", k)}
    found = archive.fill({"model": {"policy": acting}, "statistics": statistics}, np.array)
    model.policy.load_state_dict(own | jax.tree.map(torch.tensor, found["model"]["policy"]))
    for name, moments in found["statistics"].items():
        statistics[name].update(moments)


def restore(model: Any, archive: Archive) -> None:
    restore_networks(model, archive)
    document = dict(archive.document["model"])
    if buffer := getattr(model, "replay_buffer", None):
        buffer.pos, buffer.full = document.pop("replay")
        buffer.inputs.arrays = {
            int(i): np.zeros((buffer.buffer_size, *array.shape[1:]), array.dtype)
            for i, array in archive.under("replay/inputs").items()
        }
        filled = jax.tree.map(lambda x: x[: buffer.size()], _replay(buffer))
        jax.tree.map(np.copyto, filled, archive.fill({"replay": filled}, np.asarray)["replay"])
        # The episodes under way are lost, so their newest steps end as a time limit would.
        newest = buffer.pos - 1
        buffer.timeouts[newest] += buffer.dones[newest] == 0
        buffer.dones[newest] = 1
        if hasattr(buffer, "ep_start"):  # HER never samples an episode that has not ended
            buffer._current_ep_start[:] = buffer.pos
    vars(model).update(document)


def _statistics(model: Any) -> dict[str, dict[str, Any]]:
    """Return the live attributes of each of VecNormalize's running means."""
    attributes = vars(model.get_vec_normalize_env() or model)
    found = {name: attributes[name] for name in ("obs_rms", "ret_rms") if name in attributes}
    if isinstance(found.get("obs_rms"), dict):
        found |= {f"obs_rms/{key}": part for key, part in found.pop("obs_rms").items()}
    return {name: vars(moments) for name, moments in found.items()}


def _replay(buffer: Any) -> dict[str, Any]:
    names = _STEPS + (("ep_start", "ep_length") if hasattr(buffer, "ep_start") else ())
    return {name: getattr(buffer, name) for name in names} | {"inputs": buffer.inputs.arrays}
