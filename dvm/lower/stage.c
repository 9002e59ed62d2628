#include "dvm/lower/stage.h"

#include <string.h>

const Input *
stage_input(const Stage *stage, int index)
{
    return list_at(&stage->inputs, index);
}

Field *
input_field(const Input *input, const Column *column)
{
    int index = list_index(&input->columns, column);
    return index < 0 ? NULL : input->fields.items[index];
}

const Input *
stage_input_with(const Stage *stage, const Column *column)
{
    for (int i = 0; i < stage->inputs.count; i++)
        if (input_field(stage_input(stage, i), column))
            return stage_input(stage, i);
    return NULL;
}

Field *
stage_copy_of(const Stage *stage, const Column *column)
{
    for (int i = 0; i < stage->fields.count; i++) {
        Field *field = stage->fields.items[i];
        if (field->value && field->value->column == column)
            return field;
    }
    return NULL;
}

List
stage_origins(Arena *arena, const Stage *stage, const List *fields)
{
    List origins = {0};
    for (int i = 0; i < fields->count; i++) {
        const Expr *value = ((Field *)fields->items[i])->value;
        const Field *origin = stage->input && value && value->column
                                  ? input_field(stage->input, value->column)
                                  : NULL;
        if (!origin)
            return (List){0};
        list_add(arena, &origins, origin);
    }
    return origins;
}

List
stage_readers(Arena *arena, const List *stages, const Stage *stage)
{
    List readers = {0};
    for (int i = 0; i < stages->count; i++) {
        const Stage *above = stages->items[i];
        for (int j = 0; j < above->inputs.count; j++)
            if (stage_input(above, j)->stage == stage)
                list_add(arena, &readers, above);
    }
    return readers;
}

bool
stage_keeps_state(const Stage *stage)
{
    switch (stage->kind) {
    case STAGE_SOURCE_COPY:
    case STAGE_COPY:
    case STAGE_AGGREGATE:
    case STAGE_BY_KEY:
    case STAGE_TOP_K_BUFFER:
    case STAGE_NUMBERING:
    case STAGE_FEEDBACK:
        return !stage->is_stateless;
    default:
        return false;
    }
}

bool
stage_is_source(const Stage *stage)
{
    return stage->kind == STAGE_SOURCE || stage->kind == STAGE_SOURCE_COPY;
}

bool
stage_is_clock(const Stage *stage)
{
    return stage->kind == STAGE_BY_KEY && stage->keyed.is_clock;
}

bool
stage_looks_ahead(const Stage *stage)
{
    return stage->kind == STAGE_DYNAMIC_FILTER && stage->filter.ahead;
}

bool
call_is_running(const Expr *call)
{
    return call->frame && call->frame->preceding == FRAME_UNBOUNDED;
}

bool
sort_key_descends(const SortKey *key)
{
    return strstr(key->direction, "DESC");
}

bool
sort_key_names_operator(const SortKey *key)
{
    return strstr(key->direction, "USING");
}

/* Only sums of integers and of numeric are the same however they are split. The stage must exist,
 * so that its types are known. */
bool
stage_can_carry(const Stage *stage)
{
    for (int i = 0; i < stage->fields.count; i++) {
        const Field *field = stage->fields.items[i];
        if (call_is_running(field->value) &&
            !(name_among(field->value->frame->function, "min max")
                  ? *field->type.base && !field->type.equal_may_differ
                  : name_among(field->type.base, "int8 numeric")))
            return false;
    }
    return true;
}

bool
field_has_ranges(const Field *field)
{
    return *field->type.base && field->type.equals;
}
