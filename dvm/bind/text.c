/* Text that is kept as written, with values only in place of the columns from outside it. */
#include "base/sql.h"
#include "dvm/bind/binder.h"

enum {
    MOST_EXPANSIONS = 1000
};

typedef struct Writer {
    Binder *binder;
    Arena *arena;
    const Query *kept;
    ExprBuilder builder;
} Writer;

static void add_span(Writer *writer, Span span);

static void
add_text(Writer *writer, const char *text)
{
    builder_add_text(writer->arena, &writer->builder, text);
}

static void
add_node(Writer *writer, const Node *node)
{
    add_text(writer, arena_strndup(writer->arena, node->token.start, node->token.length));
    if (token_is(node->token, "(") || token_is(node->token, "[")) {
        add_span(writer, node->inside);
        add_text(writer, *node->token.start == '(' ? ")" : "]");
    }
}

static const Expr *
write_span(Binder *binder, const Query *kept, Span span)
{
    Writer writer = {binder, binder->arena, kept, {{0}, {0}, {0}}};
    add_span(&writer, span);
    return builder_finish(binder->arena, &writer.builder);
}

const Expr *
text_query(Binder *binder, const Query *query)
{
    return write_span(binder, query, query->text);
}

/* Data can make a recursion endless, so its rows are weighed as they come. */
const Expr *
text_guarded(Arena *arena, const Cte *cte, const char *from)
{
    if (!cte->recursive)
        return expr_format(arena, "SELECT * FROM %s", from);
    List names = {0};
    for (int i = 0; i < cte->names.count; i++)
        list_add(arena, &names, sql_format(arena, "%I", cte->names.items[i]));
    return expr_format(
        arena,
        "SELECT %s FROM (SELECT %s, sum(pg_column_size(r$.*)) OVER (ROWS UNBOUNDED PRECEDING) AS "
        "size$ FROM %s r$) r$ WHERE size$ < (SELECT freshet.recursion_limit()) OR "
        "freshet.refuse_recursion(size$)",
        list_join(arena, &names, ", "), list_join(arena, &names, ", "), from);
}

/* CTEs that each use the last one twice would double the text at every step. */
static void
count_expansion(Binder *binder)
{
    if (++binder->expansions > MOST_EXPANSIONS)
        scope_abandon(binder, binder->query, "its CTEs are too long to spell out");
}

/* A query that gives the rows of a CTE, wherever that was defined. */
const Expr *
text_cte(Binder *binder, const Cte *cte)
{
    Arena *arena = binder->arena;
    count_expansion(binder);
    return expr_format(arena, "WITH %s%T %T", cte->recursive ? "RECURSIVE " : "",
                       write_span(binder, cte->query, cte->text),
                       text_guarded(arena, cte, sql_format(arena, "%I", cte->name)));
}

static bool
add_cte_reference(Writer *writer, const Range *range)
{
    Arena *arena = writer->arena;
    const Cte *cte = range->cte;
    bool inside = query_is_within(cte->holder, writer->kept);
    if (range->is_self || (inside && !cte->recursive))
        return false;
    const char *name = sql_format(arena, "%I", cte->name);
    builder_format(arena, &writer->builder, "(%T) %s",
                   inside ? text_guarded(arena, cte, name) : text_cte(writer->binder, cte),
                   range->text.count > 1 ? "" : name);
    return true;
}

/* A view is spelled out, so that its recursion can be guarded. */
static bool
add_view(Writer *writer, const Hole *hole)
{
    Arena *arena = writer->arena;
    const Range *range = hole->column.range;
    if (writer->binder->options->keeps_views)
        return false;
    count_expansion(writer->binder);
    builder_format(arena, &writer->builder, "(%T) %s", text_query(writer->binder, range->query),
                   range->text.count > hole->text.count ? ""
                                                        : sql_format(arena, "%I", range->alias));
    return true;
}

/* One refresh has one instant. */
static bool
is_statement_clock(const Hole *hole)
{
    return hole->kind == HOLE_CLOCK && span_is(hole->text, 0, "statement_timestamp");
}

