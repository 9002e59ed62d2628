#include "dvm/ir/expr_parser.h"

#include <string.h>

/* Each gives one of its arguments, which all have its type. */
static const char CHOICES[] = "coalesce greatest least nullif";

static bool
is_bracket(Span span, int index)
{
    return span_is(span, index, "(") || span_is(span, index, "[");
}

static int
case_length(Span span)
{
    int depth = 0;
    for (int i = 0; i < span.count; i++) {
        depth += span_is(span, i, "CASE") - span_is(span, i, "END");
        if (!depth)
            return i + 1;
    }
    return 0;
}

static bool
is_literal(Span span)
{
    TokenKind kind = span.nodes[0]->token.kind;
    return kind == TOKEN_STRING || kind == TOKEN_NUMBER || span_is(span, 0, "NULL") ||
           span_is(span, 0, "true") || span_is(span, 0, "false");
}

/* The length of the expression that starts a span, without any cast, field or subscript; or 0. */
static int
atom_length(Span span)
{
    int name = span_is(span, 1, ".") ? 3 : 1;
    if (span.nodes[0]->hole)
        return span.nodes[0]->hole->text.count;
    if (span_is(span, 0, "CASE"))
        return case_length(span);
    if (span_is(span, 0, "ARRAY") && span_is(span, 1, "["))
        return 2;
    if (span_is_name(span, 0) && span_is_arguments(span, name))
        return name + 1;
    if (span_is_keyword(span, 0) && span_is_arguments(span, 1))
        return span_is(span, 0, "OPERATOR") || span_is(span, 0, "FROM") ? 0 : 2;
    return is_literal(span) || span_is(span, 0, "(");
}

/* Where the cast, field or subscripts that start at `at` end. */
static int
suffix_end(Span span, int at)
{
    if (span_is(span, at, "."))
        return at + 2 <= span.count ? at + 2 : at;
    bool is_cast = span_is(span, at, "::");
    at += is_cast;
    while (span_is(span, at, "[") ||
           (is_cast &&
            (span_is_name(span, at) || span_is(span, at, ".") || span_is_arguments(span, at))))
        at++;
    return at;
}

/* The length of the expression that starts a span, or 0. Its last suffix starts at `suffix`. */
static int
expression_length(Span span, int *suffix)
{
    int length = atom_length(span);
    *suffix = 0;
    for (int end; length && (end = suffix_end(span, length)) > length; length = end)
        *suffix = length;
    return length;
}

/* Rules out the names of types and fields, lists, and the brackets of special syntax. */
static bool
starts_expression(Span span, int at)
{
    const Node *node = span.nodes[at];
    if (node->hole)
        return true;
    if (span_is(span, at - 1, "::") || span_is(span, at - 1, ".") || span_is_name(span, at - 1))
        return false;
    if (span_is(span, at, "NULL"))
        return span_is(span, at + 1, "::");
    return !span_is(span, at, "(") ||
           (!(span_is_keyword(span, at - 1) && !node->spaced) && !span_is(span, at - 1, "OVER") &&
            !span_is(span, at - 1, "GROUP") && !span_is(span, at - 1, "FILTER") &&
            !span_is(span, at - 1, "AS") && !span_is(span, at - 1, "COLUMNS") &&
            span_find(node->inside, ",") == node->inside.count);
}

static void add_text(const ExprParser *parser, ExprBuilder *builder, Span span);

static void
add_token(const ExprParser *parser, ExprBuilder *builder, Span span, int at)
{
    const Node *node = span.nodes[at];
    builder_add_text(parser->arena, builder,
                     arena_strndup(parser->arena, node->token.start, node->token.length));
    if (is_bracket(span, at)) {
        add_text(parser, builder, node->inside);
        builder_add_text(parser->arena, builder, *node->token.start == '(' ? ")" : "]");
    }
}

/* Tokens that are no expression, but may have some in their brackets. */
static void
add_tokens(const ExprParser *parser, ExprBuilder *builder, Span span)
{
    for (int i = 0; i < span.count; i++) {
        builder_add_text(parser->arena, builder, i && span.nodes[i]->spaced ? " " : "");
        add_token(parser, builder, span, i);
    }
}

