/* What the parts of the binder share. Each part calls only those that are listed before it. */
#ifndef DVM_BIND_BINDER_H
#define DVM_BIND_BINDER_H

#include <setjmp.h>

#include "dvm/bind/bind.h"
#include "dvm/ir/expr_parser.h"

/* A bound query. Its values are computed as late as they can be, so they are Exprs over `rel`. */
typedef struct Rows {
    const Rel *rel;
    List values;
    List keys; /* of a correlated query: what the outer values are matched with */
} Rows;

/* What a range's columns stand for. */
typedef struct Binding {
    const Range *range;
    List values; /* an Expr for each column that is used */
    const Expr *whole;
    const Expr *present; /* NULL in rows that an outer join has padded */
} Binding;

/* An equality between a value of a subquery and one of the query around it. */
typedef struct Link {
    Binary text;
    int inner; /* the subquery's side */
} Link;

/* A subquery's WHERE, split by whether a condition names the enclosing query. */
typedef struct Correlation {
    List local; /* of Span */
    List links;
    List others;    /* of Span */
    bool existence; /* its select list is of no account */
    bool is_total;  /* it is an aggregate with no GROUP BY, and is bound only as far as that */
} Correlation;

typedef struct Binder Binder;
struct Binder {
    Arena *arena;
    const BindOptions *options;
    Fallbacks *fallbacks;
    /*
     * Queries nest, so the parts reach the first of them through this. `correlation` may be NULL.
     */
    Rows (*bind)(Binder *binder, const Query *query, const Correlation *correlation);
    const Query *query; /* the one whose text is being bound, or NULL */
    List bindings;
    List computed;       /* expressions that have become values, such as grouping keys */
    List shared;         /* views and CTEs that are bound once */
    const Rel *feedback; /* of the recursion being bound */
    int expansions;      /* of a CTE into text that is kept as written */
    jmp_buf abandoned;
};

/* A SELECT on its way up. Each step puts a relation on `top`. */
typedef struct Block {
    Binder *binder;
    Arena *arena;
    const Rel *top;
    List ranges;   /* those that are joined so far */
    List keys;     /* of Expr: every later step works within each value of these */
    List order;    /* of SortKey: that of a sorted subquery which it reads and relies on */
    bool is_value; /* it computes one value from no rows */
} Block;

/* What an expression depends on. */
typedef struct Mentions {
    List ranges;
    bool values;  /* a column, or something already computed for each row */
    bool sets;    /* it calls a set function that is still to be expanded */
    List varying; /* of Hole: subqueries and clocks that are still to be bound */
} Mentions;

/* scope.c */
Origin scope_origin(const Binder *binder);
FallbackLevel scope_level(const Binder *binder, const Query *query);
_Noreturn void scope_abandon(Binder *binder, const Query *query, const char *reason);
Binding *scope_bind(Binder *binder, const Range *range, List values);
Binding *scope_binding(const Binder *binder, const Range *range);
const Expr *scope_column(Binder *binder, ColumnRef column);
void scope_define(Binder *binder, Span text, const Expr *value);
void scope_forget(Binder *binder, int count);
const Expr *scope_find(const Binder *binder, Span text);
Mentions scope_mentions(const Binder *binder, Span span);
Type scope_type(const Binder *binder, const char *name);
const Expr *scope_true(const Binder *binder);

/* dates.c */
bool dates_are_cast(const Binder *binder, Span span, int at);
int dates_find_document(const Binder *binder, Span span, int at);
const Expr *dates_guard(const Binder *binder, const ExprParser *parser, Span expression);

/* text.c */
const Expr *text_query(Binder *binder, const Query *query);
const Expr *text_cte(Binder *binder, const Cte *cte);
const Expr *text_guarded(Arena *arena, const Cte *cte, const char *from);
const Expr *text_resolve(Binder *binder, const ExprParser *parser, Span expression);
ExprParser text_parser(Binder *binder);
const Expr *text_value(Binder *binder, Span span);
const Expr *text_tokens(Binder *binder, Span span);

