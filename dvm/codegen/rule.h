/* What the rules share. README.md states each rule as an identity. */
#ifndef DVM_CODEGEN_RULE_H
#define DVM_CODEGEN_RULE_H

#include "base/sql.h"
#include "dvm/codegen/program.h"

typedef struct Rule {
    const char *name;
    const char *cost; /* what a refresh's cost follows */
    /* A query for the stage's rows, or for its state table's. NULL if types do not allow it. */
    const char *(*define)(Program *program, Stage *stage);
    /* Statements that set its delta, and update its state, once an input has changed. */
    const char *(*apply)(Program *program, Stage *stage);
    /* If given, a query for its delta that reads each input's once, and writes nothing. */
    const char *(*changes)(const Program *program, Stage *stage);
    /* If given, a quicker query than `define` for state that serves as well. */
    const char *(*fill)(Program *program, Stage *stage);
    /* If given, the rule that EXPLAIN names, which may depend on the results' types. */
    const struct Rule *(*in_effect)(const Stage *stage);
} Rule;

extern const Rule source_rule, source_copy_rule, keyed_source_copy_rule, linear_rule, union_rule,
    inner_join_rule, join_rule, dynamic_filter_rule, fixpoint_rule, copy_rule, running_rule,
    by_key_rule, top_k_buffer_rule, feedback_rule, upserting_join_rule, window_rule, numbering_rule,
    probe_rule;

/* Values in SQL, each with the field that gives its type. */
typedef struct Terms {
    List texts;
    List fields;
} Terms;

/* A table that is written. */
typedef struct Target {
    const char *name;
    List columns;         /* quoted */
    List hashable;        /* as many as are known to be */
    List hashed;          /* those of its index */
    bool is_unique;       /* they are a key, and that index is a B-tree on them */
    const char *in_place; /* the condition under which a row may be updated into another */
    List updates;         /* where not NULL, what an update gives a column instead of "after" */
    bool checked;         /* it is written by freshet.replace_rows() */
} Target;

/* steps.c */
List step_loop_inputs(const Program *program, const Stage *stage);
const char *step_heading(const Program *program, const Stage *stage);
const char *step_statements(Program *program, Stage *stage);

/* delta.c */
void delta_choose_streams(const Program *program);
const char *delta_name(const Program *program, const Stage *stage);
const char *delta_rows(const Program *program, const Input *input);
const char *delta_size(const Program *program, const Stage *stage);
const char *delta_any(const Program *program, const Stage *stage);
const char *delta_exact_keys(const Program *program, Terms terms);
const char *delta_array(const Program *program, Stage *stage, const char *query);
const char *delta_array_of(const Program *program, Stage *stage, const char *type,
                           const char *query);
const char *delta_net(const Program *program, const List *columns, const char *type,
                      const char *last, const char *from);
const char *delta_net_array(const Program *program, Stage *stage, const char *query);
const char *delta_value(const Program *program, Stage *stage, const char *query);
const char *delta_consolidate(const Program *program, Stage *stage);

/* terms.c: a stage as those above it read it */
const char *term_alias(const Program *program, const Input *input);
const char *term_rows(const Program *program, const Input *input);
const char *term_null(const Program *program, const Field *field);
const char *term_variable_name(const Program *program, const Stage *stage, const char *name);
const char *term_variable(Program *program, const Stage *stage, const char *name, const char *type);

/* terms.c: expressions of a stage */
const char *term_value(const Program *program, const Stage *stage, const Expr *expr);
const char *term_value_over(const Program *program, const Input *input, const Expr *expr);
const char *term_condition(const Program *program, const Stage *stage);
const char *term_outputs(const Program *program, const Stage *stage, const char *computed);
const char *term_names(const Program *program, const List *columns, const char *prefix);
Terms terms_own(const Program *program, const List *columns, const char *prefix);
Terms terms_read(const Program *program, const Input *input, const List *fields);
Terms terms_of_columns(const Program *program, const Input *input, const List *columns);
Terms terms_input_keys(const Program *program, const Stage *stage);
const char *terms_list(const Program *program, Terms terms);
List terms_hashable(const Program *program, Terms terms);
const char *term_hash(const Program *program, const List *values);
const char *terms_hash(const Program *program, Terms terms);
const char *terms_spelling(const Program *program, const char *values);
List terms_identity(const Program *program, Terms terms, const List *keys);
const char *term_newest(const Program *program, const char *stored, const char *value,
                        const char *test);
const char *terms_find(const Program *program, Terms stored, Terms wanted, const List *keys);
const char *terms_match(const Program *program, Terms a, Terms b, const List *keys);

/* terms.c: statements */
const char *term_indent(const Program *program, const char *text);
const char *term_if(const Program *program, const char *condition, const char *statements);
const char *term_if_else(const Program *program, const char *condition, const char *statements,
                         const char *otherwise);
const char *term_scanning(const Program *program, const char *few, const char *statements);
const char *term_joining(const Program *program, const char *few, bool may_scan,
                         const char *statements);
const char *term_few(const Program *program, const char *count);
const char *term_in_parallel(const Program *program, const char *type, const char *query);

/* selection.c */
typedef enum {
    SELECT_ANY,
    SELECT_BY_HASH, /* the hash finds the rows, and a hash table of each list checks them */
    SELECT_PLAIN,   /* only right if selection_is_plain; any index serves it in a cached plan */
} SelectionForm;
const char *selection_gather(Program *program, const Stage *stage, const List *keys,
                             const char *query);
const char *selection_found(Program *program, const Stage *stage);
const char *selection_is_plain(Program *program, const Stage *stage, Terms terms);
const char *selection_test(Program *program, const Stage *stage, Terms terms, SelectionForm form);

