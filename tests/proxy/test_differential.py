"""Seeded random sequences of messages get the same replies through the proxy as directly.

FRESHET_TEST_SEQUENCES asks for more of them.
"""

import os
import random

import pytest

from harness.wire import (COPY_DONE, FLUSH, SYNC, TERMINATE, bind, close, copy_data, describe,
                          execute, message, parse, query, run)

SEQUENCES = int(os.environ.get("FRESHET_TEST_SEQUENCES", 60))

ORDINARY = [
    "SELECT 1", "TABLE source ORDER BY n", "SELECT repeat('é', 40000)", "SELECT 1/0", "",
    "INSERT INTO source VALUES (4)", "INSERT INTO deferred VALUES (1), (1)", "SELECT nothing",
    "BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT p", "ROLLBACK TO p", "DEALLOCATE ALL",
    "DO $$BEGIN RAISE WARNING '; SHOW STREAM TABLES'; END$$", "SET application_name = 'other'",
    "COPY (TABLE source ORDER BY n) TO STDOUT", "NOTIFY news",
]
NOT_FOR_OURS = ["SELEKT", "SELECT $1::int", "SELECT /* unclosed; DROP STREAM TABLE s"]
OURS = ["REFRESH {} s", "REFRESH {} missing", "DROP {} missing"]

SET_UP = """CREATE TABLE source AS SELECT generate_series(1, 3) AS n;
            CREATE TABLE deferred (n int UNIQUE INITIALLY DEFERRED);
            CREATE VIEW unwritable AS SELECT DISTINCT n FROM source"""


class Generator:
    """With `kind`, some statements are about a relation of that kind."""

    def __init__(self, seed, kind):
        self.random = random.Random(seed)
        self.statements = ORDINARY + (
            [sql.format(kind) for sql in OURS + OURS[:1] * 5] if kind else NOT_FOR_OURS)

    def sql(self):
        return self.random.choice(self.statements)

    def query(self):
        """Release 18 mishandles a Query straight after Execute, so ours has nothing to match."""
        sql = self.sql()
        return (b"" if sql in ORDINARY + NOT_FOR_OURS else SYNC) + query(sql)

    def name(self):
        return self.random.choice(["", "", "a", "b"])

    def copy(self):
        """Its statement is closed, since running it again with no data would end the session."""
        choice = self.random.choice
        sql = f"COPY {choice(['source', 'source', 'unwritable'])} FROM STDIN"
        start = choice([query(sql), run(sql), run(sql) + SYNC])
        data = copy_data(choice([b"5\n", b"x\n"])) + choice([b"", SYNC, FLUSH])
        return start + data + choice([COPY_DONE, message("f", b"no\0")]) + SYNC + close("S")

    def messages(self):
        sql, name, choice = self.sql, self.name, self.random.choice
        makers = [
            self.query,
            lambda: SYNC + query("; ".join(sql() for _ in range(self.random.randint(2, 4)))),
            lambda: run(sql()),
            lambda: run(sql()) + SYNC,
            lambda: parse(sql(), name()),
            lambda: bind(name(), name()),
            lambda: bind(name()) + execute(),
            lambda: execute(name(), choice([0, 0, 1, 2])),
            lambda: choice([describe, close])(choice("SP"), name()),
            lambda: choice([FLUSH, COPY_DONE, copy_data(b"6\n")]),
            lambda: SYNC,
            lambda: SYNC + query("ROLLBACK"),
            self.copy,
        ]
        return b"".join(choice(makers)() for _ in range(30))


def play(wire, seed, kind):
    """Sends a sequence, cut at random places, and returns every reply."""
    data = (query("LISTEN news") + Generator(seed, kind).messages() + SYNC + query("ROLLBACK")
            + query("WITH d AS (DELETE FROM source WHERE n > 3 RETURNING n) TABLE d ORDER BY n")
            + TERMINATE)
    cuts = sorted(random.Random(seed).sample(range(len(data)), 20))
    for start, end in zip([0, *cuts], [*cuts, len(data)]):
        wire.send(data[start:end])
    replies = wire.until_closed()
    assert replies[-1].brief() == "Z:I", f"seed {seed}: {replies[-3:]}"
    return replies


def without_ids(reply):
    """Those of processes and tables differ."""
    if reply.kind == "T":
        return reply.kind, reply.body.split(b"\0")[2], len(reply.body)
    return reply.kind, reply.body[4:] if reply.kind == "A" else reply.body


def exactly(replies):
    return [without_ids(reply) for reply in replies]


def outline(reply):
    """A failed Query leaves the server's unnamed portal behind, so Execute fails in another way."""
    if reply.kind == "E" and reply.fields["M"].startswith('portal "" '):
        return "E:25P02", None
    return reply.brief(), reply.body if reply.kind in "Dd" else None


def in_outline(replies):
    """Notifications may come at any time, and changed settings are also reported mid-string."""
    answers = [outline(reply) for reply in replies if reply.kind not in "AS"]
    settings = dict(reply.body.split(b"\0", 1) for reply in replies if reply.kind == "S")
    return [*answers, settings.get(b"application_name", b"\0"),
            any(reply.kind == "A" for reply in replies)]


@pytest.mark.parametrize("ours, theirs, view", [
    (None, None, exactly), ("STREAM TABLE", "MATERIALIZED VIEW", in_outline),
], ids=["ordinary statements", "stream table statements"])
def test_same_replies(proxy, postgres, database, make_database, open_wire, ours, theirs, view):
    sides = [(proxy.port, database, ours), (postgres.port, make_database(), theirs)]
    for port, side, kind in sides:
        wire = open_wire(port, side)
        wire.ask(query(SET_UP))
        if kind:
            assert wire.ask(query(f"CREATE {kind} s AS TABLE source"))[-2].kind == "C"
    for seed in range(SEQUENCES):
        seen = []
        for port, side, kind in sides:
            with open_wire(port, side) as wire:
                seen.append(view(play(wire, seed, kind)))
        assert seen[0] == seen[1], f"seed {seed}"
