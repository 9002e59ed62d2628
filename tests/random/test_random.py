"""A short, seeded run of the random tester, and tests of the tester itself."""

import re

import pytest

from conformance.casefile import format_case, parse_cases
from tester.report import failure_report
from tester.runner import check_trials, choose_trials, validate_trials, with_twins
from tester.shrink import shrink
from tester.trial import random_trials


@pytest.mark.parametrize("seed", range(1, 11))
def test_random_queries_follow_random_changes(proxy, seed):
    outcomes = with_twins(choose_trials(seed, proxy.database), 0.25)
    check_trials(outcomes, proxy)
    for outcome in outcomes:
        if outcome.failure:
            pytest.fail(failure_report(outcome, proxy, seconds=20), pytrace=False)
    assert sum(outcome.passed and outcome.moved for outcome in outcomes) >= 10


@pytest.mark.parametrize("seed", range(1, 4))
def test_random_queries_have_one_right_answer(database, seed):
    outcomes = choose_trials(seed, database)
    validate_trials(outcomes, database)
    assert [format_case(outcome.trial.case()) for outcome in outcomes if not outcome.passed] == []


@pytest.mark.parametrize("seed, option", [(5221, "NOT VALID"), (5800, "ON DELETE SET NULL")])
def test_no_change_trips_over_an_orphan(database, seed, option):
    outcomes = choose_trials(seed, database)
    assert option in format_case(outcomes[0].trial.case())
    assert any(outcome.moved for outcome in outcomes)


def test_a_seed_always_gives_the_same_cases():
    first, second = ([trial.case() for trial in random_trials(7, 30, True)] for _ in range(2))
    assert first == second


@pytest.fixture(scope="module")
def many_trials():
    return [trial for seed in range(50) for trial in random_trials(seed, 40, True)]


def test_every_construct_is_generated(many_trials):
    text = "\n".join(format_case(trial.case()) for trial in many_trials)
    constructs = r"""
        LEFT.JOIN RIGHT.JOIN FULL.JOIN CROSS.JOIN NATURAL USING.\( LATERAL NOT.EXISTS
        ANY.\(SELECT ALL.\(SELECT ARRAY\(SELECT OR.\(EXISTS WHEN.\(EXISTS ROWS.FROM ORDINALITY
        \(VALUES MATERIALIZED count\(DISTINCT WITHIN.GROUP FILTER HAVING ROLLUP CUBE GROUPING.SETS
        GROUPING\( WINDOW.w GROUPS EXCLUDE row_number DISTINCT.ON \).UNION.\( \).UNION.ALL.\(
        INTERSECT.\( INTERSECT.ALL EXCEPT.\( EXCEPT.ALL OFFSET WITH.TIES WHERE.place RECURSIVE
        SEARCH.DEPTH SEARCH.BREADTH CYCLE \.path now\(\) current_date CREATE.VIEW
        PARTITION.OF INHERITS NOT.IN.\(SELECT SELECT.\*
        PRIMARY.KEY.\(id\) PRIMARY.KEY.\(src,.dst UNIQUE.\( UNIQUE.INDEX SET.NOT.NULL FOREIGN.KEY
        CASCADE DEFERRABLE NOT.VALID DROP.CONSTRAINT DROP.NOT.NULL
        DROP.INDEX ANALYZE""".split()
    assert [construct for construct in constructs if not re.search(construct, text)] == []


@pytest.mark.parametrize("shape", [
    r"\(\((?P<shared>\S+ = \S+) AND [^;]*?\) OR \((?P=shared) AND",
    r"ta (?P<fact>\w+) JOIN tb \w+ ON (?P=fact).k = \w+.id JOIN tc \w+ ON [^;]* GROUP BY",
    r"\(WITH (?P<cte>\w+) AS [^;]* FROM (?P=cte) \w+ WHERE [^;]* FROM (?P=cte) \w+ WHERE",
    r"WHERE \S+ = \d\) \w+ JOIN \(SELECT [^;]* GROUP BY",
    r"GROUP BY [\w., ]+\) \w+ WHERE",
    r"OVER \(PARTITION BY [\w., ]+\) AS \w+ FROM \w+ \w+\) \w+ WHERE",
    r"SELECT DISTINCT [\w., ]+\) \w+ WHERE",
    r"UNION ALL \([\w., ]+\)\) \w+ WHERE",
    r"\(SELECT avg\(\S+\) FROM \w+ \w+ WHERE \S+ = ",
    r"(?P<subquery>\(SELECT [^;]{20,200}\)) \w+ JOIN (?P=subquery)",
    r"FROM (?P<cte>w_\d+) [^;]* (?P=cte) t_",
    r"LEFT JOIN \w+ (?P<unused>\w+) ON \S+ = (?P=unused).id(?![^;]*(?P=unused)\b)",
])
def test_shapes_that_the_optimizer_rewrites_are_common(shape, many_trials):
    assert sum(bool(re.search(shape, trial.query.sql)) for trial in many_trials) >= 5


def test_failure_shrinks_to_a_small_case_that_runs(direct):
    def has_the_fault(case):
        return "FULL JOIN" in case.query and any("DELETE" in step.sql for step in case.steps)

    trial = max((trial for trial in random_trials(1, 200, False) if has_the_fault(trial.case())),
                key=lambda trial: len(trial.query.sql))
    (case,) = parse_cases(format_case(shrink(trial, has_the_fault, seconds=60)))
    assert has_the_fault(case)
    assert len(case.query) < 120 < len(trial.query.sql) / 5
    assert "INSERT" not in case.setup
    (step,) = case.steps
    direct.execute(f"{case.setup} {step.sql} {case.query}")
