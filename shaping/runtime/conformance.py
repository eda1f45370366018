"""``check_shaper``: whether a method keeps the contract that every adapter relies on."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import jax
import numpy as np

from shaping.core.contract import DEFAULT_GAMMA, Extras, Shaper, Spec, State, Transition
from shaping.core.frozen import Frozen
from shaping.runtime.observations import FeatureReader, ObsBatch, StepOutcome
from shaping.runtime.stateful_shaper import advance, first_state, shape_rollout
from shaping.utils.errors import ShapingError, first_line
from shaping.utils.pytree import Tree
from shaping.utils.spaces import default_encoding, stack

LENGTH, BATCH = 12, 3


def check_shaper(shaper: Shaper, env: gym.Env[Any, Any] | str | None = None) -> None:
    """Raise a ``ShapingError`` that names the first rule which ``shaper`` breaks.

    It is tried on random play in ``env``, an environment or its id, by default CartPole. No service
    is started.
    """
    features = jax.tree.leaves(shaper.features())
    if env is None and any(isinstance(f.source, str) and not f.optional for f in features):
        raise ShapingError("This method reads info. Pass your environment to check_shaper too.")
    env = gym.make(env or "CartPole-v1") if isinstance(env, str | None) else env
    space, offers = default_encoding(env.observation_space).space, shaper.traits().needs
    learned = shaper.gamma if isinstance(shaper, Frozen) else None
    gamma = min(shaper.traits().discounts, default=learned or DEFAULT_GAMMA)
    spec = Spec(space, env.action_space, BATCH, gamma, offers=offers)
    shaper, key = shaper.bind(spec), jax.random.key(0)
    rollout, first, views = _random_play(shaper, env)
    steps = [jax.tree.map(lambda x, t=t: x[t], (rollout, views)) for t in range(LENGTH)]
    step, everyone = steps[0][0], np.ones(BATCH, bool)
    hooks = type(shaper).reset, type(shaper).step
    reset, take = (functools.partial(jax.jit(f), shaper) for f in hooks)

    with _rule("init and reset make a state of arrays, and reset keeps its types"):
        blank = first_state(shaper, spec, 0)
        fresh = reset(blank, everyone, *first)
        _same_types(blank, fresh)
    with _rule("only the episodic state depends on the number of environments"):
        single = dataclasses.replace(spec, num_envs=1)
        _same_types(jax.eval_shape(lambda: shaper.init(key, single).shared), blank.shared)
    with _rule("step compiles with the shaper's numbers as inputs, and keeps the state's types"):
        stepped, streams, record = take(fresh, step)
        _same_types(fresh, stepped)
    with _rule("step is a pure function, with no memory or randomness outside its state"):
        traced_again = jax.jit(functools.wraps(hooks[1])(lambda *given: hooks[1](*given)))
        _same(traced_again(shaper, fresh, step), (stepped, streams, record))
    with _rule("a step that is not valid gets no reward and changes no memory"):
        skipped, rewards, _ = take(stepped, steps[1][0].replace(valid=~everyone))
        _same((skipped, rewards), (stepped, jax.tree.map(np.zeros_like, rewards)))
    with _rule("reset changes nothing where its mask is false"):
        _same(reset(stepped, ~everyone, *first), stepped)
    with _rule("score reads only the shared state and the record, for a batch of any size"):
        twice = jax.tree.map(lambda x: np.concatenate([x, x]), (step, record))
        replayed = jax.jit(type(shaper).streams)(
            shaper, stepped.replace(episodic=blank.episodic), *twice
        )
        _same(jax.tree.map(lambda x: np.asarray(x)[BATCH:], replayed), streams)

    score = functools.partial(jax.jit(_score_all), shaper)
    with _rule("rewards are finite"):
        used, rewards = score(fresh, rollout, views)
        _finite(rewards)
    with _rule("reset forgets the episode before"):
        restarted = reset(used.replace(shared=blank.shared), everyone, *first)
        _same(score(restarted, rollout, views)[1], rewards)
    with _rule("one environment's reset, or step that is not valid, leaves the others alone"):
        only_first = np.arange(BATCH) == 0

        def pays_the_others(state: State) -> Tree:  # with the shared state held still
            others = rollout.replace(valid=rollout.valid & ~only_first)
            streams = score(state.replace(shared=stepped.shared), others, views)[1]
            return jax.tree.map(lambda x: np.asarray(x)[0, 1:], streams)

        _same(pays_the_others(reset(stepped, only_first, *first)), pays_the_others(stepped))
        one_step = take(stepped, steps[1][0].replace(valid=only_first))[0]
        _same(pays_the_others(one_step), pays_the_others(stepped))
    with _rule("relabel keeps the streams' names and shapes"):
        zero = np.zeros((LENGTH, BATCH), np.float32)
        heads = dict.fromkeys(["task", *shaper.traits().streams], zero)
        arguments = shaper, fresh, rollout, views, Extras(heads, heads, zero, zero)
        _same_types(jax.eval_shape(shape_rollout, *arguments)[1], rewards)
    with _rule("update compiles, keeps the state's types, and reports finite scalars"):
        learn = jax.jit(type(shaper).update)
        learned, metrics = learn(shaper, used, rollout, key)
        _same_types(learned, used)
        _finite([learned, *map(float, (metrics | shaper.diagnostics(learned)).values())])
    with _rule("update learns nothing from steps that are not valid"):
        half = rollout.replace(valid=rollout.valid & (np.arange(BATCH) == 0))
        swapped = jax.tree.map(lambda x: x[:, [0, 2, 2]], half)
        _same(learn(shaper, used, half, key)[0].shared, learn(shaper, used, swapped, key)[0].shared)


def _score_all(shaper: Shaper, state: State, rollout: Transition, views: ObsBatch) -> Any:
    def step(state: State, now: Any) -> Any:
        state, (streams, _) = advance(shaper, state, now[0], now[0].done, now[1])
        return state, streams

    return jax.lax.scan(step, state, (rollout, views))


def _random_play(shaper: Shaper, env: gym.Env[Any, Any]) -> tuple[Transition, ObsBatch, ObsBatch]:
    """Return a rollout ``[LENGTH, BATCH]``, what was seen before it, and after each step."""
    encoding, actions = map(default_encoding, (env.observation_space, env.action_space))
    reader, steps = FeatureReader(encoding.encode, shaper.features(), 1), []
    env.action_space.seed(0)
    reader.start({0: env.reset(seed=0)})
    for t in range(LENGTH * BATCH):
        before, action = reader.view, env.action_space.sample()
        obs, reward, terminated, truncated, info = env.step(action)
        outcome = StepOutcome([action], [reward], [terminated], [truncated or t % 8 == 7])
        after = reader.advance({0: (obs, info)}, outcome)
        transition = outcome.transition(before, after, actions, np.ones(1, bool))
        steps.append((transition, reader.start({0: env.reset()} if transition.done else {})))
    rollout, views = jax.tree.map(
        lambda x: x.reshape(BATCH, LENGTH, *x.shape[2:]).swapaxes(0, 1), stack(steps)
    )
    return rollout, jax.tree.map(lambda x: x[0], ObsBatch(rollout.obs, rollout.features)), views


@contextlib.contextmanager
def _rule(rule: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # this runs the user's code
        raise ShapingError(
            f"The shaper breaks the rule that {rule}. {first_line(error)}"
        ) from error


def _same_types(one: Tree, other: Tree) -> None:
    def check(path: Any, x: Any, y: Any) -> None:
        if (x.shape, x.dtype) != (y.shape, y.dtype):
            where = jax.tree_util.keystr(path)
            raise TypeError(
                f"{where} is both {x.dtype}{list(x.shape)} and {y.dtype}{list(y.shape)}."
            )

    jax.tree.map_with_path(check, *jax.eval_shape(lambda *trees: trees, one, other))


def _same(one: Tree, other: Tree) -> None:
    def check(path: Any, x: Any, y: Any) -> None:
        if not np.allclose(x, y, rtol=1e-4, atol=1e-6, equal_nan=True):
            raise ValueError(f"{jax.tree_util.keystr(path)} differs.")

    jax.tree.map_with_path(check, one, other)


def _finite(tree: Tree) -> None:
    for path, leaf in jax.tree.leaves_with_path(tree):
        if not np.isfinite(leaf).all():
            raise ValueError(f"{jax.tree_util.keystr(path)} is not finite.")
