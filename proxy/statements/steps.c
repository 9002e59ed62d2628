/* Decides whether the reads of a query string can all wait before the string is sent. */
#include "proxy/statements/steps.h"

#include <string.h>

#include "proxy/session/requests.h"

bool
steps_are_needed(Session *session, const char *text)
{
    Reading reading = requests_reading(session);
    Splitter splitter = splitter_start(text, strlen(text), reading.rules);
    SessionWrites ahead = session->writes; /* only its transaction is moved on */
    Tables pending = ahead.writing;
    Tables seen = {0}; /* what a read would have to wait for */
    bool is_inside = session->tracker.status != TRANSACTION_IDLE || session->tracker.unsynced;
    bool is_early = is_inside && !ahead.transaction.has_snapshot;
    bool unsure = false;
    bool needed = false;
    bool is_first = true;
    for (Piece piece; !needed && splitter_next(&splitter, &piece); is_first = false) {
        AccessSet access;
        access_scan(&reading, piece, &access);
        Tables reads = writes_reads(&ahead, &access);
        /* The statements before one that reads a broken table must run, and may mend it. */
        needed = tables_meet(&reads, &seen) || (!is_first && tables_any(&access.broken)) ||
                 (unsure && (access.looks || access.verb == VERB_QUERY || tables_any(&reads)));
        writes_follow(&ahead.transaction, &access);
        tables_join(&pending, &access.writes);
        if (access.verb == VERB_END || !ahead.policy.known ||
            ahead.policy.consistency == CONSISTENCY_STRONG)
            seen = pending;
        /* A question takes a snapshot, which SET TRANSACTION and LOCK must precede. */
        unsure |= access.configures || access.sets_timeout || access.defines ||
                  (access.verb >= VERB_DEALLOCATE && is_early) ||
                  (access.verb == VERB_END && is_inside) ||
                  session->tracker.status == TRANSACTION_FAILED;
    }
    splitter_end(&splitter);
    return needed;
}
