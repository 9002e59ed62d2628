/* SCRAM. The expected messages were computed from RFC 5802 with Python's hashlib. */
#include "protocol/scram.h"
#include "tests/unit/unit.h"

#define CHALLENGE "r=mine+theirs,s=c2FsdA==,i=4096"
#define ANSWER                                                                                     \
    "c=cD10bHMtc2VydmVyLWVuZC1wb2ludCwsaGFzaA==,r=mine+theirs,"                                    \
    "p=4krbRVaflYUV8oH+IDrFvOwFjT4/jONq3uooXHmeIAE="
#define SIGNATURE "v=FR4q6JWbU2uROAo0yWZDCLzQU5JwY0wFKWqTeZD99/o="

static Scram
start(void)
{
    return (Scram){.nonce = "mine",
                   .binding = (const unsigned char *)"hash",
                   .binding_length = 4,
                   .most_iterations = 4096,
                   .error = error};
}

static Fields
message(const char *text)
{
    return (Fields){.next = text, .left = strlen(text)};
}

TEST(both_sides_prove_the_password)
{
    Scram scram = start();
    assert_string_equal(scram_first(&scram), "p=tls-server-end-point,,n=,r=mine");
    assert_false(scram_verify(&scram, message(SIGNATURE)));
    assert_string_equal(scram_final(&scram, "IX", message(CHALLENGE)), ANSWER);
    assert_true(scram_verify(&scram, message(SIGNATURE)));
    assert_false(scram_verify(&scram, message(SIGNATURE "A")));
    assert_false(scram_verify(&scram, message("v=")));
    assert_false(scram_verify(&scram, message("e=other-error")));
}

TEST(password_is_normalised)
{
    Scram scram = start();
    assert_string_equal(scram_final(&scram, "\u2168", message(CHALLENGE)), ANSWER);
    assert_string_equal(scram_final(&scram, "I\u00adX", message(CHALLENGE)), ANSWER);
    assert_string_not_equal(scram_final(&scram, "I\xffX", message(CHALLENGE)), ANSWER);
}

TEST(bad_challenge_is_refused)
{
    static const char *const cases[][2] = {
        {"", "malformed"},
        {"r=mine+,i=1", "malformed"},
        {"r=mine+,s=,i=1", "malformed"},
        {"r=mine+,s=c2Fsd,i=1", "malformed"},
        {"r=mine+,s=c2F*,i=1", "malformed"},
        {"r=mine+,s=c2Fs,i=-1", "malformed"},
        {"r=mine+,s=c2Fs,i=1,x=y", "malformed"},
        {"r=mine,s=c2Fs,i=1", "nonce"},
        {"r=other,s=c2Fs,i=1", "nonce"},
        {"r=mine+,s=c2Fs,i=0", "iteration count"},
        {"r=mine+,s=c2Fs,i=4097", "iteration count"},
        {"r=mine+,s=c2Fs,i=99999999999999999999", "iteration count"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Scram scram = start();
        assert_null(scram_final(&scram, "IX", message(cases[i][0])));
        assert_contains(error->message, cases[i][1]);
    }
}

TEST(nonces_differ)
{
    assert_string_not_equal(scram_nonce(arena), scram_nonce(arena));
}

int
main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(both_sides_prove_the_password),
        RUN(password_is_normalised),
        RUN(bad_challenge_is_refused),
        RUN(nonces_differ),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
