"""The limits of recursion. The conformance cases and the random tester cover its answers."""

import pytest

from harness import wait_until

WALK = """WITH RECURSIVE walk (n, path) AS (
              SELECT 1, ARRAY[1]
              UNION {} SELECT dst, path || dst FROM walk JOIN edges ON src = n) {}
          SELECT n, path FROM walk"""


@pytest.fixture
def graph(streams):
    streams.run("CREATE TABLE edges (src int, dst int); CREATE INDEX ON edges (src);"
                " INSERT INTO edges VALUES (1, 2), (2, 3)")
    return streams


@pytest.mark.parametrize("query, options", [
    (WALK.format("ALL", ""), "refresh_mode = auto"),
    (WALK.format("", ""), "refresh_mode = differential"),
    (WALK.format("ALL", "SEARCH BREADTH FIRST BY n SET place"), "refresh_mode = auto"),
    (WALK.format("ALL", ""), "refresh_mode = full"),
    (WALK.format("ALL", "") + " WHERE random() < 2", "schedule = '200ms'"),
    ("TABLE paths", "refresh_mode = full"),
], ids=["union_all", "union", "search", "full", "volatile", "view"])
def test_an_endless_recursion_is_stopped_and_shown(graph, admin, database, proxy, query, options):
    admin.execute(f'ALTER DATABASE "{database.name}" SET freshet.recursion_limit = \'1MB\'')
    graph.run(f"CREATE VIEW paths AS {WALK.format('ALL', '')}")
    graph.create("walks", query, options)
    graph.run("INSERT INTO edges VALUES (3, 1)")
    wait_until(lambda: graph.about("status", "walks") == "failing")
    assert "recursion" in graph.about("last_error", "walks")
    graph.run("DELETE FROM edges WHERE src > 1")
    graph.catches_up("walks")


def test_a_recursion_that_the_query_cuts_short_is_not_run_to_its_end(graph):
    graph.create("first", "WITH RECURSIVE up (n) AS (SELECT min(src) FROM edges UNION ALL"
                          " SELECT n + 1 FROM up) SELECT n FROM up LIMIT 3")
    graph.run("DELETE FROM edges WHERE src = 1")
    graph.refresh("first")


def test_deleting_most_of_a_closure_starts_again_under_auto(graph):
    graph.run("INSERT INTO edges SELECT n, n + 1 FROM generate_series(3, 119) n;"
              " INSERT INTO edges VALUES (120, 1)")
    closure = """WITH RECURSIVE reach AS (SELECT src, dst FROM edges UNION
                     SELECT r.src, e.dst FROM reach r JOIN edges e ON e.src = r.dst) TABLE reach"""
    graph.create("auto", closure)
    graph.create("always", closure, "schedule = manual, refresh_mode = differential")
    graph.run("DELETE FROM edges WHERE src = 60")
    assert (graph.refresh("auto"), graph.refresh("always")) == ("full", "differential")
