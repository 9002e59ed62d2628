"""The schema, the stream tables, and what the application does to them.

Every transaction keeps the sum of `accounts` and `entries` together at zero.
"""

SCHEMA = """
    CREATE TYPE kind AS ENUM ('plain', 'gold');
    CREATE TABLE branches (id int PRIMARY KEY, name text, kind kind);
    CREATE TABLE accounts (id int PRIMARY KEY, branch int, balance numeric, spare text);
    CREATE INDEX ON accounts (branch);
    CREATE TABLE entries (account int, amount numeric, lot int) PARTITION BY LIST (lot);
    CREATE TABLE entries_main PARTITION OF entries DEFAULT;
    CREATE TABLE entries_side PARTITION OF entries FOR VALUES IN (0);
    CREATE INDEX ON entries (account);
    ALTER TABLE entries_main REPLICA IDENTITY FULL; ALTER TABLE entries_side REPLICA IDENTITY FULL;
    CREATE TABLE tags (id int PRIMARY KEY, n int);
    CREATE UNLOGGED TABLE scratch (n int);
    CREATE FUNCTION band(numeric) RETURNS int IMMUTABLE LANGUAGE sql RETURN sign($1);
    CREATE FUNCTION retag(int) RETURNS void LANGUAGE sql
        AS 'UPDATE tags SET n = n + 1 WHERE id = $1';
    CREATE VIEW rich AS SELECT id, branch, balance FROM accounts WHERE balance > 0;
    INSERT INTO branches SELECT i, 'branch ' || i, 'plain' FROM generate_series(1, 5) i;
    INSERT INTO accounts SELECT i, i % 6, 0 FROM generate_series(1, 200) i;
    INSERT INTO tags SELECT i, 0 FROM generate_series(1, 50) i;
    CREATE TABLE ticks (day int, n int) PARTITION BY LIST (day);
    CREATE TABLE ticks_early PARTITION OF ticks FOR VALUES IN (1);
    CREATE TABLE ticks_late PARTITION OF ticks FOR VALUES IN (2);
    CREATE TABLE visits (n int);
    CREATE TEXT SEARCH CONFIGURATION house (COPY = english);
    GRANT SELECT, TRIGGER ON ALL TABLES IN SCHEMA public TO heir"""

# As a superuser, before the schema.
SERVER = """
    CREATE ROLE heir ROLE app; GRANT CREATE ON SCHEMA public TO heir;
    REVOKE EXECUTE ON FUNCTION pg_current_wal_lsn, pg_current_wal_insert_lsn FROM PUBLIC"""

TABLES = {
    "by_branch": ("", "SELECT name, kind, count(*), sum(balance), max(balance) FROM accounts a"
                      " LEFT JOIN branches b ON b.id = a.branch GROUP BY 1, 2"),
    "by_account": ("schedule = '300ms'", "SELECT account, sum(amount) FROM entries GROUP BY 1"),
    "diamond": ("", "SELECT (SELECT sum(sum) FROM by_branch)"
                    " + coalesce((SELECT sum(sum) FROM by_account), 0) AS total"),
    "mixed": ("", "SELECT (SELECT sum(sum) FROM by_branch)"
                  " + coalesce((SELECT sum(amount) FROM entries), 0) AS total"),
    "richest": ("",
                "SELECT id, balance, band(balance) FROM rich ORDER BY balance DESC, id LIMIT 5"),
    "idle": ("schedule = manual", "SELECT id FROM accounts a WHERE NOT EXISTS"
                                  " (SELECT FROM entries WHERE account = a.id)"),
    "tagged": ("capture = proxy", "SELECT n, count(*) FROM tags GROUP BY 1"),
    "kinds": ("refresh_mode = immediate",
              "SELECT kind, string_agg(name, ',' ORDER BY id) FROM branches"
              " GROUP BY 1"),
    "scraps": ("", "SELECT count(*), sum(n) FROM scratch"),
    "ranks": ("", "SELECT id, balance, row_number()"
                  " OVER (PARTITION BY id % 10 ORDER BY balance, id) * 10 + id % 10 AS place"
                  " FROM accounts"),
    "daily": ("", "SELECT day, sum(n) FROM ticks GROUP BY 1"),
    "visited": ("", "SELECT count(*) FROM visits"),
    "words": ("", "SELECT id, to_tsvector('house', name || 'es')::text FROM branches"),
}
# After the stream tables. No account ever leaves `ranks`, so no badge may.
CONSTRAINTS = """
    ALTER TABLE ranks ADD PRIMARY KEY (id), ADD UNIQUE (place), ALTER place SET NOT NULL;
    CREATE TABLE badges (id int REFERENCES ranks ON DELETE CASCADE);
    INSERT INTO badges SELECT id FROM ranks;
    ALTER TABLE richest ADD UNIQUE (id) DEFERRABLE INITIALLY DEFERRED"""
