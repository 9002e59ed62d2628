/*
 * The relational form of a query. A Rel is a bag of rows, and is never changed once it is made.
 *
 * Its expressions name only columns of its inputs. A Rel that is used more than once is always
 * reached through aliases, so a rewrite that stops at those can treat the rest as a tree.
 */
#ifndef DVM_IR_NODE_H
#define DVM_IR_NODE_H

#include "dvm/ir/expr.h"
#include "dvm/sql/query.h"

typedef struct Rel Rel;

/* "Adds" means that it has its input's columns, and those of its `assignments`. */
typedef enum {
    REL_SCAN,        /* a table's rows; each column has an attribute */
    REL_CLOCK,       /* one row, whose `assignments` are evaluated anew at every refresh */
    REL_ALIAS,       /* one use of a shared input; `assignments` give its columns their names */
    REL_FILTER,      /* the rows that satisfy all `conditions` */
    REL_PROJECT,     /* adds values that are computed from each row */
    REL_PROJECT_SET, /* adds the results of set functions, which advance together */
    REL_REPEAT,      /* each row, as often as `copies` says, which is at least once */
    REL_JOIN,        /* see JoinKind */
    REL_COMPARE,     /* adds how a row's value compares with that of its second input's one row */
    REL_AGGREGATE,   /* `keys` and `assignments` for each group; with no keys, there is one group */
    REL_WINDOW,      /* adds window functions, whose partitions all have the `keys` */
    REL_TOP_K,       /* the rows of each value of `keys` that `ranking` keeps */
    REL_UNION,       /* the rows of all inputs, as `assignments` with no values and `arms` */
    REL_APPLY,       /* joins each row with an item of FROM that reads it; adds that's columns */
    REL_OPAQUE,      /* an item of FROM that reads no row; it has only its `assignments` */
    REL_FIXPOINT,    /* WITH RECURSIVE; its inputs are the starting rows and the step */
    REL_STORE,       /* its input's rows, where indexes can find them; only lowering adds it */
    REL_FEEDBACK,    /* the rows of a fixpoint, as its own step reads them */
} RelKind;

typedef enum {
    JOIN_INNER, /* of any number of inputs; of none, it is one row with no columns */
    /* The rest have two inputs. */
    JOIN_LEFT,
    JOIN_FULL,
    JOIN_SEMI, /* the left rows that have a partner */
    JOIN_ANTI, /* those that have none */
    JOIN_MARK, /* all left rows; its one assignment, with no value, says whether there is one */
} JoinKind;

typedef struct SortKey {
    const Column *column;
    const char *direction; /* what follows it in ORDER BY */
} SortKey;

typedef struct Ranking {
    List order; /* of SortKey */
    int offset;
    int limit; /* or -1 */
    bool with_ties;
} Ranking;

/*
 * Something that an item of FROM reads. A changed row of it matters to those of the outer rows that
 * satisfy `predicate` with it. Numbers are those of the Rel's inputs.
 */
typedef struct Dependency {
    int changed;
    int through;           /* how many inputs after that one the predicate also names */
    const Expr *predicate; /* NULL if it matters to all */
    List lookups;          /* of Expr: what the item and the predicate find rows by */
} Dependency;

/* The query block that a Rel comes from, which is planned more plainly if the server refuses it. */
typedef struct Origin {
    int block;     /* a Query's serial, or -1 */
    bool is_plain; /* it must not be given rules that store or compare values in new ways */
} Origin;

/*
 * No two rows have equal values in all of its columns. With no columns, there is at most one row.
 */
typedef struct Key {
    List columns;
    bool is_proven;    /* otherwise it is only likely, and must not decide any result */
    bool covers_nulls; /* otherwise rows with a NULL in it can repeat */
    List proofs;       /* of Constraint: what it rests on */
} Key;

