"""Every case in cases/."""

import pytest

from harness.program import PASSES

from .casefile import CASE_FILES, optimized, plan_in, read_cases

CASES = [case for path in CASE_FILES for case in read_cases(path)]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


@each_case
def test_pass_gives_its_plan(case):
    before, after = case.run(), case.run(case.subject)
    assert after == (case.text["gives"] if case.fires else before)
    assert (after != before) == case.fires


@each_case
def test_plans_are_read_as_they_are_printed(case):
    for text in filter(None, case.text.group("plan", "gives")):
        plan = plan_in(text)
        assert optimized(plan) == plan


def test_every_pass_has_a_case_where_it_fires_and_one_where_it_must_not():
    covered = {(case.subject, case.fires) for case in CASES}
    assert PASSES and {(name, fires) for name in PASSES for fires in (True, False)} <= covered
