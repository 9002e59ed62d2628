/* Runs statements on a lent session, and writes down their outcome. */
#include "proxy/statements/answer.h"

#include <string.h>

#include "base/clock.h"
#include "protocol/message.h"
#include "proxy/session/requests.h"
#include "proxy/session/twin.h"
#include "proxy/statements/await.h"
#include "proxy/statements/disguise.h"
#include "proxy/statements/lent_db.h"

enum {
    ROLLBACK_TRIES = 3 /* a late cancel request can hit the ROLLBACK itself */
};

static const double ANNOUNCE_SECONDS = 5;

bool
answer_error(const Error *error, Buffer *answer)
{
    buffer_free(answer);
    message_put_error(answer, "ERROR", error);
    return false;
}

static void
put_result(Invocation invocation, const CommandResult *result, Buffer *answer)
{
    const char *const *columns =
        placeholder_columns(statement_classify(invocation.text, strlen(invocation.text)));
    if (columns && invocation.described)
        message_put_row_description(answer, columns);
    const DbRows *rows = &result->rows;
    for (int row = 0; columns && row < rows->count; row++)
        message_put_data_row(answer, rows->cells + (ptrdiff_t)row * rows->width, rows->width);
    wire_put_message(answer, REPLY_COMMAND_COMPLETE, result->tag, strlen(result->tag) + 1);
}

/* Once a statement has returned, every session must reckon with what it made. */
static void
announce(Session *session, bool committed, bool wrote, StatementKind kind)
{
    double now = clock_now();
    session->wake_pending = !committed;
    if (wrote || !committed)
        ledger_note(&session->ledger,
                    &(Footprint){.verb = VERB_DEFINE,
                                 .defines = true,
                                 .unsettles = !wrote || kind != STATEMENT_REFRESH_VIEW},
                    session->tracker.current);
    if (committed) {
        scheduler_wake(session->context->scheduler, session->database);
        freshness_await_map(session->ledger.freshness, now, now + ANNOUNCE_SECONDS);
        ledger_settle(&session->ledger, session->tracker.current, true, true);
    }
}

/* The server is left to refresh a materialized view, which may read stream tables. */
static bool
may_read(Session *session, const char *text)
{
    Reading reading = requests_reading(session);
    Footprint footprint;
    twin_skim(&reading, text, &footprint);
    return requests_may_wait(session, &footprint);
}

bool
answer_statement(Loan *loan, Invocation invocation, Buffer *answer)
{
    Session *session = loan->session;
    Error error = {.arena = arena_new()};
    LentDb lent = lent_db_open(loan, &error, invocation.stands_alone);
    lent.keeps_error = true;
    CommandResult result = {0};
    Message raw;
    StatementKind kind = statement_classify(invocation.text, strlen(invocation.text));
    CommandSettings settings = session->context->commands;
    RoleSettings defaults = settings_for_role(session->context->settings, session->login);
    settings.consistency = defaults.consistency.text;
    settings.max_wait = defaults.max_wait.text;
    settings.recall = &session->recall;
    settings.tended = session->ledger.freshness;
    bool succeeded =
        (kind != STATEMENT_REFRESH_VIEW || !may_read(session, invocation.text) ||
         await_reads(loan, invocation.text, &error)) &&
        disguise_run(&settings, &lent.db, session->text_rules, invocation.text, &result);

    if (succeeded) {
        put_result(invocation, &result, answer);
    } else if (result.verbatim && wire_peek(&lent.raw_error, 0, &raw)) {
        buffer_free(answer);
        message_put_shifted(answer, &raw, invocation.offset);
    } else {
        error.position += error.position ? invocation.offset : 0;
        answer_error(&error, answer);
    }
    lent.keeps_error = false;
    buffer_free(&lent.raw_error);
    if (invocation.stands_alone)
        answer_roll_back(loan);
    else if (!succeeded)
        lent_db_abort(&lent);

    session->ledger.transaction.has_snapshot |= !invocation.stands_alone;
    if (result.wake_scheduler && session->ledger.freshness)
        announce(session, invocation.stands_alone, result.verbatim, kind);
    arena_free(error.arena);
    return succeeded;
}

bool
answer_hidden(Loan *loan, const char *sql, Buffer *answer)
{
    Error error = {.arena = arena_new()};
    LentDb lent = lent_db_open(loan, &error, true);
    bool succeeded = db_execute(&lent.db, sql);
    error.position = 0;
    if (!succeeded)
        answer_error(&error, answer);
    arena_free(error.arena);
    return succeeded;
}

bool
answer_sync(Loan *loan, Buffer *answer)
{
    if (!loan->session->tracker.unsynced)
        return true;
    Error error = {.arena = arena_new()};
    LentDb lent = lent_db_open(loan, &error, true);
    bool succeeded = lent_db_sync(&lent) || answer_error(&error, answer);
    arena_free(error.arena);
    return succeeded;
}

void
answer_roll_back(Loan *loan)
{
    for (int tries = 0; loan->session->tracker.status != TRANSACTION_IDLE && !loan->lost; tries++) {
        Buffer unwanted = {0};
        if (tries == ROLLBACK_TRIES)
            loan_end(loan);
        else
            answer_hidden(loan, "ROLLBACK", &unwanted);
        buffer_free(&unwanted);
    }
}

void
answer_ready(Loan *loan, Buffer *answer)
{
    wire_put_message(answer, REPLY_READY, &loan->session->tracker.status, 1);
    loan_reply(loan, answer);
}
