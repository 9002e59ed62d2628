#include "dvm/ir/reader.h"

#include <string.h>

#include "dvm/ir/checker.h"
#include "dvm/ir/join_graph.h"
#include "dvm/ir/reading.h"

enum {
    DEEPEST = 200,
    ANY = MOST_JOIN_INPUTS
};

static const struct {
    const char *head;
    RelKind kind;
    JoinKind join;
    int least_inputs; /* on the lines below it */
    int most_inputs;
    const char *clauses;
} KINDS[] = {
    {"Scan", REL_SCAN, 0, 0, 0, "columns"},
    {"Clock", REL_CLOCK, 0, 0, 0, "set"},
    {"Alias", REL_ALIAS, 0, 0, 0, "set"},
    {"Filter", REL_FILTER, 0, 1, 1, "where"},
    {"Project", REL_PROJECT, 0, 1, 1, "set"},
    {"ProjectSet", REL_PROJECT_SET, 0, 1, 1, "set"},
    {"Repeat", REL_REPEAT, 0, 1, 1, "copies"},
    {"Join inner", REL_JOIN, JOIN_INNER, 0, ANY, "where orders referenced"},
    {"Join left", REL_JOIN, JOIN_LEFT, 2, 2, "where"},
    {"Join full", REL_JOIN, JOIN_FULL, 2, 2, "where"},
    {"Join semi", REL_JOIN, JOIN_SEMI, 2, 2, "where"},
    {"Join anti", REL_JOIN, JOIN_ANTI, 2, 2, "where"},
    {"Join mark", REL_JOIN, JOIN_MARK, 2, 2, "where set"},
    {"Compare", REL_COMPARE, 0, 2, 2, "set"},
    {"Aggregate", REL_AGGREGATE, 0, 1, 1, "keys set exact"},
    {"Window", REL_WINDOW, 0, 1, 1, "keys set order limit ties"},
    {"TopK", REL_TOP_K, 0, 1, 1, "keys order offset limit ties"},
    {"Union", REL_UNION, 0, 1, ANY, "set"},
    {"Apply", REL_APPLY, 0, 1, ANY, "where set item"},
    {"Opaque", REL_OPAQUE, 0, 0, ANY, "set item"},
    {"Fixpoint", REL_FIXPOINT, 0, 2, 2, "set"},
    {"Feedback", REL_FEEDBACK, 0, 0, 0, "set"},
};

/* The text does not tell recursions apart. */
static const Cte RECURSION = {.name = "recursion", .recursive = true};

typedef struct Line {
    int indent;
    Span text;
    Span head;       /* up to its first clause */
    const Rel *read; /* of a line such as "@1": the node below it */
} Line;

typedef struct Reader {
    Reading reading;
    Arena *arena;
    List lines;
    int depth;
} Reader;

static bool
starts_clause(Span text, int at)
{
    return span_is(text, at + 1, "[") || (at == text.count - 1 && span_is(text, at, "ties"));
}

/* Lines are found among the tokens, since a string may have a line break in it. */
static List
split_lines(Arena *arena, const char *text, Span tree)
{
    List lines = {0};
    Line *line = NULL;
    for (int i = 0; i < tree.count; i++) {
        const char *start = tree.nodes[i]->token.start;
        while (start > text && start[-1] == ' ')
            start--;
        if (!line || start[-1] == '\n') {
            line = arena_make(arena, Line);
            *line = (Line){.indent = (int)(tree.nodes[i]->token.start - start),
                           .text.nodes = tree.nodes + i};
            list_add(arena, &lines, line);
        }
        line->text.count++;
    }
    for (int i = 0; i < lines.count; i++) {
        line = lines.items[i];
        for (line->head.nodes = line->text.nodes;
             line->head.count < line->text.count && !starts_clause(line->text, line->head.count);)
            line->head.count++;
    }
    return lines;
}

static Span
clause(const Line *line, const char *name)
{
    for (int i = line->head.count; i + 1 < line->text.count; i++)
        if (span_is(line->text, i, name))
            return line->text.nodes[i + 1]->inside;
    return (Span){0};
}

static void
check_clauses(Reader *reader, const Line *line, const char *known)
{
    for (int i = line->head.count; i < line->text.count; i += 2)
        if (!starts_clause(line->text, i) || !token_is_among(line->text.nodes[i]->token, known))
            reading_fail(&reader->reading, "unexpected clause", span_from(line->text, i));
}

