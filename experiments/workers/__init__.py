"""Worker processes, on this machine or on a Ray cluster, for sweeps and benchmarks."""
