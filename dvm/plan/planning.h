/* What the parts of the planner share. */
#ifndef DVM_PLAN_PLANNING_H
#define DVM_PLAN_PLANNING_H

#include <setjmp.h>

#include "dvm/plan/plan.h"

enum {
    NO_QUERY = -1
};

typedef struct Planner {
    Arena *arena;
    Cautions *cautions;
    int current;     /* the serial of the query being planned */
    List sources;    /* of Stage */
    Stage *feedback; /* of the recursion being planned */
    List parents;    /* its columns, as the step reads them */
    int expansions;  /* of a CTE into text that is kept as written */
    jmp_buf abandoned;
} Planner;

/* A planned query. Its values are Fragments over what `stage` shows. */
typedef struct Rows {
    Stage *stage;
    List values;
    List keys; /* of a correlated query: what the outer values are matched with */
} Rows;

/* A SELECT on its way up. Each step puts a stage on `top`. */
typedef struct Block {
    Planner *planner;
    Arena *arena;
    Stage *top;
    List ranges;     /* those that are joined so far */
    List keys;       /* of Fragment: every later step works within each value of these */
    Fragment *order; /* that of a sorted subquery which it reads and relies on, or NULL */
    bool single;     /* it computes one value from no rows */
} Block;

/* A range's annotation. */
typedef struct Binding {
    Fragment **values;
    Fragment *whole;
    Fragment *present; /* NULL in rows that an outer join has padded */
} Binding;

/* A node's annotation: it and its followers have become a value. */
typedef struct Replacement {
    int length;
    Fragment *value;
} Replacement;

/* What an expression depends on. */
typedef struct Mentions {
    List ranges;
    bool values;  /* a column, or something already computed for each row */
    bool sets;    /* it calls a set function that is still to be expanded */
    List varying; /* of Hole: subqueries and clocks that are still to be planned */
} Mentions;

/* A subquery's WHERE, split by whether a condition names the enclosing query. */
typedef struct Correlation {
    List local; /* of Span */
    List inner; /* of Span: each must equal the one of `outer` at its index */
    List outer;
    List others;    /* of Span */
    bool existence; /* its select list is of no account */
} Correlation;

/* plan.c */
Caution planner_caution(const Planner *planner, int serial);
_Noreturn void planner_abandon(Planner *planner, int serial);
Rows planner_query(Planner *planner, Query *query);
Rows planner_alias(Planner *planner, Rows shared);
Rows planner_source(Planner *planner, const Range *range);

/* block.c */
Block block_start(Planner *planner, Stage *top);
Stage *block_push(Block *block, StageKind kind, const char *label);
Column *block_pin(Block *block, Fragment *value);
Fragment *block_pinned(Block *block, Fragment *value);
Column *block_add_key(Block *block, Fragment *value);
void block_filter(Block *block, const List *conditions);
Stage *block_join(Block *block, Stage *right, Match match, const List *pairs, const List *others);
void block_cross(Block *block, Stage *row);
void block_add_pair(Arena *arena, List *pairs, Fragment *left, Fragment *right);

/* select.c */
Block select_rows(Planner *planner, Query *query, const Correlation *correlation);
Rows select_plan(Planner *planner, Query *query, const Correlation *correlation);
void select_expand_sets(Block *block, const List *spans, List *values);
bool select_is_plain(const Query *query);
bool select_is_regular(const Query *query);

/* setop.c */
Rows setop_union(Planner *planner, const List *arms, const char *label);
Rows setop_plan(Planner *planner, Query *query);

/* from.c */
List from_conjuncts(Arena *arena, Span condition);
Block from_plan(Planner *planner, Query *query, const List *conjuncts);

/* range.c */
Block range_plan(Planner *planner, Range *range);
void range_join_lateral(Block *block, Range *range, Match match, Span on);
void range_bind_join(Block *block, Range *join);
void range_seal(Block *block);

/* render.c */
Mentions render_mentions(Arena *arena, Span span);
void render_replace(Arena *arena, Span span, Fragment *value);
Fragment *render_column(ColumnRef column);
Fragment *render_span(Planner *planner, Span span);
Fragment *render_as_bound(Planner *planner, Span span);
Fragment *render_query(Planner *planner, const Query *query);
Fragment *render_guarded(Arena *arena, const Cte *cte, const char *from);
Fragment *render_cte(Planner *planner, const Cte *cte);
bool render_is_correlated(const Query *query);

/* value.c */
void value_prepare(Block *block, Span span);
void value_prepare_parts(Block *block, Span span);
Fragment *value_plan(Block *block, Span span);
void value_filter(Block *block, const List *conjuncts);

/* subquery.c */
bool subquery_filter(Block *block, Span conjunct);
Fragment *subquery_value(Block *block, Hole *hole);
bool subquery_needs_memo(Planner *planner, const Hole *hole);

/* correlation.c */
bool correlation_read(Planner *planner, const Query *query, bool existence,
                      Correlation *correlation);
bool correlation_can_group(const Planner *planner, Span equality);
bool correlation_is_total(const Query *query);
Rows correlation_plan(Block *block, Query *query, const Correlation *correlation, List *pairs,
                      List *others);
List correlation_join_total(Block *block, Query *query, const Correlation *correlation);

/* memo.c */
Stage *memo_clock(Planner *planner);
Rows memo_whole(Planner *planner, Fragment *text, const Query *query, int width);
Stage *memo_function(Planner *planner, Span text, const List *varying);
Stage *memo_lateral(Block *block, Fragment *item, const List *varying, const Query *query,
                    List *pairs);
List memo_columns(Arena *arena, Stage *stage, int count);
Fragment *memo_item(Arena *arena, Fragment *query, int width);
Fragment *memo_value(Block *block, Span span);

/* reach.c */
List reach_watches(Planner *planner, const Query *query);

/* grouping.c */
void grouping_plan(Block *block, Query *query);

/* aggregate.c */
typedef struct Call {
    const char *name;   /* of an aggregate that might keep running state, or NULL */
    Fragment *argument; /* then its argument, NULL for count(*); otherwise the whole call */
    bool distinct;
} Call;
Rows aggregate_plan(Block *block, const List *keys, const List *exact_keys, const List *calls);
void aggregate_distinct(Block *block, List *values);

/* order.c */
bool order_can_follow(const Query *query);
Fragment *order_plan(Block *block, const List *items);
Fragment *order_inherit(Block *block, const Query *query);
Fragment *order_complete(Block *block, const Query *query);
Fragment *order_call(Block *block, const Hole *call);

/* ranking.c */
void ranking_windows(Block *block, Query *query);
void ranking_distinct_on(Block *block, Query *query);
void ranking_limit(Block *block, Query *query);
void ranking_note_filter(Block *block, Span conjunct);

/* recursion.c */
Rows recursion_plan(Planner *planner, Cte *cte);
Rows recursion_feedback(Planner *planner, const Cte *cte);

/* lookup.c */
void lookup_prepare(Block *block, List *values, bool by_join);
bool lookup_is_ordered(Block *block, Fragment *value);

/* finish.c */
Plan *finish_plan(Planner *planner, Rows rows);

/* key.c */
List key_among(Arena *arena, Stage *root, const List *outputs);

/* dates.c */
bool dates_are_cast(const Planner *planner, Span span, int at);
int dates_find_document(const Planner *planner, Span span, int at);

#endif
