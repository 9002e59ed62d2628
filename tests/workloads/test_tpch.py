"""The 22 queries of TPC-H stay exact, by deltas, under its batches and under updates."""

import pytest

import tpch
from conformance.checker import StreamTable

SCALE = 0.002

# So few rows would leave the more selective queries empty. This draws rows towards their
# parameters, differently for each value of {turn}.
CONCENTRATE = """
    UPDATE supplier SET s_nationkey = ('{{2,3,6,7,8,20}}'::int[])[(s_suppkey + {turn}) % 6 + 1],
        s_comment = CASE (s_suppkey + {turn}) % 7 WHEN 0 THEN 'Customer Complaints' ELSE '' END;
    UPDATE customer SET c_nationkey = ('{{3,6,7,8}}'::int[])[c_custkey % 4 + 1]
        WHERE c_custkey % 5 = {turn};
    UPDATE part SET p_size = 15, p_type = 'LARGE PLATED BRASS' WHERE p_partkey % 20 = {turn};
    UPDATE part SET p_type = 'ECONOMY ANODIZED STEEL', p_name = 'forest green'
        WHERE p_partkey % 20 = 5 + {turn};
    UPDATE part SET p_brand = 'Brand#23', p_container = 'MED BOX', p_size = 9
        WHERE p_partkey % 10 = 2 + {turn};
    UPDATE lineitem SET l_quantity = 50 WHERE l_orderkey % 100 = 1 + {turn};
"""


@pytest.fixture(scope="module")
def loaded(postgres):
    """A database to copy."""
    database = postgres.create_database()
    with database.connect() as connection:
        tpch.Warehouse(connection, SCALE).load()
        connection.execute(CONCENTRATE.format(turn=0))
    yield database
    database.drop()


@pytest.fixture
def database(loaded, make_database):
    return make_database(f"TEMPLATE {loaded.name}")


@pytest.mark.parametrize("mode", ["differential", "immediate"])
@pytest.mark.parametrize("name", tpch.queries())
def test_query_follows_the_batches(name, mode, conn, direct):
    warehouse = tpch.Warehouse(direct, SCALE, fraction=0.05)
    batches = [warehouse.insert_batch, warehouse.delete_batch, warehouse.update_batch]
    table = StreamTable(conn, name, tpch.queries()[name])
    table.create(mode)
    answers = [table.check_contents("after CREATE")]
    for step in [*([batch] for batch in batches),
                 [lambda: direct.execute(CONCENTRATE.format(turn=1))], batches]:
        for change in step:
            change()
        if mode != "immediate":
            table.refresh()
        when = f"after step {len(answers)}"
        answers.append(table.check_contents(when))
        table.check_action(when)
    assert all(any(any(row) for row in answer.rows) for answer in answers), "an answer is empty"
    assert any(answer != answers[0] for answer in answers), "the answer never changed"
