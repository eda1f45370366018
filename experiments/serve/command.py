"""What ``experiments.serve`` does."""

import dataclasses
import os
import shutil
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from experiments.cli.jax_setup import usable_cores
from shaping.utils.errors import ShapingError, require_extra
from shaping.utils.settings import Size, build

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
CONTEXT = 16_384  # tokens, which the requests in progress share


@dataclasses.dataclass(frozen=True)
class Settings:
    model: str = DEFAULT_MODEL
    port: Annotated[Size, Field(lt=2**16)] = 8080
    threads: Size | None = None


def serve(arguments: dict[str, Any]) -> int:
    settings = build(Settings, arguments)
    if not (program := shutil.which("llama-server")):
        raise ShapingError(
            "llama-server is not on the PATH. Install it with: "
            "conda install -c conda-forge llama.cpp"
        )
    options = {
        "--model": _gguf_file(settings.model),
        "--alias": settings.model,
        "--host": "127.0.0.1",
        "--port": settings.port,
        "--threads": settings.threads or len(usable_cores()),
        "--ctx-size": CONTEXT,
        "--cache-ram": 1024,
        "--reasoning": "off",  # a verdict is one word
        "--log-verbosity": 2,  # warnings and errors
    }
    where = f"server.url=http://127.0.0.1:{settings.port}/v1 server.model={settings.model}"
    print(f"Starting the server. Use it with: {where}", flush=True)
    os.execv(program, [program, "--no-webui", *(str(x) for pair in options.items() for x in pair)])


def _gguf_file(model: str) -> Path:
    path = Path(model).expanduser()
    if path.suffix.lower() == ".gguf":
        if not path.is_file():
            raise ShapingError(f"There is no file {path}. Check model=.")
        return path
    require_extra("llama", "gguf", "torch", "transformers")
    from experiments.serve import conversion

    return conversion.converted(str(path) if path.is_dir() else model)
