"""Train an agent on a shaped task, and evaluate it on the unshaped one.

  python -m experiments.run env=NetHack shaping=oni
  python -m experiments.run env=KeyCorridor shaping=first_visit seeds=8 out=runs/a
  python -m experiments.run resume=runs/a

env=NAME          a preset, any Gymnasium id, gymnax/ID or module:factory; env.KEY=VALUE goes to it
shaping=NAME      none, potential, oni, motif, episode_judge, eager, learn, heuristic, barfi, gail,
                  a bonus such as auto or rnd, a sum such as oni+count, a product such as e3b*rnd,
                  module:name for a reward or a class of your own, or run:DIR for a learned reward
shaping.KEY=...   a setting of the method, such as shaping.weight=0.1 or shaping.goal="Eat."
shaping.server.url=URL shaping.server.model=NAME    judge with an OpenAI-compatible server
agent=NAME        ppo, or sb3_ppo, sb3_a2c, sb3_dqn, sb3_sac, sb3_td3, sb3_recurrent_ppo and
                  sb3_maskable_ppo, or distance, pldm and arp, which need no reward
agent.KEY=...     a setting of the agent, such as agent.gamma=0.995 or agent.memory=128
steps=N  seed=N  task_weight=X  eval_episodes=N  checkpoint_seconds=X
seeds=N           N runs, from seed on, and a summary with intervals
stop_at_success=X end training once this share of the recent episodes has succeeded
snapshots=N       keep N policies along the way, and report how much each explores
start=PATH        start from a snapshot, or from the one in a run that explores most
tracker=NAME      also log to wandb or mlflow
compiled=false    keep the environments on the host, even where they can be compiled
config=FILE       settings in YAML, such as a sweep's best.yaml; those typed here win
out=DIR           the run directory, by default a new one under runs/
resume=DIR        continue a run; steps=N may lengthen it
accept_edits=true resume although your environment or reward has been edited
"""

from experiments.cli.entry import Command

main = Command("experiments.trainer.launch:train", __doc__)

if __name__ == "__main__":
    raise SystemExit(main())
