"""One of a search's policies, in the form of a checkpoint of PPO."""

import dataclasses
import math

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.flatten_util import ravel_pytree

from agents.search.genome import ACTING
from shaping.storage.archives import Archive
from shaping.utils.errors import ShapingError

POLICY = "policy"  # the entry of a search's document that holds the id of the chosen one
_PARAMS = "learner/weights/params/params"


def with_policy(archive: Archive, chosen: int | None = None, exploring: bool = False) -> Archive:
    """Put the policy ``chosen``, by default the best, in the place of the checkpoint's learner.

    It takes its likeliest action, as in the search. For PPO to go on from, it is ``exploring``.
    """
    chosen = archive.document[POLICY] if chosen is None else chosen
    kept, params = archive.under("elites/policies"), unflatten_dict(archive.under(_PARAMS), "/")
    if chosen not in kept["ids"]:
        raise ShapingError(f"The search kept no policy-{chosen}. Its policies.csv lists them.")
    genes = kept["genes"][kept["ids"] == chosen][0]
    unravel = ravel_pytree({name: params[name] for name in ACTING})[1]
    params |= unravel(genes * archive.arrays["scales"])
    if "log_std" in params:
        params["log_std"] = np.full_like(params["log_std"], math.log(0.3 if exploring else 1e-9))
    else:
        params["policy"] = {k: x * (10 if exploring else 1e6) for k, x in params["policy"].items()}
    own = {f"{_PARAMS}/{path}": np.asarray(x) for path, x in flatten_dict(params, sep="/").items()}
    document = archive.document | {POLICY: chosen}
    return dataclasses.replace(archive, arrays=archive.arrays | own, document=document)
