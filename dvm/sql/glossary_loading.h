/* Completes a glossary with what only the optimizer needs. */
#ifndef DVM_SQL_GLOSSARY_LOADING_H
#define DVM_SQL_GLOSSARY_LOADING_H

#include "dvm/db/db.h"
#include "dvm/sql/glossary.h"

/*
 * Gives the tables their statistics, and the constraints that `stream_table` may rely on. Lists the
 * types and routines that its relations' definitions name, and those of `more_views`. With
 * `inexact_text`, equal texts may differ.
 */
bool glossary_load(Db *db, Glossary *glossary, const char *stream_table, const List *more_views,
                   bool inexact_text) DB_CHECKED;

#endif
