"""Stream tables on one connection, each compared with its own query."""

import psycopg
import pytest

from conformance.answers import difference, fetch_answer
from harness import wait_until

REVENUE = """SELECT c.region, count(*), sum(o.amount)
             FROM orders o JOIN customers c ON c.id = o.customer GROUP BY 1"""
MANUAL = "schedule = 'manual'"


class Streams:
    def __init__(self, connection):
        self.connection = connection
        self.queries = {}
        self.notices = []
        connection.prepare_threshold = None
        connection.add_notice_handler(lambda notice: self.notices.append(" ".join(filter(None, (
            notice.message_primary, notice.message_detail, notice.message_hint)))))

    def run(self, sql, *parameters):
        return self.connection.execute(sql, parameters or None)

    def value(self, sql, *parameters):
        return self.run(sql, *parameters).fetchone()[0]

    def lines(self, sql):
        return "\n".join(line for (line,) in self.run(sql))

    def error(self, sql):
        """The diagnostics of a statement that must fail."""
        with pytest.raises(psycopg.Error) as caught:
            self.run(sql)
        return caught.value.diag

    def create(self, name="revenue", query=REVENUE, options=MANUAL):
        self.queries[name] = query
        self.run(f"CREATE STREAM TABLE {name} {options and f'WITH ({options})'} AS {query}")

    def about(self, column, name="revenue"):
        return self.value(f"SELECT {column} FROM freshet.stream_tables"
                          " WHERE stream_table = %s::regclass", name)

    def difference(self, name="revenue", query=None):
        return difference(fetch_answer(self.connection, f"TABLE {name}"),
                          fetch_answer(self.connection, query or self.queries[name]))

    def refresh(self, name="revenue", query=None):
        """Checks the contents afterwards, and returns what the refresh did."""
        self.run(f"REFRESH STREAM TABLE {name}")
        action = self.about("last_action", name)  # first, as reading the table may refresh it again
        assert self.difference(name, query) is None, query or self.queries[name]
        return action

    def catches_up(self, name="revenue", query=None):
        wait_until(lambda: self.difference(name, query) is None, what=f"{name} to catch up")

    def rows_read(self, table, name="revenue"):
        """How many of a table's rows one refresh reads."""
        counter = (f"SELECT seq_tup_read + coalesce(idx_tup_fetch, 0) FROM pg_stat_xact_all_tables"
                   f" WHERE relid = '{table}'::regclass")
        with self.connection.transaction():
            before = self.value(counter)
            self.run(f"REFRESH STREAM TABLE {name}")
            read = self.value(counter) - before
            assert self.difference(name) is None
        return read

    def is_current(self, name="revenue"):
        """Reads the table at once."""
        return self.difference(name) is None

    def leftovers(self):
        """Freshet's objects, other than the catalog and what every owner schema has."""
        return sorted(name for (name,) in self.run("""
            SELECT relname FROM pg_class WHERE relname ~ '[$#]'
            UNION ALL SELECT proname FROM pg_proc WHERE proname ~ '[$#]'
            UNION ALL SELECT tgname FROM pg_trigger WHERE tgname ~ '^freshet'"""))

    def logged(self, table):
        return self.value(f'SELECT count(*) + freshet.chunk_rows() * (SELECT count(*) FROM'
                          f' freshet_app."{table}#chunks") FROM freshet_app."{table}#log"')
