"""What ``experiments.audit`` does."""

from pathlib import Path
from typing import Any

from experiments.cli import jax_setup
from experiments.cli.command_line import GROUPS, split
from experiments.runs import directories, load_policy, run_config
from experiments.trainer import launch, pretraining
from shaping import auditing
from shaping.utils.errors import ShapingError
from shaping.utils.settings import build, imported

SEVERE = 3
_OF_A_RUN = (*GROUPS, "task_weight", "seed", "steps", "compiled")


def audit(arguments: dict[str, Any]) -> int:
    jax_setup.configure()
    of_a_run, rest = split(arguments, _OF_A_RUN)
    _, own = split(rest, ("wrapper", "out"))
    if "wrapper" in arguments and (both := arguments.keys() & {"shaping", "steps", "task_weight"}):
        raise ShapingError(f"A wrapper is audited as it is. Leave out {min(both)}.")
    config = run_config.resolve(run_config.compose(of_a_run))
    of_agent = {"gamma": config.agent_settings.gamma, "task_weight": config.settings.task_weight}
    fixed, others = of_agent | {"seed": config.settings.seed}, [*_OF_A_RUN, "wrapper", "out"]
    settings = build(auditing.AuditSettings, own, also=[*others, "agent.gamma"], fixed=fixed)
    out = Path(arguments.get("out") or directories.fresh_path("runs", "audit", arguments["env"]))
    directories.require_unused(out := out.expanduser())

    reward = imported("wrapper", arguments["wrapper"]) if "wrapper" in arguments else None
    reward = reward or pretraining.with_models(config, out).shaper
    policies = _trained(of_a_run, out) if "steps" in arguments else {}
    with config.task.make() as env:
        report = auditing.examine(env, reward, settings, policies, config.task.encoding)
        print(report)
        report.save(out)
    print(f"The full report is in {out / 'audit.html'}")
    return 0 if report.ok else SEVERE


def _trained(shaped: dict[str, Any], out: Path) -> dict[str, Any]:
    unshaped = {k: v for k, v in shaped.items() if not k.startswith(("shaping", "agent.heads."))}
    arms = {"shaped": shaped, "unshaped": unshaped | {"task_weight": 1}}
    for name, arguments in arms.items():
        if launch.train(arguments | {"out": out / name, "eval_episodes": 10}):
            raise KeyboardInterrupt
    return {f"{name} training": load_policy(out / name) for name in arms}
