#include "dvm/ir/keys.h"
#include "dvm/ir/predicate.h"
#include "dvm/lower/lowering.h"

static Input *lower(Lowering *lowering, const Rel *rel);

static Field *
source_field(Arena *arena, Stage *source, const Attribute *attribute)
{
    for (int i = 0; i < source->fields.count; i++)
        if (((Field *)source->fields.items[i])->attribute == attribute)
            return source->fields.items[i];
    Field *field = build_field(arena, source, NULL);
    field->attribute = attribute;
    return field;
}

/* All scans of a table share one stage. */
static Stage *
find_source(Lowering *lowering, const Rel *scan)
{
    const Relation *relation = scan->scan.relation;
    const List *stages = &lowering->plan->stages;
    for (int i = 0; i < stages->count; i++) {
        Stage *stage = stages->items[i];
        if (stage_is_source(stage) && stage->source.relation == relation &&
            stage->source.only == scan->scan.only)
            return stage;
    }
    Stage *source = build_stage(lowering, rel_is_stored(scan) ? STAGE_SOURCE_COPY : STAGE_SOURCE,
                                relation->name, scan, &(List){0});
    source->source.relation = relation;
    source->source.only = scan->scan.only;
    for (int i = 0; relation->capture == CAPTURE_PROXY && i < relation->key.count; i++)
        list_add(lowering->arena, &source->keys,
                 source_field(lowering->arena, source, relation->key.items[i]));
    return source;
}

static Input *
lower_scan(Lowering *lowering, const Rel *scan)
{
    Arena *arena = lowering->arena;
    Input *output = arena_make(arena, Input);
    *output = (Input){.stage = find_source(lowering, scan), .columns = scan->columns};
    for (int i = 0; i < scan->columns.count; i++)
        list_add(arena, &output->fields,
                 source_field(arena, output->stage, ((Column *)scan->columns.items[i])->attribute));
    return output;
}

/* The same stage, under the names that a node of plain assignments gives its fields. */
static Input *
renamed(Arena *arena, const Input *input, const Rel *rel)
{
    Input *output = arena_make(arena, Input);
    *output = (Input){.stage = input->stage, .columns = rel->columns};
    for (int i = 0; i < rel->columns.count; i++) {
        const Expr *value = assignment_find(&rel->assignments, rel->columns.items[i]);
        list_add(arena, &output->fields,
                 input_field(input, value ? value->column : rel->columns.items[i]));
    }
    return output;
}

static Input *
lower_alias(Lowering *lowering, const Rel *alias)
{
    Arena *arena = lowering->arena;
    const Rel *shared = rel_input(alias, 0);
    if (!list_has(&lowering->shared, shared)) {
        Input *output = lower(lowering, shared);
        list_add(arena, &lowering->shared, shared);
        list_add(arena, &lowering->lowered, output);
    }
    return renamed(arena, list_at(&lowering->lowered, list_index(&lowering->shared, shared)),
                   alias);
}

static bool
only_renames(const Rel *project)
{
    for (int i = 0; i < project->assignments.count; i++)
        if (!((Assignment *)project->assignments.items[i])->value->column)
            return false;
    return true;
}

/* A filter, and what is then computed from each row, are one stage. */
static Input *
lower_linear(Lowering *lowering, const Rel *rel)
{
    Arena *arena = lowering->arena;
    const Rel *filter = rel->kind == REL_FILTER ? rel : rel_input(rel, 0);
    if (filter->kind != REL_FILTER)
        filter = NULL;
    List inputs = list_of(arena, lower(lowering, rel_input(filter ? filter : rel, 0)));
    if (!filter && rel->kind == REL_PROJECT && only_renames(rel))
        return renamed(arena, inputs.items[0], rel);
    Stage *stage =
        build_stage(lowering, STAGE_LINEAR, filter ? "filter" : "projection", rel, &inputs);
    if (filter) {
        stage->conditions = filter->conditions;
        stage->detail = build_detail(arena, "where", &filter->conditions, " AND ");
    }
    if (rel->kind == REL_REPEAT) {
        stage->linear.copies = rel->copies;
        stage->linear.multiplies = true;
    }
    return build_outputs(arena, stage, &rel->columns, &rel->assignments);
}

