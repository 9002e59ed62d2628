/* Refreshes a round's tables in one transaction, or its subject apart from the others. */
#include "dvm/refresh/round_refresh.h"

#include <stdlib.h>
#include <string.h>

#include "dvm/commands/refresh.h"

enum {
    TRIES_APART = 4
};

/* What is checked just before a commit. */
typedef struct CommitCheck {
    Freshness *freshness;
    List tables;
    Comparison *comparison; /* of the last, or NULL */
} CommitCheck;

/*
 * A write that logged no key may have committed just before the snapshot. Applying the logged keys
 * alone would then mix two moments.
 */
static bool
keys_sufficed(const CommitCheck *check)
{
    for (int i = 0; i < check->tables.count; i++) {
        const RoundTable *table = check->tables.items[i];
        if (table->trusts_keys &&
            freshness_has_uncaptured(check->freshness, table->slot, table->compared))
            return false;
    }
    return true;
}

static bool
check_commit(Db *db, const Group *group)
{
    const CommitCheck *check = group->context;
    if (check->comparison && refresh_is_complete(group)) {
        for (int i = 0; i < group->refreshes.count - 1; i++)
            check->comparison->approximate |=
                strcmp(((Refresh *)group->refreshes.items[i])->action, "none") != 0;
        comparison_begin(db, check->comparison);
    }
    return keys_sufficed(check) || error_set(db->error, SQLSTATE_SERIALIZATION_FAILURE,
                                             "a write went unlogged during the refresh");
}

static long
largest_size(const char *sizes)
{
    long largest = 0;
    for (char *end; sizes && (sizes = strpbrk(sizes, "0123456789")); sizes = end) {
        long size = strtol(sizes, &end, 10);
        largest = size > largest ? size : largest;
    }
    return largest;
}

/* Refreshes some of the tables in one transaction. `aligned` is cleared if that left one out. */
static bool
refresh_some(Db *db, RoundRun *run, List tables, bool apart, bool *aligned)
{
    Round *round = &run->round;
    Group group = {.nowait = round->nowait,
                   .is_joint = round->is_joint,
                   .options = REFRESH_SCHEDULED | REFRESH_OPTIMIZE | (apart ? REFRESH_APART : 0)};
    bool has_subject = list_index(&tables, list_at(&round->tables, round->tables.count - 1)) >= 0;
    CommitCheck check = {run->freshness, tables, has_subject ? run->comparison : NULL};
    group.context = &check;
    for (int i = 0; i < tables.count; i++) {
        const RoundTable *table = tables.items[i];
        refresh_add(db->arena, &group, &table->definition,
                    (table->trusts_keys ? REFRESH_KEYS_ONLY : 0) |
                        (table->compare_due ? REFRESH_PERIODIC : 0));
        if (table->trusts_keys || check.comparison)
            group.before_commit = check_commit;
    }
    bool refreshed = refresh_together(db, &group);
    *aligned = !refresh_is_unaligned(&group);
    for (int i = 0; i < tables.count; i++) {
        RoundTable *table = tables.items[i];
        const Refresh *refresh = group.refreshes.items[i];
        bool done = refreshed && refresh->action && strcmp(refresh->action, "unaligned") != 0;
        run->list_is_outdated |= refreshed && refresh->compiled;
        long rows = largest_size(refresh->sizes);
        round->rows = round->is_joint      ? round->rows + rows
                      : rows > round->rows ? rows
                                           : round->rows;
        table->was_fast = done && refresh->was_fast;
        table->done |= done;
        table->changed |= done && strcmp(refresh->action, "none") != 0;
    }
    return refreshed;
}

/* Apart from its ancestors, a slow table does not delay them. But one of them may move on first. */
bool
round_refresh(Db *db, RoundRun *run)
{
    const Round *round = &run->round;
    List ancestors = {.items = round->tables.items, .count = round->tables.count - 1};
    List subject = {.items = round->tables.items + ancestors.count, .count = 1};
    bool aligned = false;
    for (int try = 0; round->apart && !aligned && try < (ancestors.count ? TRIES_APART : 1);
         try++) {
        aligned = true;
        if ((ancestors.count && !refresh_some(db, run, ancestors, false, &aligned)) ||
            (aligned && !refresh_some(db, run, subject, true, &aligned)))
            return false;
    }
    if (!aligned && (ancestors.count || !round->apart) &&
        !refresh_some(db, run, round->tables, false, &aligned))
        return false;
    run->list_is_outdated |= !aligned && !round->optimistic;
    return aligned ||
           error_set(db->error, SQLSTATE_SERIALIZATION_FAILURE, "its parents have changed");
}
