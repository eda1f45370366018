"""Serve a chat model on this machine with llama.cpp, for a judge or for experiments.design.

  python -m experiments.serve

model=NAME   a Hugging Face model or folder of the Llama or SmolLM family, or any GGUF file.
             The default is HuggingFaceTB/SmolLM3-3B, a download of 6 GB
port=N       on 127.0.0.1, by default 8080
threads=N    by default one for each core

It needs llama-server on the PATH: conda install -c conda-forge llama.cpp. Ctrl-C stops it.
"""

from experiments.cli.entry import Command

main = Command("experiments.serve.command:serve", __doc__, bare=True)
