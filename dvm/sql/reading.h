/* What the parts of the reader share. */
#ifndef DVM_SQL_READING_H
#define DVM_SQL_READING_H

#include "dvm/sql/reader.h"

typedef struct Reader {
    Arena *arena;
    const Glossary *glossary;
    List views;      /* of Relation: those read so far, or being read */
    List view_texts; /* of Query, in the same order; NULL while being read */
    int queries;
    int depth;
    const char *problem; /* the first one; reading goes on harmlessly after it */
} Reader;

void reader_fail(Reader *reader, const char *problem);

/* reader.c */
bool reader_is_query(Span inside);
Query *reader_query(Reader *reader, Span text, Query *parent);
Query *reader_wrapped(Reader *reader, const char *text);
List reader_names(Reader *reader, Span list);
List reader_cte_names(Reader *reader, const Cte *cte, const Query *query);
List reader_sort_items(Reader *reader, Query *query, Span list);

/* from.c */
void from_read(Reader *reader, Query *query, Span list);

/* expression.c */
void expression_read(Reader *reader, Query *query, Span span);
Window *expression_window(Reader *reader, Query *query, Span specification);
Hole *expression_add_hole(Reader *reader, HoleKind kind, Span text);
void expression_use(ColumnRef column);

/* Makes `query` and those around it, up to `limit`, depend on what `on` depends on. */
void expression_inherit(Reader *reader, Query *query, const Query *on, const Query *limit);

/* sets.c */
void sets_read(Reader *reader, Query *query, Span group_by);

#endif
