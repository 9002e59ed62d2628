/* What the names in a query's canonical text mean. It lists only what that query names. */
#ifndef DVM_SQL_GLOSSARY_H
#define DVM_SQL_GLOSSARY_H

#include "dvm/sql/relation.h"

typedef struct DataType {
    const char *oid;
    const char *names[2]; /* as it is printed with a modifier, and without */
    const char *base;     /* the name of the built-in type that it is or restricts; or "" */
    const char *family;   /* of its default B-tree operator class; or NULL */
    const char *operand;  /* the type that this class's operators take; or NULL */
    bool is_collatable;
    bool is_row;
    bool equal_may_differ; /* as 1.0 and 1.00 do */
} DataType;

typedef enum {
    COMPARE_NONE,
    COMPARE_LESS,
    COMPARE_LESS_OR_EQUAL,
    COMPARE_EQUAL,
    COMPARE_GREATER_OR_EQUAL,
    COMPARE_GREATER,
    COMPARE_NOT_EQUAL,
} Comparison;

/* A function or an operator. */
typedef struct Routine {
    const char *schema;
    const char *name;
    bool takes_any_count; /* it is variadic, or has defaults */
    List parameters;      /* an OID for each, or "0" for one that takes several types */
    const char *result;   /* an OID, or NULL if that follows from the arguments */
    bool is_strict;
    bool is_immutable;
    bool is_safe;          /* no argument makes it raise an error */
    bool takes_pattern;    /* except a malformed pattern, as its last */
    Comparison comparison; /* its strategy in a default B-tree operator class */
    const char *family;    /* of that class, if the operator is immutable; or NULL */
} Routine;

typedef struct Glossary {
    List relations;
    List aggregates; /* each as "schema.name" */
    List set_functions;
    List data_types;
    List routines;
} Glossary;

/* Each returns NULL for a type that is not listed. `name` has no modifier. */
const DataType *glossary_type(const Glossary *glossary, const char *oid);
const DataType *glossary_type_named(const Glossary *glossary, const char *name);

/* A call, as the text has it. */
typedef struct CallSite {
    const char *schema; /* or NULL where the text cannot say */
    const char *name;
    List arguments;   /* a DataType for each, or NULL where it is not known */
    bool lacks_casts; /* USING and IN do not print those that their operator needs */
} CallSite;

/*
 * The routine that a call means. The text has every cast, so the types of the arguments identify
 * it. Where some are not known, the result says only what holds of all the routines that fit.
 */
const Routine *glossary_routine(Arena *arena, const Glossary *glossary, CallSite call);

#endif
