/* Escapes the ASCII bytes inside characters, for commands. */
#include "proxy/statements/encoding_escape.h"

#include <libpq-fe.h>
#include <string.h>

enum {
    ESCAPE = 0xff, /* valid in none of these encodings; the escaped byte follows, with HIGH set */
    HIGH = 0x80,
};

typedef struct EscapingDb {
    Db db;
    Db *inner;
    int encoding;
} EscapingDb;

typedef const char *Change(const EscapingDb *escaping, const char *text);

static const char *
escape(const EscapingDb *escaping, const char *text)
{
    if (!text)
        return NULL;
    unsigned char *result = arena_alloc(escaping->db.arena, 2 * strlen(text) + 1);
    unsigned char *end = result;
    while (*text) {
        int length = PQmblenBounded(text, escaping->encoding);
        for (int i = 0; i < length; i++) {
            unsigned char byte = (unsigned char)*text++;
            bool escaped = byte == ESCAPE || (i > 0 && byte < ESCAPE - HIGH);
            if (escaped)
                *end++ = ESCAPE;
            *end++ = escaped ? byte | HIGH : byte;
        }
    }
    return (const char *)result;
}

static const char *
unescape(const EscapingDb *escaping, const char *text)
{
    if (!text)
        return NULL;
    unsigned char *plain = arena_alloc(escaping->db.arena, strlen(text) + 1);
    unsigned char *end = plain;
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        bool escaped = *c == ESCAPE && c[1] > HIGH;
        c += escaped;
        *end++ = escaped && *c != ESCAPE ? *c - HIGH : *c;
    }
    return (const char *)plain;
}

static void
change_rows(const EscapingDb *escaping, Change *change, DbRows *rows)
{
    for (int i = 0; rows && i < rows->count * rows->width; i++)
        rows->cells[i] = change(escaping, rows->cells[i]);
}

static void
change_error(const EscapingDb *escaping, Change *change, Error *error)
{
    error->message = change(escaping, error->message);
    error->detail = change(escaping, error->detail);
    error->hint = change(escaping, error->hint);
}

static bool
run(Db *db, const DbRequest *requests, int count)
{
    const EscapingDb *escaping = (EscapingDb *)db;
    DbRequest *plain = arena_alloc(db->arena, sizeof *plain * (size_t)count);
    for (int i = 0; i < count; i++)
        plain[i] = (DbRequest){unescape(escaping, requests[i].sql), requests[i].rows};
    const char *earlier = db->error->message;
    escaping->inner->activity = db->activity;
    escaping->inner->arena = db->arena;
    bool succeeded = escaping->inner->run(escaping->inner, plain, count);
    for (int i = 0; succeeded && i < count; i++)
        change_rows(escaping, escape, requests[i].rows);
    if (!succeeded && db->error->message != earlier)
        change_error(escaping, escape, db->error);
    return succeeded;
}

bool
encoding_escape_run(const CommandSettings *settings, Db *db, TextRules rules, const char *text,
                    CommandResult *result)
{
    if (!splitter_needs_masking(rules))
        return command_run(settings, db, text, result);
    EscapingDb escaping = {.db = *db, .inner = db, .encoding = rules.encoding};
    escaping.db.run = run;
    bool succeeded = command_run(settings, &escaping.db, escape(&escaping, text), result);
    if (succeeded)
        change_rows(&escaping, unescape, &result->rows);
    else
        change_error(&escaping, unescape, db->error);
    return succeeded;
}
