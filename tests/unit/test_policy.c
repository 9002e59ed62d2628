/* When the scheduler runs what. */
#include "tests/unit/simulation.h"

static const double QUICK = 0.002;

/* Continuous tables, which each get a change once the world has begun. */
static Model *
add_several(int count, double seconds)
{
    Model *first = add("continuous", seconds);
    for (int i = 1; i < count; i++)
        add("continuous", seconds);
    return first;
}

static void
write_to_several(Model *first, int count)
{
    for (int i = 0; i < count; i++)
        write_through_proxy(first + i);
}

/* How many rounds apply one write to them all, if each takes the fast path in `seconds`. */
static int
rounds_for_write(Model *first, int count, double seconds)
{
    int rounds = 0;
    for (int i = 0; i < count; i++) {
        first[i].seconds = seconds;
        first[i].is_fast = true;
        first[i].rounds = 0;
    }
    write_to_several(first, count);
    pass(1);
    for (int i = 0; i < count; i++) {
        assert_int_equal(first[i].pending, 0);
        rounds += first[i].rounds;
    }
    return rounds;
}

TEST(an_idle_table_is_left_alone)
{
    const Model *table = add("continuous", QUICK);
    begin();
    pass(5);
    int probes = table->probes;
    pass(120);
    assert_int_equal(table->rounds, 0);
    assert_int_equal(table->probes, probes);
}

TEST(a_write_is_applied_at_once_with_or_without_the_proxy)
{
    Model *table = add("continuous", QUICK);
    begin();
    pass(1);
    assert_at_most(write_and_read(table), 0.01);
    pass(60);
    write_directly(table);
    pass(0.02);
    assert_int_equal(table->refreshes, 2);
}

TEST(a_timed_table_runs_once_in_each_period)
{
    Model *timed = add("10s", QUICK);
    Model *manual = add("manual", QUICK);
    begin();
    write_through_proxy(timed);
    write_through_proxy(manual);
    pass(9.9);
    assert_int_equal(timed->rounds, 0);
    pass(55);
    assert_int_equal(timed->rounds, 6);
    assert_int_equal(manual->rounds, 0);
}

TEST(slow_refreshes_leave_a_worker_to_quick_ones)
{
    Model *slow = add_several(WORKERS, 30);
    Model *quick = add("continuous", QUICK);
    begin();
    write_to_several(slow, WORKERS);
    pass(5);
    assert_int_equal(world.lanes.count, WORKERS);
    assert_at_most(write_and_read(quick), 0.01);
    assert_int_equal(delay_of(slow), DELAY_SLOW);
    assert_int_equal(delay_of(quick), DELAY_NONE);
}

TEST(many_tables_that_turn_slow_at_once_hold_up_no_reader_and_all_finish)
{
    enum {
        SLOW = 40
    };
    Model *slow = add_several(SLOW, 10);
    Model *quick = add("continuous", QUICK);
    begin();
    write_to_several(slow, SLOW);
    for (int i = 0; i < 30; i++) {
        pass(0.7);
        assert_at_most(write_and_read(quick), 2 * QUICK_SECONDS + 0.02);
    }
    assert_int_equal(delay_of(slow + SLOW - 1), DELAY_QUEUED);
    assert_at_most(write_and_read(quick), 0.01);
    pass(100);
    for (int i = 0; i < SLOW; i++) {
        assert_int_equal(slow[i].refreshes, 1);
        assert_at_most(slow[i].preemptions, 1);
    }
    assert_int_equal(world.most_running, WORKERS + 1);
}

TEST(one_large_change_does_not_make_a_table_wait_with_the_slow_ones)
{
    Model *slow = add_several(WORKERS, 60);
    Model *table = add("continuous", 20);
    begin();
    write_through_proxy(table);
    pass(20.1);
    table->seconds = QUICK;
    write_to_several(slow, WORKERS);
    pass(1);
    write_directly(table);
    pass(0.1);
    assert_int_equal(table->refreshes, 2);
}

