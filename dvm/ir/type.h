/* What is known of a value's type before the server has seen the plan. */
#ifndef DVM_IR_TYPE_H
#define DVM_IR_TYPE_H

#include "dvm/sql/glossary.h"

/* The zero value is a type of which nothing is known. No rewrite may then assume anything of it. */
typedef struct Type {
    const DataType *data;
    const char *collation; /* an OID; NULL for none or the default; "" if it is not known */
    bool is_exact;         /* equal values are identical, which 1.0 and 1.00 are not */
} Type;

/* With the default collation and no modifier. `data` may be NULL. */
Type type_of(const DataType *data);
Type type_named(const Glossary *glossary, const char *name);
Type type_of_attribute(const Glossary *glossary, const Attribute *attribute);

/* Whether its base type is known to be one of the space-separated built-in `names`. */
bool type_is(Type type, const char *names);

/* Whether every expression means the same for a value of either. */
bool type_is_same(Type a, Type b);

/* That of a value which may come from either. */
Type type_common(Type a, Type b);

/* Whether the operator compares values as GROUP BY and unique indexes do those of the type. */
bool type_is_ordered_by(Type type, const Routine *operator);

#endif