static void
add_text(const ExprParser *parser, ExprBuilder *builder, Span span)
{
    for (int i = 0; i < span.count;) {
        int suffix;
        int length =
            starts_expression(span, i) ? expression_length(span_from(span, i), &suffix) : 0;
        builder_add_text(parser->arena, builder, i && span.nodes[i]->spaced ? " " : "");
        if (length)
            builder_add_expr(parser->arena, builder,
                             expr_parse(parser, span_slice(span, i, i + length)));
        else
            add_token(parser, builder, span, i);
        i += length ? length : 1;
    }
}

const Expr *
expr_parse_text(const ExprParser *parser, Span span)
{
    ExprBuilder builder = {0};
    add_text(parser, &builder, span);
    return builder_finish(parser->arena, &builder);
}

static const Expr *
argument(const Expr *expr, int index)
{
    return expr->arguments.items[index];
}

/* A result has the default collation if all of its arguments do. */
static Type
result_type(const Expr *expr, const DataType *data)
{
    Type type = type_of(data);
    for (int i = 0; data && data->is_collatable && i < expr->arguments.count; i++) {
        const Expr *given = argument(expr, i);
        if (given->type.collation || (!given->type.data && given->has_columns))
            type.collation = "";
    }
    return type;
}

static Expr
as_call(const ExprParser *parser, Expr draft, const Routine *routine)
{
    draft.kind = EXPR_CALL;
    draft.routine = routine;
    draft.is_fallible =
        !routine->is_safe || (routine->takes_pattern && draft.arguments.count &&
                              argument(&draft, draft.arguments.count - 1)->has_columns);
    draft.type = result_type(&draft, glossary_type(parser->glossary, routine->result));
    return draft;
}

static bool
cast_is_safe(Type from, Type to)
{
    return type_is(to, "text") ? type_is(from, "varchar bpchar name int2 int4 int8 numeric")
           : type_is(to, "numeric float8 int8") ? type_is(from, "int2 int4 int8")
                                                : type_is(to, "int4") && type_is(from, "int2");
}

static Expr
as_cast(const ExprParser *parser, Expr draft, Span name)
{
    Arena *arena = parser->arena;
    List words = {0};
    bool has_modifier = false;
    for (int i = 0; i < name.count; i++) {
        Token token = name.nodes[i]->token;
        has_modifier |= span_is(name, i, "(");
        if (!span_is(name, i, "("))
            list_add(arena, &words,
                     arena_printf(arena, "%s%.*s%s", i && name.nodes[i]->spaced ? " " : "",
                                  (int)token.length, token.start,
                                  span_is(name, i, "[") ? "]" : ""));
    }
    const DataType *data = glossary_type_named(parser->glossary, list_join(arena, &words, ""));
    draft.type = result_type(&draft, data);
    if (!draft.arguments.count) {
        draft.kind = EXPR_CONST;
        return draft;
    }
    Type from = argument(&draft, 0)->type;
    /* A domain may have a check, and has no operator class of its own. */
    bool is_plain = !has_modifier && data && data->operand && strcmp(data->operand, data->oid) == 0;
    draft.kind = EXPR_CAST;
    draft.is_relabel =
        is_plain && from.data && from.data->operand && strcmp(from.data->operand, data->oid) == 0;
    draft.is_fallible = !draft.is_relabel && !(is_plain && cast_is_safe(from, draft.type));
    if (draft.is_relabel) {
        draft.type.is_exact = from.is_exact;
        draft.type.collation = from.collation;
    }
    return draft;
}

static Expr
parse_suffixed(const ExprParser *parser, Span span, int suffix)
{
    Arena *arena = parser->arena;
    ExprBuilder builder = {0};
    Span base = span_slice(span, 0, suffix);
    bool is_cast = span_is(span, suffix, "::");
    if (is_cast && base.count == 1 && is_literal(base)) {
        add_tokens(parser, &builder, base);
    } else {
        Expr value = *expr_parse(parser, base);
        value.is_parenthesized |= !is_cast;
        builder_add_expr(arena, &builder, expr_make(arena, value));
    }
    if (is_cast)
        builder_add_text(arena, &builder, span_text(arena, span_from(span, suffix)));
    else
        add_tokens(parser, &builder, span_from(span, suffix));
    Expr draft = *builder_finish(arena, &builder);
    return is_cast ? as_cast(parser, draft, span_from(span, suffix + 1)) : draft;
}

