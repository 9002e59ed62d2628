/* Prometheus's text format. */
#include "proxy/metrics/exposition.h"

#include <string.h>

const char *
exposition_heading(Arena *arena, const Family *family)
{
    const char *suffix = strrchr(family->name, '_');
    return arena_printf(arena, "# HELP freshet_%s %s\n# TYPE freshet_%s %s\n", family->name,
                        family->help, family->name,
                        suffix && strcmp(suffix, "_total") == 0 ? "counter" : "gauge");
}

static const char *
escape(Arena *arena, const char *value)
{
    char *escaped = arena_alloc(arena, 2 * strlen(value) + 1);
    for (char *end = escaped; *value; value++) {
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
