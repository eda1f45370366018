# A preset in env/ is chosen by env=<its name>. It may set anything that the command line can.
defaults:
  - _self_
  - env: null
