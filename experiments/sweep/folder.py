"""A sweep's directory, and the Optuna study that belongs to it."""

import contextlib
import dataclasses
import hashlib
import json
import re
import secrets
import sys
import urllib.parse
import warnings
from pathlib import Path
from typing import Any

import matplotlib
import optuna
import sqlalchemy
import yaml

from experiments.plots import tables
from experiments.runs import directories
from experiments.sweep.space import Space
from experiments.sweep.study_file import StudyFile
from shaping.utils.errors import ShapingError
from shaping.utils.files import check_format, reading, replacing, write_text

FORMAT = 1
_PLAIN_TEXT: dict[Any, Any] = {"text.parse_math": False, "text.usetex": False}


def default_path(definition: dict[str, Any], url: str | None) -> Path:
    """Return a folder that the same command will choose again, whatever its password."""

    def path(address: str | None) -> Path:
        text = json.dumps([definition, address], sort_keys=True)
        names = [str(definition.get(group, "none"))[:40] for group in ("env", "shaping")]
        digest = hashlib.blake2b(text.encode(), digest_size=3).hexdigest()
        return Path("sweeps", re.sub(r"[^\w+-]", "_", "-".join([*names, digest])))

    # A stored sweep may be named after the whole URL.
    return path(url) if not url or path(url).exists() else path(_public(_parsed(url)))


class Folder:
    """``sweep.yaml`` defines the sweep, and the study holds its trials. Other files are derived."""

    def __init__(self, path: Path, url: str | None) -> None:
        self.path = path.expanduser()
        self._record, self._embedded = self.path / "sweep.yaml", self.path / "study.db"
        self._url = _parsed(url) if url else None
        self._file: StudyFile | None = None
        self._opened = contextlib.ExitStack()

    @property
    def address(self) -> str:
        """The storage's URL, without its secrets."""
        return _public(self._url or _sqlite(self._embedded))

    def recall(self, definition: dict[str, Any]) -> Space | None:
        """Return the space of the sweep that is stored here, if any. Refuse a different sweep."""
        if not self._record.exists():
            directories.require_unused(self.path)
            return None
        record = self._read()
        asked, stored = self._with_storage(definition), record["definition"]
        if changed := [k for k in {**stored, **asked} if stored.get(k) != asked.get(k)]:
            were = [f"{k}={stored[k]}" if k in stored else f"no {k}" for k in changed]
            raise ShapingError(
                f"{self.path} holds a sweep with {', '.join(were)}. Trials under other settings "
                "would not compare. Use the same again, or choose another out=."
            )
        return Space(**record["space"])

    def open(self, definition: dict[str, Any], space: Space) -> tuple[Any, str]:
        """Return the storage, and the name of the study in it. Hold the folder's lock first."""
        database = self._connect(self._url) if self._url else None  # before anything is written
        if not self._record.exists():
            record = {"format": FORMAT, "study": f"{self.path.name[:100]}-{secrets.token_hex(4)}"}
            record |= {"definition": self._with_storage(definition)}
            record |= {"space": dataclasses.asdict(space), "versions": directories.versions()}
            write_text(self._record, yaml.safe_dump(record, sort_keys=False))
        name, had_trials = self._read()["study"], (self.path / "trials.csv").exists()
        if not database and (self._embedded.exists() or not had_trials):
            self._file = StudyFile(self._embedded, self._opened)
            if not (file := self._file.working).exists():
                # Optuna makes its tables one by one, and could not open a file that had only some.
                (partial := file.with_name(".study.partial")).unlink(missing_ok=True)
                self._connect(_sqlite(partial)).engine.dispose()
                partial.replace(file)
            database = self._connect(_sqlite(file))
            self._opened.callback(database.engine.dispose)
        if had_trials and not (database and name in optuna.get_all_study_names(database)):
            raise ShapingError(f"{self.address} has lost the study {name}. Restore it from a copy.")
        return database, name

    def close(self) -> None:
        self._opened.close()

    def write_trials(self, study: optuna.Study) -> None:
        if self._file:
            self._file.save()
        tables.write_csv(self.path / "trials.csv", study.trials_dataframe())

    def draw(self, study: optuna.Study, objective: str) -> None:
        """Save Optuna's own plots. Importances need finished trials whose results differ."""
        if "matplotlib.pyplot" not in sys.modules:  # or else the user has chosen how to draw
            matplotlib.use("agg")
        from matplotlib import pyplot
        from optuna.visualization import matplotlib as plots

        finished = study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
        drawn: dict[str, Any] = {"history": plots.plot_optimization_history}
        if len({trial.value for trial in finished}) > 1:
            drawn["importances"] = plots.plot_param_importances
        for name, plot in drawn.items():
            with warnings.catch_warnings(action="ignore"), pyplot.rc_context(_PLAIN_TEXT):
                figure = plot(study, target_name=objective).figure
                with replacing(self.path / f"{name}.png") as file:
                    figure.savefig(file, format="png", dpi=110, bbox_inches="tight")
                pyplot.close(figure)

    def _with_storage(self, definition: dict[str, Any]) -> dict[str, Any]:
        return json.loads(json.dumps(definition | ({"storage": self.address} if self._url else {})))

    def _read(self) -> dict[str, Any]:
        with reading(self._record, "Restore it, or choose another out=."):
            record = yaml.safe_load(self._record.read_bytes())
            check_format(self._record, record["format"], FORMAT)
            return {key: record[key] for key in ("study", "definition", "space")}

    def _connect(self, url: sqlalchemy.URL) -> Any:
        text = url.render_as_string(hide_password=False)
        try:
            return optuna.storages.RDBStorage(text, engine_kwargs={"pool_pre_ping": True})
        except Exception as error:  # each driver has its own
            cause = error.__cause__ or error
            message = _redacted(f"{type(cause).__name__}: {cause}", url).partition("\n")[0][:300]
        raise ShapingError(  # outside the except, so that no traceback shows the secrets
            f"Cannot open {self.address}. {message}. Check the file or the server, and that the "
            "driver for it is installed."
        )


def _parsed(text: str) -> sqlalchemy.URL:
    try:
        url = sqlalchemy.make_url(text)
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise ShapingError("storage is not a URL. Write postgresql://user@host/name.") from None
    # The rest of such a password would be taken for the host, and shown.
    if url.password is not None and "@" in "".join(
        [url.host or "", url.database or "", *url.query]
    ):
        raise ShapingError("storage has a second @ after its password. Write one inside as %40.")
    return url


def _public(url: sqlalchemy.URL) -> str:
    return url._replace(password=None).set(query={}).render_as_string()


def _redacted(text: str, url: sqlalchemy.URL) -> str:
    """Take out of a driver's message the password, and the query's values, which may hold one."""
    hidden = [url.password, *(value for own in url.normalized_query.values() for value in own)]
    for secret in sorted(filter(None, hidden), key=len, reverse=True):
        for spelled in secret, urllib.parse.quote(secret, " +"), urllib.parse.quote_plus(secret):
            text = text.replace(spelled, "***")
    return text


def _sqlite(path: Path) -> sqlalchemy.URL:
    return sqlalchemy.URL.create("sqlite", database=str(path))
