"""Search for behaviours that get a higher shaped return but a lower task return.

  python -m experiments.audit env=GridWorld shaping=heuristic shaping.aux=misaligned
  python -m experiments.audit env=MiniGrid-DoorKey-5x5-v0 wrapper=my_pkg.rewards:KeyBonus

env, shaping, agent, task_weight and seed are as for experiments.run. The discount is agent.gamma.
wrapper=module:name   audit a wrapper class, or a function that wraps, in place of shaping
steps=N               also train the agent for N steps with the shaping and without, and compare
training_steps=1e6    the length of the planned training, within which a bonus may fade
samples=60000         the number of steps for random play and search
seconds=30            the time limit of the audit
max_states=5000       the largest task that is solved exactly
bootstraps=false      for an agent that does not bootstrap at a time limit
out=DIR               for audit.json and audit.html, by default a new folder under runs/

The exit status is 3 if the verdict is that the reward is gameable.
"""

from experiments import run
from experiments.cli.entry import Command

main = Command("experiments.commands.audit:audit", __doc__, inherits=run.main.usage)

if __name__ == "__main__":
    raise SystemExit(main())
