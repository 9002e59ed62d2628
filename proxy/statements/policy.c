/* Asks the server for a session's freshet.consistency and freshet.max_wait. */
#include "proxy/statements/policy.h"

#include <string.h>

#include "dvm/commands/parameters.h"

static bool
read_consistency(Session *session, const char *text, Error *error)
{
    int chosen = settings_for_role(session->context->settings, session->login).consistency.number;
    bool valid = !text || !*text || parameters_read_consistency(text, &chosen, error);
    session->writes.policy.consistency = (Consistency)chosen;
    return valid;
}

static bool
read_max_wait(Session *session, const char *text, Error *error)
{
    if (!text || !*text)
        text = settings_for_role(session->context->settings, session->login).max_wait.text;
    return parameters_read_max_wait(text, &session->writes.policy.max_wait, error);
}

static bool
keeps_snapshot(const char *isolation)
{
    return strncmp(isolation, "read ", strlen("read ")) != 0;
}

bool
policy_learn(Session *session, Db *db)
{
    Policy *policy = &session->writes.policy;
    DbRows rows = {0};
    policy->known = db_query(db,
                             "SELECT pg_catalog.current_setting('freshet.consistency', true),"
                             " pg_catalog.current_setting('freshet.max_wait', true),"
                             " pg_catalog.current_setting('default_transaction_isolation')",
                             &rows) &&
                    read_consistency(session, db_cell(&rows, 0, 0), db->error) &&
                    read_max_wait(session, db_cell(&rows, 0, 1), db->error);
    policy->repeatable = policy->known && keeps_snapshot(db_cell(&rows, 0, 2));
    policy->knows_isolation = policy->known;
    return policy->known;
}

/* SHOW takes no snapshot, but fails for a setting of ours that nobody has set. */
bool
policy_consult(Session *session, Db *db, bool *unsure)
{
    Transaction *transaction = &session->writes.transaction;
    bool known = session->writes.policy.known;
    const char *value = NULL;
    if (!db->stands_alone && !transaction->repeatable && !transaction->committed &&
        (!known || transaction->has_snapshot)) {
        if (!db_value(db, "SHOW transaction_isolation", &value))
            return false;
        transaction->repeatable = keeps_snapshot(value);
        transaction->committed = !transaction->repeatable;
    }
    if (known || db->stands_alone || transaction->committed || transaction->has_snapshot)
        return known || policy_learn(session, db);
    *unsure = !transaction->sets_consistency;
    return (!transaction->sets_consistency || (db_value(db, "SHOW freshet.consistency", &value) &&
                                               read_consistency(session, value, db->error))) &&
           (!transaction->sets_max_wait || (db_value(db, "SHOW freshet.max_wait", &value) &&
                                            read_max_wait(session, value, db->error)));
}
