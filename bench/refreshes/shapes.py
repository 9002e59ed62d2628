"""The queries that are measured, over the tables of tables.py."""

import re
from dataclasses import dataclass

from .comparisons import Comparison, same_but_for_numbering, same_rows, same_within_rounding
from .tables import TABLES, Place


@dataclass(frozen=True)
class Shape:
    query: str
    doomed: str = ""  # the ids of items that each change deletes, as part of its count
    key: int = 1  # this many leading columns identify a row; 0 if there can be duplicates
    place: Place = Place.ANYWHERE
    comparison: Comparison = same_rows

    @property
    def tables(self) -> list[str]:
        return [name for name in TABLES if re.search(rf"\b{name}\b", self.query)]


TOP_20 = "SELECT id, product_id, price FROM items ORDER BY price DESC, id LIMIT 20"
SET_OPERATIONS = ("UNION ALL", "UNION", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL")

# Counts have an alias, because pg_trickle cannot refresh a column named `count`.
SHAPES = {
    "filter": Shape(
        "SELECT id, order_id, price * quantity AS amount FROM items WHERE quantity > 45"),
    "aggregate": Shape("""
        SELECT store, count(*) AS n, sum(price * quantity), avg(quantity) FROM items
        GROUP BY store"""),
    "join_aggregate": Shape("""
        SELECT c.region, count(*) AS n, sum(i.price * i.quantity)
        FROM items i JOIN orders o ON o.id = i.order_id JOIN customers c ON c.id = o.customer_id
        GROUP BY c.region"""),
    "outer_joins": Shape("""
        SELECT i.id, i.price, o.carrier, c.name AS customer, c.region, p.name AS product
        FROM items i
        LEFT JOIN orders o ON o.id = i.order_id
        LEFT JOIN customers c ON c.id = o.customer_id
        LEFT JOIN products p ON p.id = i.product_id"""),
    "not_exists": Shape("""
        SELECT o.id, o.customer_id FROM orders o
        WHERE NOT EXISTS (SELECT FROM items i WHERE i.order_id = o.id AND i.quantity > 25)"""),
    "exists_five_keys": Shape("""
        SELECT o.id, o.customer_id FROM orders o
        WHERE EXISTS (SELECT FROM items i WHERE i.carrier = o.carrier AND i.quantity > 25)"""),
    "count_distinct": Shape(
        "SELECT carrier, count(DISTINCT order_id) AS n FROM items GROUP BY carrier"),
    "distinct_on": Shape("""
        SELECT DISTINCT ON (order_id) order_id, id, price FROM items
        ORDER BY order_id, sold_at DESC, id"""),
    "running_sum": Shape("""
        SELECT id, order_id, sum(price) OVER (PARTITION BY order_id ORDER BY id) FROM items"""),
    "median": Shape("""
        SELECT product_id, percentile_cont(0.5) WITHIN GROUP (ORDER BY quantity) AS median
        FROM items GROUP BY product_id"""),
    **{operation.lower().replace(" ", "_"): Shape(
        f"SELECT visitor, page FROM web_visits {operation} SELECT visitor, page FROM app_visits",
        key=0 if operation.endswith("ALL") else 2)
       for operation in SET_OPERATIONS},
    "top_20": Shape(TOP_20),
    "top_20_leaving": Shape(TOP_20, doomed="SELECT id FROM items ORDER BY price DESC, id LIMIT 2"),
    "last_30_days": Shape("""
        SELECT store, count(*) AS n, sum(price * quantity) FROM items
        WHERE sold_at > now() - interval '30 days' GROUP BY store"""),
    "last_30_days_no_index": Shape("""
        SELECT store, count(*) AS n, sum(price * quantity) FROM items
        WHERE sold_at + interval '30 days' > now() GROUP BY store"""),
    "ancestors": Shape("""
        WITH RECURSIVE ancestors (id, ancestor_id) AS (
            SELECT id, parent_id FROM nodes WHERE parent_id IS NOT NULL
            UNION
            SELECT a.id, n.parent_id FROM ancestors a JOIN nodes n ON n.id = a.ancestor_id
            WHERE n.parent_id IS NOT NULL)
        SELECT id, ancestor_id FROM ancestors""", key=2),
    "extremes_leaving": Shape(
        "SELECT carrier, min(price), max(price) FROM items GROUP BY carrier",
        doomed="""
        SELECT id FROM items
        JOIN (SELECT carrier, min(price), max(price) FROM items GROUP BY carrier) e USING (carrier)
        WHERE price IN (e.min, e.max)"""),
}

FILL_SHAPES = {
    **SHAPES,
    "count_distinct_no_index": Shape(
        "SELECT carrier, count(DISTINCT price) FROM items GROUP BY carrier"),
}

CONCATENATIONS = """
    SELECT {0}, string_agg(price::text, ',' ORDER BY id), array_agg(quantity ORDER BY id),
           json_agg(product_id ORDER BY id)
    FROM items GROUP BY {0}"""
RUNNING_SUM = "SELECT id, price, sum(price) OVER (ORDER BY id) FROM items"

# Groups and partitions that hold much of the table.
LARGE_SHAPES = {
    "large_float_sum": Shape("""
        SELECT carrier, sum(product_id / 7::float8), avg(order_id / 7::float8)
        FROM items GROUP BY carrier""", comparison=same_within_rounding),
    "large_median": Shape("SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY price) FROM items"),
    "large_mode": Shape("SELECT mode() WITHIN GROUP (ORDER BY product_id) FROM items"),
    "large_appends": Shape(CONCATENATIONS.format("store"), place=Place.APPENDED),
    "large_appends_huge": Shape(CONCATENATIONS.format("carrier"), place=Place.APPENDED),
    "large_running_sum_appends": Shape(RUNNING_SUM, place=Place.APPENDED),
    "large_running_sum_last": Shape(RUNNING_SUM, place=Place.LAST_ROWS),
    "large_running_sum_middle": Shape(RUNNING_SUM, place=Place.MIDDLE),
    "large_rank_last": Shape(
        "SELECT id, price, rank() OVER (ORDER BY id) FROM items", place=Place.LAST_ROWS),
    "large_lag_lead": Shape("""
        SELECT id, price, lag(price) OVER (ORDER BY id), lead(price) OVER (ORDER BY id)
        FROM items"""),
    "large_row_number": Shape("SELECT row_number() OVER (), id, price FROM items",
                              comparison=same_but_for_numbering),
}

PEER_SHAPES = {**SHAPES, **LARGE_SHAPES}
ALL_SHAPES = {**FILL_SHAPES, **LARGE_SHAPES}
