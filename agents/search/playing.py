"""Playing one episode with each of many policies, in compiled code or on the host."""

import contextlib
import copy
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from agents.jax_common.distributions import to_space
from agents.jax_common.env_pool import EnvFactory
from agents.jax_ppo.model import PolicyModel, compiled
from agents.search.genome import Genome, likeliest_action
from shaping.core.jax_env import JaxEnv
from shaping.nn.wide_numbers import without_wrapping
from shaping.runtime.checked_env import checked
from shaping.runtime.env_batch import on_the_host
from shaping.runtime.observations import step_on_a_copy
from shaping.utils.pytree import Tree
from shaping.utils.spaces import Encoding

LANES = 32  # host environments that are stepped together
MULTIPLE = 50  # a compiled batch is padded to one of this, so that few sizes are compiled


class Episodes(NamedTuple):
    """For each policy: its return, its steps, and its last raw observation."""

    returns: np.ndarray
    lengths: np.ndarray
    last: list[Any]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        returns, lengths, last = zip(*parts, strict=True)
        return cls(np.concatenate(returns), np.concatenate(lengths), [x for xs in last for x in xs])


class CompiledPlayer:
    """Maps a whole episode over the policies. An episode is cut off after ``horizon`` steps."""

    def __init__(
        self, model: PolicyModel, genome: Genome, env: JaxEnv, encoding: Encoding, horizon: int
    ) -> None:
        self._space, fixed = env.observation_space, jax.device_put((genome, checked(env), horizon))
        self._play = functools.partial(compiled(_play, model, encoding), *fixed)

    def __call__(self, genes: np.ndarray, seeds: np.ndarray) -> Episodes:
        padded = np.arange(-(-len(genes) // MULTIPLE) * MULTIPLE) % len(genes)
        played = jax.device_get(self._play(genes[padded], seeds[padded].astype(np.uint32)))
        returns, lengths, last = jax.tree.map(lambda x: x[: len(genes)], played)
        return Episodes(returns, lengths, on_the_host(self._space, last, len(genes)))

    def close(self) -> None:
        pass


def _play(
    model: PolicyModel,
    encoding: Encoding,
    genome: Genome,
    env: JaxEnv,
    horizon: jax.Array,
    genes: jax.Array,
    seeds: jax.Array,
) -> Tree:
    def episode(genes: jax.Array, seed: jax.Array) -> Tree:
        weights, key = genome.weights(genes), jax.random.key(seed)

        def step(now: Tree) -> Tree:
            state, total, length, _ = now
            obs = jax.tree.map(lambda x: x[0], encoding.encode_one(env.observe(state)[0]))
            action = to_space(env.action_space, likeliest_action(model, weights, obs)[None])[0]
            state, reward, *endings = env.step(jax.random.fold_in(key, length), state, action)
            return state, total + reward, length + 1, jnp.array(endings).any()

        first = env.reset(key), jnp.zeros(()), 0, False
        state, total, length, _ = jax.lax.while_loop(
            lambda now: ~now[3] & (now[2] < horizon), step, first
        )
        return total, length, env.observe(state)[0]

    return jax.vmap(episode)(genes, seeds)


class HostPlayer:
    """Steps a few Gymnasium environments together, with one compiled call for their policies."""

    def __init__(
        self, model: PolicyModel, genome: Genome, factory: EnvFactory, horizon: int
    ) -> None:
        self._open = contextlib.ExitStack()
        self._envs = [self._open.enter_context(factory.make()) for _ in range(LANES)]
        self._encoding = factory.encoding(self._envs[0].observation_space)
        self._read = without_wrapping(model.network.observation_space)
        self._actions, self._horizon = model.network.action_space, horizon
        self._act = functools.partial(compiled(_act, model), jax.device_put(genome))

    def __call__(self, genes: np.ndarray, seeds: np.ndarray) -> Episodes:
        parts = (slice(start, start + LANES) for start in range(0, len(genes), LANES))
        return Episodes.joined([self._together(genes[part], seeds[part]) for part in parts])

    def close(self) -> None:
        self._open.close()

    def _together(self, genes: np.ndarray, seeds: np.ndarray) -> Episodes:
        size, padded = len(genes), np.arange(LANES) % len(genes)
        last = [env.reset(seed=int(seed))[0] for env, seed in zip(self._envs, seeds, strict=False)]
        returns, lengths, playing = np.zeros(size), np.zeros(size, int), set(range(size))
        on_device = jax.device_put(genes[padded])
        while playing:
            obs = self._read(self._encoding.encode([last[i] for i in padded]))
            actions = to_space(self._actions, np.asarray(self._act(on_device, obs)))
            actions = actions.tolist() if actions.ndim == 1 else actions
            for i in sorted(playing):
                last[i], reward, terminated, truncated, _ = step_on_a_copy(
                    self._envs[i], actions[i]
                )
                returns[i] += reward
                lengths[i] += 1
                if terminated or truncated or lengths[i] >= self._horizon:
                    playing.remove(i)
        return Episodes(returns, lengths, copy.deepcopy(last))


def _act(model: PolicyModel, genome: Genome, genes: jax.Array, obs: Tree) -> jax.Array:
    return jax.vmap(lambda own, x: likeliest_action(model, genome.weights(own), x))(genes, obs)
