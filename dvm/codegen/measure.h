/*
 * A measure is one call of an aggregate stage, with the running state from which its result
 * follows. measures.c lists the kinds of them.
 */
#ifndef DVM_CODEGEN_MEASURE_H
#define DVM_CODEGEN_MEASURE_H

#include "dvm/codegen/rule.h"

typedef struct Measure {
    const Program *program;
    const Stage *stage;
    const Expr *call;
    const ColumnType *type; /* of its argument, if that is a column */
    List parts;             /* of SqlPart: what its templates may name */
    List *accumulators;
    bool is_first_fill; /* they are for all groups, and not for some that were lost */
} Measure;

typedef struct MeasureKind {
    const char *aggregates;
    bool (*accepts)(const Measure *measure);
    void (*add)(Measure *measure);
    const char *(*result)(Measure *measure); /* from the state's columns */
    bool rereads; /* it often loses track, so an index should find a group's rows */
    bool grows;   /* its result is as long as its group */
} MeasureKind;

extern const MeasureKind count_measure, truth_measure, sum_measure, spread_measure, extreme_measure,
    float_sum_measure, percentile_measure, concatenation_measure;

/*
 * In templates, ${x} is the argument, and ${a} starts the names of accumulators, so that calls with
 * the same argument share them. ${own} does so for those of this call alone.
 */
Measure measure_of(const Program *program, const Stage *stage, const Field *field);
const char *measure_fill(const Measure *measure, const char *template);

/* Names a further part. Its template is filled first. */
void measure_define(Measure *measure, const char *name, const char *template);

/* The same for SQL that may hold the user's text, and so is no template. */
void measure_quote(Measure *measure, const char *name, const char *sql);

/* Adds an accumulator, all of whose texts are templates, unless one has that name. */
void measure_add(const Measure *measure, Accumulator templates);

/* One that is a sum: `all` over the input's rows, and `changes` over weighted ones. */
void measure_add_sum(const Measure *measure, const char *name, const char *all, const char *changes,
                     const char *zero);

/* ${a}_count, of the arguments that are not NULL. */
void measure_add_count(const Measure *measure);

#endif
