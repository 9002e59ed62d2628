/* Builds the map: starts from the stream tables and their sources, and finds each way there. */
#include "dvm/freshness/dependency_map.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/sql.h"
#include "base/text.h"
#include "dvm/embedded.h"

enum {
    FACT_KIND,
    FACT_NAME,
    FACT_USES,
    FACT_OTHER,
    FACT_OTHER_USES
};

static const char OUTLINE_MARK = '\1';

/* Doing `from` may do `to`. */
typedef struct Edge {
    Effect *from;
    const Effect *to;
    bool muted;  /* what a write is spared, in Effect, stops here */
    bool routed; /* the write is still one to the table that the statement names */
} Edge;

typedef struct Builder {
    DependencyMap *map;
    const List *subjects;
    Arena *scratch;
    void *tree; /* of Word */
    List words;
    List edges;
    Effect *caller; /* the function whose body is being read */
    bool may_write;
    bool is_dynamic;
} Builder;

static int
compare_words(const void *one, const void *other)
{
    return strcmp(((const Word *)one)->name, ((const Word *)other)->name);
}

static int
compare_entries(const void *one, const void *other)
{
    return compare_words(*(void *const *)one, *(void *const *)other);
}

const Word *
dependency_map_find(const DependencyMap *map, const char *name)
{
    const Word *wanted = &(Word){.name = name};
    Word **found = map->words.count ? bsearch(&wanted, map->words.items, (size_t)map->words.count,
                                              sizeof(void *), compare_entries)
                                    : NULL;
    return found ? *found : NULL;
}

/* A name's outline has one byte for each run beyond ASCII, so it is the same in every encoding. */
static void
spell_outline(Token token, char outline[static NAME_SIZE])
{
    char text[NAME_SIZE + 2];
    size_t length = 0;
    for (size_t i = 0; i < token.length && length < sizeof text; i++)
        if (!(token.start[i] & 0x80))
            text[length++] = token.start[i];
        else if (!length || text[length - 1] != OUTLINE_MARK)
            text[length++] = OUTLINE_MARK;
    token_spell((Token){token.kind, text, length}, outline);
}

const Word *
dependency_map_find_token(const DependencyMap *map, Token token, bool exact)
{
    char name[NAME_SIZE];
    if (exact)
        token_spell(token, name);
    else
        spell_outline(token, name);
    return dependency_map_find(map, name);
}

const MappedTable *
dependency_map_find_table(const DependencyMap *map, const char *oid)
{
    for (int i = 0; i < map->tables.count; i++)
        if (strcmp(((MappedTable *)map->tables.items[i])->oid, oid) == 0)
            return map->tables.items[i];
    return NULL;
}

List
dependency_map_oids(Arena *arena, const DependencyMap *map, const Tables *tables)
{
    List oids = {0};
    for (int i = 0; map && i < map->tables.count; i++) {
        const MappedTable *table = map->tables.items[i];
        if (tables_has(tables, table->slot))
            list_add(arena, &oids, table->oid);
    }
    return oids;
}

static Word *
word_for(Builder *builder, const char *name)
{
    Word **known = tfind(&(Word){.name = name}, &builder->tree, compare_words);
    if (known)
        return *known;
    Word *word = arena_make(builder->scratch, Word);
    word->name = arena_strdup(builder->scratch, name);
    memory_checked(tsearch(word, &builder->tree, compare_words));
    list_add(builder->scratch, &builder->words, word);
    return word;
}

static bool
join(Builder *builder, Tables **tables, const Tables *more)
{
    if (!*tables && tables_any(more))
        *tables = arena_make(builder->map->arena, Tables);
    return *tables && tables_join(*tables, more);
}

static Use
use_of(char letter)
{
    return (Use)(strchr(USE_LETTERS, letter) - USE_LETTERS);
}

static void
add_edge(Builder *builder, Edge edge)
{
    Edge *stored = arena_make(builder->scratch, Edge);
    *stored = edge;
    list_add(builder->scratch, &builder->edges, stored);
}