TEST(tables_share_a_round_until_two_in_a_row_are_slow)
{
    enum {
        TABLES = 10
    };
    const double slow = 0.008;
    Model *tables = add_several(TABLES, QUICK);
    begin();
    assert_int_equal(rounds_for_write(tables, TABLES, QUICK), TABLES);
    assert_int_equal(rounds_for_write(tables, TABLES, slow), 1);
    assert_int_equal(rounds_for_write(tables, TABLES, slow), 1);
    assert_int_equal(rounds_for_write(tables, TABLES, slow), TABLES);
}

TEST(readers_cannot_starve_a_table_that_nobody_waits_for)
{
    enum {
        BUSY = 20
    };
    Model *busy = add_several(BUSY, 0.1);
    Model *other = add("continuous", QUICK);
    begin();
    for (int i = 0; i < 300; i++) {
        write_to_several(busy, BUSY);
        for (int j = 0; j < BUSY; j++)
            policy_note_reader(world.list, busy[j].entry->slot, world.now);
        if (i == 100)
            write_directly(other);
        pass(0.01);
    }
    assert_int_equal(other->refreshes, 1);
}

TEST(blocked_tables_share_one_worker_and_resume_when_the_lock_goes)
{
    enum {
        BLOCKED = 100
    };
    Model *blocked = add_several(BLOCKED, QUICK);
    Model *quick = add("continuous", QUICK);
    begin();
    for (int i = 0; i < BLOCKED; i++)
        blocked[i].outcome = OUTCOME_BLOCKED;
    write_to_several(blocked, BLOCKED);
    pass(10);
    world.most_running = 0;
    pass(10);
    assert_int_equal(world.most_running, 1);
    assert_at_most(write_and_read(quick), 0.01);
    for (int i = 0; i < BLOCKED; i++) {
        assert_int_equal(delay_of(blocked + i), DELAY_BLOCKED);
        blocked[i].outcome = OUTCOME_SUCCEEDED;
    }
    pass(2);
    for (int i = 0; i < BLOCKED; i++)
        assert_int_equal(blocked[i].refreshes, 1);
    assert_int_equal(delay_of(blocked), DELAY_NONE);
}

TEST(a_failing_table_is_retried_at_least_every_sixteen_seconds)
{
    Model *table = add("continuous", 30);
    begin();
    table->outcome = OUTCOME_FAILED;
    write_through_proxy(table);
    pass(4 * (30 + 16) + 1);
    assert_int_equal(table->rounds, 5);
}

TEST(back_off_ends_when_someone_else_refreshes_the_table)
{
    Model *table = add("continuous", QUICK);
    begin();
    table->outcome = OUTCOME_FAILED;
    write_through_proxy(table);
    pass(60);
    assert_at_most(table->rounds, 10);

    table->outcome = OUTCOME_SUCCEEDED;
    Progress progress = {2, .refreshed_at = world.now, .compared_at = NAN};
    policy_note_progress(world.list, table->entry, &progress, world.now);
    write_directly(table);
    pass(0.02);
    assert_int_equal(table->refreshes, 1);
}

TEST(readers_of_a_failing_table_and_of_its_dependents_are_let_go)
{
    Model *parent = add("continuous", 1);
    const Model *child = reading(add("continuous", QUICK), parent);
    begin();
    parent->outcome = OUTCOME_FAILED;
    write_through_proxy(parent);
    pass(1.1);
    world.list->abandoned = (Tables){0};
    policy_note_reader(world.list, child->entry->slot, world.now);
    step();
    assert_true(tables_has(&world.list->abandoned, child->entry->slot));
    assert_int_equal(child->rounds, 0);
}

TEST(a_recomputed_parent_keeps_its_schedule)
{
    const Model *daily = add_recomputed("@daily", 1);
    const Model *continuous = add_recomputed("continuous", 1);
    Model *child = reading(reading(add("continuous", QUICK), daily), continuous);
    begin();
    for (int i = 0; i < 130; i++) {
        assert_at_most(write_and_read(child), 0.02);
        pass(1);
    }
    assert_int_equal(daily->refreshes, 0);
    assert_int_equal(continuous->refreshes, 2);
}

