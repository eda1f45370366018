"""Which weights a Hugging Face name stands for, and whether a model's files are complete."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

# The default models' offsets and thresholds were fitted to these commits.
PINNED = {
    "cross-encoder/nli-MiniLM2-L6-H768": "b95119ce93d3e065de6214e38cd4a97b0f2f2c6d",
    "google/flan-t5-base": "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}


class IncompleteModelError(OSError):
    """Files are missing, which transformers would replace with blanks and random numbers."""


def model_names(model: str) -> list[str]:
    return [model] if Path(model).is_dir() else [name.strip() for name in model.split("+")]


def source(name: str, offline: bool) -> dict[str, Any]:
    """Return the arguments with which to load any part of a model."""
    return {"revision": PINNED.get(name), "local_files_only": offline, "trust_remote_code": False}


def versions(model: str) -> tuple[str, str | None]:
    """Return a loaded model's name with its commits, and its name without them.

    Older labels may be cached under the second name. It is None if this machine's copy of the
    branch ``main`` holds other weights.
    """
    names, bare, moved = [], [], False
    for name in model_names(model):
        if (folder := Path(name)).is_dir():  # its name says nothing of its weights
            changed = max((file.stat().st_mtime_ns for file in folder.iterdir()), default=0)
            name, commit = f"{folder.resolve()}@{changed}", None
        else:
            main = _downloaded_commit(name) or _downloaded_commit(f"sentence-transformers/{name}")
            commit = PINNED.get(name, main)
            moved |= main not in (None, commit)
        names.append(f"{name}@{commit}" if commit else name)
        bare.append(name)
    return "+".join(names), None if moved else "+".join(bare)


def require_vocabulary(name: str, tokenizer: Any) -> None:
    """Refuse the blank tokenizer that transformers makes when it finds none."""
    special = {*tokenizer.all_special_tokens, *tokenizer.added_tokens_encoder}
    if len(set(tokenizer.get_vocab()) - special) < 2:
        raise IncompleteModelError(
            f"{name!r} has no tokenizer, so all texts would read alike. Save it beside the "
            "weights, with tokenizer.save_pretrained"
        )


def require_weights(name: str, missing: Iterable[str]) -> None:
    if missing := sorted(missing):
        raise IncompleteModelError(
            f"{name!r} lacks {len(missing)} of its weights, such as {missing[0]}, which would be "
            "random. Save the whole model again, with its head"
        )


def _downloaded_commit(name: str) -> str | None:
    import huggingface_hub

    for file in ("config.json", "modules.json") if name.count("/") < 2 else ():
        if isinstance(path := huggingface_hub.try_to_load_from_cache(name, file), str):
            return Path(path).parent.name
    return None
