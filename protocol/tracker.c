/* Follows which requests the server has yet to answer. */
#include "protocol/tracker.h"

enum {
    IGNORED = '-' /* stands in for a pending request that turned out to get no answer */
};

Tracker
tracker_start(void)
{
    Tracker tracker = {.current = 1, .status = TRANSACTION_IDLE, .replying = true};
    wire_put_byte(&tracker.pending, REQUEST_QUERY);
    return tracker;
}

void
tracker_free(Tracker *tracker)
{
    buffer_free(&tracker->pending);
}

bool
tracker_wants_copy_data(const Tracker *tracker)
{
    return tracker->copying && !tracker->copy_ends;
}

static bool
ends_copy(char type)
{
    return type == REQUEST_COPY_DONE || type == REQUEST_COPY_FAIL;
}

static bool
is_extended(char type)
{
    return type == REQUEST_PARSE || type == REQUEST_BIND || type == REQUEST_DESCRIBE ||
           type == REQUEST_EXECUTE || type == REQUEST_CLOSE;
}

static bool
ends_with_ready(char type)
{
    return type == REQUEST_SYNC || type == REQUEST_QUERY || type == REQUEST_FUNCTION_CALL;
}

static void
note_open_work(Tracker *tracker, char type)
{
    if (type == REQUEST_EXECUTE || type == REQUEST_QUERY)
        tracker->last_to_run = type;
    if (ends_with_ready(type)) {
        tracker->unsynced = tracker->started = tracker->executed = false;
        tracker->last_sync = tracker_next(tracker);
    } else if (!ends_copy(type) || tracker->last_to_run == REQUEST_EXECUTE) {
        /* The end of a COPY counts as its Execute, since any Sync in between was ignored. */
        tracker->unsynced = true;
        tracker->started |= type != REQUEST_CLOSE;
        tracker->executed |= type == REQUEST_EXECUTE || ends_copy(type);
    }
}

void
tracker_request(Tracker *tracker, char type)
{
    if (!is_extended(type) && !ends_with_ready(type) && !ends_copy(type))
        return;
    if (type == REQUEST_SYNC && tracker_wants_copy_data(tracker))
        return;
    note_open_work(tracker, type);
    if (type == REQUEST_SYNC)
        tracker->skipping = false;

    if (tracker->skipping || (ends_copy(type) && tracker_is_drained(tracker))) {
        tracker->current++;
        return;
    }
    tracker->copy_ends += ends_copy(type);
    wire_put_byte(&tracker->pending, type);
}

static char
current_type(const Tracker *tracker)
{
    if (tracker_is_drained(tracker))
        return '\0';
    return *buffer_data(&tracker->pending);
}

static void
drop_current(Tracker *tracker)
{
    tracker->copy_ends -= ends_copy(current_type(tracker));
    buffer_consume(&tracker->pending, 1);
    tracker->current++;
    tracker->replying = tracker->copying = false;
}

static void
finish_current(Tracker *tracker)
{
    do
        drop_current(tracker);
    while (current_type(tracker) == IGNORED || ends_copy(current_type(tracker)));
}

/* What was sent up to the end of the data was swallowed by the COPY. */
static void
finish_copy(Tracker *tracker)
{
    char *types = tracker->pending.bytes + tracker->pending.start;
    for (size_t i = 1; i < buffer_length(&tracker->pending); i++) {
        bool last = ends_copy(types[i]);
        if (!last && types[i] != REQUEST_SYNC && types[i] != IGNORED)
            break;
        types[i] = IGNORED;
        if (last) {
            tracker->copy_ends--;
            break;
        }
    }
    tracker->copying = false;
}

static void
skip_to_sync(Tracker *tracker)
{
    while (!tracker_is_drained(tracker) && current_type(tracker) != REQUEST_SYNC)
        drop_current(tracker);
    if (tracker_is_drained(tracker))
        tracker->skipping = tracker->unsynced = true;
}

static bool
completes(char request, char reply)
{
    switch (request) {
    case REQUEST_PARSE:
        return reply == REPLY_PARSE_COMPLETE;
    case REQUEST_BIND:
        return reply == REPLY_BIND_COMPLETE;
    case REQUEST_CLOSE:
        return reply == REPLY_CLOSE_COMPLETE;
    case REQUEST_DESCRIBE:
        return reply == REPLY_ROW_DESCRIPTION || reply == REPLY_NO_DATA;
    case REQUEST_EXECUTE:
        return reply == REPLY_COMMAND_COMPLETE || reply == REPLY_EMPTY_QUERY ||
               reply == REPLY_PORTAL_SUSPENDED;
    default:
        return reply == REPLY_READY;
    }
}

bool
tracker_is_answer(const Tracker *tracker, char type)
{
    char request = current_type(tracker);
    if (type == REPLY_READY)
        return request == REQUEST_SYNC || (ends_with_ready(request) && tracker->replying);
    return request && type != REPLY_NOTICE && type != REPLY_NOTIFICATION &&
           type != REPLY_PARAMETER_STATUS;
}

void
tracker_reply(Tracker *tracker, const Message *reply)
{
    char type = reply->type;
    if (type == REPLY_READY) {
        Fields fields = wire_fields(reply);
        tracker->status = wire_read_byte(&fields);
        tracker->skipping = false;
    }
    if (!tracker_is_answer(tracker, type))
        return;

    tracker->replying = true;
    if (type == REPLY_COPY_IN)
        tracker->copying = true;
    else if (tracker->copying && (type == REPLY_COMMAND_COMPLETE || type == REPLY_ERROR))
        finish_copy(tracker);

    if (type == REPLY_ERROR && is_extended(current_type(tracker)))
        skip_to_sync(tracker);
    else if (completes(current_type(tracker), type))
        finish_current(tracker);
}
