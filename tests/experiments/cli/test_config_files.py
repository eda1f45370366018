import pytest

from experiments.cli import config_files
from experiments.runs import directories, run_config
from shaping.utils.errors import ShapingError

TEXT = (
    "# mine\nenv: DoorKey\nSteps: 2e5\nshaping:\n  name: oni\n  goal: Öffne, now.\n  weight: 1e-3\n"
)
SETTINGS = {
    "env": "DoorKey",
    "steps": 2e5,
    "shaping": "oni",
    "shaping.goal": "Öffne, now.",
    "shaping.weight": 1e-3,
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_reads_as_the_command_line_would_which_wins(tmp_path, encoding, newline):
    (tmp_path / "a.yaml").write_text(TEXT, encoding, newline=newline)
    typed = {"config": str(tmp_path / "a.yaml"), "steps": 7}
    assert run_config.as_data(config_files.included(typed)) == SETTINGS | {"steps": 7}


def test_a_runs_own_config_describes_that_run_again(tmp_path):
    def resolved(arguments):
        return run_config.resolve(run_config.compose(arguments)).config

    config = resolved({"env": "DoorKey", "shaping": "rnd+count", "shaping.count.half_life": None})
    directories.RunDirectory(tmp_path).write_config(config)
    assert resolved(config_files.read(tmp_path / "config.yaml")) == config


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no settings"),
        (b"env=DoorKey", "holds no settings"),
        (TEXT.encode("cp1252"), "not YAML in UTF-8"),
        (b"env: DoorKey\nshaping:", "is empty, or a list"),
        (b"env: [", "not YAML"),
        (b"agent.gamma: 1\nagent: {gamma: 0}", "agent.gamma is set twice"),
        (b"a: &a [1, *a]", "by alias"),
        (b"format: 2", "Upgrade"),
        (b" " * (2**20 + 1), "over 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_config_is_refused(tmp_path, content, message):
    (tmp_path / "a.yaml").write_bytes(content)
    with pytest.raises(ShapingError, match=message):
        config_files.read(tmp_path / "a.yaml")