static Expr
parse_literal(const ExprParser *parser, Span span)
{
    ExprBuilder builder = {0};
    add_tokens(parser, &builder, span);
    Expr draft = *builder_finish(parser->arena, &builder);
    draft.kind = EXPR_CONST;
    if (span.nodes[0]->token.kind == TOKEN_NUMBER)
        draft.type = type_named(parser->glossary,
                                strpbrk(draft.texts.items[0], ".eE") ? "numeric" : "integer");
    else if (span_is_name(span, 0))
        draft.type = type_named(parser->glossary, "boolean");
    return draft;
}

/* Whether all the texts between its arguments are `separator`. */
static bool
is_list(const Expr *expr, const char *separator)
{
    for (int i = 1; i < expr->arguments.count; i++)
        if (strcmp(expr->texts.items[i], separator) != 0)
            return false;
    return true;
}

static Expr
parse_call(const ExprParser *parser, Span span)
{
    Arena *arena = parser->arena;
    ExprBuilder builder = {0};
    add_tokens(parser, &builder, span);
    Expr draft = *builder_finish(arena, &builder);
    const char *first = draft.texts.items[0];
    const char *name = span_name(arena, span, span.count - 2);
    if (span.nodes[0]->hole)
        return draft;
    if (span_is_keyword(span, 0)) {
        bool chooses = name_among(name, CHOICES) && draft.arguments.count;
        draft.is_fallible = !chooses && !name_among(name, "array row extract");
        if (chooses)
            draft.type = result_type(&draft, argument(&draft, 0)->type.data);
        return draft;
    }
    if (!is_list(&draft, ", ") || first[strlen(first) - 1] != '(' ||
        strcmp(draft.texts.items[draft.arguments.count], ")") != 0)
        return draft;
    CallSite call = {span.count > 2 ? span_name(arena, span, 0) : "pg_catalog", name, {0}, false};
    for (int i = 0; i < draft.arguments.count; i++)
        list_add(arena, &call.arguments, argument(&draft, i)->type.data);
    return as_call(parser, draft, glossary_routine(arena, parser->glossary, call));
}

static Expr
parse_case(const ExprParser *parser, Span span)
{
    ExprBuilder builder = {0};
    builder_add_text(parser->arena, &builder, "CASE ");
    add_text(parser, &builder, span_from(span, 1));
    Expr draft = *builder_finish(parser->arena, &builder);
    int result = list_find(&draft.texts, " THEN ");
    draft.is_fallible = !span_is(span, 1, "WHEN");
    if (result >= 0 && result < draft.arguments.count)
        draft.type = result_type(&draft, argument(&draft, result)->type.data);
    return draft;
}

static int
operator_length(Span span, int at)
{
    return span_is(span, at, "OPERATOR") && span_is(span, at + 1, "(") ? 2
                                                                       : span_is_operator(span, at);
}

bool
span_is_one_expression(Span span)
{
    int suffix;
    return span.count && expression_length(span, &suffix) == span.count;
}

static bool
split_binary(Span span, Binary *binary)
{
    int suffix;
    int start = span.count ? expression_length(span, &suffix) : 0;
    int end = start + operator_length(span, start);
    *binary =
        (Binary){{span_slice(span, 0, start), span_from(span, end)}, span_slice(span, start, end)};
    /* Rows are compared field by field, which is not the operator of any one type. */
    return start && end > start && !span_is(span, 0, "ROW");
}

const Routine *
expr_find_operator(const ExprParser *parser, Span operator, Type left, Type right, bool lacks_casts)
{
    Arena *arena = parser->arena;
    Span name = operator.count> 1 ? operator.nodes[1]->inside : operator;
    CallSite call = {.name = "=", .lacks_casts = lacks_casts};
    if (name.count) {
        Token symbol = name.nodes[name.count - 1]->token;
        call.name = arena_strndup(arena, symbol.start, symbol.length);
        call.schema = name.count > 1 ? span_name(arena, name, 0) : "pg_catalog";
    }
    list_add(arena, &call.arguments, left.data);
    list_add(arena, &call.arguments, right.data);
    return glossary_routine(arena, parser->glossary, call);
}

