/* What is known of a read that may have to wait, and how it is told that a table is stale. */
#include "proxy/statements/await_state.h"

#include "protocol/message.h"

const MappedTable *
await_table_among(const Await *await, const Tables *tables, const Tables *others)
{
    const DependencyMap *map = await->writes->map;
    for (int i = 0; map && i < map->tables.count; i++) {
        const MappedTable *table = map->tables.items[i];
        if (tables_has(others, table->slot) && tables_has(tables, table->slot))
            return table;
    }
    return NULL;
}

bool
await_is_strong(const Await *await)
{
    return await->writes->policy.consistency == CONSISTENCY_STRONG;
}

const char *
await_shown_name(const Await *await, const MappedTable *table)
{
    char *name = arena_strdup(await->error->arena, table->name);
    TextRules rules = await->session->text_rules;
    for (char *c = name; *c && rules.encoding != rules.server_encoding; c++)
        if (*c & 0x80)
            *c = '?';
    return name;
}

bool
await_report_stale(Await *await, const MappedTable *table, const char *sqlstate, const char *cause,
                   const char *hint)
{
    const char *complaint = await_is_strong(await) ? "could not be brought up to date"
                            : tables_has(&await->writes->dirty, table->slot)
                                ? "may lack this session's writes"
                                : "may lack this application's writes";
    Error *error = await->error;
    error_set(error, await_is_strong(await) ? sqlstate : SQLSTATE_WARNING, "stream table \"%s\" %s",
              await_shown_name(await, table), complaint);
    error_detail(error, "%s", cause);
    error_hint(error, "%s", hint);
    if (await_is_strong(await))
        return false;
    Buffer warning = {0};
    message_put_notice(&warning, "WARNING", error);
    exchange_reply(await->exchange, &warning);
    return true;
}
