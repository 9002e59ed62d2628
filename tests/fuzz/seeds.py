"""Valid inputs for each fuzzer to start from."""

import struct
from pathlib import Path

from harness import wire
from harness.wire import SYNC, message, query, run
from plans.casefile import CASE_FILES, plan_in, read_cases


def traffic(*turns: bytes) -> bytes:
    """The client and the server in turn, in the chunks that fuzz_wire.c reads."""
    return b"".join(bytes([number % 2 * 128 + len(turn[at:at + 100])]) + turn[at:at + 100]
                    for number, turn in enumerate(turns) for at in range(0, len(turn), 100))


READY = message("Z", b"I")
DONE = message("C", b"DO\0")
BOUND = message("1") + message("2")
ERROR = message("E", b"SERROR\0VERROR\0C42601\0Mbad\0P12\0\0")
ECHO = b"0123456789ABCDEF" * 2 + b"53484F57"
WELCOME = (message("S", b"client_encoding\0SJIS\0") + message("K", bytes(8))
           + message("S", b"standard_conforming_strings\0off\0") + READY)

STATEMENTS = [
    'CREATE STREAM TABLE IF NOT EXISTS s."T" (a, b) WITH (schedule = 1h30m, refresh_mode => '
    "'full', capture = $$trigger$$) AS SELECT 'é', E'\\'' /* a /* b */ */ WITH NO DATA;",
    "REFRESH STREAM TABLE t FULL -- now",
    "DROP STREAM TABLE IF EXISTS a, b.c CASCADE",
    "EXPLAIN (ANALYZE, VERBOSE) STREAM TABLE t",
    "EXPLAIN CREATE STREAM TABLE t WITH (target_lag = downstream) AS TABLE u WITH DATA",
    "BEGIN; SHOW STREAM TABLES; SAVEPOINT p; ROLLBACK WORK TO p; COMMIT AND CHAIN",
    "CREATE OR REPLACE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; END; VERIFY STREAM TABLE t",
    'REFRESH MATERIALIZED VIEW CONCURRENTLY d."s".t WITH DATA',
    "DROP STREAM TABLE d.s.a, b",
    'DROP OWNED BY a, "B", CURRENT_USER CASCADE; DROP USER IF EXISTS a',
    "DROP ROLE a, b",
    "SHOW freshet.max_wait",
    "SET LOCAL freshet.max_wait TO '1.5s'",
]

WRITES = [
    "WITH w AS (DELETE FROM u RETURNING 1) UPDATE s.t x SET id = 1. FROM w WHERE a OR b -- c",
    "INSERT INTO t SELECT 1 AS where ON CONFLICT (a) WHERE b DO UPDATE SET id = 2 RETURNING *;",
    "DELETE FROM ONLY (t) WHERE CURRENT OF c RETURNING t.returning, $$)$$",
    "BEGIN COPY t (a) FROM 'f'; TRUNCATE a *, b; MERGE INTO U&\"t\" USING f(); EXECUTE p; END",
    "BEGIN EXECUTE 'ALTER TABLE a RENAME TO b' || E'TABLE s.c_%s' || $q$d$q$; PERFORM 1 ## 2; END",
]

SETTINGS = ("; a comment\r\n[freshet]\nupstream = 'host=db'\nthreads = 2\n"
            "work_mem: 1 GB\nauth = bridge\nallow-trust = yes\n")

QUERIES = Path(__file__).with_name("canonical.sql").read_bytes().split(b";\n\n")[1:]

SEEDS = {
    "plan": [plan.encode() for path in CASE_FILES for case in read_cases(path)
             for plan in (case.text["plan"], plan_in(case.text["gives"] or ""))],
    "reader": [text + b"\0" + QUERIES[0] for text in QUERIES],
    "rewrite": [text.encode() for text in WRITES],
    "schedule": [b"continuous", b"Downstream", b"30s", b"1h30m", b" 1.5 days, 5 minutes ",
                 b"*/15 9-17 ? jan,7 fri-sun", b"0 0 29 2 *", b"@weekly"],
    "scram": ["pass\u00adwörd\0r=client+server,s=c2FsdA==,i=2\0v=".encode() + b"A" * 43 + b"="],
    "settings": [SETTINGS.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16")],
    "statement": [bytes([number]) + text.encode() for number, text in enumerate(STATEMENTS)],
    "wire": [
        wire.startup(user="u", database="d", replication="off"),
        wire.startup(wire.VERSION_3_0 + 9, user="u", **{"_pq_.x": "1"}),
        wire.cancel_request(bytes(8)), wire.TLS_REQUEST, wire.GSS_REQUEST,
        ERROR, message("N", b"M" + ECHO + b"\0\0"),
        message("D", struct.pack("!HI", 2, len(ECHO)) + ECHO + struct.pack("!i", -1)),
        traffic(b"", WELCOME, query("SELECT 1; SHOW STREAM TABLES"), DONE + READY),
        traffic(b"", READY, run("SHOW STREAM TABLES") + wire.close("S") + SYNC,
                BOUND + DONE + message("3") + READY, run("SELECT 1") + SYNC, ERROR + READY),
        traffic(b"", READY, run("COPY t FROM STDIN") + SYNC, BOUND + message("G", bytes(3)),
                wire.copy_data(b"1\n") + wire.COPY_DONE + SYNC, DONE + READY),
    ],
}
