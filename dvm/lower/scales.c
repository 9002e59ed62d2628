#include "dvm/lower/scales.h"

#include <string.h>

static const char INTEGERS[] = "int2 int4 int8";

static bool
keeps_scale(const Expr *value)
{
    if (value->kind == EXPR_AGGREGATE)
        return name_among(value->aggregate, "sum min max");
    if (value->kind == EXPR_CALL)
        return name_among(value->routine->schema, "pg_catalog") &&
               name_among(value->routine->name, "+ - *");
    return value->kind == EXPR_CAST;
}

static bool
is_fixed(const Stage *stage, const Expr *value)
{
    if (value->kind == EXPR_COLUMN) {
        const Input *input = stage_input_with(stage, value->column);
        const ColumnType *type = input ? &input_field(input, value->column)->type : NULL;
        return type && !type->equal_may_differ &&
               (name_among(type->base, "numeric") || name_among(type->base, INTEGERS));
    }
    if (!type_is(value->type, "numeric"))
        return type_is(value->type, INTEGERS);
    if (value->kind == EXPR_CONST) {
        const char *text = value->texts.items[0];
        return !text[strspn(text, "0123456789.")];
    }
    bool fixed = keeps_scale(value);
    for (int i = 0; fixed && i < value->arguments.count; i++)
        fixed = is_fixed(stage, value->arguments.items[i]);
    return fixed;
}

void
scales_prove(const Stage *stage)
{
    /* The fields of a recursion have only the values of its starting rows. */
    for (int i = 0; i < stage->fields.count && stage->kind != STAGE_FEEDBACK; i++) {
        Field *field = stage->fields.items[i];
        if (field->value && name_among(field->type.base, "numeric") &&
            is_fixed(stage, field->value))
            field->type.equal_may_differ = false;
    }
}
