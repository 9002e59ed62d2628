/* Buffers, framing, whole messages and startup packets. */
#include "protocol/message.h"
#include "protocol/startup.h"
#include "tests/unit/unit.h"

static Message
view(const char *bytes, size_t length)
{
    Message message = {0};
    assert_true(wire_peek(&(Buffer){.bytes = (char *)bytes, .end = length}, 0, &message));
    return message;
}

/* Moves the buffer's one message into the arena. */
static Message
written(Buffer *buffer)
{
    size_t length = buffer_length(buffer);
    Message message = view(arena_strndup(arena, buffer_data(buffer), length), length);
    buffer_free(buffer);
    assert_int_equal(message.size, length);
    return message;
}

TEST(buffer_is_a_queue_that_does_not_creep)
{
    Buffer buffer = {0};
    uint32_t next = 0;
    for (uint32_t n = 0; n < 100000; n++) {
        wire_put_int32(&buffer, n);
        for (; n % 100 == 0 && buffer_length(&buffer) > 40; buffer_consume(&buffer, 4))
            assert_int_equal(wire_int32(buffer_data(&buffer)), next++);
    }
    assert_in_range(buffer.capacity, buffer_length(&buffer), 2048);
    buffer_free(&buffer);
}

TEST(framing_tells_partial_from_impossible)
{
    Message message = view(BYTES("Q\0\0\0\6a"));
    assert_int_equal(message.size, 7);
    assert_false(wire_is_whole(&message));
    assert_int_equal(view(BYTES("S\0\0\0\4more")).arrived, 5);
    assert_true(view(BYTES("Q\0\0\0\3")).size == SIZE_MAX);
    assert_true(view(BYTES("Q\x80\0\0\0")).size == SIZE_MAX);
    assert_false(wire_peek(&(Buffer){0}, 0, &message));
}

TEST(fields_stop_at_the_end)
{
    Fields fields = {BYTES("\1\2a\0bc"), false};
    assert_int_equal(wire_read_int16(&fields), 0x102);
    assert_string_equal(wire_read_string(&fields), "a");
    assert_false(fields.failed);
    assert_string_equal(wire_read_string(&fields), "");
    assert_true(fields.failed);
    assert_int_equal(wire_read_byte(&fields), 0);
}

TEST(error_survives_the_wire_and_its_position_moves)
{
    Buffer buffer = {0};
    message_put_error(&buffer, "FATAL", &(Error){NULL, "42601", "bad", NULL, "mend it", 5});
    Message report = written(&buffer);
    assert_true(message_is_fatal(&report));

    message_put_shifted(&buffer, &report, 10);
    report = written(&buffer);
    message_read_error(&report, error);
    assert_true(error_is(error, "42601"));
    assert_string_equal(error->message, "bad");
    assert_null(error->detail);
    assert_string_equal(error->hint, "mend it");
    assert_int_equal(error->position, 15);

    message_put_unplaced(&buffer, &report);
    report = written(&buffer);
    assert_null(message_field(&report, FIELD_POSITION));
}

TEST(row_keeps_null_apart_from_empty)
{
    Buffer buffer = {0};
    message_put_data_row(&buffer, (const char *[]){"a", NULL, ""}, 3);
    Message row = written(&buffer);
    const char *cells[3];
    assert_true(message_read_data_row(&row, arena, cells, 3));
    assert_string_equal(cells[0], "a");
    assert_null(cells[1]);
    assert_string_equal(cells[2], "");
    assert_false(message_read_data_row(&row, arena, cells, 2));
    row.arrived--;
    assert_false(message_read_data_row(&row, arena, cells, 3));
}

static Startup
parse_login(uint32_t minor, const char *parameters, size_t length)
{
    Buffer packet = {0};
    size_t begun = wire_begin(&packet, 0);
    wire_put_int32(&packet, 3 << 16 | minor);
    buffer_append(&packet, parameters, length);
    wire_end(&packet, begun);
    Startup startup;
    assert_true(startup_parse(buffer_data(&packet), buffer_length(&packet), &startup, error));
    buffer_free(&packet);
    return startup;
}

TEST(startup_is_read_as_by_the_server)
{
    assert_string_equal(parse_login(0, BYTES("user\0me\0database\0\0\0")).database, "me");
    assert_string_equal(parse_login(0, BYTES("database\0a\0user\0me\0database\0b\0\0")).database,
                        "b");
    assert_true(parse_login(0, BYTES("user\0me\0replication\0database\0\0")).replication);
    assert_false(parse_login(0, BYTES("user\0me\0replication\0F\0\0")).replication);
}

TEST(what_could_change_the_framing_is_not_passed_on)
{
    Startup startup = parse_login(7, BYTES("_pq_.x\0y\0user\0me\0\0"));
    assert_int_equal(startup.size, 17);
    assert_memory_equal(startup.packet, "\0\0\0\21\0\3\0\2user\0me\0\0", 17);

    Buffer buffer = {0};
    startup_put_negotiation(&buffer, &startup, NULL);
    assert_memory_equal(written(&buffer).bytes, "v\0\0\0\23\0\3\0\2\0\0\0\1_pq_.x", 20);
    startup = parse_login(2, BYTES("user\0me\0\0"));
    startup_put_negotiation(&buffer, &startup, NULL);
    assert_int_equal(buffer_length(&buffer), 0);
}

int
main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(buffer_is_a_queue_that_does_not_creep),
        RUN(framing_tells_partial_from_impossible),
        RUN(fields_stop_at_the_end),
        RUN(error_survives_the_wire_and_its_position_moves),
        RUN(row_keeps_null_apart_from_empty),
        RUN(startup_is_read_as_by_the_server),
        RUN(what_could_change_the_framing_is_not_passed_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