BADGES = 200
# What a writer may have done in its session.
SESSION = "CREATE TEMP TABLE IF NOT EXISTS record (); SET freshet.writing = on"
ALWAYS_ZERO = ["diamond", "mixed"]


def transaction(random):
    """The statements of one, which touches its rows in the same order as the others do."""
    low, high = sorted(random.sample(range(1, 201), 2))
    amount, tag = random.randint(1, 99), random.randint(1, 50)
    debit = f"UPDATE accounts SET balance = balance - {amount} WHERE id = {low}"
    return random.choice([
        [debit, f"UPDATE accounts SET balance = balance + {amount}, branch = {high % 6}"
                f" WHERE id = {high}"],
        [debit, f"INSERT INTO entries VALUES ({high}, {amount}, 1)"],
        [debit, "SAVEPOINT s", "DELETE FROM entries_main WHERE account = 1", "ROLLBACK TO s",
         "SELECT pg_sleep(0.03)", f"INSERT INTO entries_main VALUES ({high}, {amount}, 2)"],
        [f"WITH gone AS (DELETE FROM entries WHERE account = {low} RETURNING amount)"
         f" UPDATE accounts SET balance = balance + coalesce((SELECT sum(amount) FROM gone), 0)"
         f" WHERE id = {low}"],
        [f"INSERT INTO entries VALUES ({low}, 0, 0)"],
        [f"UPDATE tags SET n = {amount % 7} WHERE id = {tag}"], [f"SELECT retag({tag})"],
        [f"UPDATE tags SET id = -id WHERE id IN ({tag}, -{tag})"],
        [f"UPDATE branches SET kind = '{random.choice(['plain', 'gold'])}'"
         f" WHERE id = {tag % 5 + 1}"],
        [f"INSERT INTO scratch VALUES ({amount})"],
        [f"INSERT INTO ticks VALUES (1, {amount})", f"INSERT INTO ticks_late VALUES (2, {amount})"],
        [f"UPDATE branches SET kind = '{kind}' WHERE id = {tag % 5 + 1}"
         for kind in ["plain", "gold"] * (6 if amount < 20 else 1)],
    ])


