-- Changes whenever a definition does that could concern a stream table. Invoking a runner may rewrite it.
SELECT concat_ws(' ', (SELECT count(*) FROM freshet.programs),
                 (SELECT sum(hashtext(concat(oid, rolsuper, rolinherit, rolcanlogin))) FROM pg_roles),
                 count(*), sum(hashtid(ctid)), sum(hashtext(xmin::text)))
FROM (SELECT ctid, xmin FROM pg_class
      WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'f') AND (relpersistence <> 't' OR relkind = 'v')
        AND NOT (relkind = 'm' AND relnatts = 1 AND (relname = 'gate' OR relname LIKE '%$gate'))
      UNION ALL SELECT ctid, xmin FROM pg_attribute
                WHERE attnum > 0 AND attrelid = ANY (ARRAY(
                    SELECT unnest(sources || stream_table) FROM freshet.programs
                    UNION SELECT typrelid FROM freshet.programs, pg_type t WHERE t.oid = ANY (types)))
      UNION ALL SELECT ctid, xmin FROM pg_proc WHERE oid >= 16384
      UNION ALL SELECT ctid, xmin FROM pg_depend WHERE refclassid = 'pg_proc'::regclass AND refobjid >= 16384
      UNION ALL SELECT ctid, xmin FROM pg_rewrite WHERE oid >= 16384
      UNION ALL SELECT ctid, xmin FROM pg_namespace
      UNION ALL SELECT ctid, xmin FROM pg_trigger
      UNION ALL SELECT ctid, xmin FROM pg_inherits
      UNION ALL SELECT ctid, xmin FROM pg_index
                WHERE indrelid = ANY (ARRAY(SELECT unnest(sources) FROM freshet.programs WHERE constraints <> '{}'))
      UNION ALL SELECT ctid, xmin FROM pg_constraint WHERE (contype IN ('p', 'f') OR contypid <> 0) AND oid >= 16384
      UNION ALL SELECT ctid, xmin FROM pg_enum
      UNION ALL SELECT ctid, xmin FROM pg_policy
      UNION ALL SELECT ctid, xmin FROM pg_operator WHERE oid >= 16384
      UNION ALL SELECT ctid, xmin FROM pg_cast WHERE oid >= 16384
      UNION ALL SELECT ctid, xmin FROM pg_collation
                WHERE oid = ANY (ARRAY(SELECT unnest(collations) FROM freshet.programs))
      UNION ALL SELECT ctid, xmin FROM pg_ts_config
      UNION ALL SELECT ctid, xmin FROM pg_ts_dict
      UNION ALL SELECT ctid, xmin FROM pg_ts_config_map WHERE EXISTS (SELECT FROM freshet.programs WHERE searches_text)
      UNION ALL SELECT ctid, xmin FROM pg_publication
      UNION ALL SELECT ctid, xmin FROM pg_subscription_rel
      UNION ALL SELECT ctid, xmin FROM pg_auth_members
      UNION ALL SELECT ctid, xmin FROM freshet.logs) r
