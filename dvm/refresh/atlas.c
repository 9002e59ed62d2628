/* Builds the atlas: starts from the stream tables and their sources, and finds each way there. */
#include "dvm/refresh/atlas.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "dvm/embedded.h"
#include "dvm/refresh/agenda.h"

enum {
    FACT_KIND,
    FACT_NAME,
    FACT_USES,
    FACT_OTHER,
    FACT_OTHER_USES
};

/* Doing `from` may do `to`. A routed write is still one to the table that the statement names. */
typedef struct Edge {
    Effect *from;
    const Effect *to;
    bool reads;
    bool routed;
} Edge;

typedef struct Builder {
    Atlas *atlas;
    Arena *scratch;
    void *tree; /* of Word */
    List words;
    List edges;
    Effect *caller; /* the function whose body is being read */
    bool may_write;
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
atlas_find(const Atlas *atlas, const char *name)
{
    const Word *wanted = &(Word){.name = name};
    Word **found = atlas->words.count
                       ? bsearch(&wanted, atlas->words.items, (size_t)atlas->words.count,
                                 sizeof(void *), compare_entries)
                       : NULL;
    return found ? *found : NULL;
}

const Word *
atlas_find_token(const Atlas *atlas, Token token)
{
    char name[NAME_SIZE];
    token_spell(token, name);
    return atlas_find(atlas, name);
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
        *tables = arena_make(builder->atlas->arena, Tables);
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

static void
visit_body(void *context, Token token, Use use)
{
    Builder *builder = context;
    char name[NAME_SIZE];
    token_spell(token, name);
    if (use < USE_COUNT)
        add_edge(builder,
                 (Edge){builder->caller, &word_for(builder, name)->effects[use], .reads = true});
    else if (use != USE_SETTING && builder->may_write)
        add_edge(builder, (Edge){builder->caller, .to = &builder->atlas->anything});
}

/* A source of the stream table `entry`. */
static void
seed(Builder *builder, Word *word, const Entry *entry, const char *kind)
{
    Tables itself = {0};
    tables_add(&itself, entry->slot);
    Tables behind = entry->followers;
    if (entry->immediate)
        tables_remove(&behind, entry->slot);
    for (Use use = USE_INSERT; use <= USE_ANYTHING; use++) {
        Effect *effect = use == USE_ANYTHING ? &builder->atlas->anything : &word->effects[use];
        join(builder, &effect->writes, &behind);
        if (strcmp(kind, "logged") != 0)
            join(builder,
                 strcmp(kind, "keyed") == 0 && use != USE_ANYTHING ? &effect->keyed
                                                                   : &effect->doubts,
                 &itself);
    }
    if (strcmp(kind, "logged") != 0)
        tables_join(&builder->atlas->by_proxy, &entry->followers);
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
        for (const char *to = *fact[FACT_OTHER_USES] ? fact[FACT_OTHER_USES] : same; *to; to++)
            add_edge(builder, (Edge){&word->effects[use], &other->effects[use_of(*to)],
                                     .reads = use == USE_READ, .routed = routed});
    }
}

static void
read_fact(Builder *builder, const Agenda *agenda, const char *const *fact)
{
    Arena *arena = builder->atlas->arena;
    const char *kind = fact[FACT_KIND];
    const char *other = fact[FACT_OTHER];
    Word *word = word_for(builder, fact[FACT_NAME]);
    if (strcmp(kind, "leads") == 0 || strcmp(kind, "routes") == 0) {
        add_edges(builder, word, fact);
    } else if (strcmp(kind, "body") == 0) {
        builder->caller = &word->effects[USE_CALL];
        builder->may_write = *fact[FACT_USES];
        mentions_find(lexer_start(other, strlen(other)), visit_body, builder);
    } else if (strcmp(kind, "source") == 0) {
        const Entry *entry = agenda_find(agenda, other);
        if (entry)
            seed(builder, word, entry, fact[FACT_USES]);
    } else if (strcmp(kind, "moving key") == 0) {
        word->key_moves = true;
    } else {
        list_add(arena,
                 strcmp(kind, "key") == 0     ? &word->key
                 : strcmp(kind, "blind") == 0 ? &word->blind
                                              : &word->referenced,
                 arena_strdup(arena, other));
    }
}

static void
mix(Atlas *atlas, const char *text)
{
    for (; text && *text; text++)
        atlas->hash = (atlas->hash ^ (unsigned char)*text) * 1099511628211UL;
    atlas->hash *= 31;
}

static void
add_table(Builder *builder, const Entry *entry)
{
    Atlas *atlas = builder->atlas;
    const Definition *definition = &entry->definition;
    mix(atlas, arena_printf(builder->scratch, "%s %s %d %d %d", definition->oid, definition->name,
                            entry->slot, entry->awaited, entry->immediate + 2 * entry->compiled));
    tables_add(&atlas->all, entry->slot);
    if (!entry->compiled)
        tables_join(&atlas->unready, &entry->followers);
    if (!entry->awaited)
        return;
    Landmark *landmark = arena_make(atlas->arena, Landmark);
    *landmark = (Landmark){arena_strdup(atlas->arena, definition->oid),
                           arena_strdup(atlas->arena, definition->title), entry->slot};
    list_add(atlas->arena, &atlas->landmarks, landmark);
    Tables itself = {0};
    tables_add(&itself, entry->slot);
    join(builder, &word_for(builder, definition->title)->effects[USE_READ].reads, &itself);
    join(builder, &atlas->anything.reads, &itself);
}

static bool
follow_edges(Builder *builder)
{
    bool grew = false;
    for (int i = 0; i < builder->edges.count; i++) {
        const Edge *edge = builder->edges.items[i];
        Effect *from = edge->from;
        grew |= edge->reads && join(builder, &from->reads, edge->to->reads);
        grew |= join(builder, &from->writes, edge->to->writes);
        grew |= join(builder, &from->doubts, edge->to->doubts);
        grew |= join(builder, edge->routed ? &from->keyed : &from->doubts, edge->to->keyed);
    }
    return grew;
}

static void
keep_words(Builder *builder)
{
    Atlas *atlas = builder->atlas;
    for (int i = 0; i < builder->words.count; i++) {
        const Word *word = builder->words.items[i];
        bool matters = false;
        for (Use use = 0; use < USE_COUNT; use++)
            matters |=
                word->effects[use].reads || word->effects[use].writes || word->effects[use].doubts;
        if (!matters)
            continue;
        Word *kept = arena_make(atlas->arena, Word);
        *kept = *word;
        kept->name = arena_strdup(atlas->arena, word->name);
        list_add(atlas->arena, &atlas->words, kept);
    }
    if (atlas->words.count)
        qsort(atlas->words.items, (size_t)atlas->words.count, sizeof(void *), compare_entries);
}

static void
keep_node(void *word)
{
    (void)word;
}

Atlas *
atlas_load(Db *db, const Agenda *agenda)
{
    DbRows facts = {0};
    if (!db_query(db, atlas_facts_sql, &facts))
        return NULL;
    Arena *arena = arena_new();
    Atlas *atlas = arena_make(arena, Atlas);
    atlas->arena = arena;
    Builder builder = {atlas, .scratch = db->arena};
    for (int i = 0; i < agenda->tables.count; i++)
        add_table(&builder, agenda->tables.items[i]);
    for (int i = 0; i < facts.count; i++)
        read_fact(&builder, agenda, facts.cells + (ptrdiff_t)i * facts.width);
    while (follow_edges(&builder))
        continue;
    keep_words(&builder);
    for (int i = 0; i < facts.count; i++)
        for (int j = 0; j < facts.width && atlas_find(atlas, db_cell(&facts, i, FACT_NAME)); j++)
            mix(atlas, db_cell(&facts, i, j));
    tdestroy(builder.tree, keep_node);
    return atlas_hold(atlas);
}

Atlas *
atlas_hold(Atlas *atlas)
{
    if (atlas)
        atomic_fetch_add(&atlas->holders, 1);
    return atlas;
}

void
atlas_release(Atlas *atlas)
{
    if (atlas && atomic_fetch_sub(&atlas->holders, 1) == 1)
        arena_free(atlas->arena);
}
