/* Which requests are unanswered, and which names may stand for a stream table statement. */
#include "protocol/intercepted.h"
#include "protocol/tracker.h"
#include "tests/unit/unit.h"

/* Plays message types, with > before requests and < before replies. Returns what is pending. */
static const char *
pending_after(const char *traffic)
{
    Tracker tracker = tracker_start();
    bool requests = false;
    for (const char *c = arena_printf(arena, "Z%s", traffic); *c; c++) {
        if (*c == '>' || *c == '<')
            requests = *c == '>';
        else if (requests)
            tracker_request(&tracker, *c);
        else
            tracker_reply(&tracker, &(Message){*c, "Z\0\0\0\5I", 6, 6});
    }
    const char *pending =
        arena_strndup(arena, buffer_data(&tracker.pending), buffer_length(&tracker.pending));
    tracker_free(&tracker);
    return pending;
}

TEST(requests_end_with_their_own_replies)
{
    assert_string_equal(pending_after(">PBDEHS<12TNAS"), "ES");
    assert_string_equal(pending_after(">PBDEHS<12TCZ"), "");
    assert_string_equal(pending_after(">DEEC<tnsI"), "C");
    assert_string_equal(pending_after(">QF<TCTCZV"), "F");
}

TEST(error_discards_everything_up_to_sync)
{
    assert_string_equal(pending_after(">PBEQFSQ<1E"), "SQ");
    assert_string_equal(pending_after(">P<E>QPSQ"), "SQ");
    assert_string_equal(pending_after(">QQ<EZ"), "Q");
    assert_string_equal(pending_after(">ESQ<CEZ"), "Q");
}

TEST(copy_swallows_sync)
{
    assert_string_equal(pending_after(">ES<G>dScS<C"), "S");
    assert_string_equal(pending_after(">ESdcSQ<GC"), "SQ");
    assert_string_equal(pending_after(">QdcdSfQ<GCGEZ"), "Q");
}

TEST(leftovers_of_a_failed_copy_answer_nothing)
{
    assert_string_equal(pending_after(">Q<GEZ>dcQ"), "Q");
    assert_string_equal(pending_after(">EScSQ<GEZZ"), "Q");
}

TEST(mark_goes_only_when_the_server_confirms)
{
    InterceptedNames names = {0};
    intercepted_set(&names, OBJECT_STATEMENT, "a", 1);
    assert_false(intercepted_has(&names, OBJECT_PORTAL, "a"));
    intercepted_clear_after(&names, OBJECT_STATEMENT, "a", 2);
    intercepted_set(&names, OBJECT_STATEMENT, "a", 3);
    intercepted_confirm(&names, 2);
    assert_true(intercepted_has(&names, OBJECT_STATEMENT, "a"));
    intercepted_clear_after(&names, OBJECT_STATEMENT, "a", 4);
    assert_true(intercepted_has(&names, OBJECT_STATEMENT, "a"));
    intercepted_confirm(&names, 4);
    assert_false(intercepted_any(&names));
}

TEST(transaction_ends_only_the_portals_before_it)
{
    InterceptedNames names = {0};
    intercepted_set(&names, OBJECT_STATEMENT, "s", 1);
    intercepted_set(&names, OBJECT_PORTAL, "early", 2);
    intercepted_set(&names, OBJECT_PORTAL, "late", 4);
    intercepted_end_transaction(&names, 3);
    assert_true(intercepted_has(&names, OBJECT_STATEMENT, "s"));
    assert_false(intercepted_has(&names, OBJECT_PORTAL, "early"));
    assert_true(intercepted_has(&names, OBJECT_PORTAL, "late"));
    intercepted_free(&names);
}

TEST(past_the_limit_every_name_is_marked)
{
    InterceptedNames names = {0};
    for (int i = 0; i <= INTERCEPTED_LIMIT; i++)
        intercepted_set(&names, OBJECT_STATEMENT, arena_printf(arena, "%d", i), 1);
    assert_int_equal(names.count, INTERCEPTED_LIMIT);
    assert_true(intercepted_has(&names, OBJECT_PORTAL, "any"));
    intercepted_free(&names);
}

int
main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(requests_end_with_their_own_replies),
        RUN(error_discards_everything_up_to_sync),
        RUN(copy_swallows_sync),
        RUN(leftovers_of_a_failed_copy_answer_nothing),
        RUN(mark_goes_only_when_the_server_confirms),
        RUN(transaction_ends_only_the_portals_before_it),
        RUN(past_the_limit_every_name_is_marked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