/* block.c */
Block block_start(Binder *binder, const Rel *top);
void block_push(Block *block, Rel draft);
const Column *block_pin(Block *block, const Expr *value);
const Expr *block_pinned(Block *block, const Expr *value);
List block_pin_all(Block *block, const List *values);
void block_filter(Block *block, List conditions);
const Column *block_join(Block *block, const Rel *right, JoinKind kind, List conditions);
void block_cross(Block *block, const Rel *row);
Rows block_union(Binder *binder, const List *arms, const char *label);

/* dependencies.c */
void dependencies_add(Binder *binder, Rel *draft, const Query *query);
void dependencies_add_clocks(Binder *binder, Rel *draft, const List *clocks);
Rows dependencies_scan(Binder *binder, const Range *range);

/* apply.c */
typedef struct Item {
    Rel draft;
    List values; /* an Expr for each of its columns */
} Item;
Item apply_range_item(Binder *binder, const Range *range);
const Rel *apply_alone(Binder *binder, const Item *item);
void apply_join(Block *block, const Item *item, JoinKind kind, List conditions);
Rows apply_as_written(Binder *binder, const Expr *text, const Query *query, int width);
const Expr *apply_value(Block *block, Span span);

/* aggregation.c */
typedef struct Call {
    const char *name;     /* of an aggregate of one value that might keep running state, or NULL */
    const Expr *argument; /* then that value, NULL for count(*); otherwise the whole call */
    const Ordering *ordering; /* of an ordered-set aggregate */
    bool distinct;
} Call;
Rows aggregation_bind(Block *block, const List *keys, const List *exact_keys, const List *calls,
                      const char *label);
void aggregation_distinct(Block *block, List *values);

/* regular.c */
bool regular_relies_on_order(const Query *query);
bool regular_query(const Query *query);

/* correlation.c */
bool correlation_read(Binder *binder, const Query *query, bool existence, Correlation *correlation);
List correlation_conditions(Binder *binder, const Correlation *correlation, const List *keys);
List correlation_join_total(Block *block, const Query *query, const Correlation *correlation);

/* subquery.c */
bool subquery_filter(Block *block, const ExprParser *parser, Span conjunct);
const Expr *subquery_value(Block *block, const ExprParser *parser, const Hole *hole);
bool subquery_is_applied(Binder *binder, const Hole *hole);

/* value.c */
ExprParser value_parser(Block *block);
const Expr *value_bind(Block *block, Span span);
void value_filter(Block *block, const List *conjuncts);
void value_expand_sets(Block *block, const List *spans, List *values);

/* order.c */
List order_bind(Block *block, const List *items);
List order_inherit(Block *block, const Query *query);
List order_complete(Block *block, const Query *query);
const Expr *order_call(Block *block, const Hole *call);

/* calls.c: a Call for each aggregate's Hole */
List calls_bind(Block *block, const List *holes, bool may_run);

/* grouping.c */
void grouping_bind(Block *block, const Query *query);

/* frames.c */
Frame frames_read(Arena *arena, const Hole *call);

/* ranking.c */
void ranking_windows(Block *block, const Query *query);
void ranking_distinct_on(Block *block, const Query *query);
void ranking_limit(Block *block, const Query *query);

/* recursion.c */
Rows recursion_bind(Binder *binder, const Cte *cte);
Rows recursion_feedback(Binder *binder, const Cte *cte);

/* range.c */
Block range_bind(Binder *binder, const Range *range);
void range_join_lateral(Block *block, const Range *range, JoinKind kind, Span on);
void range_bind_join(Block *block, const Range *join);
void range_prepare_padding(Block *block);

/* from.c */
Block from_bind(Binder *binder, const Query *query, const List *conjuncts);

/* select.c */
Rows select_bind(Binder *binder, const Query *query, const Correlation *correlation);

/* setop.c */
Rows setop_bind(Binder *binder, const Query *query);

#endif