/* Returns false where the hole is to be written as it stands. */
static bool
add_hole(Writer *writer, const Hole *hole)
{
    if (is_statement_clock(hole)) {
        add_text(writer, "now()");
        return true;
    }
    switch (hole->kind) {
    case HOLE_COLUMN:
    case HOLE_ROW:
        if (!list_has(&writer->kept->outer, hole))
            return false;
        builder_add_expr(writer->arena, &writer->builder,
                         scope_column(writer->binder, hole->column));
        if (hole->names_target)
            add_text(writer,
                     sql_format(writer->arena, " AS %I",
                                span_name(writer->arena, hole->text, hole->text.count - 1)));
        return true;
    case HOLE_RECURSIVE_VIEW:
        return add_view(writer, hole);
    case HOLE_CTE:
        return add_cte_reference(writer, hole->column.range);
    default:
        return hole->kind == HOLE_LOCKING;
    }
}

static void
add_document_arguments(Writer *writer, Span arguments, int document)
{
    List parts = span_split(writer->arena, arguments, ",");
    for (int i = 0; i < parts.count; i++) {
        add_text(writer, i ? ", " : "(");
        add_text(writer, i == document ? "freshet.clockless_json(" : "");
        add_span(writer, span_at(&parts, i));
        add_text(writer, i == document ? ")" : "");
    }
    add_text(writer, ")");
}

/* Adds whatever starts at a node, and returns how many nodes that was. */
static int
add_next(Writer *writer, Span span, int at)
{
    const Node *node = span.nodes[at];
    if (node->hole && add_hole(writer, node->hole))
        return node->hole->text.count;
    int document = dates_find_document(writer->binder, span, at);
    if (document < 0)
        add_node(writer, node);
    else
        add_document_arguments(writer, node->inside, document);
    return 1;
}

static void
add_span(Writer *writer, Span span)
{
    for (int i = 0; i < span.count;) {
        bool guarded = dates_are_cast(writer->binder, span, i);
        add_text(writer, i && span.nodes[i]->spaced ? " " : "");
        add_text(writer, guarded ? "freshet.clockless(" : "");
        i += add_next(writer, span, i);
        add_text(writer, guarded ? ")" : "");
    }
}

static const Expr *
write_subquery(Binder *binder, const ExprParser *parser, const Hole *hole)
{
    if (!hole->left.count)
        return write_span(binder, hole->query, hole->text);
    Span rest = span_from(hole->text.nodes[0]->inside, hole->left.count);
    return expr_format(binder->arena, "(%T %T)", expr_parse_text(parser, hole->left),
                       write_span(binder, hole->query, rest));
}

/* What an ExprParser's `resolve` gives where subqueries and clocks stay in the text. */
const Expr *
text_resolve(Binder *binder, const ExprParser *parser, Span expression)
{
    const Expr *computed = scope_find(binder, expression);
    const Hole *hole = expression.nodes[0]->hole;
    if (computed)
        return computed;
    if (!hole || hole->text.count != expression.count)
        return dates_guard(binder, parser, expression);
    if (hole->kind == HOLE_COLUMN || hole->kind == HOLE_ROW)
        return scope_column(binder, hole->column);
    if (hole->kind == HOLE_SUBQUERY)
        return write_subquery(binder, parser, hole);
    return is_statement_clock(hole) ? expr_format(binder->arena, "now()")
                                    : dates_guard(binder, parser, expression);
}

static const Expr *
resolve(const ExprParser *parser, Span expression)
{
    return text_resolve(parser->context, parser, expression);
}

ExprParser
text_parser(Binder *binder)
{
    return (ExprParser){binder->arena, binder->options->glossary, resolve, binder};
}

const Expr *
text_value(Binder *binder, Span span)
{
    ExprParser parser = text_parser(binder);
    return expr_parse(&parser, span);
}

/* The same for text that is not one expression. */
const Expr *
text_tokens(Binder *binder, Span span)
{
    ExprParser parser = text_parser(binder);
    return expr_parse_text(&parser, span);
}
