/* Turns spans of the query back into SQL, with values in place of the holes. */
#include "base/sql.h"
#include "dvm/plan/planning.h"

enum {
    MOST_EXPANSIONS = 1000
};

typedef struct Renderer {
    Planner *planner;
    Arena *arena;
    Fragment *result;
    /* Inside a query that is kept as written, only its references to the outside are replaced. */
    const Query *kept;
    bool unplanned; /* what the planner made of these nodes elsewhere does not hold here */
} Renderer;

static void add_span(Renderer *renderer, Span span);

static void
add_reference(Arena *arena, Mentions *mentions, const Hole *hole)
{
    if (hole->kind == HOLE_COLUMN || hole->kind == HOLE_ROW) {
        list_add_once(arena, &mentions->ranges, hole->column.range);
        mentions->values = true;
    }
}

static void
add_mentions(Arena *arena, Span span, Mentions *mentions)
{
    for (int i = 0; i < span.count; i++) {
        const Replacement *replacement = span.nodes[i]->annotation;
        const Hole *hole = span.nodes[i]->hole;
        if (replacement) {
            mentions->values = true;
            i += replacement->length - 1;
        } else if (hole && hole->kind == HOLE_SUBQUERY) {
            for (int j = 0; j < hole->query->outer.count; j++)
                add_reference(arena, mentions, hole->query->outer.items[j]);
            add_mentions(arena, hole->left, mentions);
            if (query_varies(hole->query))
                list_add(arena, &mentions->varying, hole);
            i += hole->text.count - 1;
        } else {
            if (hole && hole->kind == HOLE_CLOCK)
                list_add(arena, &mentions->varying, hole);
            else if (hole)
                add_reference(arena, mentions, hole);
            mentions->sets |= hole && hole->kind == HOLE_SET_FUNCTION;
            /* None of these has one value that could be computed apart from the rows. */
            mentions->values |= hole && (hole->kind == HOLE_SET_FUNCTION ||
                                         hole->kind == HOLE_AGGREGATE || hole->kind == HOLE_WINDOW);
            add_mentions(arena, span.nodes[i]->inside, mentions);
        }
    }
}

Mentions
render_mentions(Arena *arena, Span span)
{
    Mentions mentions = {0};
    add_mentions(arena, span, &mentions);
    return mentions;
}

bool
render_is_correlated(const Query *query)
{
    for (int i = 0; i < query->outer.count; i++)
        if (((Hole *)query->outer.items[i])->kind != HOLE_CTE)
            return true;
    return false;
}

void
render_replace(Arena *arena, Span span, Fragment *value)
{
    Replacement *replacement = arena_make(arena, Replacement);
    *replacement = (Replacement){span.count, value};
    span.nodes[0]->annotation = replacement;
}

/* NULL if the column's range has not been planned. */
Fragment *
render_column(ColumnRef column)
{
    const Binding *binding = column.range->annotation;
    if (!binding)
        return NULL;
    return column.index < 0 ? binding->whole : binding->values[column.index];
}

static void
add_text(Renderer *renderer, const char *text)
{
    fragment_append(renderer->arena, renderer->result, "%s", text);
}

static void
add_value(Renderer *renderer, const Fragment *value)
{
    fragment_append(renderer->arena, renderer->result, fragment_column(value) ? "%F" : "(%F)",
                    value);
}

static void
add_node(Renderer *renderer, const Node *node)
{
    add_text(renderer, arena_strndup(renderer->arena, node->token.start, node->token.length));
    if (token_is(node->token, "(") || token_is(node->token, "[")) {
        add_span(renderer, node->inside);
        add_text(renderer, *node->token.start == '(' ? ")" : "]");
    }
}

/* Data can make a recursion endless, so its rows are weighed as they come. */
Fragment *
render_guarded(Arena *arena, const Cte *cte, const char *from)
{
    if (!cte->recursive)
        return fragment_format(arena, "SELECT * FROM %s", from);
    List names = {0};
    for (int i = 0; i < cte->names.count; i++)
        list_add(arena, &names, sql_format(arena, "%I", cte->names.items[i]));
    return fragment_format(
        arena,
        "SELECT %s FROM (SELECT %s, sum(pg_column_size(r$.*)) OVER (ROWS UNBOUNDED PRECEDING) AS "
        "size$ FROM %s r$) r$ WHERE size$ < (SELECT freshet.recursion_limit()) OR "
        "freshet.refuse_recursion(size$)",
        list_join(arena, &names, ", "), list_join(arena, &names, ", "), from);
}

/* CTEs that each use the last one twice would double the text at every step. */
static void
count_expansion(Planner *planner)
{
    if (++planner->expansions > MOST_EXPANSIONS)
        planner_abandon(planner, planner->current);
}

/* A query that gives the rows of a CTE, wherever that was defined. */
Fragment *
render_cte(Planner *planner, const Cte *cte)
{
    Arena *arena = planner->arena;
    count_expansion(planner);
    Renderer renderer = {planner, arena, arena_make(arena, Fragment), cte->query, false};
    add_text(&renderer, cte->recursive ? "WITH RECURSIVE " : "WITH ");
    add_span(&renderer, cte->text);
    fragment_append(arena, renderer.result, " %F",
                    render_guarded(arena, cte, sql_format(arena, "%I", cte->name)));
    return renderer.result;
}

