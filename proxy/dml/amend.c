/* Takes out of the server's replies what rewriting put in. */
#include "proxy/dml/amend.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/message.h"
#include "proxy/dml/rewrite.h"

enum {
    NULL_SIZE = 4,        /* the value of the extra column */
    DESCRIPTION_SIZE = 18 /* what follows a column's name */
};

Amendment *
amend_add(Amendments *amendments, uint64_t request, AmendKind kind, int shift_count)
{
    Amendment *added =
        memory_checked(calloc(1, sizeof *added + sizeof(Shift) * (size_t)shift_count));
    added->request = request;
    added->kind = kind;
    added->in_rows = kind == AMEND_EXECUTE;
    added->shift_count = shift_count;
    *(amendments->first ? &amendments->last->next : &amendments->first) = added;
    return amendments->last = added;
}

Amendment *
amend_current(Amendments *amendments, uint64_t request)
{
    while (amendments->first && amendments->first->request < request) {
        Amendment *done = amendments->first;
        amendments->first = done->next;
        free(done);
    }
    return amendments->first && amendments->first->request == request ? amendments->first : NULL;
}

void
amend_free(Amendments *amendments)
{
    amend_current(amendments, UINT64_MAX);
}

/* Of a description or a row. With no other column, there is nothing to send. */
static bool
put_without_last(const Message *reply, size_t last_size, Buffer *output)
{
    Fields fields = wire_fields(reply);
    uint16_t width = wire_read_int16(&fields);
    if (width <= 1 || fields.left < last_size)
        return false;
    size_t begun = wire_begin(output, reply->type);
    wire_put_int16(output, width - 1);
    buffer_append(output, fields.next, fields.left - last_size);
    wire_end(output, begun);
    return true;
}

static bool
amend_description(Amendment *amendment, const Message *reply, Buffer *output)
{
    size_t last_size = sizeof REWRITE_COLUMN + DESCRIPTION_SIZE;
    amendment->in_rows =
        reply->size >= last_size &&
        memcmp(reply->bytes + reply->size - last_size, REWRITE_COLUMN, sizeof REWRITE_COLUMN) == 0;
    if (amendment->in_rows && !put_without_last(reply, last_size, output) &&
        amendment->kind == AMEND_DESCRIBE)
        wire_put_message(output, REPLY_NO_DATA, NULL, 0);
    return amendment->in_rows;
}

static bool
put_renamed(const Amendment *amendment, const Message *report, Buffer *output)
{
    Fields fields = wire_fields(report);
    const char *text = message_field(report, FIELD_MESSAGE);
    const char *name = text ? strstr(text, TWIN_PREFIX) : NULL;
    if (amendment->kind != AMEND_BIND || !name)
        return false;
    const char *rest = name + strlen(TWIN_PREFIX);
    rest += strspn(rest, "0123456789");
    size_t begun = wire_begin(output, report->type);
    buffer_append(output, fields.next, (size_t)(name - fields.next));
    buffer_append(output, amendment->twin_of, strlen(amendment->twin_of));
    buffer_append(output, rest, (size_t)(fields.next + fields.left - rest));
    wire_end(output, begun);
    return true;
}

static void
amend_report(const Amendment *amendment, const Message *report, Buffer *output)
{
    int given = message_position(report, FIELD_POSITION);
    int position = given;
    for (int i = 0; i < amendment->shift_count && position > amendment->shifts[i].position; i++) {
        const Shift *shift = &amendment->shifts[i];
        position = position - shift->width > shift->position ? position - shift->width
                                                             : shift->position + 1;
    }
    if (amendment->kind == AMEND_QUERY)
        message_put_shifted(output, report, position - given);
    else
        message_put_unplaced(output, report);
}

void
amend_reply(Amendment *amendment, const Message *reply, Buffer *output)
{
    bool hidden = amendment->kind == AMEND_HIDE;
    switch (reply->type) {
    case REPLY_PARSE_COMPLETE:
    case REPLY_CLOSE_COMPLETE:
        return;
    case REPLY_NOTICE:
    case REPLY_ERROR:
        /* The client has had the notices of parsing from its own statement. */
        if ((!hidden || reply->type == REPLY_ERROR) && !put_renamed(amendment, reply, output))
            amend_report(amendment, reply, output);
        return;
    case REPLY_ROW_DESCRIPTION:
        if (amend_description(amendment, reply, output))
            return;
        break;
    case REPLY_DATA_ROW:
        if (!amendment->in_rows)
            break;
        put_without_last(reply, NULL_SIZE, output);
        return;
    case REPLY_COMMAND_COMPLETE:
        amendment->in_rows = false;
        break;
    default:
        break;
    }
    buffer_append(output, reply->bytes, reply->size);
}
