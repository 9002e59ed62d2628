#include "dvm/ir/type.h"

#include <string.h>

#include "dvm/sql/query.h"

Type
type_of(const DataType *data)
{
    return (Type){.data = data, .is_exact = data && !data->equal_may_differ};
}

Type
type_named(const Glossary *glossary, const char *name)
{
    return type_of(glossary_type_named(glossary, name));
}

Type
type_of_attribute(const Glossary *glossary, const Attribute *attribute)
{
    Type type = type_of(glossary_type(glossary, attribute->type));
    type.collation = attribute->collation;
    /* A modifier fixes a number's scale, and a string's padding. */
    type.is_exact |=
        attribute->has_modifier && type_is(type, "numeric bpchar") && type.data->family;
    return type;
}

bool
type_is(Type type, const char *names)
{
    return type.data && name_among(type.data->base, names);
}

bool
type_is_same(Type a, Type b)
{
    if (!a.data || a.data != b.data || !a.collation || !b.collation)
        return a.data && a.data == b.data && a.collation == b.collation;
    return *a.collation && strcmp(a.collation, b.collation) == 0;
}

Type
type_common(Type a, Type b)
{
    Type type = type_of(a.data == b.data ? a.data : NULL);
    type.collation = type_is_same(a, b) ? a.collation : "";
    return type;
}

bool
type_is_ordered_by(Type type, const Routine *operator)
{
    return type.data && type.data->family &&
                        operator->family && strcmp(type.data->family, operator->family) == 0;
}
