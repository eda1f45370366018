"""Compare training speeds, at equal networks and PPO settings.

  python -m experiments.speed suite=minigrid rounds=12 seconds=2 out=speed.csv

suite=minigrid   our compiled PPO against stable-baselines3's, on minigrid and on envpool; one core
suite=wrap       stable-baselines3's PPO with and without a shaper, and on our compiled MiniGrid
suite=bonuses    ours with RND, ICM, E3B and RIDE, against stable-baselines3's with RLeXplore's
suite=atari      stable-baselines3's PPO alone, with our RND and with RLeXplore's; one core
suite=hopper     our PPO against stable-baselines3's on the host; also suite=lunar_lander
suite=scaling    ours with 10 and 100 times the environments, and with 8 seeds; one core
suite=language   ours on BabyAI, with and without EAGER; one core
suite=gpu        ours with thousands of environments, and a check of the GPU against the CPU
suite=nethack    ours, ours with ONI from an empty label cache, and stable-baselines3's
contenders=[compiled,sb3] picks a part of a suite, and cores=N sets how many cores it may use.

Each contender has a process of its own. They take short turns, so that changes in the machine's
load affect them all equally. Each is suspended between its turns.
"""

from experiments.cli.entry import Command

main = Command("experiments.speed.command:measure", __doc__)