/* A string such as 'sales_' is taken to be completed at run time. */
static void
read_by_prefix(Builder *builder, const char *prefix)
{
    size_t length = strlen(prefix);
    const List *tables = builder->subjects;
    for (int i = 0; length && prefix[length - 1] == '_' && i < tables->count; i++) {
        const char *name = ((MapSubject *)tables->items[i])->title;
        if (strncmp(name, prefix, length) == 0)
            add_edge(builder, (Edge){builder->caller, &word_for(builder, name)->effects[USE_READ],
                                     .muted = true});
    }
}

static void
visit_body(void *context, Token token, Use use)
{
    Builder *builder = context;
    char name[NAME_SIZE];
    token_spell(token, name);
    if (use == USE_EXECUTE || use == USE_ANYTHING) {
        builder->is_dynamic = builder->caller->dynamic = true;
        if (builder->may_write) {
            join(builder, &builder->caller->writes, builder->map->anything.writes);
            join(builder, &builder->caller->uncaptured, builder->map->anything.uncaptured);
        }
        return;
    }
    if (use == USE_SETTING)
        return;
    if (use == USE_READ || use == USE_QUOTED)
        read_by_prefix(builder, name);
    /* A function that writes may have other uses for a name than to read the table. */
    Word *word = word_for(builder, name);
    if (use != USE_NAME || word->is_bare)
        add_edge(builder,
                 (Edge){builder->caller, &word->effects[use == USE_QUOTED ? USE_READ : use],
                        .muted = use == USE_QUOTED && builder->may_write});
}

/* Every other fact must have been read. */
static void
read_body(Builder *builder, const char *const *fact)
{
    Lexer body = lexer_start(fact[FACT_OTHER], strlen(fact[FACT_OTHER]));
    Effect *caller = builder->caller = &word_for(builder, fact[FACT_NAME])->effects[USE_CALL];
    builder->may_write = *fact[FACT_USES];
    builder->is_dynamic = false;
    mentions_find(body, visit_body, builder);
    if (builder->is_dynamic)
        mentions_find_quoted(body, visit_body, builder);
    if (builder->map->has_bare_words)
        mentions_find_all(body, visit_body, builder);
    Ddl ddl = builder->may_write ? mentions_find_ddl(body) : DDL_NONE;
    caller->ddl = ddl > caller->ddl ? ddl : caller->ddl;
}

/*
 * A source of the stream table `subject`. Even an immediate table may be left behind, by a
 * migration of which the scheduler has yet to learn.
 */
static void
seed(Builder *builder, Word *word, const MapSubject *subject, const char *kind)
{
    Tables itself = {0};
    tables_add(&itself, subject->slot);
    Tables behind = *subject->followers;
    if (subject->immediate && subject->frozen)
        tables_remove(&behind, subject->slot);
    for (Use use = USE_INSERT; use <= USE_ANYTHING; use++) {
        Effect *effect = use == USE_ANYTHING ? &builder->map->anything : &word->effects[use];
        join(builder, &effect->writes, &behind);
        if (strcmp(kind, "logged") != 0)
            join(builder,
                 strcmp(kind, "keyed") == 0 && use != USE_ANYTHING ? &effect->keyed
                                                                   : &effect->uncaptured,
                 &itself);
    }
    if (strcmp(kind, "logged") != 0)
        tables_join(&builder->map->by_proxy, subject->followers);
}

/* Each use of the word leads to each use of the other, or if none is listed, to the same use. */
static void
add_edges(Builder *builder, Word *word, const char *const *fact)
{
    bool routed = strcmp(fact[FACT_KIND], "routes") == 0;
    const Word *other = word_for(builder, fact[FACT_OTHER]);
    for (const char *from = fact[FACT_USES]; *from; from++) {
        const char same[] = {*from, '\0'};
        Use use = use_of(*from);
        word->is_bare |= use == USE_NAME;
        builder->map->has_bare_words |= word->is_bare;
        for (const char *to = *fact[FACT_OTHER_USES] ? fact[FACT_OTHER_USES] : same; *to; to++)
            add_edge(builder, (Edge){&word->effects[use], &other->effects[use_of(*to)],
                                     .muted = use >= USE_INSERT, .routed = routed});
    }
}

