/* Links stream tables to their parents, and passes properties up and down those links. */
#include "dvm/refresh/pipeline.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static int
compare_oids(const void *oid, const void *entry)
{
    return text_compare_numbers(oid, (*(Entry *const *)entry)->definition.oid);
}

Entry *
pipeline_find(const TableList *list, const char *oid)
{
    const List *tables = &list->tables;
    Entry **found = tables->count ? bsearch(oid, tables->items, (size_t)tables->count,
                                            sizeof(void *), compare_oids)
                                  : NULL;
    return found ? *found : NULL;
}

Entry *
pipeline_find_schema(const TableList *list, const Definition *definition)
{
    for (int i = 0; i < list->schemas.count; i++) {
        Entry *schema = list->schemas.items[i];
        if (strcmp(schema->definition.owner, definition->owner) == 0 &&
            strcmp(schema->definition.owner_schema, definition->owner_schema) == 0)
            return schema;
    }
    return NULL;
}

static void
take_slot(TableList *list, Entry *entry, int slot)
{
    entry->slot = slot;
    entry->next_in_slot = list->slots[slot];
    list->slots[slot] = entry;
}

/* A new table gets a free slot. With none left it shares one, in turn. */
static void
assign_slots(TableList *list, const TableList *old)
{
    List unknown = {0};
    for (int i = 0; i < list->tables.count; i++) {
        Entry *entry = list->tables.items[i];
        const Entry *known = pipeline_find(old, entry->definition.oid);
        if (known)
            take_slot(list, entry, known->slot);
        else
            list_add(list->arena, &unknown, entry);
    }
    for (int i = 0, free = 0; i < unknown.count; i++) {
        while (free < TABLE_SLOTS && list->slots[free])
            free++;
        take_slot(list, unknown.items[i],
                  free < TABLE_SLOTS ? free
                                     : (list->tables.count - unknown.count + i) % TABLE_SLOTS);
    }
}

static bool
share_owner(const Entry *one, const Entry *other)
{
    return strcmp(one->definition.owner, other->definition.owner) == 0;
}

static void
link_sources(TableList *list, Entry *entry)
{
    entry->schema = pipeline_find_schema(list, &entry->definition);
    entry->follows = entry->immediate || strcmp(entry->definition.schedule, "continuous") == 0;
    entry->awaited = entry->follows && entry->incremental && !entry->polled;
    entry->derived = !entry->uses_clock && entry->sources.count;
    tables_add(&entry->followers, entry->slot);
    for (int i = 0; i < entry->sources.count; i++) {
        Entry *source = pipeline_find(list, entry->sources.items[i]);
        bool is_parent = source && share_owner(source, entry) && !source->keeps_own_schedule;
        if (source)
            list_add(list->arena, &source->children, entry);
        if (is_parent)
            list_add(list->arena, &entry->parents, source);
        entry->derived &= is_parent && !source->immediate;
    }
}

static void
find_ancestors(Arena *arena, Entry *entry, const Entry *from, List *seen)
{
    for (int i = 0; i < from->parents.count; i++) {
        Entry *parent = from->parents.items[i];
        if (list_index(seen, parent) >= 0)
            continue;
        list_add(arena, seen, parent);
        find_ancestors(arena, entry, parent, seen);
        tables_add(&parent->followers, entry->slot);
        if (!parent->immediate)
            list_add(arena, &entry->ancestors, parent);
        entry->awaited &= entry->immediate || !parent->polled;
    }
}

/* Writers maintain an immediate table whatever becomes of what it reads. */
static void
freeze(Entry *entry)
{
    entry->frozen = true;
    for (int i = 0; !entry->immediate && i < entry->children.count; i++) {
        Entry *child = entry->children.items[i];
        if (!child->frozen && !child->immediate && share_owner(child, entry))
            freeze(child);
    }
}

/* A table that follows commits makes its ancestors do so, whatever their own schedules. */
static void
make_ancestors_follow(const Entry *entry)
{
    if (!entry->follows || entry->frozen || entry->immediate)
        return;
    for (int i = 0; i < entry->ancestors.count; i++)
        ((Entry *)entry->ancestors.items[i])->follows = true;
}

