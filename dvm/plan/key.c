/* Guesses which columns tell the result's rows apart. A wrong guess costs only time. */
#include "dvm/plan/planning.h"

static bool find_key(Arena *arena, Stage *stage, List *key);

/* The stage's columns that are plain copies of those in `key`, which its input shows. */
static bool
rename_key(const Stage *stage, List *key)
{
    for (int i = 0; i < key->count; i++) {
        const Column *wanted = key->items[i];
        key->items[i] = NULL;
        for (int j = 0; j < stage->columns.count; j++) {
            const Column *copied = fragment_column(((Column *)stage->columns.items[j])->value);
            if (copied && copied->origin == wanted->origin)
                key->items[i] = stage->columns.items[j];
        }
        if (!key->items[i])
            return false;
    }
    return true;
}

static bool
is_matched(const Stage *join, int side, const List *key)
{
    int matched = 0;
    for (int i = 0; i < key->count; i++) {
        bool found = false;
        for (int j = 0; j < join->pairs.count; j++) {
            const Column *column = fragment_column(((Pair *)join->pairs.items[j])->sides[side]);
            found |= column && column->origin == ((Column *)key->items[i])->origin;
        }
        matched += found;
    }
    return matched == key->count;
}

static bool
join_key(Arena *arena, const Stage *join, List *key)
{
    List keys[2] = {0};
    bool known[2];
    for (int side = 0; side < 2; side++)
        known[side] = find_key(arena, join->inputs.items[side], &keys[side]);
    if (join->match >= MATCH_SEMI || (join->match != MATCH_FULL && known[1] &&
                                      (join->null_safe || is_matched(join, 1, &keys[1])))) {
        *key = keys[0];
        return known[0];
    }
    if (join->match != MATCH_INNER || !known[0] || !is_matched(join, 0, &keys[0]))
        *key = keys[0];
    list_extend(arena, key, &keys[1]);
    return known[0] && known[1];
}

static bool
find_key(Arena *arena, Stage *stage, List *key)
{
    if (stage->single)
        return true;
    if (stage->relation) {
        const Relation *relation = stage->relation;
        for (int i = 0; i < relation->key.count; i++)
            list_add(arena, key,
                     stage->columns.items[list_find(&relation->columns, relation->key.items[i])]);
        return key->count > 0;
    }
    if (stage->kind == STAGE_AGGREGATE || (stage->kind == STAGE_BY_KEY && stage->ranking &&
                                           stage->ranking->limit == 1 && stage->keys.count)) {
        list_extend(arena, key, &stage->keys);
        return true;
    }
    if (stage->kind == STAGE_JOIN)
        return join_key(arena, stage, key);
    if (!stage->input || stage->multiplies || stage->lateral || stage->kind == STAGE_UNION ||
        stage->kind == STAGE_FIXPOINT)
        return false;
    return find_key(arena, stage->input, key) && (stage->label || rename_key(stage, key));
}

/* The outputs that form a key, or none. */
List
key_among(Arena *arena, Stage *root, const List *outputs)
{
    List key = {0};
    List found = {0};
    if (!find_key(arena, root, &key))
        return found;
    for (int i = 0; i < key.count; i++) {
        int j = 0;
        while (j < outputs->count &&
               ((Column *)outputs->items[j])->origin != ((Column *)key.items[i])->origin)
            j++;
        if (j == outputs->count)
            return (List){0};
        list_add_once(arena, &found, outputs->items[j]);
    }
    return found;
}
