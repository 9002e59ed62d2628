-- Running SQL with an owner's rights and no others.
--
-- SET ROLE and SECURITY DEFINER can both be escaped by the code that they run. Refreshing a
-- materialized view cannot, so each owner has views of freshet.run_job(), called gates.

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
    EXECUTE format('REFRESH MATERIALIZED VIEW %s', gate::regclass);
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
