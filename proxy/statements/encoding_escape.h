/*
 * In SJIS, BIG5 and the like, a character can end in a byte that is a letter or a backslash by
 * itself. Commands read and quote text byte by byte, so such bytes are escaped for them.
 */
#ifndef PROXY_STATEMENTS_ENCODING_ESCAPE_H
#define PROXY_STATEMENTS_ENCODING_ESCAPE_H

#include "dvm/commands/command.h"
#include "proxy/dml/splitter.h"

/* As command_run, for a session in any encoding. */
bool encoding_escape_run(const CommandSettings *settings, Db *db, TextRules rules, const char *text,
                         CommandResult *result);

#endif
