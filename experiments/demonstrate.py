"""Record the episodes of an expert or a trained policy, but for its failures, as a Minari dataset.

  python -m experiments.demonstrate env=BabyAI-PutNextLocal-v0 out=put-next-v0
  python -m experiments.demonstrate run=runs/a out=mine-v0

env=NAME         The task's expert plays. BabyAI's levels have one, as do Navigation, GoalMaze,
                 Hazards and Gallery.
run=DIR          The latest policy of this run plays instead.
expert=...       This module:function plays instead. It maps an observation to an action.
episodes=N       Keep N episodes. The default is 50, or 5,000 if they have instructions.
noise=true       Mix in random actions. That is the default if the episodes have instructions.
random=true      Record 1,000 episodes of random play instead, failures included, in any task.
seed=N           The seed picks the episodes and the random actions.
instruction=...  Read instructions from this info key, or from this module:function of an
                 observation. The default is obs["mission"], if there is one.
out=DIR          Create the dataset in this folder.
"""

from experiments.cli.entry import Command

main = Command("experiments.commands.demonstrate:demonstrate", __doc__)

if __name__ == "__main__":
    raise SystemExit(main())
