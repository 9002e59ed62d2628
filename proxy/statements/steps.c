/* Decides whether the reads of a query string can all wait before the string is sent. */
#include "proxy/statements/steps.h"

#include <string.h>

#include "proxy/session/requests.h"

bool
steps_are_needed(Session *session, const char *text)
{
    Reading reading = requests_reading(session);
    Splitter splitter = splitter_start(text, strlen(text), reading.rules);
    Ledger ahead = session->ledger; /* only its transaction is moved on */
    Tables pending = ahead.writing;
    Tables seen = {0}; /* what a read would have to wait for */
    bool is_inside = session->tracker.status != TRANSACTION_IDLE || session->tracker.unsynced;
    bool is_early = is_inside && !ahead.transaction.has_snapshot;
    bool unsure = false;
    bool needed = false;
    bool is_first = true;
    for (Piece piece; !needed && splitter_next(&splitter, &piece); is_first = false) {
        Footprint footprint;
        footprint_skim(&reading, piece, &footprint);
        Tables reads = ledger_reads(&ahead, &footprint);
        /* The statements before one that reads a broken table must run, and may mend it. */
        needed =
            tables_meet(&reads, &seen) || (!is_first && tables_any(&footprint.broken)) ||
            (unsure && (footprint.looks || footprint.verb == VERB_QUERY || tables_any(&reads)));
        ledger_follow(&ahead.transaction, &footprint);
        tables_join(&pending, &footprint.writes);
        if (footprint.verb == VERB_END || !ahead.policy.known ||
            ahead.policy.consistency == CONSISTENCY_STRONG)
            seen = pending;
        /* A question takes a snapshot, which SET TRANSACTION and LOCK must precede. */
        unsure |= footprint.configures || footprint.defines ||
                  (footprint.verb >= VERB_DEALLOCATE && is_early) ||
                  (footprint.verb == VERB_END && is_inside) ||
                  session->tracker.status == TRANSACTION_FAILED;
    }
    splitter_end(&splitter);
    return needed;
}
