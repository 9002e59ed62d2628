/*
 * Writes a plan as SQL: a view for each stage, state tables, and the functions that maintain them.
 */
#ifndef DVM_CODEGEN_PROGRAM_H
#define DVM_CODEGEN_PROGRAM_H

#include "dvm/lower/lower.h"

typedef struct Program {
    Arena *arena;
    const char *owner_schema;
    const char *prefix;
    int generation;     /* in the names of its views and state */
    const char *path;   /* the search_path under which its SQL means what the query did */
    const char *table;  /* the stream table, quoted and qualified */
    List columns;       /* the names of its columns */
    List hashed;        /* those by whose hash its rows are found */
    bool key_is_unique; /* they are a key, and a B-tree on them is used instead */
    bool has_guard;     /* relation "0" is its query, with limits on the recursions */
    List logs;          /* the names of those that it reads */
    List log_tables;    /* and of the relations that hold those logs' rows */
    Plan *plan;         /* or NULL, if it can only be recomputed */
    List fallbacks;     /* why a part was planned more plainly, a sentence for each */
    List lookups;       /* of SourceLookup */
    List constraints;   /* the ids of those that its plan relies on */
    List variables;     /* of the function being written */
} Program;

/* One of the stream table's objects, quoted and qualified. */
const char *program_object(const Program *program, const char *part);

/* The bare name of one of its views, state tables or indexes; and that quoted and qualified. */
const char *program_name(const Program *program, const char *part);
const char *program_relation(const Program *program, const char *part);

/* The view of a stage's current rows. Its row type is also that of the stage's delta. */
const char *program_view(const Program *program, const Stage *stage);

/*
 * The statements that create a stage, whose inputs' types must be known. Returns NULL if those
 * types do not allow its rule.
 */
const char *program_define(Program *program, Stage *stage);

/* The statements that create the functions. */
const char *program_functions(Program *program);

/* The statement that creates a view of a query that names no stage. */
const char *program_define_view(const Program *program, const char *name, const char *query);

/* What its views do not say of a program: the stages' rules, keys and sources, and the outputs. */
const char *program_outline(const Program *program);

/* A line of EXPLAIN. */
const char *program_explain(const Program *program, Stage *stage);

#endif