Comparison
span_comparison(const ExprParser *parser, Span span, Binary *binary)
{
    if (!split_binary(span_bare(span), binary) || !span_is_one_expression(binary->sides[1]))
        return COMPARE_NONE;
    return expr_find_operator(parser, binary->operator,(Type){0}, (Type){0}, false)->comparison;
}

const Expr *
expr_apply_operator(const ExprParser *parser, const Expr *left, Span operator, const Expr * right,
                    bool lacks_casts)
{
    Arena *arena = parser->arena;
    const Routine *routine =
        expr_find_operator(parser, operator, left->type, right->type, lacks_casts);
    const char *symbol = operator.count ? span_text(arena, operator) : "=";
    return expr_make(arena,
                     as_call(parser, *expr_operator(arena, left, symbol, right, routine), routine));
}

static Expr
as_predicate(const ExprParser *parser, Expr draft, ExprKind kind)
{
    draft.kind = kind;
    draft.is_fallible = false;
    draft.type = type_named(parser->glossary, "boolean");
    return draft;
}

static Expr
as_postfix(const ExprParser *parser, Expr draft)
{
    const char *words = draft.texts.items[1];
    const Expr *operand = argument(&draft, 0);
    bool is_scalar = operand->type.data && !operand->type.data->is_row;
    if (is_scalar && strcmp(words, " IS NULL") == 0)
        return as_predicate(parser, draft, EXPR_IS_NULL);
    if (is_scalar && strcmp(words, " IS NOT NULL") == 0)
        return *expr_not(parser->arena, expr_is_null(parser->arena, operand));
    if (strncmp(words, " COLLATE ", strlen(" COLLATE ")) == 0)
        draft.type = (Type){.collation = ""};
    draft.is_fallible = strstr(words, "NULL") == NULL && !type_is(operand->type, "bool");
    return draft;
}

/* What stood in parentheses. */
static Expr
parse_operation(const ExprParser *parser, Span span)
{
    Expr draft = *expr_parse_text(parser, span);
    int count = draft.arguments.count;
    bool starts = !*(const char *)draft.texts.items[0];
    bool ends = !*(const char *)draft.texts.items[count];
    if (count == 1 && ends && strcmp(draft.texts.items[0], "NOT ") == 0)
        return as_predicate(parser, draft, EXPR_NOT);
    if (count == 1 && starts)
        return as_postfix(parser, draft);
    if (count < 2 || !starts || !ends)
        return draft;
    if (is_list(&draft, " AND ") || is_list(&draft, " OR "))
        return as_predicate(parser, draft, is_list(&draft, " OR ") ? EXPR_OR : EXPR_AND);

    Binary binary;
    bool is_split = split_binary(span, &binary);
    bool is_any = binary.sides[1].count == 2 && span_is(binary.sides[1], 0, "ANY");
    if (count > 2 || !is_split || !(is_any || span_is_one_expression(binary.sides[1])))
        return draft;
    draft = as_call(parser, draft,
                    expr_find_operator(parser, binary.operator, argument(&draft, 0)->type,
                                       is_any ? (Type){0} : argument(&draft, 1)->type, false));
    draft.kind = is_any ? EXPR_ANY : EXPR_CALL;
    return draft;
}

const Expr *
expr_parse_parts(const ExprParser *parser, Span span)
{
    int suffix;
    Expr draft;
    if (!span.count || expression_length(span, &suffix) < span.count)
        draft = parse_operation(parser, span);
    else if (suffix)
        draft = parse_suffixed(parser, span, suffix);
    else if (is_literal(span))
        draft = parse_literal(parser, span);
    else if (span_is(span, 0, "CASE"))
        draft = parse_case(parser, span);
    else
        draft = parse_call(parser, span);
    return expr_make(parser->arena, draft);
}

const Expr *
expr_parse(const ExprParser *parser, Span span)
{
    Span bare = span_bare(span);
    const Expr *value = bare.count ? parser->resolve(parser, bare) : NULL;
    Expr draft = *(value ? value : expr_parse_parts(parser, bare));
    draft.is_parenthesized |= bare.nodes != span.nodes;
    return expr_make(parser->arena, draft);
}
