/*
 * A plan is a graph of stages. Each offers its current rows and its delta to those above it.
 *
 * An expression may name a column of any stage that it sees below. Finishing the plan carries the
 * columns that are needed through the stages in between, and forgets the rest.
 */
#ifndef DVM_PLAN_STAGE_H
#define DVM_PLAN_STAGE_H

#include "dvm/plan/fragment.h"
#include "dvm/sql/query.h"

typedef struct Stage Stage;

typedef enum {
    STAGE_SOURCE,
    STAGE_ALIAS, /* one use of a stage that has several; it has no objects of its own */
    STAGE_LINEAR,
    STAGE_UNION,
    STAGE_JOIN,
    STAGE_BAND,
    STAGE_FIXPOINT,
    /* These keep their rows in a state table. */
    STAGE_COPY,
    STAGE_SOURCE_COPY, /* a source that is compared with its copy */
    STAGE_AGGREGATE,
    STAGE_BY_KEY,
    STAGE_RESERVE,
    STAGE_FEEDBACK, /* the rows of a recursion, as its own step reads them */
} StageKind;

typedef enum {
    MATCH_INNER,
    MATCH_LEFT,
    MATCH_FULL,
    /* These give each left row once, or not at all, and no right columns. */
    MATCH_SEMI,
    MATCH_ANTI,
    MATCH_MARK, /* with a column that says whether it has a partner */
} Match;

/* What the server says of a column, once its stage exists there. */
typedef struct ColumnType {
    const char *oid;
    const char *base; /* a built-in type's name, or "" */
    bool hashable;
    bool comparable;
    bool loose;               /* equal values can differ, as 1.0 and 1.00 do */
    const char *equals;       /* the operator that finds it in an array of values, or NULL */
    const char *index_method; /* one that takes values of any length, or NULL */
} ColumnType;

struct Column {
    Stage *stage;
    Fragment *value;  /* over what the stage sees; NULL where the stage's rule gives it */
    Column *origin;   /* the column that it carries, or itself */
    List arms;        /* of a union: a Fragment for each input */
    const char *name; /* in the source table; or of the aggregate, if it might keep running state */
    Column *argument; /* of that aggregate; NULL for count(*) */
    bool exact;       /* as a key, it tells apart equal values that differ */
    bool sought;      /* its state table wants an index on it */

    bool needed;
    const char *logged; /* a source column's name in the log */
    int number;
    ColumnType type;
};

/* Two values that a join requires to be equal. */
typedef struct Pair {
    Fragment *sides[2];
} Pair;

/* Which rows of each key a stage keeps. */
typedef struct Ranking {
    Fragment *order; /* or NULL */
    int offset;
    int limit; /* or -1 */
    bool with_ties;
} Ranking;

/* A change of `stage` affects the keys for which a changed row satisfies `reach`. */
typedef struct Watch {
    Stage *stage;
    Fragment *reach; /* NULL for all keys */
    List through;    /* of Stage: current rows that `reach` also names */
    List columns;    /* of Fragment: those whose changes matter */
    List sought;     /* of Fragment: what rows are looked up by */
} Watch;

struct Stage {
    StageKind kind;
    const char *label; /* what it does, in the user's terms */
    int blame;         /* the query to plan more plainly if the server refuses this stage */
    List inputs;
    Stage *input; /* the first of them, unless all are only watched */
    List columns;
    List uses;     /* of Fragment: needed whatever the stages above want */
    List required; /* its own columns of which that holds too */
    List keys;     /* of its own columns */
    bool varies;
    bool single; /* it has exactly one row */
    int weight;  /* the tables that reading its current rows would touch */
    Stage *loop; /* the feedback that it depends on, or NULL */

    Fragment *condition; /* of a filter or join */
    Fragment *lateral;   /* what follows the input in FROM */
    Fragment *copies;    /* how often each row is repeated */
    bool multiplies;     /* a column returns a set */

    Relation *relation; /* a source */
    bool only;
    const char *log; /* the name of its capture */

    Match match;
    List pairs;
    bool only_pairs; /* they are the whole condition */
    bool null_safe;  /* they match as exact keys do */

    /* A band compares `operand` with `threshold`, the one value of its second input. */
    Fragment *operand;
    Fragment *threshold;
    const char *comparison;

    Ranking *ranking;
    int wanted;     /* the rows of each key that a reserve must hold */
    Ranking *ranks; /* the order, if all its windows only rank rows by it */
    List watches;
    bool scalar; /* its input should have at most one row */
    bool clock;  /* it is evaluated at every refresh */

    /* A feedback's `lateral` is the recursion's step as written, which reads `cte`. */
    const Cte *cte;
    Fragment *guarded; /* reads `cte`, and fails if that is endless */
    bool distinct;
    List derived; /* of a fixpoint: the step's Fragment for each column */

    /* Set when the plan is finished. */
    int number;
    List kept;         /* the columns that are needed */
    bool consolidates; /* a consumer would waste work on rows that cancel out */
    bool running;      /* an aggregate whose types all allow running state */
    bool streams;      /* its delta is a subquery, and not an array */
};

Stage *stage_new(Arena *arena, StageKind kind, const char *label, int blame, Stage *input);
void stage_add_input(Arena *arena, Stage *stage, Stage *input);
Column *stage_add_column(Arena *arena, Stage *stage, Fragment *value);

/* Marks a fragment, if there is one, as needed by the stage, and returns it. */
Fragment *stage_use(Arena *arena, Stage *stage, Fragment *fragment);

/* The stage's own column for one that it sees. */
Column *stage_carry(Arena *arena, Stage *stage, Column *column);

/* The input through which a stage sees a column, or NULL. */
Stage *stage_input_with(const Stage *stage, const Column *column);

/* The column of an input that the stage reads, for one that its expressions name. */
Column *stage_read(Arena *arena, const Stage *stage, Column *column);

/* The Fragment that gives each of a stage's keys. */
List stage_key_values(Arena *arena, const Stage *stage);

bool stage_keeps_state(const Stage *stage);

/* What stands behind any aliases. */
Stage *stage_real(Stage *stage);
Column *column_real(Arena *arena, Column *column);

#endif
