/* Turns a query into stages, and chooses the rule of each. It never talks to the server. */
#ifndef DVM_PLAN_PLAN_H
#define DVM_PLAN_PLAN_H

#include "dvm/plan/stage.h"

/* How plainly a query is planned. Each step is slower and asks less of the server. */
typedef enum {
    CAUTION_NONE,
    CAUTION_PLAIN, /* no rule that needs values stored or compared in new ways */
    CAUTION_WHOLE, /* one stage that evaluates the query as written */
} Caution;

/* What earlier tries have shown. It outlives each reading of the query. */
typedef struct Cautions {
    List plain; /* the serials of queries, as pointers */
    List whole;
    const List *date_types; /* unless NULL, text that is cast to a date or to these may be 'now' */
    bool inexact_text;      /* a nondeterministic collation may make '=' and grouping disagree */
    bool keeps_views;       /* spelled out, a view might show other rows */
    bool hopeless;          /* not even the whole query can be one stage */
} Cautions;

/* Columns of a source by which rows are looked up. */
typedef struct Lookup {
    Relation *relation;
    List columns; /* names */
} Lookup;

typedef struct Plan {
    List stages; /* each after its inputs, and without aliases */
    Stage *root;
    List outputs; /* columns of the root */
    List key;     /* those that probably tell rows apart; may be empty */
    List lookups;
} Plan;

/*
 * Planning leaves marks on the query. Where it meets something that needs more caution, it notes
 * that and returns NULL, and the query must be read and planned again.
 */
Plan *plan_make(Arena *arena, Query *query, Cautions *cautions);

/* The query as written, with a limit on each recursion. NULL if that would be too long. */
const Fragment *plan_guard(Arena *arena, const Query *query, bool keeps_views);

/* Asks for the indexes that a stage's lookups want, once its rule is settled. */
void plan_record_lookups(Arena *arena, Plan *plan, const Stage *stage);

/* Notes that the server refused a stage, given its `blame`. */
void plan_demote(Arena *arena, Cautions *cautions, int blame);

#endif
