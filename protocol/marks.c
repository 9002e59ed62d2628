/* The names that may stand for a stream table statement. */
#include "protocol/marks.h"

#include <stdlib.h>
#include <string.h>

#include "base/arena.h"

Mark *
marks_find(const Marks *marks, ObjectType object, const char *name)
{
    Mark *mark = marks->first;
    while (mark && (mark->object != object || strncmp(mark->name, name, MARK_NAME_LONGEST) != 0))
        mark = mark->next;
    return mark;
}

bool
marks_has(const Marks *marks, ObjectType object, const char *name)
{
    return marks->overflowed || marks_find(marks, object, name);
}

Mark *
marks_keep(Marks *marks, ObjectType object, const char *name, uint64_t request)
{
    Mark *mark = marks_find(marks, object, name);
    if (!mark) {
        mark = memory_checked(calloc(1, sizeof *mark));
        mark->object = object;
        memcpy(mark->name, name, strnlen(name, MARK_NAME_LONGEST));
        mark->next = marks->first;
        marks->first = mark;
        marks->count++;
    }
    mark->set_by = request;
    mark->cleared_by = 0;
    buffer_free(&mark->answer);
    return mark;
}

void
marks_set(Marks *marks, ObjectType object, const char *name, uint64_t request)
{
    if (marks->count < MARKS_LIMIT || marks_find(marks, object, name))
        marks_keep(marks, object, name, request);
    else
        marks->overflowed = true;
}

void
marks_clear_after(Marks *marks, ObjectType object, const char *name, uint64_t request)
{
    Mark *mark = marks_find(marks, object, name);
    if (mark)
        mark->cleared_by = request;
}

static void
remove_mark(Marks *marks, Mark **link)
{
    Mark *mark = *link;
    *link = mark->next;
    marks->count--;
    buffer_free(&mark->answer);
    free(mark);
}

void
marks_confirm(Marks *marks, uint64_t request)
{
    for (Mark **link = &marks->first; *link;) {
        if ((*link)->cleared_by == request)
            remove_mark(marks, link);
        else
            link = &(*link)->next;
    }
}

void
marks_end_transaction(Marks *marks, uint64_t request)
{
    for (Mark **link = &marks->first; *link;) {
        if ((*link)->object == OBJECT_PORTAL && (*link)->set_by < request)
            remove_mark(marks, link);
        else
            link = &(*link)->next;
    }
}

void
marks_free(Marks *marks)
{
    while (marks->first)
        remove_mark(marks, &marks->first);
}