TEST(dependents_refresh_a_manual_parent_first_but_do_not_take_turns_at_it)
{
    const Model *parent = add_recomputed("manual", 0.1);
    Model *one = reading(add("continuous", QUICK), parent);
    const Model *other = reading(add("continuous", QUICK), parent);
    begin();
    pass(2);
    write_through_proxy(one);
    pass(30);
    assert_int_equal(parent->refreshes, 1);
    assert_int_equal(one->pending + other->pending, 0);
}

TEST(a_slow_dependent_lets_go_of_its_parent)
{
    Model *parent = add("continuous", QUICK);
    Model *child = reading(add("continuous", 30), parent);
    begin();
    write_through_proxy(child);
    pass(2);
    assert_at_most(write_and_read(parent), 0.02);
    pass(2);
    assert_true(child->entry->state.running);
    assert_at_most(write_and_read(parent), 0.01);
    assert_int_equal(child->preemptions, 1);
}

TEST(a_long_refresh_is_a_delay_only_if_it_outlasts_the_schedule)
{
    Model *often = add("5s", 20);
    Model *seldom = add("1min", 20);
    begin();
    write_directly(seldom);
    pass(58);
    write_directly(often);
    pass(15);
    assert_true(often->entry->state.running && seldom->entry->state.running);
    assert_int_equal(delay_of(often), DELAY_SLOW);
    assert_int_equal(delay_of(seldom), DELAY_NONE);
}

TEST(nothing_that_began_before_a_crash_makes_a_table_fresh)
{
    Model *table = add("continuous", 1);
    begin();
    write_through_proxy(table);
    pass(0.5);
    policy_distrust(world.list, world.now);
    while (table->entry->state.running)
        step();
    assert_at_most(policy_slot_fresh(world.list, table->entry->slot), 0);
    pass(2);
    assert_at_most(START + 0.5, policy_slot_fresh(world.list, table->entry->slot));
}

TEST(thousands_of_quiet_tables_are_all_probed_and_cost_a_busy_one_nothing)
{
    enum {
        QUIET = 2000
    };
    Model *quiet = add_several(QUIET, QUICK);
    Model *busy = add("continuous", QUICK);
    begin();
    pass(10);
    write_directly(quiet + QUIET / 2);
    for (int i = 0; i < 200; i++) {
        assert_at_most(write_and_read(busy), 0.01);
        assert_at_most(world.list->attended.count, 3);
        pass(0.03);
    }
    assert_int_equal(quiet[QUIET / 2].refreshes, 1);
}

int
main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(an_idle_table_is_left_alone),
        RUN(a_write_is_applied_at_once_with_or_without_the_proxy),
        RUN(a_timed_table_runs_once_in_each_period),
        RUN(slow_refreshes_leave_a_worker_to_quick_ones),
        RUN(many_tables_that_turn_slow_at_once_hold_up_no_reader_and_all_finish),
        RUN(one_large_change_does_not_make_a_table_wait_with_the_slow_ones),
        RUN(tables_share_a_round_until_two_in_a_row_are_slow),
        RUN(readers_cannot_starve_a_table_that_nobody_waits_for),
        RUN(blocked_tables_share_one_worker_and_resume_when_the_lock_goes),
        RUN(a_failing_table_is_retried_at_least_every_sixteen_seconds),
        RUN(back_off_ends_when_someone_else_refreshes_the_table),
        RUN(readers_of_a_failing_table_and_of_its_dependents_are_let_go),
        RUN(a_recomputed_parent_keeps_its_schedule),
        RUN(dependents_refresh_a_manual_parent_first_but_do_not_take_turns_at_it),
        RUN(a_slow_dependent_lets_go_of_its_parent),
        RUN(a_long_refresh_is_a_delay_only_if_it_outlasts_the_schedule),
        RUN(nothing_that_began_before_a_crash_makes_a_table_fresh),
        RUN(thousands_of_quiet_tables_are_all_probed_and_cost_a_busy_one_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
