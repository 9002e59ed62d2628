"""The reader of plans, on what the passes' cases do not show."""

import pytest

from .casefile import optimize, optimized

SCAN = "Scan shop columns[h.id]"


@pytest.mark.parametrize("plan", [
    """Result columns[n]
  Fixpoint set[n]
    Scan shop columns[h.id]
    Filter where[(m < 5)]
      Feedback set[m]""",
    """Result columns[h.id, q.x, e]
  Repeat copies[h.id]
    ProjectSet set[generate_series(1, h.id) AS e]
      Apply where[(q.x > 0)] set[f.x AS q.x] item[unnest(ARRAY[h.id, 2]) f(x)]
        Scan shop columns[h.id]""",
    """Result columns[late]
  Compare set[(h.id < today) AS late]
    TopK order[h.name DESC NULLS LAST, h.id] offset[2] limit[3] ties
      Filter where[(h.name <> 'two
  lines]'::text)]
        Scan shop columns[h.id, h.name]
    Clock set[EXTRACT(day FROM now()) AS today]""",
    """Result columns[v]
  Join inner
    Join inner
    Opaque set[t.column1 AS v] item[(VALUES (1), (2)) t]""",
    """Result columns[c1]
  Scan ONLY shop columns[id AS c1]""",
])
def test_every_kind_of_node_is_read(plan):
    assert optimized(plan) == plan + "\n"


@pytest.mark.parametrize("plan, problem", [
    ("", "the text is empty"),
    ("Result columns[", "brackets or quotes do not match"),
    (SCAN, "a plan starts with Result"),
    ("Result", "one node must follow"),
    (f"Result\n   {SCAN}", "wrongly indented"),
    ("Result\n  Sort", "no such node: Sort"),
    ("Result\n  Scan till", "no such table: Scan till"),
    ("Result\n  Scan shop columns[h.size]", "no such column: h.size"),
    (f"Result\n  {SCAN} limit[1]", "unexpected clause: limit[1]"),
    (f"Result\n  Filter where[(h.ib = 1)]\n    {SCAN}", "no such column: h.ib"),
    (f"Result\n  Join left\n    {SCAN}", "wrong number of inputs: Join left"),
    (f"Result\n  Join inner\n    {SCAN}\n    {SCAN}", "a column is scanned twice"),
    (f"Result\n  Join inner orders[0 1]\n    {SCAN}", "each input needs an order"),
    (f"Result\n  TopK limit[many]\n    {SCAN}", "not a number: many"),
    (f"Result\n  Union set[[h.id, h.id] AS u]\n    {SCAN}", "a value for each input"),
    ("Result\n  Alias @1", "no such shared relation: @1"),
    ("Result\n  Alias @1\n@1\n  Alias @1", "nested too deeply, or in itself"),
    (f"Result\n  Join inner\n@1\n  {SCAN}", "no alias uses: @1"),
    (f"Result columns[h.id]\n  Aggregate\n    {SCAN}", "a column of the result is missing"),
])
def test_malformed_plan_is_refused(plan, problem):
    result = optimize(plan)
    assert result.returncode == 1 and problem in result.stderr
