"""An audit as one HTML page, with its pictures inside it."""

import base64
import copy
import io
import os
from collections.abc import Sequence
from importlib import resources
from typing import Any

import gymnasium as gym
import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from shaping.auditing.episodes import AuditedEpisode
from shaping.auditing.findings import brief, state_name

FRAMES, FRAME_SIZE = 8, (220, 220)
COLOURS = ("#D55E00", "#0072B2")
LABELS = ("The exploit", "The better behaviour")


def render(report: dict[str, Any], returns: np.ndarray, env: gym.Env[Any, Any] | None) -> str:
    """``report`` holds a report's fields, and ``returns`` both returns of some episodes."""
    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    pictures = [
        {
            "plot": _plot(finding.plotted, report["gamma"]) if finding.plotted else None,
            "frames": [_frames(env, episode) for episode in finding.plotted],
        }
        for finding in report["findings"]
    ]
    names = {"brief": brief, "state_name": state_name, "labels": LABELS}
    return template.render(report=report, pictures=pictures, scatter=_scatter(returns), **names)


def _plot(episodes: Sequence[AuditedEpisode], gamma: float) -> str:
    """Draw both returns as they add up, and the path through the observations."""
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    shaped, task, path = figure.subplots(1, 3)
    numbers: dict[Any, int] = {}
    for episode, colour, label in zip(episodes, COLOURS, LABELS, strict=True):
        style = {"color": colour, "marker": "o", "markevery": [-1]}
        for axes, rewards in (shaped, episode.shaped), (task, episode.task):
            sums = np.cumsum([0, *rewards * gamma ** np.arange(len(rewards))])
            axes.plot(sums, label=label, **style)
        if episode.points is not None and episode.points.shape[1] > 1:
            path.plot(*episode.points.T[:2], alpha=0.8, **style)
            path.set(xlabel="observation[0]", ylabel="observation[1]")
        else:
            keys = episode.keys[:60]
            plain = all(isinstance(key, int) and abs(key) < 2**31 for key in keys)
            path.plot([k if plain else numbers.setdefault(k, len(numbers)) for k in keys], **style)
            path.set(
                xlabel="step", ylabel="observation" + ", in order of first visit" * (not plain)
            )
    shaped.set(title="Shaped return so far", xlabel="step")
    task.set(title="Task return so far", xlabel="step")
    path.set_title("Observations visited")
    figure.legend(*task.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return _saved(figure)


def _scatter(returns: np.ndarray) -> str:
    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.scatter(returns[:, 0], returns[:, 1], s=16, color="#555555", alpha=0.5, linewidths=0)
    axes.set(xlabel="Task return", ylabel="Shaped return")
    return _saved(figure)


def _frames(env: gym.Env[Any, Any] | None, episode: AuditedEpisode) -> list[tuple[int, str]]:
    """Return some of the episode's steps, as the environment draws them, if it can."""
    if env is None or "rgb_array" not in env.metadata.get("render_modes", ()):
        return []
    for driver in ("SDL_AUDIODRIVER", "SDL_VIDEODRIVER"):  # pygame draws without either
        os.environ.setdefault(driver, "dummy")
    steps = set(np.linspace(0, len(episode), FRAMES).round())
    if loop := len(episode.loop):  # evenly spaced frames could all show the same place
        steps = {0, *range(len(episode) + 1)[:: -1 - loop // FRAMES][: FRAMES - 1]}
    frames = []
    try:
        with copy.deepcopy(env) as own:
            own.unwrapped.render_mode = "rgb_array"
            own.reset(seed=episode.seed)
            for t in range(len(episode) + 1):
                if t in steps:
                    picture = Image.fromarray(np.asarray(own.unwrapped.render()))
                    picture.thumbnail(FRAME_SIZE)
                    picture.save(file := io.BytesIO(), "png")
                    frames.append((t, _data_url(file)))
                if t < len(episode):
                    own.step(episode.actions[t])
    except Exception:  # a renderer may lack its package or its screen; the plots remain
        return []
    return frames


def _saved(figure: Figure) -> str:
    for axes in figure.axes:
        axes.grid(alpha=0.3)
        axes.locator_params(nbins=5)
    figure.savefig(file := io.BytesIO(), format="png", dpi=110)
    return _data_url(file)


def _data_url(file: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