/* "value AS name", or a name alone, which is then its own value. */
static Span
split_item(Span item, Span *value)
{
    int as = span_find(item, "AS");
    *value = span_slice(item, 0, as);
    return as < item.count ? span_from(item, as + 1) : item;
}

/* A column of the table, or an expression in brackets around one. */
static const Attribute *
read_attribute(Arena *arena, const List *attributes, Span value)
{
    const char *text = span_text(arena, value);
    for (int i = 0; i < attributes->count; i++) {
        const Attribute *attribute = attributes->items[i];
        if (span_is(value, value.count - 1, attribute->name))
            return attribute;
        const char *at = *text == '(' ? strstr(text, attribute->name) : NULL;
        if (at) {
            Attribute *part = arena_make(arena, Attribute);
            *part = *attribute;
            part->before = arena_strndup(arena, text, (size_t)(at - text));
            part->after = at + strlen(attribute->name);
            return part;
        }
    }
    return NULL;
}

static void
read_scan(Reader *reader, const Line *line, Rel *draft)
{
    Reading *reading = &reader->reading;
    draft->scan.only = span_is(line->head, 1, "ONLY");
    const char *table = span_text(reader->arena, span_from(line->head, 1 + draft->scan.only));
    for (int i = 0; i < reading->glossary->relations.count; i++)
        if (strcmp(((Relation *)reading->glossary->relations.items[i])->name, table) == 0)
            draft->scan.relation = reading->glossary->relations.items[i];
    if (!draft->scan.relation) {
        reading_fail(reading, "no such table", line->head);
        return;
    }
    const List *attributes = &draft->scan.relation->columns;
    List items = span_split(reader->arena, clause(line, "columns"), ",");
    for (int i = 0; i < items.count; i++) {
        Span value;
        Span name = split_item(span_at(&items, i), &value);
        const Attribute *found = read_attribute(reader->arena, attributes, value);
        int known = reading->columns.count;
        Column *column = reading_define(
            reading, name, found ? type_of_attribute(reading->glossary, found) : (Type){0});
        if (!found || known == reading->columns.count)
            reading_fail(reading, found ? "a column is scanned twice" : "no such column", value);
        column->attribute = found;
        list_add(reader->arena, &draft->columns, column);
    }
}

/* Returns the type that the arms have in common. */
static Type
read_arms(Reader *reader, Span value, Rel *draft)
{
    List *arms = arena_make(reader->arena, List);
    if (value.count == 1 && span_is(value, 0, "["))
        *arms = span_split(reader->arena, value.nodes[0]->inside, ",");
    if (arms->count != draft->inputs.count)
        reading_fail(&reader->reading, "a union needs a value for each input", value);
    const Expr *first = NULL;
    Type type = {0};
    for (int i = 0; i < arms->count; i++) {
        Span arm = span_at(arms, i);
        const Expr *expr =
            arm.count == 1 && span_is(arm, 0, "NULL") ? NULL : reading_expr(&reader->reading, arm);
        arms->items[i] = (void *)expr;
        if (expr)
            type = type_common(first ? type : expr->type, expr->type);
        first = first ? first : expr;
    }
    list_add(reader->arena, &draft->arms, arms);
    return type;
}

static const Assignment *
read_assignment(Reader *reader, Span item, Rel *draft)
{
    Reading *reading = &reader->reading;
    Span text;
    Span name = split_item(item, &text);
    const Expr *value = NULL;
    Type type = {0};
    switch (draft->kind) {
    case REL_UNION:
        type = read_arms(reader, text, draft);
        break;
    case REL_JOIN:
        type = type_named(reading->glossary, "boolean");
        break;
    case REL_FIXPOINT:
    case REL_FEEDBACK:
        break;
    case REL_ALIAS:
        value = expr_column(reader->arena, reading_column(reading, text));
        break;
    case REL_AGGREGATE:
        value = reading_aggregate(reading, text);
        break;
    case REL_APPLY:
    case REL_OPAQUE:
        value = reading_item(reading, text);
        break;
    default:
        value = reading_expr(reading, text);
    }
    return assignment_new(reader->arena, reading_define(reading, name, value ? value->type : type),
                          value);
}

