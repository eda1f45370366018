"""The script behind ``LocalJudge``. It ends when its input does, so it never outlives a run."""

import contextlib
import ctypes
import json
import os
import sys
import time
from typing import Any

from shaping.judges import local_model, model_files, other_models
from shaping.utils.errors import ShapingError

KINDS = (local_model.LocalModel, other_models.Similarity, other_models.Verdicts)


def serve(kind: str, name: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints must not be read as a reply

    def reply(**fields: Any) -> None:
        print(json.dumps(fields), file=replies, flush=True)

    try:
        os.environ.setdefault("OMP_NUM_THREADS", str(min(4, max(1, (os.cpu_count() or 1) // 2))))
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")
        # Batches come in ever new shapes. Left alone, oneDNN keeps a kernel for each, and glibc
        # the holes that they leave in its heap.
        os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16")
        libc = ctypes.CDLL(None) if sys.platform == "linux" else None
        trim_heap = getattr(libc, "malloc_trim", lambda keep: None)
        model = load(next(known for known in KINDS if known.__name__ == kind), name)
        reply(versions=model_files.versions(name))
        for request in sys.stdin:
            start = time.process_time()
            goal, captions = json.loads(request)
            scores = model(goal, captions)
            trim_heap(0)
            others, seconds = list(getattr(model, "others", ())), time.process_time() - start
            reply(scores=scores, reading=model.read(goal), others=others, cpu_seconds=seconds)
    except BrokenPipeError:
        os._exit(0)  # the run has ended
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:300].rstrip(".")
        ours = isinstance(error, ShapingError | model_files.IncompleteModelError)
        reply(error=f"{error}." if ours else f"{type(error).__name__}: {cause}.", explained=ours)


def load(kind: Any, name: str) -> Any:
    """Reach the hub only for a model that is not on this machine yet."""
    import transformers

    transformers.logging.disable_progress_bar()
    if all(map(os.path.isdir, model_files.model_names(name))):
        return kind(name, offline=True)
    with contextlib.suppress(OSError):
        return kind(name, offline=True)
    print(f"Downloading a model, once: {name}", file=sys.stderr)
    transformers.logging.enable_progress_bar()
    return kind(name)


if __name__ == "__main__":
    serve(*sys.argv[1:])
