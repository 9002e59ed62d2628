-- The objects that define a stream table, beside the table and its query. They outlive any compilation.
CREATE VIEW ${lock} AS SELECT;
PERFORM freshet.create_gate(${gate:L});

CREATE FUNCTION ${guard}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
AS 'BEGIN
    IF pg_catalog.texteq(TG_OP, ''TRUNCATE'') OR pg_catalog.texteq(
           pg_catalog.current_setting(''freshet.writing'', true), TG_RELID::pg_catalog.text) IS NOT TRUE THEN
        PERFORM freshet.guard(TG_RELID, TG_OP);
    END IF;
    RETURN NULL;
END';
CREATE TRIGGER freshet_guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON ${table}
FOR EACH STATEMENT EXECUTE FUNCTION ${guard}(${options});

-- Every refresh runs under the creator's values of the settings that can change an answer.
-- It takes a row of freshet.definitions, and does not say so, as it must outlast that type.
CREATE FUNCTION ${refresh}(definition pg_catalog.anyelement, wishes pg_catalog.text[],
                           OUT action pg_catalog.text, OUT sizes integer[], OUT wants_trim boolean)
LANGUAGE plpgsql SET search_path FROM CURRENT SET TimeZone FROM CURRENT SET DateStyle FROM CURRENT
SET IntervalStyle FROM CURRENT SET extra_float_digits FROM CURRENT SET bytea_output FROM CURRENT
SET lc_monetary FROM CURRENT SET lc_numeric FROM CURRENT SET lc_time FROM CURRENT
SET default_text_search_config FROM CURRENT SET xmlbinary FROM CURRENT SET xmloption FROM CURRENT
${zones} AS ${entry:B};