static Input *
lower_store(Lowering *lowering, const Rel *rel)
{
    const Rel *input = rel_input(rel, 0);
    bool computes = input->kind == REL_PROJECT;
    List inputs = list_of(lowering->arena, lower(lowering, computes ? rel_input(input, 0) : input));
    Stage *stage = build_stage(lowering, STAGE_COPY, rel->label, rel, &inputs);
    return build_outputs(lowering->arena, stage, &rel->columns,
                         computes ? &input->assignments : &(List){0});
}

/* Set functions, or an item of FROM that reads no table. */
static Input *
lower_expansion(Lowering *lowering, const Rel *rel, const List *inputs)
{
    Arena *arena = lowering->arena;
    Stage *stage = build_stage(lowering, STAGE_LINEAR, "rows from each row", rel, inputs);
    stage->linear.multiplies = true;
    List columns = list_clone(arena, &rel->columns);
    if (rel->kind == REL_PROJECT_SET) {
        List results = assigned_columns(arena, &rel->assignments);
        list_merge(arena, &columns, &results);
    } else if (rel->apply.is_left_join) {
        const Expr *on = expr_substitute(arena, expr_connect(arena, EXPR_AND, &rel->conditions),
                                         &rel->assignments);
        stage->linear.lateral =
            expr_format(arena, " LEFT JOIN LATERAL %T ON %E", rel->apply.item, on);
    } else {
        stage->linear.lateral = expr_format(arena, ", LATERAL %T", rel->apply.item);
    }
    return build_outputs(arena, stage, &columns, &rel->assignments);
}

static Input *
lower_union(Lowering *lowering, const Rel *rel, const List *inputs)
{
    Arena *arena = lowering->arena;
    Stage *stage =
        build_stage(lowering, STAGE_UNION, rel->label ? rel->label : "UNION ALL", rel, inputs);
    List assigned = assigned_columns(arena, &rel->assignments);
    Input *output = build_outputs(arena, stage, &assigned, &rel->assignments);
    for (int i = 0; i < assigned.count; i++)
        ((Field *)output->fields.items[i])->arms = *(List *)rel->arms.items[i];
    return output;
}

static Input *
lower_comparison(Lowering *lowering, const Rel *rel, const List *inputs)
{
    Arena *arena = lowering->arena;
    const Assignment *result = rel->assignments.items[0];
    Stage *stage =
        build_stage(lowering, STAGE_DYNAMIC_FILTER, "comparison with a moving value", rel, inputs);
    stage->filter.operand = predicate_side(result->value, 0);
    stage->filter.threshold = predicate_side(result->value, 1)->column;
    stage->filter.comparison = predicate_comparison(result->value);
    stage->filter.ahead = storage_rows_ahead(rel);
    List operand = stage->filter.ahead ? (List){0} : list_of(arena, stage->filter.operand);
    build_lookup(arena, stage, rel_input(rel, 0), 0, &operand);
    List flag = list_of(arena, assignment_new(arena, result->column, NULL));
    return build_outputs(arena, stage, &rel->columns, &flag);
}

/* The stored rows of a recursion, under the names of one of its two nodes. */
static Input *
recursion_rows(Arena *arena, Stage *feedback, const Rel *rel)
{
    Input *rows = arena_make(arena, Input);
    *rows =
        (Input){feedback, 0, assigned_columns(arena, &rel->assignments), feedback->fields, NULL};
    return rows;
}

static Input *
lower_feedback(Lowering *lowering, const Rel *rel)
{
    const List *stages = &lowering->plan->stages;
    for (int i = stages->count - 1;; i--) {
        Stage *stage = list_at(stages, i);
        if (stage->kind == STAGE_FEEDBACK && stage->recursion->recursion.cte == rel->recursion.cte)
            return recursion_rows(lowering->arena, stage, rel);
    }
}