/* How rows are found by a column's value. */
typedef enum {
    ACCESS_COMPUTED, /* no index could find them */
    ACCESS_SCAN,     /* one could, if the source had it */
    ACCESS_INDEX,
} Access;

typedef struct ColumnFacts {
    const Column *column;
    bool is_not_null;
    List proofs; /* of that */
    Access access;
    List indexes;     /* of Constraint: the sources' indexes that give that access */
    bool is_in_union; /* the rows lie in several tables, into which the server pushes no join */
    double distinct;  /* an estimate of its values, before any filter on other columns */
    double fetched;   /* and of the stored rows that a lookup of one of them reads */
} ColumnFacts;

/* All follow from a node and its inputs. */
typedef struct Properties {
    bool varies;         /* it depends on a table or the clock */
    bool is_one_row;     /* exactly */
    const Cte *feedback; /* the recursion whose rows so far it depends on, or NULL */
    List keys;
    List facts;     /* of ColumnFacts */
    double rows;    /* an estimate */
    double scanned; /* and of the stored rows that reading all of it would read */
    int tables;     /* how many sources and state tables those lie in */
} Properties;

struct Rel {
    RelKind kind;
    const char *label; /* what it does, in the user's terms; or NULL for what its kind says */
    Origin origin;
    List inputs;
    List columns; /* its output, which pruning may leave shorter than its kind says */
    List assignments;
    List conditions;
    List keys; /* of its input's columns */

    union {
        struct {
            const Relation *relation;
            bool only;
        } scan;
        const Expr *copies;
        struct {
            JoinKind kind;
            /*
             * For each input, an array of all their numbers: the order in which its changes meet
             * them.
             */
            List orders;
            /*
             * For each input NULL, or a List of its columns: no old row is the partner of a new
             * value of them.
             */
            List referenced;
        } join;
        struct {
            List exact_keys; /* those whose equal values are told apart if they differ */
            bool is_scalar;  /* it checks that a subquery gives at most one row for each key */
        } aggregate;
        /* Of a window: its order if it only ranks rows, and a limit past which none is wanted. */
        Ranking ranking;
        List arms; /* for each assignment, a List with an Expr for each input, or NULL for a NULL */
        struct {
            const Expr *item;  /* its `assignments` name the item's columns in their text */
            bool is_left_join; /* then `conditions` are its ON, and may name its own columns */
            bool is_one_row;   /* the item is known to give exactly one */
            List dependencies; /* its inputs other than an apply's first */
        } apply;
        struct {
            const Cte *cte;
            bool is_distinct;
            List seeds;          /* the first input's column for each assignment */
            List derived;        /* and the second's */
            List parents;        /* columns of the step that tell two derivations of a row apart */
            const Expr *step;    /* as written, reading `cte` */
            const Expr *guarded; /* reads `cte`, and fails if that is endless */
        } recursion;
    };

    Properties properties;
};

const Rel *rel_input(const Rel *rel, int index);

/* Whether its output has the columns of that input. */
bool rel_passes_columns(const Rel *rel, int input);

/* The number of the input that has a column, or -1. */
int rel_input_with(const Rel *rel, const Column *column);

bool rel_is_join(const Rel *rel, JoinKind kind);

/* Whether its rows are stored, and not computed from its inputs' whenever they are read. */
bool rel_is_stored(const Rel *rel);

/* The columns of its inputs that it reads itself. */
List rel_reads(Arena *arena, const Rel *rel);

/* Never NULL. */
const ColumnFacts *rel_facts(const Rel *rel, const Column *column);

/* An ORDER BY list, from one of SortKey. */
const Expr *sort_keys_text(Arena *arena, const List *order);

/* The SortKeys of a window call. It is empty if one of them is not a column. */
List sort_keys_of_window(Arena *arena, const Expr *call);

/* Whether a window only numbers all rows, in no order. */
bool rel_is_numbering(const Rel *rel);

/* The columns of a list of Assignment. */
List assigned_columns(Arena *arena, const List *assignments);

#endif
