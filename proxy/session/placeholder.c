/* What the server is given in place of a stream table statement. */
#include "proxy/session/placeholder.h"

#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <stdlib.h>
#include <string.h>

#include "base/sql.h"
#include "dvm/commands/command.h"
#include "protocol/message.h"

static void
write_hex(char *digits, const void *bytes, size_t length)
{
    if (!OPENSSL_buf2hexstr_ex(digits, 2 * length + 1, NULL, bytes, length, '\0'))
        abort();
}

const char *
placeholder_hex(Arena *arena, const char *bytes, size_t length)
{
    char *digits = arena_alloc(arena, 2 * length + 1);
    write_hex(digits, bytes, length);
    return digits;
}

PlaceholderToken
placeholder_token(void)
{
    PlaceholderToken token;
    unsigned char secret[sizeof token.digits / 2];
    if (RAND_bytes(secret, sizeof secret) != 1)
        abort();
    write_hex(token.digits, secret, sizeof secret);
    return token;
}

const char *const *
placeholder_columns(StatementKind kind)
{
    const char *const *names = command_columns(kind);
    return names && *names ? names : NULL;
}

const char *
placeholder_sql(Arena *arena, const PlaceholderToken *token, StatementKind kind, const char *text)
{
    const char *echo =
        arena_printf(arena, "%s%s", token->digits, placeholder_hex(arena, text, strlen(text)));

    /* INFO reaches the client whatever client_min_messages is. */
    const char *const *names = placeholder_columns(kind);
    if (!names)
        return sql_format(arena, "DO %B", sql_format(arena, "BEGIN RAISE INFO %L; END", echo));
    List columns = {0};
    for (int i = 0; names[i]; i++)
        list_add(arena, &columns,
                 sql_format(arena, "%L::pg_catalog.text AS %I", i == 0 ? echo : NULL, names[i]));
    return sql_format(arena, "SELECT %s", list_join(arena, &columns, ", "));
}

static Fields
find_echo(const Message *reply)
{
    if (reply->type == REPLY_NOTICE) {
        const char *text = message_field(reply, FIELD_MESSAGE);
        return (Fields){.next = text, .left = text ? strlen(text) : 0};
    }
    Fields row = wire_fields(reply);
    wire_read_int16(&row);
    uint32_t length = wire_read_int32(&row);
    const char *cell = wire_read_bytes(&row, length);
    return (Fields){.next = cell, .left = cell ? length : 0};
}

const char *
placeholder_read(Arena *arena, const PlaceholderToken *token, const Message *reply)
{
    Fields echo = find_echo(reply);
    size_t token_length = sizeof token->digits - 1;
    const char *claimed = wire_read_bytes(&echo, token_length);
    if (!claimed || CRYPTO_memcmp(claimed, token->digits, token_length) != 0)
        return NULL;
    unsigned char *text = arena_alloc(arena, echo.left / 2 + 1);
    for (size_t i = 0; i < echo.left; i++) {
        int digit = OPENSSL_hexchar2int((unsigned char)echo.next[i]);
        if (digit < 0 || echo.left % 2)
            return NULL;
        text[i / 2] = (unsigned char)(text[i / 2] << 4 | digit);
    }
    return (const char *)text;
}
