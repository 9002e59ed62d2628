/* Says what a client's statement is, from its first words. */
#include "proxy/dml/classifier.h"

#include <strings.h>

#include "base/lexer.h"

typedef struct FirstWord {
    const char *text;
    size_t length;
    Verb verb;
    Keyword keyword;
} FirstWord;

#define WORD(text) (text), sizeof(text) - 1

/* The commonest come first. */
static const FirstWord FIRST_WORDS[] = {
    {WORD("select"), VERB_QUERY, KEYWORD_OTHER},
    {WORD("update"), VERB_WRITE, KEYWORD_OTHER},
    {WORD("insert"), VERB_WRITE, KEYWORD_OTHER},
    {WORD("begin"), VERB_BEGIN, KEYWORD_OTHER},
    {WORD("commit"), VERB_END, KEYWORD_COMMIT},
    {WORD("end"), VERB_END, KEYWORD_COMMIT},
    {WORD("delete"), VERB_WRITE, KEYWORD_OTHER},
    {WORD("with"), VERB_WRITE, KEYWORD_OTHER},
    {WORD("rollback"), VERB_END, KEYWORD_ROLLBACK},
    {WORD("set"), VERB_QUIET, KEYWORD_SET},
    {WORD("abort"), VERB_END, KEYWORD_ROLLBACK},
    {WORD("alter"), VERB_DEFINE, KEYWORD_ALTER},
    {WORD("create"), VERB_DEFINE, KEYWORD_CREATE},
    {WORD("deallocate"), VERB_DEALLOCATE, KEYWORD_DEALLOCATE},
    {WORD("discard"), VERB_DEALLOCATE, KEYWORD_DISCARD},
    {WORD("do"), VERB_DEFINE, KEYWORD_DO},
    {WORD("drop"), VERB_DEFINE, KEYWORD_DROP},
    {WORD("fetch"), VERB_QUIET, KEYWORD_OTHER},
    {WORD("grant"), VERB_DEFINE, KEYWORD_GRANT},
    {WORD("import"), VERB_DEFINE, KEYWORD_OTHER},
    {WORD("listen"), VERB_QUIET, KEYWORD_OTHER},
    {WORD("lock"), VERB_QUIET, KEYWORD_LOCK},
    {WORD("move"), VERB_QUIET, KEYWORD_OTHER},
    {WORD("notify"), VERB_QUIET, KEYWORD_OTHER},
    {WORD("prepare"), VERB_PREPARE, KEYWORD_PREPARE},
    {WORD("reassign"), VERB_DEFINE, KEYWORD_REASSIGN},
    {WORD("refresh"), VERB_DEFINE, KEYWORD_REFRESH},
    {WORD("release"), VERB_QUIET, KEYWORD_SAVEPOINT},
    {WORD("reset"), VERB_QUIET, KEYWORD_RESET},
    {WORD("revoke"), VERB_DEFINE, KEYWORD_GRANT},
    {WORD("savepoint"), VERB_QUIET, KEYWORD_SAVEPOINT},
    {WORD("show"), VERB_QUIET, KEYWORD_OTHER},
    {WORD("start"), VERB_BEGIN, KEYWORD_OTHER},
    {WORD("table"), VERB_QUERY, KEYWORD_OTHER},
    {WORD("truncate"), VERB_DEFINE, KEYWORD_TRUNCATE},
    {WORD("unlisten"), VERB_QUIET, KEYWORD_OTHER},
    {WORD("values"), VERB_QUERY, KEYWORD_OTHER},
};

static Classification
look_up(Token first)
{
    for (size_t i = 0; first.kind == TOKEN_WORD && i < sizeof FIRST_WORDS / sizeof *FIRST_WORDS;
         i++) {
        const FirstWord *word = &FIRST_WORDS[i];
        if (word->length == first.length && strncasecmp(word->text, first.start, first.length) == 0)
            return (Classification){.verb = word->verb, .keyword = word->keyword};
    }
    return (Classification){.verb = VERB_RUN};
}

/* Given what follows COMMIT or ROLLBACK. */
static void
read_ending(Lexer lexer, Classification *found)
{
    Token word = lexer_next(&lexer);
    if (token_is(word, "prepared")) {
        found->verb = VERB_RUN;
        return;
    }
    if (token_is(word, "work") || token_is(word, "transaction"))
        word = lexer_next(&lexer);
    if (token_is(word, "to"))
        found->verb = VERB_QUIET;
    found->chains = token_is(word, "and") && token_is(lexer_next(&lexer), "chain");
    if (found->chains || found->verb == VERB_QUIET)
        found->control = CONTROL_NEEDS_BLOCK;
    else
        found->control = found->keyword == KEYWORD_COMMIT ? CONTROL_COMMIT : CONTROL_ROLLBACK;
}

/* Given what follows GRANT or REVOKE. */
static bool
grants_role(Lexer lexer)
{
    for (Token token; (token = lexer_next(&lexer)).kind != TOKEN_END;)
        if (token_is(token, "on"))
            return false;
    return true;
}

Classification
classify(const char *text, size_t length)
{
    Lexer lexer = lexer_start(text, length);
    Classification found = look_up(lexer_next(&lexer));
    switch (found.keyword) {
    case KEYWORD_COMMIT:
    case KEYWORD_ROLLBACK:
        read_ending(lexer, &found);
        return found;
    case KEYWORD_SAVEPOINT:
        found.control = CONTROL_NEEDS_BLOCK;
        return found;
    case KEYWORD_PREPARE:
        if (token_is(lexer_next(&lexer), "transaction") && lexer_next(&lexer).kind == TOKEN_STRING)
            found.verb = VERB_END;
        return found;
    case KEYWORD_CREATE:
    case KEYWORD_ALTER:
        found.alters_roles = token_is_among(lexer_next(&lexer), "role user group");
        break;
    case KEYWORD_GRANT:
        found.alters_roles = grants_role(lexer);
        break;
    default:
        break;
    }
    if (found.verb == VERB_BEGIN)
        found.control = CONTROL_BEGIN;
    else if (found.verb != VERB_QUERY && found.verb != VERB_WRITE)
        found.command = statement_classify(text, length);
    return found;
}
