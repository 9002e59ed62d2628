/* Freshet's own parameters: their values, and SHOW. */
#include "dvm/commands/parameters.h"

#include <string.h>

#include "base/sql.h"
#include "base/text.h"
#include "dvm/commands/commands.h"
#include "dvm/commands/schedule.h"

static bool
invalid(Error *error, const char *name, const char *text, const char *valid)
{
    if (!error)
        return false;
    error_set(error, SQLSTATE_INVALID_PARAMETER_VALUE,
              "invalid value for parameter \"freshet.%s\": \"%s\"", name, text);
    return error_hint(error, "Use %s.", valid);
}

bool
parameters_read_consistency(const char *text, int *index, Error *error)
{
    int found = text_find_any_case("application session strong eventual", text, strlen(text));
    if (found < 0)
        return invalid(error, "consistency", text,
                       "'application', 'session', 'strong' or 'eventual'");
    *index = found;
    return true;
}

bool
parameters_read_max_wait(const char *text, double *seconds, Error *error)
{
    return schedule_timeout(text, seconds) ||
           invalid(error, "max_wait", text, "a duration such as '200ms' or '5s'");
}

/* The server would say that it knows no such parameter, until someone has set it. */
bool
parameters_show(Command *command)
{
    bool is_wait = command->statement.kind == STATEMENT_SHOW_MAX_WAIT;
    return db_query(
        command->db,
        sql_format(command->arena,
                   "SELECT CASE WHEN pg_catalog.length(v) OPERATOR(pg_catalog.>) 0 THEN v"
                   " ELSE %L END FROM pg_catalog.current_setting(%L, true) v",
                   is_wait ? command->settings->max_wait : command->settings->consistency,
                   *command_columns(command->statement.kind)),
        &command->result->rows);
}
