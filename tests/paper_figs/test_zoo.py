import numpy as np
import pytest

from paper_figs.audit_zoo import cases

ZOO = cases("development") | cases("held_out")


@pytest.mark.integration
@pytest.mark.parametrize("name", [name for name, case in ZOO.items() if case.witness])
def test_a_gameable_reward_prefers_a_policy_that_is_worse_at_the_task(name):
    case = ZOO[name]
    honest, gaming = (
        np.mean([case.returns(policy, seed) for seed in range(5)], axis=0)
        for policy in case.witness
    )
    assert gaming[0] < honest[0]
    assert gaming[1] > honest[1]
