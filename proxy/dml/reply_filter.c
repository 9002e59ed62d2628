/* Takes out of the server's replies what rewriting put in. */
#include "proxy/dml/reply_filter.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/message.h"
#include "proxy/dml/rewrite.h"

enum {
    NULL_SIZE = 4,        /* the value of the extra column */
    DESCRIPTION_SIZE = 18 /* what follows a column's name */
};

ReplyFilter *
reply_filter_add(ReplyFilters *filters, uint64_t request, FilterKind kind, int shift_count)
{
    ReplyFilter *added =
        memory_checked(calloc(1, sizeof *added + sizeof(Shift) * (size_t)shift_count));
    added->request = request;
    added->kind = kind;
    added->in_rows = kind == FILTER_EXECUTE;
    added->shift_count = shift_count;
    *(filters->first ? &filters->last->next : &filters->first) = added;
    return filters->last = added;
}

ReplyFilter *
reply_filter_current(ReplyFilters *filters, uint64_t request)
{
    while (filters->first && filters->first->request < request) {
        ReplyFilter *done = filters->first;
        filters->first = done->next;
        free(done);
    }
    return filters->first && filters->first->request == request ? filters->first : NULL;
}

void
reply_filter_free(ReplyFilters *filters)
{
    reply_filter_current(filters, UINT64_MAX);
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
filter_description(ReplyFilter *filter, const Message *reply, Buffer *output)
{
    size_t last_size = sizeof REWRITE_COLUMN + DESCRIPTION_SIZE;
    filter->in_rows =
        reply->size >= last_size &&
        memcmp(reply->bytes + reply->size - last_size, REWRITE_COLUMN, sizeof REWRITE_COLUMN) == 0;
    if (filter->in_rows && !put_without_last(reply, last_size, output) &&
        filter->kind == FILTER_DESCRIBE)
        wire_put_message(output, REPLY_NO_DATA, NULL, 0);
    return filter->in_rows;
}

static bool
put_renamed(const ReplyFilter *filter, const Message *report, Buffer *output)
{
    Fields fields = wire_fields(report);
    const char *text = message_field(report, FIELD_MESSAGE);
    const char *name = text ? strstr(text, REWRITTEN_PREFIX) : NULL;
    if (filter->kind != FILTER_BIND || !name)
        return false;
    const char *rest = name + strlen(REWRITTEN_PREFIX);
    rest += strspn(rest, "0123456789");
    size_t begun = wire_begin(output, report->type);
    buffer_append(output, fields.next, (size_t)(name - fields.next));
    buffer_append(output, filter->original, strlen(filter->original));
    buffer_append(output, rest, (size_t)(fields.next + fields.left - rest));
    wire_end(output, begun);
    return true;
}

static void
filter_report(const ReplyFilter *filter, const Message *report, Buffer *output)
{
    int given = message_position(report, FIELD_POSITION);
    int position = given;
    for (int i = 0; i < filter->shift_count && position > filter->shifts[i].position; i++) {
        const Shift *shift = &filter->shifts[i];
        position = position - shift->width > shift->position ? position - shift->width
                                                             : shift->position + 1;
    }
    if (filter->kind == FILTER_QUERY)
        message_put_shifted(output, report, position - given);
    else
        message_put_unplaced(output, report);
}

void
reply_filter_apply(ReplyFilter *filter, const Message *reply, Buffer *output)
{
    bool hidden = filter->kind == FILTER_HIDE;
    switch (reply->type) {
    case REPLY_PARSE_COMPLETE:
    case REPLY_CLOSE_COMPLETE:
        return;
    case REPLY_NOTICE:
    case REPLY_ERROR:
        /* The client has had the notices of parsing from its own statement. */
        if ((!hidden || reply->type == REPLY_ERROR) && !put_renamed(filter, reply, output))
            filter_report(filter, reply, output);
        return;
    case REPLY_ROW_DESCRIPTION:
        if (filter_description(filter, reply, output))
            return;
        break;
    case REPLY_DATA_ROW:
        if (!filter->in_rows)
            break;
        put_without_last(reply, NULL_SIZE, output);
        return;
    case REPLY_COMMAND_COMPLETE:
        filter->in_rows = false;
        break;
    default:
        break;
    }
    buffer_append(output, reply->bytes, reply->size);
}
