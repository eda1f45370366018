"""A sweep and a benchmark on a Ray cluster of two nodes, of which one dies during the sweep.

Ray asks cloud metadata services about the machine. So this runs only in a network namespace that
has nothing but loopback, which `test_ray.py` makes.
"""

import fcntl
import socket
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from experiments import benchmark, sweep
from tests.experiments.sweep.sweeps import SWEEP
from tests.toys import wait_for

SET_FLAGS, UP = 0x8914, 1
NODE = {"num_cpus": 1, "resources": {"TPU": 0}, "node_ip_address": "127.0.0.1"}


def main(out):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This network has more than loopback.")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    import ray
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        cluster.add_node(**NODE, include_dashboard=False)
        doomed = cluster.add_node(**NODE)
        on_ray = ["launcher=ray", f"address={cluster.address}"]
        arguments = [a for a in SWEEP if not a.startswith("steps")]
        arguments += ["steps=1e5", "trials=8", "prune=false", "confirm=2", f"out={out / 'sweep'}"]
        with ThreadPoolExecutor() as threads:

            def kill_a_busy_node():
                wait_for((out / "sweep/trials.csv").exists, 600)
                assert not ray.available_resources().get("CPU"), "each node has a worker"
                cluster.remove_node(doomed, allow_graceful=False)
                assert not (out / "sweep/best.yaml").exists()

            killing = threads.submit(kill_a_busy_node)
            assert sweep.main([*arguments, *on_ray]) == 0
            killing.result()
        part = ["suite=control", "tasks=[GridWorld]", "methods=[none]", "seeds=2", "steps=2048"]
        assert benchmark.main([*part, *on_ray, f"out={out / 'benchmark'}"]) == 0
        assert benchmark.main([*part, *on_ray, "gpus=1", f"out={out / 'no-room'}"]) == 1
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
