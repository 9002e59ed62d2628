"""The generator keeps to the sizes and rules of TPC-H."""

import tpch


def test_sizes_rules_and_batches(direct):
    def value(query):
        return direct.execute(f"SELECT {query}").fetchone()[0]

    warehouse = tpch.Warehouse(direct, 0.01)
    warehouse.load()
    assert len(tpch.queries()) == 22
    sizes = {"region": 5, "nation": 25, "supplier": 100, "part": 2000, "partsupp": 8000,
             "customer": 1500, "orders": 15000}
    assert {table: value(f"count(*) FROM {table}") for table in sizes} == sizes
    assert 59000 < value("count(*) FROM lineitem") < 61000
    assert value("count(DISTINCT (p_type, p_name LIKE 'forest%')) > 150 FROM part")
    assert value("count(DISTINCT o_custkey) FROM orders") > 990
    assert value("bool_and(o_custkey % 3 <> 0 AND (o_orderkey - 1) % 32 < 8"
                 " AND o_orderdate BETWEEN '1992-01-01' AND '1998-08-02') FROM orders")
    assert 50 < value("count(*) FROM orders WHERE o_comment LIKE '%special%requests%'") < 300
    assert value("""bool_and(l_shipdate - o_orderdate BETWEEN 1 AND 121
                             AND l_extendedprice = l_quantity * p_retailprice
                             AND o_orderstatus IN (l_linestatus, 'P'))
                    FROM lineitem JOIN orders ON o_orderkey = l_orderkey
                    JOIN part ON p_partkey = l_partkey""")

    warehouse.insert_batch()
    assert value("count(*) FROM orders WHERE (o_orderkey - 1) % 32 >= 8") == 15
    warehouse.delete_batch()
    assert value("count(*) FROM orders") == 15000
