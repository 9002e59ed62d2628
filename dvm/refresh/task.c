/* Runs a task's SQL. */
#include "dvm/refresh/task.h"

#include <stdlib.h>
#include <string.h>

#include "base/sql.h"
#include "dvm/commands/compile.h"
#include "dvm/commands/home.h"
#include "dvm/commands/refresh.h"
#include "dvm/refresh/upkeep.h"

typedef struct Jury {
    Freshness *freshness;
    List parts;
    Comparison *comparison; /* of the last part, or NULL */
} Jury;

/*
 * A write that logged no key may have committed just before the snapshot. Applying the logged keys
 * alone would then mix two moments.
 */
static bool
keys_sufficed(const Jury *jury)
{
    for (int i = 0; i < jury->parts.count; i++) {
        Part *part = jury->parts.items[i];
        if (part->trusts_keys &&
            freshness_has_uncaptured(jury->freshness, part->slot, part->compared))
            return false;
    }
    return true;
}

static bool
approve(Db *db, const Group *group)
{
    const Jury *jury = group->context;
    if (jury->comparison && refresh_is_complete(group)) {
        for (int i = 0; i < group->refreshes.count - 1; i++)
            jury->comparison->approximate |=
                strcmp(((Refresh *)group->refreshes.items[i])->action, "none") != 0;
        comparison_begin(db, jury->comparison);
    }
    return keys_sufficed(jury) || error_set(db->error, SQLSTATE_SERIALIZATION_FAILURE,
                                            "a write went unlogged during the refresh");
}

static void
note_sizes(Task *task, const char *sizes)
{
    for (char *end; sizes && (sizes = strpbrk(sizes, "0123456789")); sizes = end) {
        long size = strtol(sizes, &end, 10);
        task->rows = size > task->rows ? size : task->rows;
    }
}

/* Refreshes some of the parts in one transaction. `aligned` is cleared if that left one out. */
static bool
refresh_parts(Db *db, Freshness *freshness, Task *task, List parts, bool apart, bool *aligned)
{
    Group group = {.hurried = task->hurried && task->parts.count == 1};
    bool has_last = list_index(&parts, list_at(&task->parts, task->parts.count - 1)) >= 0;
    Jury jury = {freshness, parts, has_last ? task->comparison : NULL};
    group.context = &jury;
    for (int i = 0; i < parts.count; i++) {
        const Part *part = parts.items[i];
        refresh_add(db->arena, &group, &part->definition,
                    arena_printf(db->arena, "scheduled%s%s%s", apart ? ",apart" : "",
                                 part->trusts_keys ? ",keys_only" : "",
                                 part->periodic ? ",periodic" : ""));
        if (part->trusts_keys || jury.comparison)
            group.before_commit = approve;
    }
    if (!refresh_together(db, &group))
        return false;
    *aligned = !refresh_is_unaligned(&group);
    for (int i = 0; i < parts.count; i++) {
        Part *part = parts.items[i];
        const char *action = ((Refresh *)group.refreshes.items[i])->action;
        bool done = action && strcmp(action, "unaligned") != 0;
        task->misinformed |= ((Refresh *)group.refreshes.items[i])->compiled;
        note_sizes(task, ((Refresh *)group.refreshes.items[i])->sizes);
        part->done |= done;
        part->changed |= done && strcmp(action, "none") != 0;
    }
    return true;
}

/* Where it can, a table lets go of its ancestors first, so that being slow does not delay them. */
static bool
refresh(Db *db, Freshness *freshness, Task *task)
{
    List ancestors = {.items = task->parts.items, .count = task->parts.count - 1};
    List itself = {.items = task->parts.items + ancestors.count, .count = 1};
    bool aligned = true;
    if (task->apart &&
        ((ancestors.count && !refresh_parts(db, freshness, task, ancestors, false, &aligned)) ||
         (aligned && !refresh_parts(db, freshness, task, itself, true, &aligned))))
        return false;
    if ((!task->apart || !aligned) &&
        !refresh_parts(db, freshness, task, task->parts, false, &aligned))
        return false;
    task->misinformed |= !aligned;
    return aligned ||
           error_set(db->error, SQLSTATE_SERIALIZATION_FAILURE, "its parents have changed");
}

bool
task_run(Db *db, const SchedulerSettings *settings, Freshness *freshness, Task *task)
{
    if (task->comparison && !task->parts.count)
        return comparison_run(db, task->comparison);
    return task->tidies ? upkeep_run(db, settings, task) : refresh(db, freshness, task);
}

bool
task_is_outdated(Db *db, Task *task)
{
    const Definition *known = &task->definition;
    Definition now = *known;
    Error cause = *db->error;
    task->misinformed = task->tidies
                            ? home_may_be_gone(&cause)
                            : !catalog_reread(db, &now) || strcmp(now.home, known->home) != 0 ||
                                  strcmp(now.stem, known->stem) != 0;
    /* The names by which it locks its tables are as old as the agenda. */
    for (int i = 0; !task->misinformed && i < task->parts.count; i++) {
        known = &((Part *)task->parts.items[i])->definition;
        now = *known;
        task->misinformed = !catalog_reread(db, &now) || strcmp(now.name, known->name) != 0;
    }
    *db->error = cause;
    return task->misinformed;
}
