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

from experiments.plots.style import BLUE
from shaping.utils.files import replacing

HEIGHT, WIDEST, PLOT_WIDTH, CAPTION_HEIGHT, LINE = 420, 840, 480, 48, 20  # pixels
REWARDED_LINES = 4


class Frame(NamedTuple):
    """An episode's start, which has no rewards, or the result of one step."""

    picture: Image.Image | None
    caption: str
    rewards: dict[str, float]
    mission: str
    items: Sequence[tuple[str, bool]]  # the shaper's checklist
    caption_bonus: float = 0.0


def checklist(frames: Sequence[Frame]) -> list[tuple[str, bool]]:
    """Return a line of text for each item of the checklist, and whether the item is done."""
    lines = []
    for i, (text, done) in enumerate(frames[-1].items):
        steps = (step for step, frame in enumerate(frames) if frame.items[i][1])
        lines.append((f"{text}: answered at step {next(steps)}" if done else f"{text}: open", done))
    return lines


def rewarded_captions(frames: Sequence[Frame]) -> list[tuple[str, bool]]:
    """Return a line for each of the latest captions that got a bonus, and whether it is new."""
    rewarded = [
        (t, frame) for t, frame in enumerate(frames) if frame.caption_bonus and frame.caption
    ]
    return [
        (
            f"{f.caption_bonus:+.2g} at step {t}: {' '.join(f.caption.split())[:100]}",
            len(frames) - t <= 15,
        )
        for t, f in rewarded[-REWARDED_LINES:]
    ]


def picture(pixels: Any) -> Image.Image:
    """Copy what an environment rendered, small enough to keep a thousand."""
    image = Image.fromarray(np.array(pixels, np.uint8)).convert("RGB")
    image.thumbnail((1280, HEIGHT))
    return image


def save(frames: Sequence[Frame], path: Path) -> None:
    draw = _painter(frames)
    # With one palette for all frames, the file stores only what changes between them.
    samples = [np.array(draw(step)) for step in range(len(frames) - 1, -1, -len(frames) // 8)]
    palette = Image.fromarray(np.concatenate(samples)).quantize(255, Image.Quantize.FASTOCTREE)
    images = (
        draw(step).quantize(palette=palette, dither=Image.Dither.NONE)
        for step in range(len(frames))
    )
    delay = 150 if len(frames) < 100 else 60  # milliseconds per frame
    durations = [delay] * (len(frames) - 1) + [1500]
    with replacing(path) as file:
        next(images).save(
            file, "GIF", save_all=True, append_images=images, duration=durations, loop=0
        )


def _painter(frames: Sequence[Frame]) -> Callable[[int], Image.Image]:
    """Return the function from a step to its image."""
    blank, full, edges = _plots([frame.rewards for frame in frames[1:]])
    drawn = _drawn_area([frame.picture for frame in frames if frame.picture])
    font, has_mission = ImageFont.load_default(15), bool(frames[0].mission)
    notes = has_mission + len(frames[0].items) + len(rewarded_captions(frames))

    def draw(step: int) -> Image.Image:
        frame, edge = frames[step], edges[step]
        scene = Image.new("RGB", (0, 0))
        if frame.picture:
            scene = ImageOps.contain(frame.picture.crop(drawn), (WIDEST, HEIGHT))
        below = full.height + CAPTION_HEIGHT
        height = below + LINE * notes
        image = Image.new("RGB", (scene.width + full.width, height), "white")
        image.paste(scene, (0, (full.height - scene.height) // 2))
        image.paste(blank, (scene.width, 0))
        image.paste(full.crop((0, 0, edge, full.height)), (scene.width, 0))
        lines = textwrap.wrap(f"Step {step}. {frame.caption}", image.width // 8, max_lines=2)
        pen, mission = ImageDraw.Draw(image), [(f"Mission: {frame.mission[:200]}", False)]
        pen.text((8, full.height + 4), "\n".join(lines), "black", font)
        so_far = checklist(frames[: step + 1]) + rewarded_captions(frames[: step + 1])
        for i, (line, is_marked) in enumerate(mission * has_mission + so_far):
            pen.text((8, below - 4 + LINE * i), line, BLUE if is_marked else "black", font)
        return image

    return draw


def _drawn_area(pictures: Sequence[Image.Image]) -> tuple[int, int, int, int] | None:
    """Return the box outside which every frame is black, as most of NetHack's map is."""
    boxes = np.array([box for image in pictures if (box := image.getbbox())])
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
        data.append(axes.stairs(values, edges, fill=True, color=BLUE))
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
