--
-- This is a script for psql. Run it through the proxy, as a member of the owners of these views and
-- of what depends on them. If it stops, run it again. Keep it, since it is also the way back:
--
--     psql -f FILE                 converts the materialized views to stream tables
--     psql -f FILE -v revert=1     makes them materialized views again, as they are today

\set AUTOCOMMIT on
\set ON_ERROR_STOP off
SHOW STREAM TABLES;
\set ON_ERROR_STOP on
\if :ERROR
DO 'BEGIN RAISE ''this script must be run through the Freshet proxy''; END';
\endif
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;

\if :{?revert}
\else
\set revert off
\endif
\if :{?overwrite}
\else
\set overwrite off
\endif

-- ======== The conversion ========
\if :revert
\else
${conversion}\endif

-- ======== The way back ========
\if :revert
${reversion}\endif
