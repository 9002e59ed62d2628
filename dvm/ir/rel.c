#include "dvm/ir/rel.h"

#include "dvm/ir/estimates.h"
#include "dvm/ir/facts.h"
#include "dvm/ir/keys.h"

static List
all_columns(Arena *arena, const Rel *rel)
{
    if (rel->kind == REL_SCAN)
        return rel->columns;
    List columns = rel->kind == REL_AGGREGATE ? list_clone(arena, &rel->keys) : (List){0};
    for (int i = 0; i < rel->inputs.count; i++)
        if (rel_passes_columns(rel, i))
            list_extend(arena, &columns, &rel_input(rel, i)->columns);
    List assigned = assigned_columns(arena, &rel->assignments);
    list_extend(arena, &columns, &assigned);
    return columns;
}

static bool
is_one_row(const Rel *rel)
{
    bool all = true;
    for (int i = 0; i < rel->inputs.count; i++)
        all &= rel_input(rel, i)->properties.is_one_row;
    switch (rel->kind) {
    case REL_JOIN:
        return rel->join.kind == JOIN_MARK
                   ? rel_input(rel, 0)->properties.is_one_row
                   : rel->join.kind == JOIN_INNER && all && !rel->conditions.count;
    case REL_AGGREGATE:
        return !rel->keys.count;
    case REL_OPAQUE:
        return rel->apply.is_one_row;
    case REL_CLOCK:
    case REL_ALIAS:
    case REL_PROJECT:
    case REL_COMPARE:
    case REL_STORE:
        return all;
    default:
        return false;
    }
}

const Rel *
rel_make(Arena *arena, Rel draft)
{
    Rel *rel = arena_make(arena, Rel);
    *rel = draft;
    rel->columns = all_columns(arena, rel);
    Properties *properties = &rel->properties;
    *properties = (Properties){.varies = rel->kind == REL_SCAN || rel->kind == REL_CLOCK ||
                                         rel->kind == REL_FEEDBACK,
                               .is_one_row = is_one_row(rel),
                               .feedback = rel->kind == REL_FEEDBACK ? rel->recursion.cte : NULL};
    for (int i = 0; i < rel->inputs.count; i++) {
        const Properties *input = &rel_input(rel, i)->properties;
        properties->varies |= input->varies;
        if (input->feedback && (rel->kind != REL_FIXPOINT || input->feedback != rel->recursion.cte))
            properties->feedback = input->feedback;
    }
    estimates_derive(arena, rel, properties);
    properties->facts = facts_derive(arena, rel);
    properties->keys = keys_derive(arena, rel);
    return rel;
}

const Rel *
rel_with_inputs(Arena *arena, const Rel *rel, List inputs)
{
    bool same = true;
    for (int i = 0; i < inputs.count; i++)
        same &= inputs.items[i] == rel_input(rel, i);
    Rel draft = *rel;
    draft.inputs = inputs;
    return same ? rel : rel_narrow(arena, rel_make(arena, draft), &rel->columns);
}

const Rel *
rel_with_input(Arena *arena, const Rel *rel, int index, const Rel *input)
{
    List inputs = list_clone(arena, &rel->inputs);
    inputs.items[index] = (void *)input;
    return rel_with_inputs(arena, rel, inputs);
}

const Rel *
rel_with_conditions(Arena *arena, const Rel *rel, List conditions)
{
    if (rel->kind == REL_FILTER && !conditions.count)
        return rel_input(rel, 0);
    Rel draft = *rel;
    draft.conditions = conditions;
    return rel_narrow(arena, rel_make(arena, draft), &rel->columns);
}

const Rel *
rel_narrow(Arena *arena, const Rel *rel, const List *columns)
{
    Rel *narrow = arena_make(arena, Rel);
    *narrow = *rel;
    narrow->columns = (List){0};
    for (int i = 0; i < rel->columns.count; i++)
        if (list_has(columns, rel->columns.items[i]))
            list_add(arena, &narrow->columns, rel->columns.items[i]);
    return narrow;
}

/* A condition that may fail stays above those that may be guarding it. */
const Rel *
rel_filter(Arena *arena, Origin origin, const Rel *input, List conditions)
{
    bool extends = input->kind == REL_FILTER;
    for (int i = 0; i < conditions.count; i++)
        extends &= !((Expr *)conditions.items[i])->may_fail;
    if (!conditions.count)
        return input;
    Rel draft = extends
                    ? *input
                    : (Rel){.kind = REL_FILTER, .origin = origin, .inputs = list_of(arena, input)};
    draft.conditions = list_clone(arena, &draft.conditions);
    for (int i = 0; i < conditions.count; i++)
        if (expr_find(&draft.conditions, conditions.items[i]) < 0)
            list_add(arena, &draft.conditions, conditions.items[i]);
    return rel_make(arena, draft);
}

