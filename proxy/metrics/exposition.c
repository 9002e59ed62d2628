/* Prometheus's text format. */
#include "proxy/metrics/exposition.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

const char *
exposition_heading(Arena *arena, const Family *family)
{
    const char *suffix = strrchr(family->name, '_');
    return arena_printf(arena, "# HELP freshet_%s %s\n# TYPE freshet_%s %s\n", family->name,
                        family->help, family->name,
                        suffix && strcmp(suffix, "_total") == 0 ? "counter" : "gauge");
}

static bool
is_utf8(const char *text)
{
    json_t *checked = json_string(text);
    bool valid = checked;
    json_decref(checked);
    return valid;
}

/*
 * Prometheus refuses a whole page for one label that is not UTF-8, so such bytes are spelled out.
 */
static const char *
escape(Arena *arena, const char *value)
{
    enum {
        WIDEST = sizeof "%FF" - 1
    };
    bool valid = is_utf8(value);
    char *escaped = arena_alloc(arena, WIDEST * strlen(value) + 1);
    for (char *end = escaped; *value; value++) {
        if (!valid && *value & 0x80) {
            end += snprintf(end, WIDEST + 1, "%%%02X", (unsigned char)*value);
            continue;
        }
        if (strchr("\\\"\n", *value))
            *end++ = '\\';
        *end++ = (char)(*value == '\n' ? 'n' : *value);
    }
    return escaped;
}

const char *
exposition_sample(Arena *arena, const Family *family, const char *const *labels, const char *value)
{
    List pairs = {0};
    for (int i = 0; i < MOST_LABELS && family->labels[i]; i++)
        list_add(arena, &pairs,
                 arena_printf(arena, "%s=\"%s\"", family->labels[i], escape(arena, labels[i])));
    return arena_printf(arena, "freshet_%s%s%s%s %s\n", family->name, pairs.count ? "{" : "",
                        list_join(arena, &pairs, ","), pairs.count ? "}" : "", value);
}
