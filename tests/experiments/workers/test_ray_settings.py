"""What we ask of Ray, told to a stand-in for it."""

import runpy
import sys
from unittest import mock

import pytest


@pytest.mark.parametrize(("gpus", "visible"), [(0, ""), (0.5, None)])
def test_a_worker_without_a_gpu_sees_none(monkeypatch, gpus, visible):
    monkeypatch.setitem(sys.modules, "ray", ray := mock.MagicMock())
    monkeypatch.setitem(sys.modules, "ray.exceptions", ray.exceptions)
    runpy.run_module("experiments.workers.on_ray")["RayWorker"](1, gpus)
    variables = ray.remote.call_args.kwargs["runtime_env"]["env_vars"]
    assert variables.get("CUDA_VISIBLE_DEVICES") == visible
