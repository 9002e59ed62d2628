-- Running SQL with an owner's rights and no others.
--
-- SET ROLE and SECURITY DEFINER can both be escaped by the code that they run. The server's upkeep of
-- a relation cannot, so each owner has materialized views, called job runners, whose query and whose index
-- call freshet.run_job().

CREATE FUNCTION freshet.perform(sql text, returns_rows boolean) RETURNS json LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET client_min_messages = warning
SET standard_conforming_strings = on SET quote_all_identifiers = off SET jit = off
SET check_function_bodies = on AS $$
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
    -- A job may itself fill a runner, and must not start again then. The server undoes the setting.
    IF job.answer IS NULL AND pg_get_userbyid(job.owner) = current_user
       AND current_setting('freshet.running_job', true) IS DISTINCT FROM job.depth::text THEN
        PERFORM set_config('freshet.running_job', job.depth::text, true);
        result := freshet.perform(job.sql, job.returns_rows);
        UPDATE freshet.own_jobs SET answer = result WHERE (xid, depth) = (job.xid, job.depth);
    END IF;
    RETURN 0;
END $$;

-- An index may only call what is labelled immutable.
CREATE FUNCTION freshet.run_job_in_index(integer) RETURNS integer LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN freshet.run_job();
END $$;

-- Makes a runner for a role whose rights the caller has. It has a row and a unique index, so that a job
-- which refreshes every materialized view can do so concurrently.
CREATE FUNCTION freshet.create_runner(runner text, role oid) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('CREATE MATERIALIZED VIEW %1$s AS SELECT freshet.run_job();'
                   'CREATE INDEX ON %1$s USING brin (freshet.run_job_in_index(run_job));'
                   'CREATE UNIQUE INDEX ON %1$s (run_job)', runner);
    PERFORM freshet.seal_table(runner::regclass);
    IF pg_get_userbyid(role) <> current_user THEN
        EXECUTE format('ALTER MATERIALIZED VIEW %s OWNER TO %s', runner, role::regrole);
    END IF;
END $$;

-- Fills a runner of the caller's that a restore has left empty, which shows that restore to be over.
CREATE FUNCTION freshet.fill_runner(runner text) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (SELECT NOT relispopulated FROM pg_class WHERE oid = to_regclass(runner)) THEN
        EXECUTE format('REFRESH MATERIALIZED VIEW %s', runner);
    END IF;
END $$;

-- Summarizing the index is the quick way in: a refresh makes new files, and so must wait for the disk
-- and search all of shared_buffers. But it needs the row that a refresh leaves, and before PostgreSQL
-- 14.3 it ran with the caller's rights.
CREATE FUNCTION freshet.invoke_runner(runner regclass) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    summary regclass := (SELECT indexrelid FROM pg_index WHERE indrelid = runner AND NOT indisunique LIMIT 1);
BEGIN
    IF current_setting('server_version_num')::integer >= 140003 THEN
        PERFORM brin_desummarize_range(summary, 0);
        IF brin_summarize_range(summary, 0) = 1 THEN
            RETURN;
        END IF;
    END IF;
    EXECUTE format('REFRESH MATERIALIZED VIEW %s', runner);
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

-- Whether a role's code may run here without a runner. After SET ROLE or SET SESSION AUTHORIZATION it
-- could undo that, so the session must have logged in as the role. Being inside its runner will do as well.
CREATE FUNCTION freshet.acts_only_as(role oid) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF pg_get_userbyid(role) <> current_user THEN
        RETURN false;
    END IF;
    RETURN (current_setting('freshet.running_job', true) <> ''
            OR role = (SELECT usesysid FROM pg_stat_get_activity(pg_backend_pid()))) IS TRUE;
END $$;

CREATE FUNCTION freshet.as_owner(role oid, runner text, sql text, returns_rows boolean) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    level integer;
    result json;
BEGIN
    IF freshet.acts_only_as(role) THEN
        RETURN freshet.perform(sql, returns_rows);
    ELSIF to_regclass(runner) IS NULL THEN -- it went with an earlier catalog
        PERFORM freshet.create_runner(runner, role);
    END IF;
    SELECT coalesce(max(depth), 0) + 1 INTO level FROM freshet.jobs WHERE xid = pg_current_xact_id();
    INSERT INTO freshet.own_jobs (depth, owner, sql, returns_rows)
    VALUES (level, role, sql, returns_rows);
    PERFORM freshet.invoke_runner(runner::regclass);
    result := freshet.end_job(level);
    IF result IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('job runner %s did not run as role %s', runner, role::regrole),
            HINT = 'It was altered or given to another owner. Undo that change.';
    END IF;
    RETURN result;
END $$;

-- The server defers no constraint inside a runner, since it would later be checked with the caller's
-- rights. So the caller makes those of some tables IMMEDIATE before it enters, and DEFERRED after.
-- Inside, that would run the caller's waiting triggers with the owner's rights.
CREATE FUNCTION freshet.time_constraints(relations oid[], mode text) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names text := (
        SELECT string_agg(DISTINCT format('%s.%I', connamespace::regnamespace, conname), ', ')
        FROM pg_trigger JOIN pg_constraint c ON c.oid = tgconstraint
        WHERE tgrelid = ANY (relations) AND tginitdeferred AND tgname NOT LIKE E'freshet\\_%'
          AND has_schema_privilege(connamespace, 'USAGE')
          AND NOT EXISTS (SELECT FROM pg_constraint
                          WHERE (connamespace, conname) = (c.connamespace, c.conname) AND NOT condeferrable));
BEGIN
    IF names IS NOT NULL THEN
        EXECUTE format('SET CONSTRAINTS %s %s', names, CASE mode WHEN 'DEFERRED' THEN mode ELSE 'IMMEDIATE' END);
    END IF;
END $$;

-- A SECURITY DEFINER function cannot tell who called it, and inside a runner the session's role is not
-- the caller's. So the caller first leaves a job, which only a member of its role can do.
CREATE FUNCTION freshet.record_caller() RETURNS void LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO freshet.own_jobs (depth, owner, sql, returns_rows)
    VALUES (-1, quote_ident(current_user)::regrole, '', false);
END;

CREATE FUNCTION freshet.recorded_caller() RETURNS oid LANGUAGE sql
BEGIN ATOMIC
    DELETE FROM freshet.jobs WHERE xid = pg_current_xact_id() AND depth = -1 RETURNING owner;
END;
