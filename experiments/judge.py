"""Score a file of captions, to check a goal before training on it.

  python -m experiments.judge env=NetHack captions=labelled.csv goal="Eat food." out=judged

captions=FILE   a CSV file with a caption column, and optionally a label column of 1, 0 and -1
goal=TEXT       the goal sentence, or file:PATH; by default that of env=
env=NAME        the task whose goal to use
judge=NAME      a Hugging Face model, a folder, or module:function
server.url=URL  server.model=NAME    an OpenAI-compatible server, in the judge's place
shaping=NAME    whose question to ask: oni (the default), ellm, direct_score or episode_judge
out=DIR         for scores.csv and summary.json, by default a new folder under runs/
"""

from experiments.cli.entry import Command

main = Command("experiments.commands.judge:judge_file", __doc__)

if __name__ == "__main__":
    raise SystemExit(main())
