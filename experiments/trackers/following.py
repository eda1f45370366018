"""Feeding a tracker from a process of its own, where it can neither stop nor slow a run."""

import contextlib
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import psutil

from shaping.utils.errors import require_extra

GRACE = 30  # seconds after a run's end, for the last upload


@contextlib.contextmanager
def following(run: Path, tracker: str | None) -> Iterator[None]:
    """Send what appears in the directory ``run``. The process ends when its input is closed."""
    if not tracker:
        yield
        return
    require_extra(tracker, tracker)
    settings = [f"run={run}", f"tracker={tracker}"]
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        process = psutil.Popen(
            [sys.executable, "-m", "experiments.track", *settings, "follow=true"],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            process_group=0,  # Ctrl-C is for the trainer, whose last rows are then still sent
        )
        try:
            yield
        finally:
            if not _ends_well(process):
                output.seek(0)
                cause = "".join([line for line in output if line.startswith("Error: ")][-1:])
                warnings.warn(
                    f"{tracker} has not received the whole run. {cause[7:].strip() or _SLOW} Send "
                    f"the rest with: python -m experiments.track {' '.join(settings)}"
                )


_SLOW = f"It did not answer within {GRACE} seconds."


def _ends_well(process: psutil.Popen) -> bool:
    process.stdin.close()
    try:
        return bool(process.wait(GRACE) == 0)
    except psutil.TimeoutExpired:
        for each in [*process.children(recursive=True), process]:
            with contextlib.suppress(psutil.Error):
                each.kill()
        process.wait()
        return False
