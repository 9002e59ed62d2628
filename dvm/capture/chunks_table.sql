-- An array follows for each column of the log that can be packed.
CREATE ${durability}TABLE ${chunks} (xid xid8 DEFAULT pg_current_xact_id(), step bigint, w smallint[])
WITH (vacuum_truncate = off, toast.vacuum_truncate = off);
ALTER TABLE ${chunks} REPLICA IDENTITY FULL, ALTER w SET STORAGE EXTERNAL, ALTER w SET STATISTICS 0;
CREATE INDEX ${index:I} ON ${chunks} (xid);

-- A chunk's worth of a cursor's rows. Grouping them instead would sort the whole statement.
CREATE OR REPLACE FUNCTION ${fetch}(portal refcursor) RETURNS SETOF record LANGUAGE plpgsql AS ${body:B};