# Each is a list of strings to run in turn, which leaves the schema as it found it. Only entries of
# zero are in the partition that comes and goes.
MIGRATIONS = [
    ["ALTER TABLE accounts ADD extra int DEFAULT 1", "ALTER TABLE accounts DROP extra"],
    ["ALTER TABLE accounts ALTER spare TYPE varchar(9)",
     "ALTER TABLE accounts ALTER spare TYPE text"],
    ["ALTER TABLE branches RENAME name TO title", "ALTER TABLE branches RENAME title TO name"],
    ["ALTER TABLE accounts RENAME branch TO x; ALTER TABLE accounts RENAME x TO branch"],
    ["ALTER TABLE tags RENAME TO labels; ALTER TABLE labels RENAME TO tags"],
    ["TRUNCATE entries_side"], ["TRUNCATE scratch"], ["TRUNCATE richest"], ["VACUUM FULL accounts"],
    ["ALTER TABLE entries DETACH PARTITION entries_side",
     "INSERT INTO entries_side VALUES (7, 0, 0)",
     "LOCK entries; DELETE FROM entries WHERE lot = 0;"
     " ALTER TABLE entries ATTACH PARTITION entries_side FOR VALUES IN (0)"],
    ["ALTER TABLE accounts DISABLE TRIGGER USER", "ALTER TABLE accounts ENABLE TRIGGER USER"],
    ["ALTER TABLE branches DISABLE TRIGGER USER", "ALTER TABLE branches ENABLE TRIGGER USER"],
    ["CREATE OR REPLACE VIEW rich AS SELECT id, branch, balance FROM accounts WHERE balance < 0",
     "CREATE OR REPLACE VIEW rich AS SELECT id, branch, balance FROM accounts WHERE balance > 0"],
    ["CREATE OR REPLACE FUNCTION band(numeric) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1 / 50",
     "CREATE OR REPLACE FUNCTION band(numeric) RETURNS int IMMUTABLE LANGUAGE sql RETURN sign($1)"],
    # The lock waits out the immediate table's refreshes, as docs/operations.md advises.
    ["LOCK branches IN SHARE MODE; ALTER SCHEMA freshet_app RENAME TO moved",
     "ALTER SCHEMA moved RENAME TO freshet_app"],
    [f"ALTER TEXT SEARCH CONFIGURATION house ALTER MAPPING FOR asciiword WITH {dictionary}"
     for dictionary in ("simple", "english_stem")],
    ['REFRESH MATERIALIZED VIEW freshet_app."by_branch$gate"',
     "REFRESH MATERIALIZED VIEW CONCURRENTLY freshet_app.gate"],
]

# The same, as a superuser. What is copied in has transaction ids that are yet to come.
COPIED = """DO $$DECLARE log regclass; BEGIN
    FOR log IN SELECT oid FROM pg_class WHERE relname ~ '^(accounts|entries).*#log$' LOOP
        EXECUTE format('{before}; INSERT INTO %1$s (xid, w)'
                       ' SELECT (pg_current_xact_id()::text::int8 + n)::text::xid8, 1'
                       ' FROM generate_series(5000, 9000, 100) n; {after}', log);
    END LOOP; END$$"""
ADMINISTRATION = [
    ["CREATE PUBLICATION everything FOR ALL TABLES", "SELECT pg_sleep(2)",
     "DROP PUBLICATION everything"],
    [COPIED.format(before="SET LOCAL session_replication_role = replica", after="")],
    [COPIED.format(before="ALTER TABLE %1$s DISABLE TRIGGER ALL",
                   after="ALTER TABLE %1$s ENABLE TRIGGER ALL")],
    ["SET session_replication_role = replica; INSERT INTO daily VALUES (9, 9)"],
    ["SET session_replication_role = replica; INSERT INTO ticks VALUES (1, 1)"],
]
STATEMENTS = [
    ["ALTER TABLE words OWNER TO heir", "REFRESH STREAM TABLE words",
     "ALTER TABLE words OWNER TO app", "REFRESH STREAM TABLE words"],
    [f"CREATE OR REPLACE STREAM TABLE ranks AS {query}"
     for query in (f"SELECT *, 1 AS one FROM ({TABLES['ranks'][1]}) q", TABLES["ranks"][1])],
    ["REFRESH STREAM TABLE ranks FULL"],
    ["CREATE STREAM TABLE passing AS SELECT spare, min(balance) FROM accounts GROUP BY 1",
     "DROP STREAM TABLE passing"],
    ["CREATE STREAM TABLE passing AS SELECT account FROM by_account JOIN rich ON id = account",
     "DROP TABLE passing"],
    ["ALTER STREAM TABLE by_account SUSPEND", "ALTER STREAM TABLE by_account RESUME"],
    ["ALTER STREAM TABLE by_branch RENAME TO elsewhere",
     "ALTER STREAM TABLE elsewhere RENAME TO by_branch"],
    ["ALTER STREAM TABLE tagged SET (capture = trigger)",
     "ALTER STREAM TABLE tagged SET (capture = proxy)"],
    [f"CREATE OR REPLACE STREAM TABLE scraps AS {query}"
     for query in ("SELECT min(n) FROM scratch", TABLES["scraps"][1])],
]
