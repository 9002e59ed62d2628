/* A server's SCRAM messages. The input is a password and the two messages, with zeros between. */
#include "protocol/scram.h"
#include "tests/fuzz/fuzz.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const unsigned char binding[SCRAM_KEY_SIZE] = {1};
    Error error = {.arena = arena_new()};
    Scram scram = {.nonce = "client",
                   .binding = binding,
                   .binding_length = sizeof binding,
                   .most_iterations = 4,
                   .error = &error};
    Fields input = {.next = (const char *)data, .left = size};
    const char *password = wire_read_string(&input);
    Fields first = {.next = input.next, .left = input.left};
    for (size_t i = 0; i < input.left; i++)
        if (!input.next[i])
            first.left = i; /* up to the last zero */
    wire_read_bytes(&input, first.left + 1);

    const char *answer = scram_final(&scram, password, first);
    if (answer)
        assert(strstr(answer, ",r=client") && strstr(answer, ",p="));
    else
        fuzz_check_error(&error);
    if (scram_verify(&scram, input))
        assert(answer &&
               memmem(data, size, scram.server_signature, strlen(scram.server_signature)));
    arena_free(error.arena);
    return 0;
}
