"""Trying generated code in a process of its own, with limits and without the user's secrets."""

import json
import math
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import Any

from shaping.methods.generated_code import program
from shaping.methods.generated_code.checks import check
from shaping.methods.generated_code.program import CodeError, Program
from shaping.utils.errors import ShapingError

SECONDS = 10.0
SECONDS_PER_CALL = 0.006  # each is made three times
MEMORY = 2**30  # bytes, beside what the arguments take
# What Python and NumPy may need to find their libraries. None holds a secret.
_LOADER = (
    *("PATH", "PYTHONHOME", "SYSTEMROOT", "LD_LIBRARY_PATH", "LD_PRELOAD"),
    *("DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH", "DYLD_FRAMEWORK_PATH"),
)
_CORRECT = Program("def progress(state): return [0], [True]", "progress")


def try_out(code: Program, calls: Sequence[tuple[Any, ...]]) -> list[Any]:
    """Check the code, and return its result for each tuple of arguments, or raise a CodeError."""
    check(code.source, code.function)
    seconds = SECONDS + SECONDS_PER_CALL * len(calls)
    memory = MEMORY + 20 * len(pickle.dumps(calls))
    job = pickle.dumps((code.source, code.function, list(calls), memory, math.ceil(seconds) + 1))
    path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    variables = {name: os.environ[name] for name in _LOADER if name in os.environ}
    variables |= {"PYTHONPATH": path, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        try:
            finished = subprocess.run(
                [sys.executable, "-P", "-B", program.__file__],
                input=job,
                capture_output=True,
                timeout=seconds,
                cwd=folder,
                env=variables,
            )
        except subprocess.TimeoutExpired:
            raise CodeError(f"it took over {seconds:.0f} s for {len(calls)} states.") from None
    if finished.returncode:
        said = finished.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise CodeError(f"its process ended with status {finished.returncode}. {said}".strip())
    answer = json.loads(finished.stdout.splitlines()[-1])
    if "error" in answer:
        raise CodeError(answer["error"])
    return list(answer["results"])


def require_working(states: Sequence[Any]) -> None:
    """Raise unless correct code passes its trial on ``states``."""
    try:
        try_out(_CORRECT, [(state,) for state in states])
    except CodeError as error:
        raise ShapingError(
            f"Generated code cannot be tried out here. Even for a faultless function, {error} "
            f"Check that {sys.executable} can start and import NumPy with no environment variables "
            "but the loader's, and that shaping.state gives plain data."
        ) from None
