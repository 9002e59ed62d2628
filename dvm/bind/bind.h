/* Turns a query into its relational form. It changes no query, and never talks to the server. */
#ifndef DVM_BIND_BIND_H
#define DVM_BIND_BIND_H

#include "dvm/bind/fallbacks.h"
#include "dvm/ir/rel.h"

typedef struct BindOptions {
    const Glossary *glossary;
    const List *date_types; /* unless NULL, text that is cast to a date or to these may be 'now' */
    bool inexact_text;      /* a nondeterministic collation may make '=' and grouping disagree */
    bool keeps_views;       /* spelled out, a view might show other rows */
} BindOptions;

/* Returns NULL if it had to add to `fallbacks`, with which it can then be called again. */
const Result *bind_query(Arena *arena, const BindOptions *options, const Query *query,
                         Fallbacks *fallbacks);

/* The query as written, with a limit on each recursion. NULL if that would be too long. */
const char *bind_guarded_text(Arena *arena, const Query *query, bool keeps_views);

#endif
