/* Recognises the statements that control transactions. */
#include "proxy/statements/control.h"

#include "base/lexer.h"

/* Reads what follows COMMIT or ROLLBACK. */
static Control
classify_ending(Lexer *lexer, Control plain)
{
    Token word = lexer_next(lexer);
    if (token_is(word, "prepared"))
        return CONTROL_NONE;
    if (token_is(word, "work") || token_is(word, "transaction"))
        word = lexer_next(lexer);
    if (token_is(word, "to") || (token_is(word, "and") && token_is(lexer_next(lexer), "chain")))
        return CONTROL_NEEDS_BLOCK;
    return plain;
}

Control
control_classify(const char *text, size_t length)
{
    Lexer lexer = lexer_start(text, length);
    Token word = lexer_next(&lexer);
    if (token_is(word, "begin") || token_is(word, "start"))
        return CONTROL_BEGIN;
    if (token_is(word, "commit") || token_is(word, "end"))
        return classify_ending(&lexer, CONTROL_COMMIT);
    if (token_is(word, "rollback") || token_is(word, "abort"))
        return classify_ending(&lexer, CONTROL_ROLLBACK);
    if (token_is(word, "savepoint") || token_is(word, "release"))
        return CONTROL_NEEDS_BLOCK;
    return CONTROL_NONE;
}