static int
compare_oids(const void *oid, const void *subject)
{
    return text_compare_numbers(oid, (*(MapSubject *const *)subject)->oid);
}

static const MapSubject *
find_subject(const Builder *builder, const char *oid)
{
    MapSubject **found = bsearch(oid, builder->subjects->items, (size_t)builder->subjects->count,
                                 sizeof(void *), compare_oids);
    return found ? *found : NULL;
}

static void
read_fact(Builder *builder, const char *const *fact)
{
    Arena *arena = builder->map->arena;
    const char *kind = fact[FACT_KIND];
    const char *other = fact[FACT_OTHER];
    Word *word = word_for(builder, fact[FACT_NAME]);
    if (strcmp(kind, "leads") == 0 || strcmp(kind, "routes") == 0) {
        add_edges(builder, word, fact);
    } else if (strcmp(kind, "source") == 0) {
        const MapSubject *subject = find_subject(builder, other);
        if (subject)
            seed(builder, word, subject, fact[FACT_USES]);
    } else if (strcmp(kind, "moving key") == 0) {
        word->key_moves = true;
    } else if (strcmp(kind, "body") != 0) {
        builder->map->rewrites |= strcmp(kind, "key") == 0;
        list_add(arena,
                 strcmp(kind, "key") == 0     ? &word->key
                 : strcmp(kind, "blind") == 0 ? &word->blind
                                              : &word->referenced,
                 arena_strdup(arena, other));
    }
}

static void
mix(DependencyMap *map, const char *text)
{
    for (; text && *text; text++)
        map->hash = (map->hash ^ (unsigned char)*text) * 1099511628211UL;
    map->hash *= 31;
}

static void
add_table(Builder *builder, const MapSubject *subject)
{
    DependencyMap *map = builder->map;
    mix(map, arena_printf(builder->scratch, "%s %s %d %d%d%d%d%d%d", subject->oid, subject->name,
                          subject->slot, subject->awaited, subject->immediate, subject->compiled,
                          subject->broken, subject->frozen, !subject->has_ancestors));
    Word *word = word_for(builder, subject->title);
    word->is_stream_table = true;
    tables_add(&map->all, subject->slot);
    if (!subject->compiled)
        tables_join(&map->unready, subject->followers);
    if (!subject->awaited && !subject->broken)
        return;
    MappedTable *table = arena_make(map->arena, MappedTable);
    *table = (MappedTable){arena_strdup(map->arena, subject->oid),
                           arena_strdup(map->arena, subject->title), subject->slot};
    list_add(map->arena, &map->tables, table);
    Tables itself = {0};
    tables_add(&itself, subject->slot);
    join(builder, &word->effects[USE_READ].broken, subject->broken ? &itself : NULL);
    if (!subject->awaited)
        return;
    join(builder, &word->effects[USE_READ].reads, &itself);
    join(builder, &map->anything.reads, &itself);
    if (subject->frozen)
        return;
    tables_add(&map->refreshed, subject->slot);
    tables_join(&map->immediate, subject->immediate ? &itself : NULL);
    tables_join(&map->self_contained,
                subject->immediate && !subject->has_ancestors ? &itself : NULL);
}

