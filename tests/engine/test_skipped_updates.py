"""An update is logged only if it changes something that a query reads, and then only that."""

import pytest

from engine.streams import Streams

DOCUMENTS = """
    CREATE TABLE documents (id int PRIMARY KEY, body jsonb, essay text, views int DEFAULT 0) {};
    {}
    INSERT INTO documents
    SELECT n, jsonb_build_object('state', n % 3, 'tags', ARRAY['a', 'b']), 'text'
    FROM generate_series(1, 20) n"""
STATES = """SELECT body ->> 'state' AS state, body #>> '{tags,0}' AS tag, sum(length(essay))
            FROM documents WHERE body ? 'tags' GROUP BY 1, 2"""
PARTITIONS = """CREATE TABLE early PARTITION OF documents FOR VALUES FROM (0) TO (10);
                CREATE TABLE late PARTITION OF documents DEFAULT;"""


@pytest.fixture(params=["plain", "partitioned"])
def documents(request, streams):
    streams.run(DOCUMENTS.format(*(("", "") if request.param == "plain"
                                   else ("PARTITION BY RANGE (id)", PARTITIONS))))
    streams.create("states", STATES)
    return streams


def test_only_updates_that_a_query_can_see_are_logged(documents):
    documents.run("""UPDATE documents SET views = 1, essay = 'same',
                     body = body || '{"seen": 1}'""")
    assert documents.logged("documents") == 0
    assert documents.refresh("states") == "none"
    documents.run("""UPDATE documents
                     SET body = CASE id WHEN 17 THEN '{"tags": 1}' ELSE body END""")
    assert documents.refresh("states") == "differential"


@pytest.mark.parametrize("state",
                         ['null', '"null"', '"a\\"b"', '1.0', '{"b": [1, null]}', 'true'])
def test_a_logged_part_prints_as_it_would_in_place(documents, state):
    documents.run("UPDATE documents SET body = jsonb_set(body, '{state}', %s) WHERE id = 1", state)
    assert documents.refresh("states") == "differential"


def test_a_part_that_is_too_long_to_print_fails_no_write(documents):
    documents.run("SET statement_timeout = '3s'")
    documents.run("UPDATE documents SET body = jsonb_set(body, '{state}', %s) WHERE id = 1",
                  f"[{', '.join(['1e131071'] * 10000)}]")
    assert documents.logged("documents") == 2


def test_parts_are_logged_after_their_column_is_renamed(documents, direct):
    direct.execute("ALTER TABLE documents RENAME body TO content")
    direct.execute("""UPDATE documents SET content = content || '{"state": 7}' WHERE id < 12""")
    for _ in range(2):
        documents.refresh("states", STATES.replace("body", "content"))
        direct.execute("UPDATE documents SET essay = essay || 's', content = content - 'state'")


def test_a_later_reader_of_the_whole_column_sees_every_change_to_it(documents):
    documents.create("bodies", "SELECT id, body FROM documents")
    documents.run("""UPDATE documents SET body = body || '{"seen": 1}' WHERE id > 15""")
    assert documents.refresh("bodies") == "differential"
    documents.refresh("states")
    documents.run("DROP STREAM TABLE bodies, states")
    assert documents.leftovers() == []


def test_a_recomputed_table_follows_columns_that_nobody_logs(documents):
    documents.create("viewed", "SELECT sum(views) FROM documents", "refresh_mode = 'full'")
    documents.run("UPDATE documents SET views = 2")
    documents.catches_up("viewed")


def test_a_replicas_update_is_applied(documents, admin):
    admin.execute("SET session_replication_role = replica;"
                  " UPDATE documents SET essay = '' WHERE id < 4")
    assert documents.refresh("states") == "differential"


def test_a_refresh_after_a_skipped_update_in_its_transaction_is_differential(documents, direct):
    plain = Streams(direct)
    with direct.transaction():
        plain.run("UPDATE documents SET views = 1; DELETE FROM documents WHERE id = 2")
        assert plain.value("SELECT freshet.refresh('states')") == "differential"
    assert documents.refresh("states") == "none"


def test_a_skipped_update_does_not_hide_a_write_in_progress(documents):
    with documents.connection.transaction():
        documents.run("UPDATE documents SET views = 1 WHERE id = 1")
        documents.run("UPDATE documents SET essay = '' WHERE id = 2"
                      " RETURNING freshet.refresh('states')")
    documents.refresh("states")
