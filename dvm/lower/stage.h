/* A plan is a graph of stages. Each offers its current rows and its delta to those above it. */
#ifndef DVM_LOWER_STAGE_H
#define DVM_LOWER_STAGE_H

#include "dvm/ir/node.h"

typedef struct Stage Stage;

typedef enum {
    STAGE_SOURCE,
    STAGE_SOURCE_COPY, /* a source that is compared with its copy */
    STAGE_LINEAR,
    STAGE_UNION,
    STAGE_INNER_JOIN,
    STAGE_JOIN, /* any other, of two inputs */
    STAGE_DYNAMIC_FILTER,
    STAGE_COPY,
    STAGE_AGGREGATE,
    STAGE_BY_KEY,
    STAGE_TOP_K_BUFFER,
    STAGE_NUMBERING, /* row_number() OVER () */
    STAGE_FIXPOINT,
    STAGE_FEEDBACK, /* the rows of a recursion, as its own step reads them */
} StageKind;

/* What the server says of a field, once its stage exists there. */
typedef struct ColumnType {
    const char *oid;
    const char *base; /* a built-in type's name, or "" */
    bool hashable;
    bool comparable;
    bool equal_may_differ;    /* as 1.0 and 1.00 do; if not, a numeric is never infinite */
    const char *equals;       /* the operator that finds it in an array of values, or NULL */
    int most_bytes;           /* of a value, or 0 if there is no limit */
    const char *index_method; /* one that takes values of any length, or NULL */
} ColumnType;

/* A column of a stage's view. Its name there is "c" and its number. */
typedef struct Field {
    Stage *stage;
    int number;
    const Expr *value;          /* over the stage's inputs; NULL where the stage's rule gives it */
    List arms;                  /* of a union: an Expr for each input, or NULL for a NULL */
    bool is_exact_key;          /* it tells apart equal values that differ */
    const Attribute *attribute; /* of a source */
    const char *logged;         /* and its name in the log */
    ColumnType type;
} Field;

/* One use of a stage by another. */
typedef struct Input {
    Stage *stage;
    int use;        /* how many earlier inputs of the same reader are this stage too */
    List columns;   /* those that the reader's expressions name */
    List fields;    /* one of the stage's for each */
    const Rel *rel; /* whose rows they are, or NULL */
} Input;

/* Values by which rows of an input are looked up together. The most selective comes first. */
typedef struct Lookup {
    const Input *input;
    List values;
    bool is_by_row; /* each row gives one value of each, so one index can serve them all */
} Lookup;

typedef enum {
    STEP_BY_INDEX,
    STEP_BY_ROW, /* one lookup for each row, which is the only way into the arms of a union */
    STEP_BY_SCAN,
} StepMethod;

typedef struct JoinStep {
    int input;
    StepMethod method;
    List conditions;
    bool may_scan; /* no index is known to serve all that it reads */
} JoinStep;

/* How the changes of one input of an inner join meet the others. */
typedef struct JoinTerm {
    List steps;      /* the first is the changed input itself */
    List referenced; /* if any, its columns, under a new value of which it has no partner */
} JoinTerm;

/*
 * How a window finds the rows that a change reaches, without reading the whole partition. It reads
 * a run of rows around each changed one, or from the first of them to the partition's end.
 */
typedef struct Runs {
    List order;    /* of SortKey: that of all the calls */
    int preceding; /* the most rows before a row that any call reads, apart from running ones */
    int following;
    bool reach_end;
    bool is_indexed; /* an index has the partition's keys, and then the first sort key */
} Runs;

/* Whether an aggregate follows from running state. */
typedef enum {
    RUNNING_NEVER,
    RUNNING_MOSTLY, /* but some changes make it read their groups */
    RUNNING_ALWAYS, /* or nearly */
} Running;

struct Stage {
    StageKind kind;
    int number;
    const char *label;  /* what it does, in the user's terms */
    const char *detail; /* and on what, or "" */
    int block;          /* the query block to plan more plainly if the server refuses this stage */
    List inputs;
    const Input *input; /* the first of them, unless all are only dependencies */
    List fields;
    List keys;    /* the first of its fields */
    List row_key; /* those that tell its rows apart, if it is a window with runs or may upsert */
    List conditions;
    List lookups;
    List indexes; /* of its state, beside that of its keys: a List of fields for each */
    bool varies;
    bool is_one_row;
    Stage *loop; /* the feedback that it depends on, or NULL */

    union {
        struct {
            const Relation *relation;
            bool only;
            const char *log; /* the name of its capture */
        } source;
        struct {
            const Expr *lateral; /* what follows the input in FROM */
            const Expr *copies;  /* how often each row is repeated */
            bool multiplies;     /* a row can give several */
        } linear;
        List terms; /* of an inner join, for each input that varies */
        struct {
            JoinKind kind;
            bool only_equalities;
            List identical[2]; /* fields of each input that must be the same, NULLs too */
        } join;
        /* It compares `operand` with `threshold`, the one value of its second input. */
        struct {
            const Expr *operand;
            const Column *threshold;
            Comparison comparison;
            int ahead; /* if it copies the rows that will cross next, how many; or 0 */
        } filter;
        /* An aggregate, a top-k buffer, or any stage that is evaluated by key. */
        struct {
            const Expr *item; /* what follows the input in FROM, or stands there alone */
            List dependencies;
            const Ranking *ranking;
            int capacity; /* the most rows of each key that a buffer holds */
            const Runs *runs;
            const Column *unindexed; /* a window's first sort key, if runs lack an index on it */
            const Column *probe;     /* of a DISTINCT: an index finds few input rows by it */
            double group_rows;       /* an estimate */
            bool has_small_groups;
            bool is_scalar; /* its input should have at most one row */
            bool is_clock;  /* it is evaluated at every refresh */
        } keyed;
        /* A fixpoint and its feedback both have it. */
        const Rel *recursion;
    };

    bool consolidates; /* a reader would waste work on rows that cancel out */
    bool may_upsert;   /* it is one of Plan.upserting */
    /* These are set once its types are known. */
    bool upserts;         /* its delta has some row keys' current rows; if running, only the keys */
    bool is_found_by_row; /* its state is indexed by its row key, and not by its keys */
    bool is_stateless;    /* although its kind keeps state */
    const struct Rule *rule;
    Running running;
    bool streams; /* its delta is a subquery, and not an array */
};

const Input *stage_input(const Stage *stage, int index);

/* The field that gives a column, or NULL. */
Field *input_field(const Input *input, const Column *column);

/* The first input that has a column, or NULL. */
const Input *stage_input_with(const Stage *stage, const Column *column);

/* The stage's own field that is a copy of a column of its input, or NULL. */
Field *stage_copy_of(const Stage *stage, const Column *column);

/* The fields of its first input of which these are copies. It is empty unless all are. */
List stage_origins(Arena *arena, const Stage *stage, const List *fields);

/* The stages that read it, once for each use. */
List stage_readers(Arena *arena, const List *stages, const Stage *stage);

bool stage_keeps_state(const Stage *stage);
bool stage_is_source(const Stage *stage);
bool stage_looks_ahead(const Stage *stage);
bool stage_is_clock(const Stage *stage);

/* Whether it is a window call whose frame starts with the partition, as a running total's does. */
bool call_is_running(const Expr *call);

/* Whether each of a window's running calls can go on from an earlier result. */
bool stage_can_carry(const Stage *stage);

/* Whether the built-in < and > compare its values as ORDER BY does. */
bool field_has_ranges(const Field *field);

bool sort_key_descends(const SortKey *key);
bool sort_key_names_operator(const SortKey *key);

#endif
