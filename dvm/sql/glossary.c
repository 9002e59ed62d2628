#include "dvm/sql/glossary.h"

#include <string.h>

const DataType *
glossary_type(const Glossary *glossary, const char *oid)
{
    for (int i = 0; oid && i < glossary->data_types.count; i++) {
        const DataType *type = glossary->data_types.items[i];
        if (strcmp(type->oid, oid) == 0)
            return type;
    }
    return NULL;
}

const DataType *
glossary_type_named(const Glossary *glossary, const char *name)
{
    for (int i = 0; i < glossary->data_types.count; i++) {
        const DataType *type = glossary->data_types.items[i];
        if (strcmp(type->names[0], name) == 0 || strcmp(type->names[1], name) == 0)
            return type;
    }
    return NULL;
}

static bool
same(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

static bool
takes(const Routine *routine, const CallSite *call)
{
    if (routine->takes_any_count || routine->parameters.count != call->arguments.count)
        return routine->takes_any_count;
    for (int i = 0; i < call->arguments.count; i++) {
        const char *parameter = routine->parameters.items[i];
        const DataType *type = call->arguments.items[i];
        bool exact = type && (same(parameter, type->oid) || same(parameter, type->operand));
        if (!exact && (call->lacks_casts || (type && !same(parameter, "0"))))
            return false;
    }
    return true;
}

/* Leaves in `common` only what also holds of `other`. */
static void
intersect(Routine *common, const Routine *other)
{
    common->is_strict &= other->is_strict;
    common->is_immutable &= other->is_immutable;
    common->is_safe &= other->is_safe;
    common->takes_pattern |= other->takes_pattern;
    if (!same(common->result, other->result))
        common->result = NULL;
    if (common->comparison != other->comparison)
        common->comparison = COMPARE_NONE;
    if (!same(common->family, other->family) || common->comparison == COMPARE_NONE)
        common->family = NULL;
}

static Routine *
find(Arena *arena, const Glossary *glossary, const CallSite *call, bool by_types)
{
    Routine *common = NULL;
    for (int i = 0; i < glossary->routines.count; i++) {
        const Routine *routine = glossary->routines.items[i];
        if (!same(routine->name, call->name) ||
            (call->schema && !same(routine->schema, call->schema)) ||
            (by_types && !takes(routine, call)))
            continue;
        if (!common) {
            common = arena_make(arena, Routine);
            *common = *routine;
        }
        intersect(common, routine);
    }
    return common;
}

const Routine *
glossary_routine(Arena *arena, const Glossary *glossary, CallSite call)
{
    static const Routine unknown = {.schema = "", .name = ""};
    const Routine *routine = find(arena, glossary, &call, true);
    if (!routine && call.lacks_casts)
        routine = find(arena, glossary, &call, false);
    return routine ? routine : &unknown;
}
