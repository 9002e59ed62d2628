
${heading}
SELECT ${pending} AS freshet_pending
FROM pg_catalog.pg_class c WHERE oid = ${name:L}::pg_catalog.regclass \gset
\if :freshet_pending
\if :overwrite
\else
DO ${check:B};
\endif
SET ROLE ${owner};
DROP ${kind} IF EXISTS ${staged};
CREATE ${kind} ${staged} ${columns}${options} AS
${query};
${furnish}RESET ROLE;

BEGIN ISOLATION LEVEL READ COMMITTED;
${catch_up}DO ${lock:B};
ALTER ${kind} ${staged} RENAME TO ${title};
${swap}COMMIT;
\endif
${settle}ANALYZE ${name};