/* store.c */
const char *store_pairs(const Program *program, Target target);
const char *store_merges(const Program *program, Target target);
const char *store_reader(Target target);
const char *store_changes(const Program *program, Target target, const char *query);
bool store_can_upsert(const List *key);
const char *store_key(const Program *program, Terms key, const char *after);
const char *store_match(const Program *program, Target target, const List *key, const List *values);
const char *store_upserts(const Program *program, Target target, const List *key,
                          const char *query);
const char *store_lookups(const Program *program, Target target, const List *key, const char *keys,
                          Terms row, const char *lookup);
const char *store_difference(const Program *program, Target target, const char *query,
                             const char *among);

/* table.c: the stream table */
Target table_target(const Program *program);
List table_key(const Program *program, const List *row_key);
const char *table_apply(Program *program);
const char *table_recompute(const Program *program, const char *query);

/* state.c */
const char *state_name(const Program *program, const Stage *stage);
Target state_target(const Program *program, Stage *stage);
const char *state_delta(const Program *program, Stage *stage);
const char *state_replace(Program *program, Stage *stage, const char *among);
typedef struct Merge {
    const char *changes; /* a query with a row for each key */
    List items;          /* of FROM, that read such a row as change$ and the stored one as old$ */
    const char *merged;  /* lists the new row, from those */
    List updates;        /* as Target has them, from the stored row x$ and the change p$ */
    const char *lost; /* if given, new rows "after" that satisfy it are left in variable "lost" */
    bool defers_lost; /* and are not stored */
} Merge;
const char *state_merge(Program *program, Stage *stage, Merge merge);
const char *state_define(const Program *program, Stage *stage, const char *query);
const char *state_fill(Program *program, Stage *stage);

/* by_key.c */
const char *by_key_ranked(const Program *program, const Stage *stage, const Ranking *ranking,
                          const char *from);
const char *by_key_window(const Program *program, Terms keys, const char *order);
const char *by_key_grouping(const Program *program, const Stage *stage, const char *aggregates,
                            const char *from);
typedef const char *Evaluator(Program *program, Stage *stage, const char *from);
const char *by_key_mend(Program *program, Stage *stage, Evaluator *evaluate);
const char *by_key_evaluate(Program *program, Stage *stage);
const char *by_key_fresh(Program *program, Stage *stage, const char *query);
const char *by_key_rows(Program *program, Stage *stage);
bool by_key_rereads(const Stage *stage);

/* partitions.c. All but the first return statements. */
bool partitions_are_counted(const Stage *stage);
const char *partitions_define(const Program *program, const Stage *stage);
const char *partitions_fill(const Program *program, const Stage *stage);
const char *partitions_apply(Program *program, Stage *stage);

/* pruning.c. Statements that go before any which read a stage's view; often none. */
const char *pruning_guard(const Program *program);

/* source_reading.c */
const char *source_logged(const Program *program, const Stage *stage);
const char *source_count(Program *program, const Stage *stage);
/* An item of FROM named x$, and a select list of it or of the table, with a comma after each. */
const char *source_log(const Program *program, const Stage *stage, const char *most);
const char *source_items(const Program *program, const Stage *stage, bool logged);
/* The columns in use, and 1 under the name `last`. */
const char *source_rows(const Program *program, const Stage *stage, const char *last);

/* source_copy.c */
const char *source_copy_define_keys(const Program *program, const Stage *stage);

/* linear.c */
const char *copy_rows(Program *program, Stage *stage);
const char *copy_store(const Program *program, Stage *stage, Target target);

/* join.c: the variable that holds the rows of its first input that changed partners reach */
const char *join_reached(Program *program, Stage *stage);

/* window.c */
bool window_can_use_runs(const Program *program, const Stage *stage);
bool window_rereads(const Stage *stage);

/* probe.c */
bool probe_is_possible(const Program *program, const Stage *stage);

/* inner_join.c */
bool inner_join_rereads(Arena *arena, const Stage *stage);

/* measures.c */
typedef struct Accumulator {
    const char *name;
    const char *fill;    /* an aggregate of the input's rows */
    const char *changes; /* aggregates of its delta, each with its name */
    const char *merge;   /* the new value, from old$ and change$ */
    const char *lost;    /* when the new state, "after", no longer gives the answer; or NULL */
    /*
     * Items of FROM that compute several accumulators at once: from the `fill` columns of x$, or
     * from old$ and change$. Their `merge` names a column of either. The others have no `fill`.
     */
    const char *fill_item;
    const char *merge_item;
    bool is_large;      /* it is rewritten whole, so compressing it would take most of the time */
    const char *update; /* see Merge.updates. Then `merge` serves only a new group. */
} Accumulator;
Running measures_choose(const Program *program, const Stage *stage);
bool measures_grow(const Program *program, const Stage *stage);
const char *measures_key(const Program *program, const Field *key);
List measures_accumulators(const Program *program, const Stage *stage, bool is_first_fill);
const char *measures_result(const Program *program, const Stage *stage, const Field *column);

/* rows_ahead.c */
const char *ahead_define(const Program *program, const Stage *stage);
const char *ahead_fill(const Program *program, const Stage *stage);
const char *ahead_apply(const Program *program, const Stage *stage);
const char *ahead_rows(const Program *program, const Stage *stage);
const char *ahead_covers(const Program *program, const Stage *stage, const char *one,
                         const char *other);
const char *ahead_drop_before(const Program *program, const Stage *stage, const char *place);

/* dynamic_filter.c */
const char *dynamic_filter_crossed(Program *program, Stage *stage, const char *fresh);

/* fixpoint.c */
const char *fixpoint_count(Program *program, Stage *stage);

#endif