/* An immediate table has no ancestor refreshed, and is as fresh as those that keep up anyway. */
static void
keep_awaited_ancestors(Arena *arena, Entry *entry)
{
    List all = entry->ancestors;
    entry->ancestors = (List){0};
    for (int i = 0; i < all.count; i++) {
        const Entry *ancestor = all.items[i];
        if (ancestor->awaited && !ancestor->frozen)
            list_add(arena, &entry->ancestors, ancestor);
    }
}

static void
add_supplier(Arena *arena, Entry *entry, Entry *supplier)
{
    if (list_index(&entry->suppliers, supplier) >= 0)
        return;
    list_add(arena, &entry->suppliers, supplier);
    for (int i = 0; i < entry->children.count; i++) {
        Entry *child = entry->children.items[i];
        if (list_index(&child->parents, entry) >= 0)
            add_supplier(arena, child, supplier);
    }
}

/*
 * A table that is not refreshed with `child` still bounds how fresh that is, if it follows commits.
 * That includes an immediate parent, which a migration may have left behind.
 */
static bool
supplies(const Entry *entry, const Entry *child)
{
    return (entry->immediate || list_index(&child->parents, entry) < 0) && !entry->frozen &&
           (entry->awaited ||
            (entry->follows && !entry->polled && !child->immediate && share_owner(entry, child)));
}

/* A change reaches an immediate table only through parents that keep up by themselves. */
static void
keep_reaching_suppliers(Arena *arena, Entry *entry)
{
    List all = entry->suppliers;
    entry->suppliers = (List){0};
    for (int i = 0; i < all.count; i++) {
        const Entry *supplier = all.items[i];
        bool reaches = list_index(&supplier->children, entry) >= 0;
        for (int j = 0; j < entry->parents.count; j++) {
            const Entry *parent = entry->parents.items[j];
            reaches |= parent->follows && list_index(&parent->suppliers, supplier) >= 0;
        }
        if (reaches)
            list_add(arena, &entry->suppliers, supplier);
    }
}

static void
trace_suppliers(const TableList *list)
{
    const List *tables = &list->tables;
    for (int i = 0; i < tables->count; i++) {
        Entry *entry = tables->items[i];
        for (int j = 0; j < entry->children.count; j++)
            if (supplies(entry, entry->children.items[j]))
                add_supplier(list->arena, entry->children.items[j], entry);
    }
    for (bool grew = true; grew;) {
        grew = false;
        for (int i = 0; i < tables->count; i++) {
            Entry *entry = tables->items[i];
            for (int j = 0; j < entry->children.count; j++) {
                const Entry *child = entry->children.items[j];
                if (list_index(&child->parents, entry) >= 0 ||
                    list_index(&child->suppliers, entry) >= 0)
                    grew |= tables_join(&entry->followers, &child->followers);
            }
        }
    }
}

void
pipeline_link(TableList *list, const TableList *old)
{
    const List *tables = &list->tables;
    assign_slots(list, old);
    for (int i = 0; i < tables->count; i++)
        link_sources(list, tables->items[i]);
    for (int i = 0; i < tables->count; i++) {
        Entry *entry = tables->items[i];
        List seen = {0};
        list_add(list->arena, &seen, entry);
        find_ancestors(list->arena, entry, entry, &seen);
        bool stopped = entry->stopped;
        for (int j = 0; !entry->immediate && j < entry->ancestors.count; j++)
            stopped |= ((Entry *)entry->ancestors.items[j])->stopped;
        if (stopped)
            freeze(entry);
    }
    for (int i = 0; i < tables->count; i++) {
        Entry *entry = tables->items[i];
        make_ancestors_follow(entry);
        if (entry->immediate)
            keep_awaited_ancestors(list->arena, entry);
        list->any_follows |= entry->follows;
    }
    trace_suppliers(list);
    for (int i = 0; i < tables->count; i++)
        if (((Entry *)tables->items[i])->immediate)
            keep_reaching_suppliers(list->arena, tables->items[i]);
}