const Rel *
rel_project(Arena *arena, Origin origin, const Rel *input, List assignments)
{
    bool extends = input->kind == REL_PROJECT;
    for (int i = 0; extends && i < assignments.count; i++)
        extends = expr_is_over(((Assignment *)assignments.items[i])->value,
                               &rel_input(input, 0)->columns);
    if (!assignments.count)
        return input;
    Rel draft = extends
                    ? *input
                    : (Rel){.kind = REL_PROJECT, .origin = origin, .inputs = list_of(arena, input)};
    draft.assignments = list_clone(arena, &draft.assignments);
    list_extend(arena, &draft.assignments, &assignments);
    return rel_make(arena, draft);
}

const Rel *
rel_join(Arena *arena, Origin origin, JoinKind kind, List inputs, List conditions)
{
    if (inputs.count == 1)
        return rel_filter(arena, origin, inputs.items[0], conditions);
    return rel_make(arena, (Rel){.kind = REL_JOIN,
                                 .origin = origin,
                                 .inputs = inputs,
                                 .conditions = conditions,
                                 .join.kind = kind});
}

const Rel *
rel_aggregate(Arena *arena, Origin origin, const char *label, const Rel *input, List keys,
              List calls)
{
    return rel_make(arena, (Rel){.kind = REL_AGGREGATE,
                                 .label = label,
                                 .origin = origin,
                                 .inputs = list_of(arena, input),
                                 .keys = keys,
                                 .assignments = calls});
}

const Rel *
rel_scan(Arena *arena, const Glossary *glossary, const Relation *relation, bool only,
         const char *alias, const List *attributes)
{
    Rel draft = {.kind = REL_SCAN, .origin.block = -1, .scan = {relation, only}};
    for (int i = 0; i < attributes->count; i++) {
        const Attribute *attribute = attributes->items[i];
        Column *column = column_new(arena, arena_printf(arena, "%s.%s", alias, attribute->name),
                                    type_of_attribute(glossary, attribute));
        column->attribute = attribute;
        list_add(arena, &draft.columns, column);
    }
    return rel_make(arena, draft);
}

static const Rel *
make_alias(Arena *arena, const Rel *rel, bool renames)
{
    bool is_alias = rel->kind == REL_ALIAS;
    Rel draft = {.kind = REL_ALIAS,
                 .origin = rel->origin,
                 .inputs = list_of(arena, is_alias ? rel_input(rel, 0) : rel)};
    for (int i = 0; i < rel->columns.count; i++) {
        const Column *column = rel->columns.items[i];
        list_add(arena, &draft.assignments,
                 assignment_new(arena,
                                renames ? column_new(arena, column->name, column->type) : column,
                                is_alias ? assignment_find(&rel->assignments, column)
                                         : expr_column(arena, column)));
    }
    return rel_make(arena, draft);
}

const Rel *
rel_share(Arena *arena, const Rel *rel)
{
    return make_alias(arena, rel, false);
}

const Rel *
rel_alias(Arena *arena, const Rel *rel)
{
    return make_alias(arena, rel, true);
}

List
rel_renaming(Arena *arena, const List *from, const List *to)
{
    List assignments = {0};
    for (int i = 0; i < from->count; i++)
        list_add(arena, &assignments,
                 assignment_new(arena, from->items[i], expr_column(arena, list_at(to, i))));
    return assignments;
}

static const Column *
union_column(Arena *arena, const List *values)
{
    Column *column = NULL;
    for (int i = 0; i < values->count; i++) {
        const Expr *value = values->items[i];
        if (!value)
            continue;
        if (!column)
            column = column_new(arena, value->column ? value->column->name : "value", value->type);
        column->type = type_common(column->type, value->type);
    }
    return column;
}

const Rel *
rel_union(Arena *arena, Origin origin, const char *label, List inputs, const List *arms)
{
    Rel draft = {.kind = REL_UNION, .label = label, .origin = origin, .inputs = inputs};
    for (int i = 0; i < ((List *)list_at(arms, 0))->count; i++) {
        List *values = arena_make(arena, List);
        for (int arm = 0; arm < arms->count; arm++)
            list_add(arena, values, list_at(arms->items[arm], i));
        list_add(arena, &draft.arms, values);
        list_add(arena, &draft.assignments,
                 assignment_new(arena, union_column(arena, values), NULL));
    }
    return rel_make(arena, draft);
}
