"""Extends stable-baselines3, so that a model saves, restores and checks its environment's shaper.

A model is saved without its environment, and tells the environment nothing. We therefore extend
``save``, ``load``, ``set_env`` and the start of training, for models on a shaped environment only.
A model holds its shapers in ``shaper_states``, in Python's own types.
"""

import functools
import io
import pickle
import types
import warnings
from typing import IO, Any

import cloudpickle
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common import save_util
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from shaping.sb3 import pickling
from shaping.sb3.replay import recompute_in_replay, restore_buffer
from shaping.sb3.requirements import checked_requirements
from shaping.utils.errors import ShapingError, first_line
from shaping.wrappers.portable_shaper import Packed
from shaping.wrappers.sb3_access import ask, is_reachable, is_shaped, own_step_shaper
from shaping.wrappers.step_shaper import StepShaper


def install() -> None:
    save, load, set_env = BaseAlgorithm.save, BaseAlgorithm.load.__func__, BaseAlgorithm.set_env
    on_training_start = BaseCallback.on_training_start  # every `learn` has a callback

    @functools.wraps(save)
    def saving(model: Any, *args: Any, **kwargs: Any) -> Any:
        _take_shapers(model)
        return save(model, *args, **kwargs)

    @functools.wraps(load)
    def loading(cls: Any, *args: Any, **kwargs: Any) -> Any:
        _give_shapers(model := load(cls, *args, **kwargs))
        return model

    @functools.wraps(set_env)
    def setting_env(model: Any, *args: Any, **kwargs: Any) -> None:
        _take_shapers(model)
        set_env(model, *args, **kwargs)
        _give_shapers(model)

    @functools.wraps(on_training_start)
    def starting(callback: Any, *args: Any, **kwargs: Any) -> None:
        if _has_shaped_env(model := getattr(callback, "model", None)):
            checked_requirements(model)
            restore_buffer(getattr(model, "replay_buffer", None))  # if loaded before this import
            if isinstance(getattr(model, "replay_buffer", None), HerReplayBuffer):
                recompute_in_replay(model)  # or else relabelled steps would have no shaping
            _give_shapers(model)
        on_training_start(callback, *args, **kwargs)

    BaseAlgorithm.save, BaseAlgorithm.set_env = saving, setting_env
    BaseAlgorithm.load, BaseCallback.on_training_start = classmethod(loading), starting
    # `load_replay_buffer` and `load` unpickle through these two names.
    save_util.pickle = types.SimpleNamespace(**vars(pickle) | {"load": _unpickle})
    loads = {"loads": lambda data: _unpickle(io.BytesIO(data))}
    save_util.cloudpickle = types.SimpleNamespace(**vars(cloudpickle) | loads)


def _unpickle(file: IO[bytes]) -> Any:
    restore_buffer(loaded := pickling.Unpickler(file).load())
    return loaded


def _has_shaped_env(model: Any) -> bool:
    return getattr(model, "env", None) is not None and is_shaped(model.env)


def _take_shapers(model: Any) -> None:
    try:
        if _has_shaped_env(model):
            if not (own_step_shaper(model.env) or is_reachable(model.env)):
                raise ShapingError("its workers are closed, or in the middle of a step")
            if states := [packed for packed in ask(model.env, _pack) if packed]:
                model.shaper_states = states
    except Exception as error:  # which must not cost the user the model too
        warnings.warn(
            f"The model could not take its shaper's present state ({first_line(error)}).",
            stacklevel=3,
        )


def _give_shapers(model: Any) -> None:
    states, env = getattr(model, "shaper_states", None), model.env
    if not (states and _has_shaped_env(model) and any(ask(env, _remembers))):
        return  # the model keeps them for a later environment
    count = 1 if own_step_shaper(env) else env.num_envs
    faults = [ask(env, _unpack, states[i % len(states)], index=i)[0] for i in range(count)]
    if fault := next(filter(None, faults), None):
        warnings.warn(
            f"The model was trained with another shaper, so this one starts afresh. {fault} "
            "To start afresh on purpose, pass shaper_states=None to load.",
            stacklevel=3,
        )
    model.shaper_states = None


def _remembers(step_shaper: StepShaper) -> bool:
    return step_shaper.stateful.remembers


def _pack(step_shaper: StepShaper) -> Packed | None:
    return step_shaper.stateful.pack()


def _unpack(step_shaper: StepShaper, packed: Packed) -> str | None:
    """Return why it does not fit, if it does not. An error would end a worker."""
    try:
        step_shaper.stateful.unpack(packed)
    except ShapingError as error:
        return str(error)
    return None
