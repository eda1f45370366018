import pytest

from paper_figs import guards
from paper_figs.data_files import read_table
from shaping.auditing import exploits
from shaping.guards.catalog import GUARDS


def test_every_guard_is_measured():
    assert set(read_table("guards_final")["arm"]) >= set(GUARDS)


@pytest.mark.parametrize("kind", exploits.REMEDIES)
def test_the_audit_recommends_only_guards_that_cured_such_a_flaw_whenever_they_were_tried(kind):
    flaws = [runs for _, runs in read_table("guards_final").query("audit == @kind").groupby("flaw")]
    for guard in exploits.REMEDIES[kind][1]:
        tried = [runs for runs in flaws if guard in set(runs["arm"])]
        assert {guards.verdict(runs, guard) for runs in tried} == {"cures"}


def test_a_remedy_gives_the_setting_of_the_guilty_term():
    assert exploits.remedy("loop", ["wage"]).endswith("as in shaping.wage.invariant=true.")
