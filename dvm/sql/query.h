/*
 * A resolved query. Clauses are spans of the canonical text, and expressions stay the server's own
 * tokens, with holes where they name a column, an aggregate, a window, a subquery or the clock.
 */
#ifndef DVM_SQL_QUERY_H
#define DVM_SQL_QUERY_H

#include "dvm/sql/relation.h"
#include "dvm/sql/tree.h"

typedef struct Query Query;
typedef struct Range Range;

typedef struct ColumnRef {
    Range *range;
    int index;
} ColumnRef;

/* A column of a join: one side's column, or with USING the first of two that is not NULL. */
typedef struct JoinColumn {
    ColumnRef first;
    ColumnRef second;
} JoinColumn;

typedef struct Cte {
    const char *name;
    Span text; /* the whole definition, from its name on */
    Query *holder;
    Query *query;
    List names;
    List added; /* the names of the columns that SEARCH and CYCLE add */
    bool recursive;
} Cte;

typedef enum {
    RANGE_TABLE,
    RANGE_QUERY,
    RANGE_FUNCTION,
    RANGE_JOIN
} RangeKind;
typedef enum {
    WRITTEN_INNER,
    WRITTEN_LEFT,
    WRITTEN_RIGHT,
    WRITTEN_FULL
} WrittenJoin;

/* An item of FROM. */
struct Range {
    RangeKind kind;
    Query *owner;
    Span text;
    const char *alias;
    List names; /* of a function, only those that are declared or used */
    List types; /* an OID for each column, or "" where unknown */
    List used;  /* for each column, non-NULL if the query mentions it */
    bool whole; /* the query mentions the whole row */

    Relation *relation; /* a table, or the view that `query` defines */
    bool only;
    Query *query;
    Cte *cte;
    bool is_self; /* a recursive CTE inside its own definition; it has no `query` */

    WrittenJoin join;
    Range *left;
    Range *right;
    Span on;
    List using;   /* of JoinColumn: the left and right columns that must be equal */
    List columns; /* of JoinColumn */
};

typedef struct SortItem {
    Span expression;
    Span direction;
} SortItem;

typedef struct Window {
    const char *name;
    List partition; /* of Span */
    List order;     /* of SortItem */
    Span frame;
} Window;

typedef enum {
    HOLE_COLUMN,
    HOLE_ROW,
    HOLE_AGGREGATE,
    HOLE_WINDOW,
    HOLE_GROUPING,
    HOLE_SET_FUNCTION,
    HOLE_SUBQUERY,
    HOLE_CLOCK,
    HOLE_CTE,
    HOLE_RECURSIVE_VIEW, /* a view with a recursion in it */
    HOLE_SEARCH,         /* the definition of a CTE with SEARCH or CYCLE */
    HOLE_LOCKING,        /* FOR UPDATE and the like, which a refresh leaves out */
} HoleKind;

typedef enum {
    TEST_SCALAR,
    TEST_EXISTS,
    TEST_IN,
    TEST_OTHER
} SubqueryTest;

typedef struct Hole {
    HoleKind kind;
    Span text;         /* the nodes that it covers */
    ColumnRef column;  /* a row, CTE or view has only the range */
    bool names_target; /* it is a whole target, whose name is its own and is not printed */

    const char *name; /* of a call to a built-in function; otherwise "" */
    Span arguments;
    Span within; /* the list of WITHIN GROUP (ORDER BY ...) */
    Span filter;
    Span head; /* a window call up to OVER */
    bool distinct;
    bool ordered;
    Window *window;

    Query *query;
    const Cte *cte;
    SubqueryTest test;
    Span left; /* what IN, ANY or ALL compares */
} Hole;

typedef enum {
    QUERY_SELECT,
    QUERY_VALUES,
    QUERY_UNION,
    QUERY_INTERSECT,
    QUERY_EXCEPT,
} QueryKind;

struct Query {
    QueryKind kind;
    int serial; /* the same at every reading of the same text */
    Span text;
    Query *parent;
    int references; /* to a view or CTE */

    List ctes;
    List names; /* of its columns */
    List arms;  /* of Query, in a set operation */
    bool all;

    bool distinct;
    List distinct_on; /* of Span */
    List targets;     /* of Span; in VALUES, one for each row */
    List from;        /* of Range */
    List ranges;      /* of Range: those and all inside their joins */
    Span where;
    List group; /* of Span, each once */
    List sets;  /* of List of the Spans in `group`; empty without GROUP BY */
    Span having;
    List windows; /* of Window: the named ones */
    List order;   /* of SortItem */
    Span offset;
    Span limit;
    bool with_ties;

    List calls;            /* of Hole: its own aggregates, windows, GROUPING() and set functions */
    const char *irregular; /* a construct that forbids taking the query apart, or NULL */

    /* What it depends on, at any depth. */
    List outer;  /* of Hole: columns, rows and recursive references of enclosing queries */
    List tables; /* of Range */
    List clocks; /* of Hole */
    bool recurses;
};

/* Adds the holes of an expression. It looks inside calls, but not inside subqueries. */
void span_holes(Arena *arena, Span span, List *holes);

/* The hole that is the whole of a span, or NULL. */
Hole *span_hole(Span span, HoleKind kind);

/* A SortItem for each item of the list after ORDER BY. */
List span_sort_items(Arena *arena, Span list);

/* The conditions that AND joins, at any depth. */
List span_conjuncts(Arena *arena, Span condition);

/* The value of a span that is a plain integer of up to seven digits, or -1. */
int span_integer(Span span);

/* Whether an aggregate or window call sees its rows in the order in which they arrive. */
bool call_depends_on_order(const Hole *call);

bool query_has_call(const Query *query, HoleKind kind);
bool query_is_grouped(const Query *query);

/* Whether its answer can change: it reads a table or the clock. */
bool query_varies(const Query *query);

/* Whether it names a column or row of a query around it. */
bool query_is_correlated(const Query *query);

/* Whether its rows are just those of FROM and WHERE. */
bool query_is_plain(const Query *query);

/* Whether `outer` is `query` or lies around it. */
bool query_is_within(const Query *query, const Query *outer);

/* Whether `name` is one of the space-separated `names`. */
bool name_among(const char *name, const char *names);

#endif
