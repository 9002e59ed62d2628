-- Columns c1, c2, ... follow. They have no constraints and no domains, which could fail a write.
-- `step` stays NULL unless a refresh follows in the writer's own transaction: see freshet.maintain().
-- `relation` is the table that a row trigger fired for.
CREATE ${durability}TABLE ${log} (xid xid8 DEFAULT pg_current_xact_id(), step bigint, w smallint, relation oid)
WITH (vacuum_truncate = off);
ALTER TABLE ${log} REPLICA IDENTITY FULL;
CREATE INDEX ${index:I} ON ${log} (xid);
-- Checking a function compiles it, and a session would keep that after the log is dropped.
SET LOCAL check_function_bodies = off;
${chunks}
-- This names no column, so that a reader that waited for a new one is not left with an old text.
-- If columns are `wanted`, the others may be NULL, which saves unpacking them.
CREATE FUNCTION ${read}(since pg_snapshot, own xid8, own_step bigint, most bigint, wanted text[] DEFAULT NULL)
RETURNS SETOF ${log} LANGUAGE sql STABLE AS ${reading:B};
-- How many rows that would give, if it is less than `most`. A TRUNCATE, of weight 0, counts as more.
CREATE FUNCTION ${count}(since pg_snapshot, own xid8, own_step bigint, most bigint)
RETURNS SETOF bigint LANGUAGE sql STABLE AS ${counting:B};
-- 'replicated' if a replica wrote any of those rows, or 'incomplete' if some are missing. It is asked only of a
-- table that stands alone, whose row trigger fires for nobody else.
CREATE FUNCTION ${bypass}(since pg_snapshot, own xid8, own_step bigint, most bigint) RETURNS text
LANGUAGE plpgsql STABLE AS ${bypassing:B};
SET LOCAL check_function_bodies = on;
