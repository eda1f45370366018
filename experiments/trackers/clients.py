"""Weights & Biases and MLflow, through their own clients and their own environment variables."""

import os
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from experiments.cli.command_line import flatten

PROJECT = "rl-shaping"
Row = Mapping[str, float]


class Client(Protocol):
    """One seed's entry in a tracker: a new one, or the one whose ``id`` is given."""

    id: str

    def __init__(self, folder: Path, name: str, config: dict[str, Any], id: str | None) -> None: ...

    def log(self, rows: Sequence[Row]) -> None: ...

    def close(self, results: Row, files: Sequence[Path]) -> None:
        """Without ``results``, the run has not finished."""


class Wandb:
    def __init__(self, folder: Path, name: str, config: dict[str, Any], id: str | None) -> None:
        import wandb

        # What the client would record of its surroundings describes this process, not the run.
        quiet = wandb.Settings(
            x_disable_stats=True, x_disable_meta=True, disable_git=True, init_timeout=15
        )
        project = os.environ.get("WANDB_PROJECT", PROJECT)
        self._run = wandb.init(
            project=project,
            name=name,
            id=id,
            dir=folder,
            config=config,
            resume="allow",
            reinit="create_new",
            settings=quiet,
        )
        self.id, self._image = self._run.id, wandb.Image

    def log(self, rows: Sequence[Row]) -> None:
        for row in rows:
            self._run.log({k: v for k, v in row.items() if k != "step"}, step=int(row["step"]))

    def close(self, results: Row, files: Sequence[Path]) -> None:
        self._run.summary.update(dict(results))
        self._run.log({f.stem: self._image(str(f)) for f in files if f.suffix == ".png"})
        self._run.finish(0 if results else 1)


class MLflow:
    def __init__(self, folder: Path, name: str, config: dict[str, Any], id: str | None) -> None:
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")  # its own wait for minutes
        import mlflow

        self._client, self._entities = mlflow.MlflowClient(), mlflow.entities
        if not id:
            experiment = mlflow.set_experiment(os.environ.get("MLFLOW_EXPERIMENT_NAME", PROJECT))
            id = self._client.create_run(experiment.experiment_id, run_name=name).info.run_id
            flat = {k: v for k, v in flatten(config).items() if not isinstance(v, dict)}
            params = [mlflow.entities.Param(_key(k), str(v)[:6000]) for k, v in flat.items()]
            self._client.log_batch(id, params=params)
        self.id: str = id

    def log(self, rows: Sequence[Row]) -> None:
        now = int(1000 * time.time())
        metrics = [
            self._entities.Metric(_key(name), value, now, int(row.get("step", 0)))
            for row in rows
            for name, value in row.items()
            if name != "step"
        ]
        self._client.log_batch(self.id, metrics)

    def close(self, results: Row, files: Sequence[Path]) -> None:
        self.log([results])
        for file in files:
            self._client.log_artifact(self.id, str(file))
        self._client.set_terminated(self.id, "FINISHED" if results else "KILLED")


def _key(name: str) -> str:
    """MLflow may use a name as a path, and refuses most punctuation. Two names never merge."""
    return re.sub(r"[^\w /.-]|(?<!\w)[/.]|[/.]$", lambda m: f"_{ord(m[0]):x}_", name)[:250]


CLIENTS: dict[str, type[Client]] = {"wandb": Wandb, "mlflow": MLflow}
