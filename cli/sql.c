/* freshet sql: runs statements with no proxy, and shows what psql would through one. */
#include <libpq-fe.h>
#include <string.h>

#include "cli/print.h"
#include "cli/subcommands.h"
#include "proxy/dml/splitter.h"

static void
print_rows(Arena *arena, const char *const *columns, const bool *numeric, const DbRows *rows)
{
    print_table(stdout, arena, columns, numeric, rows);
    (void)printf("(%d %s)\n\n", rows->count, rows->count == 1 ? "row" : "rows");
}

static bool
run_own(Invocation *invocation, StatementKind kind, const char *text)
{
    Db *db = invocation->db;
    CommandResult result = {0};
    db->stands_alone = !libpq_in_transaction(db);
    bool succeeded = command_run(invocation->commands, db, text, &result);
    db->stands_alone = true;
    if (!succeeded)
        return false;
    const char *const *columns = command_columns(kind);
    if (*columns)
        print_rows(db->arena, columns, NULL, &result.rows);
    else
        (void)puts(result.tag);
    return true;
}

static bool
counts_changes(const char *tag)
{
    static const char *const verbs[] = {"INSERT", "UPDATE", "DELETE", "MERGE"};
    for (size_t i = 0; i < sizeof verbs / sizeof *verbs; i++)
        if (strncmp(tag, verbs[i], strlen(verbs[i])) == 0)
            return true;
    return false;
}

static bool
run_ordinary(Db *db, const char *text)
{
    LibpqReply reply;
    if (!libpq_ask(db, text, &reply))
        return false;
    if (reply.columns)
        print_rows(db->arena, reply.columns, reply.numeric, &reply.rows);
    if (reply.tag && (!reply.columns || counts_changes(reply.tag)))
        (void)puts(reply.tag);
    return true;
}

static bool
read_rules(Db *db, const char *text, TextRules *rules)
{
    const char *conforming = "on";
    if (strchr(text, '\\') && !db_value(db, "SHOW standard_conforming_strings", &conforming))
        return false;
    *rules = (TextRules){.encoding = pg_char_to_encoding("UTF8"),
                         .backslash_escapes = strcmp(conforming, "off") == 0};
    return true;
}

bool
sql_run(Invocation *invocation)
{
    const char *text = invocation->settings->statement;
    TextRules rules;
    if (!read_rules(invocation->db, text, &rules))
        return false;
    Splitter splitter = splitter_start(text, strlen(text), rules);
    bool succeeded = true;
    for (Piece piece; succeeded && splitter_next(&splitter, &piece);) {
        const char *statement = arena_strndup(invocation->arena, text + piece.offset, piece.length);
        StatementKind kind = statement_classify(statement, piece.length);
        succeeded = kind == STATEMENT_NONE ? run_ordinary(invocation->db, statement)
                                           : run_own(invocation, kind, statement);
        if (!succeeded && invocation->error->position)
            invocation->error->position += splitter_characters(text, piece.offset, rules);
        (void)fflush(stdout);
    }
    splitter_end(&splitter);
    return succeeded;
}