static bool
add_cte_reference(Renderer *renderer, const Range *range)
{
    Arena *arena = renderer->arena;
    const Cte *cte = range->cte;
    bool inside = query_is_within(cte->holder, renderer->kept);
    if (range->is_self || (inside && !cte->recursive))
        return false;
    const char *name = sql_format(arena, "%I", cte->name);
    fragment_append(arena, renderer->result, "(%F) %s",
                    inside ? render_guarded(arena, cte, name) : render_cte(renderer->planner, cte),
                    range->text.count > 1 ? "" : name);
    return true;
}

/* A view is spelled out, so that its recursion can be guarded. */
static bool
add_view(Renderer *renderer, const Hole *hole)
{
    Arena *arena = renderer->arena;
    const Range *range = hole->column.range;
    if (renderer->planner->cautions->keeps_views)
        return false;
    count_expansion(renderer->planner);
    fragment_append(
        arena, renderer->result, "(%F) %s", render_query(renderer->planner, range->query),
        range->text.count > hole->text.count ? "" : sql_format(arena, "%I", range->alias));
    return true;
}

static void
add_subquery(Renderer *renderer, const Hole *hole)
{
    Span text = hole->text;
    Renderer inner = {renderer->planner, renderer->arena, renderer->result, hole->query, false};
    if (!hole->left.count) {
        for (int i = 0; i < text.count; i++)
            add_node(&inner, text.nodes[i]);
        return;
    }
    Span inside = text.nodes[0]->inside;
    add_text(renderer, "(");
    add_span(renderer, hole->left);
    add_text(renderer, " ");
    add_span(&inner, span_from(inside, hole->left.count));
    add_text(renderer, ")");
}

/* Returns false where the hole is to be written as it stands. */
static bool
add_hole(Renderer *renderer, const Hole *hole)
{
    switch (hole->kind) {
    case HOLE_COLUMN:
    case HOLE_ROW:
        if (renderer->kept && list_index(&renderer->kept->outer, hole) < 0)
            return false;
        if (!render_column(hole->column))
            planner_abandon(renderer->planner, renderer->planner->current);
        add_value(renderer, render_column(hole->column));
        return true;
    case HOLE_SUBQUERY:
        if (!renderer->kept)
            add_subquery(renderer, hole);
        return !renderer->kept;
    case HOLE_CLOCK:
        /* One refresh has one instant. */
        if (span_is(hole->text, 0, "statement_timestamp"))
            add_text(renderer, "now()");
        return span_is(hole->text, 0, "statement_timestamp");
    case HOLE_RECURSIVE_VIEW:
        return add_view(renderer, hole);
    case HOLE_CTE:
        return add_cte_reference(renderer, hole->column.range);
    default:
        return hole->kind == HOLE_LOCKING;
    }
}

static void
add_document_arguments(Renderer *renderer, Span arguments, int document)
{
    List parts = span_split(renderer->arena, arguments, ",");
    for (int i = 0; i < parts.count; i++) {
        add_text(renderer, i ? ", " : "(");
        add_text(renderer, i == document ? "freshet.clockless_json(" : "");
        add_span(renderer, span_at(&parts, i));
        add_text(renderer, i == document ? ")" : "");
    }
    add_text(renderer, ")");
}

static const Replacement *
find_replacement(const Renderer *renderer, Span span, int at)
{
    const Replacement *found =
        renderer->kept || renderer->unplanned ? NULL : span.nodes[at]->annotation;
    return found && at + found->length <= span.count ? found : NULL;
}

/* Adds whatever starts at a node, and returns how many nodes that was. */
static int
add_next(Renderer *renderer, Span span, int at)
{
    const Node *node = span.nodes[at];
    const Replacement *replacement = find_replacement(renderer, span, at);
    if (replacement) {
        add_value(renderer, replacement->value);
        return replacement->length;
    }
    if (node->hole && add_hole(renderer, node->hole))
        return node->hole->text.count;
    int document = dates_find_document(renderer->planner, span, at);
    if (document < 0)
        add_node(renderer, node);
    else
        add_document_arguments(renderer, node->inside, document);
    return 1;
}

static void
add_span(Renderer *renderer, Span span)
{
    for (int i = 0; i < span.count;) {
        const Replacement *replacement = find_replacement(renderer, span, i);
        bool guarded =
            dates_are_cast(renderer->planner, span, i) && !(replacement && replacement->length > 1);
        if (i && span.nodes[i]->spaced)
            add_text(renderer, " ");
        if (guarded)
            add_text(renderer, "freshet.clockless(");
        i += add_next(renderer, span, i);
        if (guarded)
            add_text(renderer, ")");
    }
}

Fragment *
render_span(Planner *planner, Span span)
{
    Arena *arena = planner->arena;
    Renderer renderer = {planner, arena, arena_make(arena, Fragment), NULL, false};
    add_span(&renderer, span_bare(span));
    return renderer.result;
}

/* Replaces the columns alone. */
Fragment *
render_as_bound(Planner *planner, Span span)
{
    Arena *arena = planner->arena;
    Renderer renderer = {planner, arena, arena_make(arena, Fragment), NULL, true};
    add_span(&renderer, span);
    return renderer.result;
}

Fragment *
render_query(Planner *planner, const Query *query)
{
    Arena *arena = planner->arena;
    Renderer renderer = {planner, arena, arena_make(arena, Fragment), query, false};
    add_span(&renderer, query->text);
    return renderer.result;
}