/* Lets each name beyond ASCII be reached by its outline. */
static void
add_outlines(Builder *builder)
{
    for (int i = 0, count = builder->words.count; i < count; i++) {
        Word *word = builder->words.items[i];
        if (text_is_ascii(word->name, strlen(word->name)))
            continue;
        const char *quoted = sql_format(builder->scratch, "%I", word->name);
        char name[NAME_SIZE];
        spell_outline((Token){TOKEN_QUOTED, quoted, strlen(quoted)}, name);
        Word *outline = word_for(builder, name);
        outline->is_stream_table |= word->is_stream_table;
        for (Use use = 0; use < USE_COUNT; use++)
            add_edge(builder, (Edge){.from = &outline->effects[use], .to = &word->effects[use]});
    }
}

static bool
follow_edges(Builder *builder)
{
    bool grew = false;
    for (int i = 0; i < builder->edges.count; i++) {
        const Edge *edge = builder->edges.items[i];
        Effect *from = edge->from;
        const Effect *to = edge->to;
        grew |= join(builder, &from->reads, to->reads);
        grew |= join(builder, &from->writes, to->writes);
        grew |= join(builder, &from->uncaptured, to->uncaptured);
        grew |= join(builder, edge->routed ? &from->keyed : &from->uncaptured, to->keyed);
        if (edge->muted)
            continue;
        grew |= join(builder, &from->broken, to->broken);
        grew |= to->dynamic > from->dynamic || to->ddl > from->ddl;
        from->dynamic |= to->dynamic;
        from->ddl = to->ddl > from->ddl ? to->ddl : from->ddl;
    }
    return grew;
}

static bool
has_effect(const Effect *effect)
{
    return effect->reads || effect->writes || effect->uncaptured || effect->broken ||
           effect->dynamic || effect->ddl;
}

static void
keep_words(Builder *builder)
{
    DependencyMap *map = builder->map;
    map->has_bare_words = false;
    for (int i = 0; i < builder->words.count; i++) {
        const Word *word = builder->words.items[i];
        bool matters = word->is_stream_table;
        for (Use use = 0; use < USE_COUNT; use++)
            matters |= has_effect(&word->effects[use]);
        if (!matters)
            continue;
        map->has_bare_words |= has_effect(&word->effects[USE_NAME]);
        Word *kept = arena_make(map->arena, Word);
        *kept = *word;
        kept->name = arena_strdup(map->arena, word->name);
        list_add(map->arena, &map->words, kept);
    }
    if (map->words.count)
        qsort(map->words.items, (size_t)map->words.count, sizeof(void *), compare_entries);
}

DependencyMap *
dependency_map_load(Db *db, const List *subjects)
{
    DbRows facts = {0};
    if (!db_query(db, dependency_facts_sql, &facts))
        return NULL;
    Arena *arena = arena_new();
    DependencyMap *map = arena_make(arena, DependencyMap);
    map->arena = arena;
    Builder builder = {map, subjects, .scratch = db->arena};
    for (int i = 0; i < subjects->count; i++)
        add_table(&builder, subjects->items[i]);
    for (int i = 0; i < facts.count; i++)
        read_fact(&builder, facts.cells + (ptrdiff_t)i * facts.width);
    for (int i = 0; i < facts.count; i++)
        if (strcmp(db_cell(&facts, i, FACT_KIND), "body") == 0)
            read_body(&builder, facts.cells + (ptrdiff_t)i * facts.width);
    add_outlines(&builder);
    map->anything.dynamic = true;
    while (follow_edges(&builder))
        continue;
    keep_words(&builder);
    for (int i = 0; i < facts.count; i++)
        for (int j = 0; j < facts.width && dependency_map_find(map, db_cell(&facts, i, FACT_NAME));
             j++)
            mix(map, db_cell(&facts, i, j));
    for (int i = 0; i < builder.words.count; i++)
        tdelete(builder.words.items[i], &builder.tree, compare_words);
    return dependency_map_hold(map);
}

DependencyMap *
dependency_map_hold(DependencyMap *map)
{
    if (map)
        atomic_fetch_add(&map->holders, 1);
    return map;
}

void
dependency_map_release(DependencyMap *map)
{
    if (map && atomic_fetch_sub(&map->holders, 1) == 1)
        arena_free(map->arena);
}
