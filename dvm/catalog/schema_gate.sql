-- Running SQL with an owner's rights and no others.
--
-- SET ROLE and SECURITY DEFINER can both be escaped by the code that they run. The server's upkeep of
-- a relation cannot, so each owner has materialized views, called gates, whose query and whose index
-- call freshet.run_job().

CREATE FUNCTION freshet.perform(sql text, returns_rows boolean) RETURNS json LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET client_min_messages = warning
SET standard_conforming_strings = on SET quote_all_identifiers = off SET jit = off AS $$
DECLARE
    result json;
BEGIN
    IF returns_rows THEN
        EXECUTE format(E'SELECT json_agg(q.*) FROM (%s\n) q', sql) INTO result;
    ELSE
        EXECUTE sql;
    END IF;
    RETURN coalesce(result, '[]');
END $$;

CREATE FUNCTION freshet.run_job() RETURNS integer LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    job freshet.jobs;
    result json;
BEGIN
    SELECT * INTO job FROM freshet.jobs WHERE xid = pg_current_xact_id() ORDER BY depth DESC LIMIT 1;
    IF job.answer IS NULL AND pg_get_userbyid(job.owner) = current_user THEN
        result := freshet.perform(job.sql, job.returns_rows);
        UPDATE freshet.own_jobs SET answer = result WHERE (xid, depth) = (job.xid, job.depth);
    END IF;
    RETURN 0;
END $$;

-- An index may only call what is labelled immutable.
CREATE FUNCTION freshet.knock(integer) RETURNS integer LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN freshet.run_job();
END $$;

CREATE FUNCTION freshet.create_gate(gate text) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('CREATE MATERIALIZED VIEW %1$s AS SELECT freshet.run_job() WITH NO DATA;'
                   'CREATE INDEX ON %1$s USING brin (freshet.knock(run_job))', gate);
END $$;

-- Summarizing the index is the quick way in: a refresh makes new files, and so must wait for the disk
-- and search all of shared_buffers. But it needs the row that a refresh leaves, and before PostgreSQL
-- 14.3 it ran with the caller's rights.
CREATE FUNCTION freshet.enter(gate regclass) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    summary regclass := (SELECT indexrelid FROM pg_index WHERE indrelid = gate LIMIT 1);
BEGIN
    IF current_setting('server_version_num')::integer >= 140003 THEN
        PERFORM brin_desummarize_range(summary, 0);
        IF brin_summarize_range(summary, 0) = 1 THEN
            RETURN;
        END IF;
    END IF;
    EXECUTE format('REFRESH MATERIALIZED VIEW %s', gate);
END $$;

CREATE FUNCTION freshet.end_job(level integer) RETURNS json LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    result json;
BEGIN
    DELETE FROM freshet.jobs WHERE xid = pg_current_xact_id() AND depth = level
    RETURNING answer INTO result;
    RETURN result;
END $$;

CREATE FUNCTION freshet.as_owner(role oid, gate text, sql text, returns_rows boolean) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    level integer;
    result json;
BEGIN
    IF pg_get_userbyid(role) = current_user THEN
        RETURN freshet.perform(sql, returns_rows);
    END IF;
    SELECT coalesce(max(depth), 0) + 1 INTO level FROM freshet.jobs WHERE xid = pg_current_xact_id();
    INSERT INTO freshet.own_jobs (depth, owner, sql, returns_rows)
    VALUES (level, role, sql, returns_rows);
    PERFORM freshet.enter(gate::regclass);
    result := freshet.end_job(level);
    IF result IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('gate %s did not run as role %s', gate, role::regrole),
            HINT = 'It was altered or given to another owner. Undo that change.';
    END IF;
    RETURN result;
END $$;

-- A SECURITY DEFINER function cannot tell who called it, and inside a gate the session's role is not
-- the caller's. So the caller first leaves a job, which only a member of its role can do.
CREATE FUNCTION freshet.vouch() RETURNS void LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO freshet.own_jobs (depth, owner, sql, returns_rows)
    VALUES (-1, quote_ident(current_user)::regrole, '', false);
END;

CREATE FUNCTION freshet.vouched() RETURNS oid LANGUAGE sql
BEGIN ATOMIC
    DELETE FROM freshet.jobs WHERE xid = pg_current_xact_id() AND depth = -1 RETURNING owner;
END;