static Ranking
read_ranking(Reader *reader, const Line *line)
{
    Reading *reading = &reader->reading;
    Span offset = clause(line, "offset");
    Span limit = clause(line, "limit");
    Ranking ranking = {.order = span_split(reader->arena, clause(line, "order"), ","),
                       .offset = offset.count ? reading_number(reading, offset) : 0,
                       .limit = limit.count ? reading_number(reading, limit) : -1,
                       .with_ties = span_is(line->text, line->text.count - 1, "ties")};
    for (int i = 0; i < ranking.order.count; i++) {
        Span item = span_at(&ranking.order, i);
        int end = 0;
        while (end < item.count && !span_is_keyword(item, end))
            end++;
        SortKey *key = arena_make(reader->arena, SortKey);
        *key = (SortKey){reading_column(reading, span_slice(item, 0, end)),
                         span_text(reader->arena, span_from(item, end))};
        ranking.order.items[i] = key;
    }
    return ranking;
}

static List
read_orders(Reader *reader, Span text, int inputs)
{
    List orders = span_split(reader->arena, text, ",");
    for (int i = 0; i < orders.count; i++) {
        Span numbers = span_at(&orders, i);
        int *order = arena_alloc(reader->arena, sizeof(int) * (size_t)numbers.count);
        InputSet named = 0;
        for (int j = 0; j < numbers.count; j++) {
            order[j] = reading_number(&reader->reading, span_slice(numbers, j, j + 1));
            named |= order[j] < inputs ? INPUT(order[j]) : 0;
        }
        if (orders.count != inputs || numbers.count != inputs || named != INPUT(inputs) - 1)
            reading_fail(&reader->reading, "each input needs an order of them all", text);
        orders.items[i] = order;
    }
    return orders;
}

/* A clause for each input that is referenced, which its columns identify. */
static void
read_referenced(Reader *reader, const Line *line, Rel *draft)
{
    for (int i = line->head.count; i + 1 < line->text.count; i++) {
        if (!span_is(line->text, i, "referenced"))
            continue;
        List *columns = arena_make(reader->arena, List);
        *columns = reading_columns(&reader->reading, line->text.nodes[i + 1]->inside);
        int input = columns->count ? rel_input_with(draft, columns->items[0]) : -1;
        while (draft->join.referenced.count < draft->inputs.count)
            list_add(reader->arena, &draft->join.referenced, NULL);
        if (input < 0)
            reading_fail(&reader->reading, "no input has the referenced columns", line->text);
        else
            draft->join.referenced.items[input] = columns;
    }
}

static void
read_clauses(Reader *reader, const Line *line, Rel *draft)
{
    Reading *reading = &reader->reading;
    if (draft->kind == REL_APPLY || draft->kind == REL_OPAQUE)
        draft->apply.item = reading_item(reading, clause(line, "item"));
    List items = span_split(reader->arena, clause(line, "set"), ",");
    for (int i = 0; i < items.count; i++)
        list_add(reader->arena, &draft->assignments,
                 read_assignment(reader, span_at(&items, i), draft));
    draft->keys = reading_columns(reading, clause(line, "keys"));
    draft->conditions = reading_exprs(reading, clause(line, "where"));
    if (draft->kind == REL_SCAN) {
        read_scan(reader, line, draft);
    } else if (draft->kind == REL_JOIN) {
        draft->join.orders = read_orders(reader, clause(line, "orders"), draft->inputs.count);
        read_referenced(reader, line, draft);
        if (draft->join.kind == JOIN_MARK && items.count != 1)
            reading_fail(reading, "a mark join sets one column", line->text);
    } else if (draft->kind == REL_AGGREGATE) {
        draft->aggregate.exact_keys = reading_columns(reading, clause(line, "exact"));
    } else if (draft->kind == REL_WINDOW || draft->kind == REL_TOP_K) {
        draft->ranking = read_ranking(reader, line);
    } else if (draft->kind == REL_REPEAT) {
        draft->copies = reading_expr(reading, clause(line, "copies"));
    } else if (draft->kind == REL_FIXPOINT || draft->kind == REL_FEEDBACK) {
        draft->recursion.cte = &RECURSION;
    }
}

static const Rel *read_node(Reader *reader, int number);

