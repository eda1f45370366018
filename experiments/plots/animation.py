"""An episode as a GIF: the environment on the left, and a plot of each reward on the right."""

import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image, ImageDraw, ImageFont, ImageOps

from shaping.utils.files import replacing

HEIGHT, WIDEST, PLOT_WIDTH, CAPTION_HEIGHT, LINE = 420, 840, 480, 48, 20  # pixels


class Moment(NamedTuple):
    """An episode's start, which has no rewards, or the result of one step."""

    frame: Image.Image | None
    caption: str
    rewards: dict[str, float]
    mission: str = ""
    items: Sequence[tuple[str, bool]] = ()


def checklist(moments: Sequence[Moment]) -> list[tuple[str, bool]]:
    """Return a line for each of the shaper's items, which says when it was done, and if it is."""
    lines = []
    for i, (text, done) in enumerate(moments[-1].items):
        steps = (step for step, moment in enumerate(moments) if moment.items[i][1])
        lines.append((f"{text}: answered at step {next(steps)}" if done else f"{text}: open", done))
    return lines


def picture(pixels: Any) -> Image.Image:
    """Copy what an environment rendered, small enough to keep a thousand."""
    image = Image.fromarray(np.array(pixels, np.uint8)).convert("RGB")
    image.thumbnail((1280, HEIGHT))
    return image


def save(moments: Sequence[Moment], path: Path) -> None:
    draw = _painter(moments)
    # With one palette for all frames, the file stores only what changes between them.
    samples = [np.array(draw(step)) for step in range(len(moments) - 1, -1, -len(moments) // 8)]
    palette = Image.fromarray(np.concatenate(samples)).quantize(255, Image.Quantize.FASTOCTREE)
    images = (
        draw(step).quantize(palette=palette, dither=Image.Dither.NONE)
        for step in range(len(moments))
    )
    pace = 150 if len(moments) < 100 else 60  # milliseconds a frame
    durations = [pace] * (len(moments) - 1) + [1500]
    with replacing(path) as file:
        next(images).save(
            file, "GIF", save_all=True, append_images=images, duration=durations, loop=0
        )


def _painter(moments: Sequence[Moment]) -> Callable[[int], Image.Image]:
    """Return the function from a step to its image."""
    blank, full, edges = _plots([moment.rewards for moment in moments[1:]])
    drawn = _drawn_area([moment.frame for moment in moments if moment.frame])
    font, has_mission = ImageFont.load_default(15), bool(moments[0].mission)

    def draw(step: int) -> Image.Image:
        moment, edge = moments[step], edges[step]
        scene = Image.new("RGB", (0, 0))
        if moment.frame:
            scene = ImageOps.contain(moment.frame.crop(drawn), (WIDEST, HEIGHT))
        below = full.height + CAPTION_HEIGHT
        height = below + LINE * (has_mission + len(moment.items))
        image = Image.new("RGB", (scene.width + full.width, height), "white")
        image.paste(scene, (0, (full.height - scene.height) // 2))
        image.paste(blank, (scene.width, 0))
        image.paste(full.crop((0, 0, edge, full.height)), (scene.width, 0))
        lines = textwrap.wrap(f"Step {step}. {moment.caption}", image.width // 8, max_lines=2)
        pen, mission = ImageDraw.Draw(image), [(f"Mission: {moment.mission[:200]}", False)]
        pen.text((8, full.height + 4), "\n".join(lines), "black", font)
        for i, (line, done) in enumerate(mission * has_mission + checklist(moments[: step + 1])):
            pen.text((8, below - 4 + LINE * i), line, "#0072B2" if done else "black", font)
        return image

    return draw


def _drawn_area(frames: Sequence[Image.Image]) -> tuple[int, int, int, int] | None:
    """Return the box outside which every frame is black, as most of NetHack's map is."""
    boxes = np.array([box for frame in frames if (box := frame.getbbox())])
    if not len(boxes):
        return None
    (left, top), (right, bottom) = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    return left, top, right, bottom


def _plots(rewards: Sequence[dict[str, float]]) -> tuple[Image.Image, Image.Image, list[int]]:
    """Return the plots without and with their data, and the column at which each step ends."""
    names, edges = list(rewards[0]), np.arange(len(rewards) + 1) + 0.5
    height = max(HEIGHT, 90 * len(names))
    figure = Figure((PLOT_WIDTH / 100, height / 100), dpi=100, layout="constrained")
    canvas, data = FigureCanvasAgg(figure), []
    panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    for name, axes in zip(names, panels, strict=True):
        values = [step[name] for step in rewards]
        data.append(axes.stairs(values, edges, fill=True, color="#0072B2"))
        axes.axhline(0, color="black", linewidth=0.6)
        axes.set_title(f"{name} (total {sum(values):.3g})", size=10, parse_math=False)
        axes.set_ylabel("reward")
    axes.set(xlabel="step", xlim=(0, len(rewards) + 1))
    axes.xaxis.set_major_locator(MaxNLocator(nbins=6, integer=True))

    def render() -> Image.Image:
        canvas.draw()
        return Image.fromarray(np.array(canvas.buffer_rgba())).convert("RGB")

    full = render()
    figure.set_layout_engine("none")
    for artist in data:
        artist.set_visible(False)
    return render(), full, [round(axes.transData.transform((x, 0))[0]) for x in edges]
