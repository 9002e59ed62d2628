/* The client's side of SCRAM-SHA-256-PLUS. */
#include "protocol/scram.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>
#include <stringprep.h>

#include "base/text.h"
#include "protocol/message.h"

#define CHANNEL_HEADER "p=tls-server-end-point,,"

enum {
    LONGEST_MESSAGE = 2048,
    NONCE_SIZE = 18,
};

typedef struct Challenge {
    const char *text;
    const char *nonce;
    unsigned char *salt;
    int salt_length;
    int iterations;
} Challenge;

/* OpenSSL fails in these calls only for want of memory or entropy. */
static void
require(bool succeeded)
{
    if (!succeeded)
        abort();
}

static const char *
encode(Arena *arena, const unsigned char *bytes, size_t length)
{
    unsigned char *text = arena_alloc(arena, (length + 2) / 3 * 4 + 1);
    EVP_EncodeBlock(text, bytes, (int)length);
    return (const char *)text;
}

const char *
scram_nonce(Arena *arena)
{
    unsigned char bytes[NONCE_SIZE];
    require(RAND_bytes(bytes, sizeof bytes) == 1);
    return encode(arena, bytes, sizeof bytes);
}

/* The server takes the user's name from the startup packet. */
const char *
scram_first(const Scram *scram)
{
    return arena_printf(scram->error->arena, CHANNEL_HEADER "n=,r=%s", scram->nonce);
}

static char *
message_text(Arena *arena, Fields message)
{
    if (message.left > LONGEST_MESSAGE || memchr(message.next, '\0', message.left))
        return NULL;
    return arena_strndup(arena, message.next, message.left);
}

/* Takes "name=value" from the front of a list with commas, and returns the value or NULL. */
static const char *
take_attribute(char **rest, char name)
{
    const char *attribute = strsep(rest, ",");
    return attribute && attribute[0] == name && attribute[1] == '=' ? attribute + 2 : NULL;
}

static bool
decode_salt(Arena *arena, const char *text, Challenge *challenge)
{
    size_t length = strlen(text);
    size_t digits = strcspn(text, "= \t\r\n");
    size_t padding = strspn(text + digits, "=");
    if (!digits || length % 4 || padding > 2 || digits + padding != length)
        return false;
    challenge->salt = arena_alloc(arena, length);
    challenge->salt_length =
        EVP_DecodeBlock(challenge->salt, (const unsigned char *)text, (int)length) - (int)padding;
    return challenge->salt_length > 0;
}

static bool
read_challenge(const Scram *scram, Fields message, Challenge *challenge)
{
    Error *error = scram->error;
    challenge->text = message_text(error->arena, message);
    char *rest = arena_strdup(error->arena, challenge->text);
    challenge->nonce = take_attribute(&rest, 'r');
    const char *salt = take_attribute(&rest, 's');
    const char *count = take_attribute(&rest, 'i');
    if (!challenge->nonce || !salt || !count || rest || !isdigit((unsigned char)*count) ||
        !decode_salt(error->arena, salt, challenge))
        return error_set(error, SQLSTATE_PROTOCOL_VIOLATION, "malformed SCRAM message from server");

    size_t own = strlen(scram->nonce);
    if (strncmp(challenge->nonce, scram->nonce, own) != 0 || !challenge->nonce[own])
        return error_set(error, SQLSTATE_PROTOCOL_VIOLATION, "wrong SCRAM nonce from server");

    char *end;
    long iterations = strtol(count, &end, 10);
    if (*end || iterations < 1 || iterations > scram->most_iterations)
        return error_set(error, SQLSTATE_PROTOCOL_VIOLATION,
                         "the server's SCRAM iteration count is not between 1 and %d",
                         scram->most_iterations);
    challenge->iterations = (int)iterations;
    return true;
}

/* As in PostgreSQL, a password that SASLprep rejects or empties is used as it is. */
static void
salt_password(const char *password, const Challenge *challenge, unsigned char *salted)
{
    char *prepared = NULL;
    if (!text_is_ascii(password, strlen(password)) &&
        stringprep_profile(password, &prepared, "SASLprep", STRINGPREP_NO_UNASSIGNED) ==
            STRINGPREP_OK &&
        *prepared)
        password = prepared;
    require(PKCS5_PBKDF2_HMAC(password, (int)strlen(password), challenge->salt,
                              challenge->salt_length, challenge->iterations, EVP_sha256(),
                              SCRAM_KEY_SIZE, salted) == 1);
    if (prepared)
        OPENSSL_cleanse(prepared, strlen(prepared));
    free(prepared);
}

static void
sign(const unsigned char *key, const char *text, unsigned char *signature)
{
    require(HMAC(EVP_sha256(), key, SCRAM_KEY_SIZE, (const unsigned char *)text, strlen(text),
                 signature, NULL) != NULL);
}

static const char *
encode_binding(const Scram *scram)
{
    size_t header = sizeof CHANNEL_HEADER - 1;
    unsigned char *bytes = arena_alloc(scram->error->arena, header + scram->binding_length);
    memcpy(bytes, CHANNEL_HEADER, header);
    memcpy(bytes + header, scram->binding, scram->binding_length);
    return encode(scram->error->arena, bytes, header + scram->binding_length);
}

const char *
scram_final(Scram *scram, const char *password, Fields server_first)
{
    Arena *arena = scram->error->arena;
    Challenge challenge = {0};
    if (!read_challenge(scram, server_first, &challenge))
        return NULL;
    const char *answer = arena_printf(arena, "c=%s,r=%s", encode_binding(scram), challenge.nonce);
    const char *exchange =
        arena_printf(arena, "n=,r=%s,%s,%s", scram->nonce, challenge.text, answer);

    struct {
        unsigned char salted[SCRAM_KEY_SIZE], client[SCRAM_KEY_SIZE], stored[SCRAM_KEY_SIZE],
            server[SCRAM_KEY_SIZE];
    } keys;
    unsigned char proof[SCRAM_KEY_SIZE];
    unsigned char signature[SCRAM_KEY_SIZE];
    salt_password(password, &challenge, keys.salted);
    sign(keys.salted, "Client Key", keys.client);
    require(SHA256(keys.client, SCRAM_KEY_SIZE, keys.stored) != NULL);
    sign(keys.stored, exchange, proof);
    for (int i = 0; i < SCRAM_KEY_SIZE; i++)
        proof[i] ^= keys.client[i];
    sign(keys.salted, "Server Key", keys.server);
    sign(keys.server, exchange, signature);
    OPENSSL_cleanse(&keys, sizeof keys);

    scram->server_signature = encode(arena, signature, sizeof signature);
    return arena_printf(arena, "%s,p=%s", answer, encode(arena, proof, sizeof proof));
}

bool
scram_verify(const Scram *scram, Fields server_final)
{
    char *rest = message_text(scram->error->arena, server_final);
    const char *given = take_attribute(&rest, 'v');
    const char *expected = scram->server_signature;
    if (given && expected && strlen(given) == strlen(expected) &&
        CRYPTO_memcmp(given, expected, strlen(expected)) == 0)
        return true;
    return error_set(scram->error, SQLSTATE_INVALID_AUTHORIZATION,
                     "the server did not prove that it knows the password");
}
