"""Preparing a task for a search, and sharing its episodes out among workers."""

import contextlib
import itertools
import json
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from agents.jax_common.env_pool import EnvFactory
from agents.jax_ppo.model import PolicyModel
from agents.jax_ppo.policy import build_model
from agents.jax_ppo.settings import PPOSettings
from agents.search.genome import Genome
from agents.search.playing import CompiledPlayer, Episodes, HostPlayer
from experiments.cli import jax_setup
from experiments.runs import run_config
from experiments.runs.episode_loop import episode_steps, random_play
from experiments.trainer.evaluation import time_limit
from experiments.workers.pool import Crew, Launcher
from shaping.nn.wide_numbers import without_wrapping
from shaping.utils.errors import ShapingError

Play = Callable[[np.ndarray, np.ndarray], Episodes]
TRIED_EPISODES, TRIED_STEPS = 20, 4000  # of random play, whichever ends first
LONGEST = 10_000  # steps of random play in which an episode must end, unless it states a limit


def model_of(run: run_config.ResolvedConfig) -> PolicyModel:
    assert isinstance(run.agent_settings, PPOSettings)
    return build_model(run.agent_settings, EnvFactory(run.task.make, run.task.encoding))[0]


def try_out(run: run_config.ResolvedConfig, model: PolicyModel) -> tuple[Genome, int]:
    """Play at random. Return a genome for such observations, and where to cut an episode off."""
    seen: list[Any] = []
    with run.task.make() as env:
        limit, longest = int(time_limit(env)), 0
        encode = run.task.encoding(env.observation_space).encode
        env.action_space.seed(run.settings.seed)
        choose = random_play(env, np.random.default_rng(run.settings.seed))
        for seed in range(TRIED_EPISODES):
            for step in itertools.islice(episode_steps(env, choose, seed), LONGEST):
                seen += [encode([step.obs])] * (len(seen) < TRIED_STEPS)
            if not (step.done or limit):
                raise ShapingError(
                    f"An episode has not ended after {LONGEST:,} steps, and a search compares how "
                    "episodes end. Give the task a time limit with env.max_episode_steps=N."
                )
            longest = max(longest, step.t)
            if len(seen) == TRIED_STEPS:
                break
    observations = jax.tree.map(lambda *x: np.concatenate(x), *seen)
    observations = without_wrapping(model.network.observation_space)(observations)
    return Genome.create(model, observations), max(1000, limit, 2 * longest)


@contextlib.contextmanager
def playing(
    run: run_config.ResolvedConfig, genome: Genome, horizon: int, launcher: Launcher
) -> Iterator[Play]:
    if launcher.launcher == "local" and (launcher.workers or 1) == 1:
        with contextlib.closing(_player(run, genome, horizon)) as player:
            yield player
        return
    job = json.dumps(run.config), jax.device_get(genome), horizon
    with launcher.open(run.config) as pool, contextlib.closing(Crew(pool)) as crew:

        def play(genes: np.ndarray, seeds: np.ndarray) -> Episodes:
            shares = np.array_split(np.arange(len(genes)), min(pool.size, len(genes)))
            return Episodes.joined(crew.map(_work, [(*job, genes[i], seeds[i]) for i in shares]))

        yield play


def _player(
    run: run_config.ResolvedConfig, genome: Genome, horizon: int
) -> CompiledPlayer | HostPlayer:
    task, model = run.task, model_of(run)
    if not (run.settings.compiled and task.compiled):
        return HostPlayer(model, genome, EnvFactory(task.make, task.encoding), horizon)
    env = task.compiled.make()
    return CompiledPlayer(model, genome, env, task.encoding(env.observation_space), horizon)


_kept: dict[str, Play] = {}  # a worker's player, by its config


def _work(config: str, genome: Genome, horizon: int, *share: np.ndarray) -> Episodes:
    if config not in _kept:
        jax_setup.configure()
        _kept[config] = _player(run_config.resolve(json.loads(config)), genome, horizon)
    return _kept[config](*share)
