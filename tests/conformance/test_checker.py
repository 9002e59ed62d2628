"""The checker notices what it is there to notice."""

import pytest

from .answers import difference, fetch_answer
from .casefile import CASE_FILES, SHORTFALLS, format_case, parse_cases, read_cases
from .checker import Failure, StreamTable, run_case
from .recorded import recorded_plans


def differs(connection, one, other):
    return difference(fetch_answer(connection, one), fetch_answer(connection, other))


def test_answers_differ_in_digits_duplicates_nulls_names_and_types(direct):
    for one, other in [
        ("VALUES (1.0)", "VALUES (1.00)"),
        ("VALUES (1), (1), (2)", "VALUES (1), (2), (2)"),
        ("VALUES (1), (1)", "VALUES (1)"),
        ("VALUES ('')", "VALUES (NULL)"),
        ("SELECT 1 AS a", "SELECT 1 AS b"),
        ("SELECT 1 AS a", "SELECT 1::bigint AS a"),
        ("VALUES (1::float8)", "VALUES (1.00001::float8)"),
        ("VALUES (0::float8)", "VALUES (NULL::float8)"),
        ("VALUES ('NaN'::float8)", "VALUES ('Infinity'::float8)"),
        ("VALUES (1, 0.1::float8), (2, 0.2)", "VALUES (2, 0.1::float8), (1, 0.2)"),
    ]:
        assert differs(direct, one, other), (one, other)


def test_answers_agree_despite_row_order_and_float_rounding(direct):
    assert not differs(direct, "VALUES (1, 0.1::float8 + 0.2), (2, 'NaN'), (3, NULL)",
                       "VALUES (3, NULL), (2, 'NaN'), (1, 0.3::float8)")


def test_cases_survive_being_written_and_read():
    for case in read_cases(CASE_FILES).values():
        assert parse_cases(format_case(case)) == [case]


@pytest.mark.parametrize("text", [
    "-- query\nSELECT 1",
    "-- case: a\nCREATE TABLE t ()",
    "-- case: a\n-- expect: wonders\n-- query\nSELECT 1",
    "-- case: a\n-- allow: partial, errors\n-- query\nSELECT 1",
    "-- case: a\n-- query\nSELECT 1\n-- step: sometimes\n",
])
def test_malformed_case_is_rejected(text):
    with pytest.raises(ValueError):
        parse_cases(text)


def test_every_recorded_plan_has_its_case():
    assert not set(recorded_plans()) - set(read_cases(CASE_FILES))


@pytest.mark.parametrize("kind, expect, query, step", [
    ("recomputed", "differential", "TABLE t", "TRUNCATE t"),
    ("not refused", "refused", "TABLE t", "DELETE FROM t"),
    ("wrong contents", "any", "SELECT gen_random_uuid() FROM t", "DELETE FROM t"),
])
def test_unmet_expectation_fails_the_case(proxy, kind, expect, query, step):
    (case,) = parse_cases(f"-- case: a\n-- expect: {expect}\nCREATE TABLE t AS SELECT 1 AS v\n"
                          f"-- query\n{query}\n-- step\n{step}")
    with pytest.raises(Failure) as caught:
        run_case(case, proxy, proxy, at_once=False)
    assert caught.value.kind == kind


@pytest.mark.parametrize("kind, sign", [
    ("partial", "UPDATE freshet.progress SET last_action = 'partial'"),
    ("bypass", "UPDATE freshet.progress SET state_lost = true"),
    ("fallback", "UPDATE freshet.programs SET fallbacks = '{reason}'"),
])
def test_shortfall_fails_unless_it_is_allowed(conn, admin, kind, sign):
    conn.execute("CREATE TABLE t (v int)")
    table = StreamTable(conn, "result", "TABLE t")
    table.create()
    assert table.check_action("at first", may_recompute=True) == set()
    admin.execute(sign)
    table.allow = SHORTFALLS - {kind}
    with pytest.raises(Failure, match=f"unexpected {kind}"):
        table.check_action("then", may_recompute=True)
    table.allow = frozenset({kind})
    assert table.check_action("then", may_recompute=True) == {kind}
