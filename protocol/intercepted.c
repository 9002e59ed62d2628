/* The names that may stand for a stream table statement. */
#include "protocol/intercepted.h"

#include <stdlib.h>
#include <string.h>

#include "base/arena.h"

InterceptedName *
intercepted_find(const InterceptedNames *names, ObjectType object, const char *name)
{
    InterceptedName *entry = names->first;
    while (entry &&
           (entry->object != object || strncmp(entry->name, name, INTERCEPTED_NAME_LONGEST) != 0))
        entry = entry->next;
    return entry;
}

bool
intercepted_has(const InterceptedNames *names, ObjectType object, const char *name)
{
    return names->overflowed || intercepted_find(names, object, name);
}

InterceptedName *
intercepted_keep(InterceptedNames *names, ObjectType object, const char *name, uint64_t request)
{
    InterceptedName *entry = intercepted_find(names, object, name);
    if (!entry) {
        entry = memory_checked(calloc(1, sizeof *entry));
        entry->object = object;
        memcpy(entry->name, name, strnlen(name, INTERCEPTED_NAME_LONGEST));
        entry->next = names->first;
        names->first = entry;
        names->count++;
    }
    entry->set_by = request;
    entry->cleared_by = 0;
    buffer_free(&entry->answer);
    return entry;
}

void
intercepted_set(InterceptedNames *names, ObjectType object, const char *name, uint64_t request)
{
    if (names->count < INTERCEPTED_LIMIT || intercepted_find(names, object, name))
        intercepted_keep(names, object, name, request);
    else
        names->overflowed = true;
}

void
intercepted_clear_after(InterceptedNames *names, ObjectType object, const char *name,
                        uint64_t request)
{
    InterceptedName *entry = intercepted_find(names, object, name);
    if (entry)
        entry->cleared_by = request;
}

static void
remove_entry(InterceptedNames *names, InterceptedName **link)
{
    InterceptedName *entry = *link;
    *link = entry->next;
    names->count--;
    buffer_free(&entry->answer);
    free(entry);
}

void
intercepted_confirm(InterceptedNames *names, uint64_t request)
{
    for (InterceptedName **link = &names->first; *link;) {
        if ((*link)->cleared_by == request)
            remove_entry(names, link);
        else
            link = &(*link)->next;
    }
}

void
intercepted_end_transaction(InterceptedNames *names, uint64_t request)
{
    for (InterceptedName **link = &names->first; *link;) {
        if ((*link)->object == OBJECT_PORTAL && (*link)->set_by < request)
            remove_entry(names, link);
        else
            link = &(*link)->next;
    }
}

void
intercepted_free(InterceptedNames *names)
{
    while (names->first)
        remove_entry(names, &names->first);
}