static Input *
lower_fixpoint(Lowering *lowering, const Rel *rel)
{
    Arena *arena = lowering->arena;
    List seeds = list_of(arena, lower(lowering, rel_input(rel, 0)));
    Stage *feedback = build_stage(lowering, STAGE_FEEDBACK, "rows of the recursion", rel, &seeds);
    feedback->recursion = rel;
    feedback->loop = feedback;
    for (int i = 0; i < rel->recursion.seeds.count; i++)
        list_add(arena, &feedback->keys,
                 build_field(arena, feedback, expr_column(arena, rel->recursion.seeds.items[i])));

    List derived = list_of(arena, lower(lowering, rel_input(rel, 1)));
    Stage *step = build_stage(lowering, STAGE_LINEAR, "step", rel, &derived);
    List inputs = list_of(arena, recursion_rows(arena, feedback, rel));
    list_add(arena, &inputs, build_outputs(arena, step, &step->input->columns, &(List){0}));
    Stage *fixpoint = build_stage(lowering, STAGE_FIXPOINT, "recursion", rel, &inputs);
    fixpoint->recursion = rel;
    fixpoint->loop = NULL;
    return build_outputs(arena, fixpoint, &fixpoint->input->columns, &(List){0});
}

/* Those whose inputs are lowered as they stand. */
static Input *
lower_over_inputs(Lowering *lowering, const Rel *rel)
{
    List inputs = {0};
    for (int i = 0; i < rel->inputs.count; i++)
        list_add(lowering->arena, &inputs, lower(lowering, rel_input(rel, i)));
    switch (rel->kind) {
    case REL_JOIN:
        if (inputs.count)
            return joins_lower(lowering, rel, &inputs);
        return build_outputs(lowering->arena,
                             build_stage(lowering, STAGE_LINEAR, "one row", rel, &inputs),
                             &rel->columns, &rel->assignments);
    case REL_UNION:
        return lower_union(lowering, rel, &inputs);
    case REL_COMPARE:
        return lower_comparison(lowering, rel, &inputs);
    case REL_AGGREGATE:
        return keyed_aggregate(lowering, rel, &inputs);
    case REL_WINDOW:
        return windows_lower(lowering, rel, &inputs);
    case REL_TOP_K:
        return keyed_top_k(lowering, rel, &inputs);
    case REL_APPLY:
        return (rel->apply.dependencies.count ? keyed_apply : lower_expansion)(lowering, rel,
                                                                               &inputs);
    case REL_PROJECT_SET:
        return lower_expansion(lowering, rel, &inputs);
    default:
        return keyed_item(lowering, rel, &inputs);
    }
}

static Input *
lower_node(Lowering *lowering, const Rel *rel)
{
    switch (rel->kind) {
    case REL_SCAN:
        return lower_scan(lowering, rel);
    case REL_ALIAS:
        return lower_alias(lowering, rel);
    case REL_FILTER:
    case REL_PROJECT:
    case REL_REPEAT:
        return lower_linear(lowering, rel);
    case REL_STORE:
        return lower_store(lowering, rel);
    case REL_FIXPOINT:
        return lower_fixpoint(lowering, rel);
    case REL_FEEDBACK:
        return lower_feedback(lowering, rel);
    default:
        return lower_over_inputs(lowering, rel);
    }
}

static Input *
lower(Lowering *lowering, const Rel *rel)
{
    Input *output = lower_node(lowering, rel);
    output->rel = rel;
    output->stage->is_one_row = rel->properties.is_one_row;
    return output;
}

static void
choose_key(Arena *arena, Plan *plan, const Result *query)
{
    const Key *key = keys_find(query->rel, &query->columns);
    if (!key)
        return;
    for (int i = 0; i < key->columns.count; i++)
        list_add_once(arena, &plan->key, input_field(&plan->root, key->columns.items[i]));
    plan->key_proofs = list_clone(arena, &key->proofs);
    plan->key_is_unique =
        key->is_proven && key_is_not_null(arena, query->rel, key, &plan->key_proofs);
}

Plan *
lower_query(Arena *arena, const Result *query, bool inexact_text)
{
    Plan *plan = arena_make(arena, Plan);
    Lowering lowering = {arena, plan, inexact_text, .shared = {0}};
    plan->root = *lower(&lowering, storage_choose(arena, query->rel, inexact_text));
    for (int i = 0; i < query->columns.count; i++)
        list_add(arena, &plan->outputs, input_field(&plan->root, query->columns.items[i]));
    choose_key(arena, plan, query);
    upserts_choose(&lowering);
    keyed_choose_probes(&lowering);
    return plan;
}
