/* A table or view, as the catalog describes it. */
#ifndef DVM_SQL_RELATION_H
#define DVM_SQL_RELATION_H

#include <stdbool.h>

#include "base/list.h"

typedef struct Relation Relation;

typedef struct Attribute {
    const char *name;
    const char *number;
    const char *type;      /* an OID */
    const char *collation; /* an OID, or NULL for none or the default */
    bool has_modifier;     /* as in numeric(7, 2) */
    double distinct;       /* an estimate of how many values it has */
    int width;             /* and of their bytes */
    /* If given, it stands for a function of the column, whose text goes around its name. */
    const char *before;
    const char *after;
    const char *argument_type; /* the name of the column's own, which is built in */
    const char *result_type;   /* and of the function's */
} Attribute;

typedef enum {
    CONSTRAINT_UNIQUE,
    CONSTRAINT_NOT_NULL,
    CONSTRAINT_FOREIGN_KEY,
    CONSTRAINT_INDEX, /* its columns lead a B-tree, in that order */
} ConstraintKind;

/* A row of freshet.constraints(). */
typedef struct Constraint {
    ConstraintKind kind;
    const char *id;
    List columns; /* of Attribute */
    const Relation *referenced;
    List referenced_columns;
} Constraint;

/* How a table's changes become known. */
typedef enum {
    CAPTURE_TRIGGERS,
    CAPTURE_PROXY,      /* the proxy logs keys, under which the table is compared with a copy */
    CAPTURE_COMPARISON, /* it is compared whole with a copy */
} CaptureMethod;

struct Relation {
    const char *oid;
    const char *schema;
    const char *name;
    bool is_view;
    bool is_partitioned;
    CaptureMethod capture;
    const char *row_type; /* if set, a type of our own with the same fields, for its whole rows */
    List columns;         /* of Attribute */
    List key;             /* those of the primary key */
    bool has_unique_key;  /* no table that inherits from it can repeat one */
    List constraints;
    double rows; /* an estimate */
    /*
     * Canonical text of "SELECT FROM (query) q". A table has one if it has virtual columns, which
     * the query computes from the stored ones.
     */
    const char *definition;
};

#endif