/* The nodes that are indented below a line. */
static List
read_inputs(Reader *reader, int number)
{
    const Line *parent = list_at(&reader->lines, number);
    List inputs = {0};
    if (++reader->depth > DEEPEST)
        reading_fail(&reader->reading, "nested too deeply, or in itself", parent->head);
    for (int i = number + 1; i < reader->lines.count && !reader->reading.problem; i++) {
        const Line *line = reader->lines.items[i];
        if (line->indent <= parent->indent)
            break;
        if (line->indent == parent->indent + 2)
            list_add(reader->arena, &inputs, read_node(reader, i));
        else if (!inputs.count || line->indent < parent->indent + 2)
            reading_fail(&reader->reading, "wrongly indented", line->text);
    }
    reader->depth--;
    return inputs;
}

/* The one node below the line "Result" or "@N". */
static const Rel *
read_tree(Reader *reader, int number)
{
    Line *line = list_at(&reader->lines, number);
    List inputs = line->read ? list_of(reader->arena, line->read) : read_inputs(reader, number);
    if (inputs.count != 1)
        reading_fail(&reader->reading, "one node must follow", line->head);
    return line->read = reader->reading.problem ? NULL : list_at(&inputs, 0);
}

static const Rel *
read_shared(Reader *reader, Span name)
{
    for (int i = 1; i < reader->lines.count; i++) {
        const Line *line = reader->lines.items[i];
        if (!line->indent && span_equal(line->text, name))
            return read_tree(reader, i);
    }
    reading_fail(&reader->reading, "no such shared relation", name);
    return NULL;
}

/* NULL after a problem. */
static const Rel *
read_node(Reader *reader, int number)
{
    const Line *line = list_at(&reader->lines, number);
    bool has_name = span_is(line->head, 0, "Scan") || span_is(line->head, 0, "Alias");
    const char *head =
        span_text(reader->arena, has_name ? span_slice(line->head, 0, 1) : line->head);
    size_t kind = 0;
    while (kind < sizeof KINDS / sizeof *KINDS && strcmp(KINDS[kind].head, head) != 0)
        kind++;
    if (kind == sizeof KINDS / sizeof *KINDS) {
        reading_fail(&reader->reading, "no such node", line->head);
        return NULL;
    }
    Rel draft = {
        .kind = KINDS[kind].kind, .origin.block = -1, .inputs = read_inputs(reader, number)};
    if (draft.kind == REL_JOIN)
        draft.join.kind = KINDS[kind].join;
    if (draft.inputs.count < KINDS[kind].least_inputs ||
        draft.inputs.count > KINDS[kind].most_inputs)
        reading_fail(&reader->reading, "wrong number of inputs", line->head);
    if (draft.kind == REL_ALIAS)
        draft.inputs = list_of(reader->arena, read_shared(reader, span_from(line->head, 1)));
    check_clauses(reader, line, KINDS[kind].clauses);
    if (!reader->reading.problem)
        read_clauses(reader, line, &draft);
    return reader->reading.problem ? NULL : rel_make(reader->arena, draft);
}

static void
read_result(Reader *reader, Result *result)
{
    const Line *first = list_at(&reader->lines, 0);
    if (first->indent || first->head.count != 1 || !span_is(first->head, 0, "Result"))
        reading_fail(&reader->reading, "a plan starts with Result", first->head);
    check_clauses(reader, first, "columns");
    result->rel = read_tree(reader, 0);
    result->columns = reading_columns(&reader->reading, clause(first, "columns"));
    for (int i = 1; i < reader->lines.count; i++) {
        const Line *line = reader->lines.items[i];
        if (!line->indent && !line->read)
            reading_fail(&reader->reading, "no alias uses", line->text);
    }
}

const Result *
reader_read_plan(Arena *arena, const Glossary *glossary, const char *text, const char **problem)
{
    Span tree;
    if (tree_read(arena, text, &tree) != TREE_READ || !tree.count) {
        *problem = "the text is empty, or its brackets or quotes do not match";
        return NULL;
    }
    Reader reader = {{arena, glossary, {0}, NULL}, arena, split_lines(arena, text, tree), 0};
    Result *result = arena_make(arena, Result);
    read_result(&reader, result);
    const char *fault = reader.reading.problem;
    if (!fault && !checker_find_fault(arena, result, &fault))
        return result;
    *problem = fault;
    return NULL;
}
