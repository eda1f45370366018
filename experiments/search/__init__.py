"""Search for policies that behave differently from each other, until some find the reward.

  python -m experiments.search env=DeceptiveMaze
  python -m experiments.search env=my_tasks:Maze-v0 descriptor=my_tasks:position out=searches/a
  python -m experiments.search resume=searches/a evaluations=2e5

env=NAME          any task of experiments.run; env.KEY=VALUE goes to it
descriptor=...    module:function of an episode's last observation, or its entries, such as [0,1]
method=NAME       ns, serene or ppga, which need a descriptor; taxons or stax, which learn one;
                  random or map_elites, as baselines. By default serene, or else stax
view=...          module:function of the last observation, for taxons and stax to learn from
bounds=[[A,B],..] the range of each entry of the descriptor, in which coverage is measured
evaluations=N     the budget of episodes, by default 50,000; steps=N may end the search sooner
population=100  mutation=0.2  spread=1  hidden=[8,8]  cells=2500  updates=3
seed=N  compiled=false  eval_episodes=N  checkpoint_seconds=X    as for experiments.run
out=DIR           by default a new folder under searches/
resume=DIR        continue a search; evaluations=N may lengthen it
"""

from experiments import run
from experiments.cli.entry import WORKERS, Command

main = Command("experiments.search.command:search", __doc__ + WORKERS, inherits=run.main.usage)
