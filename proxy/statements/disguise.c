/* Hides the ASCII bytes inside characters from commands. */
#include "proxy/statements/disguise.h"

#include <libpq-fe.h>
#include <string.h>

enum {
    ESCAPE = 0xff, /* valid in none of these encodings; the hidden byte follows, with HIGH set */
    HIGH = 0x80,
};

typedef struct DisguisedDb {
    Db db;
    Db *inner;
    int encoding;
} DisguisedDb;

typedef const char *Change(const DisguisedDb *disguised, const char *text);

static const char *
hide(const DisguisedDb *disguised, const char *text)
{
    if (!text)
        return NULL;
    unsigned char *hidden = arena_alloc(disguised->db.arena, 2 * strlen(text) + 1);
    unsigned char *end = hidden;
    while (*text) {
        int length = PQmblenBounded(text, disguised->encoding);
        for (int i = 0; i < length; i++) {
            unsigned char byte = (unsigned char)*text++;
            bool escaped = byte == ESCAPE || (i > 0 && byte < ESCAPE - HIGH);
            if (escaped)
                *end++ = ESCAPE;
            *end++ = escaped ? byte | HIGH : byte;
        }
    }
    return (const char *)hidden;
}

static const char *
reveal(const DisguisedDb *disguised, const char *text)
{
    if (!text)
        return NULL;
    unsigned char *revealed = arena_alloc(disguised->db.arena, strlen(text) + 1);
    unsigned char *end = revealed;
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        bool escaped = *c == ESCAPE && c[1] > HIGH;
        c += escaped;
        *end++ = escaped && *c != ESCAPE ? *c - HIGH : *c;
    }
    return (const char *)revealed;
}

static void
change_rows(const DisguisedDb *disguised, Change *change, DbRows *rows)
{
    for (int i = 0; rows && i < rows->count * rows->width; i++)
        rows->cells[i] = change(disguised, rows->cells[i]);
}

static void
change_error(const DisguisedDb *disguised, Change *change, Error *error)
{
    error->message = change(disguised, error->message);
    error->detail = change(disguised, error->detail);
    error->hint = change(disguised, error->hint);
}

static bool
run(Db *db, const char *const *statements, int count, DbRows *rows)
{
    const DisguisedDb *disguised = (DisguisedDb *)db;
    const char **revealed = arena_alloc(db->arena, sizeof *revealed * (size_t)count);
    for (int i = 0; i < count; i++)
        revealed[i] = reveal(disguised, statements[i]);
    const char *earlier = db->error->message;
    disguised->inner->activity = db->activity;
    disguised->inner->arena = db->arena;
    bool succeeded = disguised->inner->run(disguised->inner, revealed, count, rows);
    if (succeeded)
        change_rows(disguised, hide, rows);
    else if (db->error->message != earlier)
        change_error(disguised, hide, db->error);
    return succeeded;
}

bool
disguise_run(const CommandSettings *settings, Db *db, TextRules rules, const char *text,
             CommandResult *result)
{
    if (!splitter_needs_masking(rules))
        return command_run(settings, db, text, result);
    DisguisedDb disguised = {.db = *db, .inner = db, .encoding = rules.encoding};
    disguised.db.run = run;
    bool succeeded = command_run(settings, &disguised.db, hide(&disguised, text), result);
    if (succeeded)
        change_rows(&disguised, reveal, &result->rows);
    else
        change_error(&disguised, reveal, db->error);
    return succeeded;
}
