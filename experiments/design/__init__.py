"""Have a language model write reward functions, train with them, and keep the best.

  python -m experiments.design env=KeyCorridor shaping=progress_counts out=designs/a \\
      server.url=http://127.0.0.1:8000/v1 server.model=NAME

shaping=NAME    progress_counts samples independent functions, and card revises one function.
server.KEY=...  Set the url, model, timeout and so on of an OpenAI-compatible server.
goal=TEXT       Describe the task in a sentence, or give file:PATH. The default is the task's goal.
notes=TEXT      Explain the state's variables, or give file:PATH. The default is the task's notes.
candidates=N    Try N functions. The default is 4 for progress_counts and 3 for card.
attempts=N      Ask up to N times for a function that works. The default is 10.
episodes=N      card stores N episodes of each run for its preference check. The default is 100.
out=DIR         Save the design here. Repeat the command with the same out= to continue it.

All other settings are those of experiments.run. The best function is trained again on new seeds.
The checks on generated code catch mistakes, but are not a sandbox: the code runs as your user.
"""

from experiments import run
from experiments.cli.entry import Command

main = Command("experiments.design.command:design", __doc__, inherits=run.main.usage)
