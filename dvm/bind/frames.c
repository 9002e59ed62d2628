/* Finds how far from the current row a window call reads. */
#include "dvm/bind/binder.h"

/* Reads a bound of a ROWS frame, as a distance from the current row that lies on `side` of it. */
static int
read_bound(Span bound, const char *side)
{
    if (span_is(bound, 0, "UNBOUNDED"))
        return FRAME_UNBOUNDED;
    if (!span_is(bound, bound.count - 1, side))
        return 0;
    int distance = span_integer(span_slice(bound, 0, bound.count - 1));
    return distance < 0 ? FRAME_UNBOUNDED : distance;
}

static void
read_frame(Span text, Frame *frame)
{
    Span bounds = span_from(text, span_is(text, 1, "BETWEEN") ? 2 : 1);
    int middle = span_find(bounds, "AND");
    Span start = span_slice(bounds, 0, middle);
    Span end = span_from(bounds, middle + 1);
    bool is_running = !text.count || (span_is(start, 0, "UNBOUNDED") &&
                                      (!end.count || span_is(end, 0, "CURRENT")));
    frame->counts_rows = span_is(text, 0, "ROWS");
    if (span_find(text, "EXCLUDE") < text.count)
        return;
    if (is_running) {
        frame->following = 0;
    } else if (frame->counts_rows && read_bound(start, "PRECEDING") != FRAME_UNBOUNDED) {
        frame->preceding = read_bound(start, "PRECEDING");
        frame->following = read_bound(end, "FOLLOWING");
    }
}

/*
 * A frame that starts at the first row has a `following` of 0 only if it ends at the current one.
 * What is not understood is unbounded on both sides.
 */
Frame
frames_read(Arena *arena, const Hole *call)
{
    Frame frame = {call->name, .preceding = FRAME_UNBOUNDED, .following = FRAME_UNBOUNDED};
    if (name_among(call->name, "row_number rank dense_rank")) {
        frame.counts_rows = name_among(call->name, "row_number");
        frame.following = 0;
    } else if (name_among(call->name, "lag lead")) {
        List arguments = span_split(arena, call->arguments, ",");
        int offset = arguments.count > 1 ? span_integer(span_at(&arguments, 1)) : 1;
        frame.counts_rows = true;
        if (offset >= 0) {
            frame.preceding = name_among(call->name, "lag") ? offset : 0;
            frame.following = offset - frame.preceding;
        }
    } else if (*call->name && !name_among(call->name, "ntile percent_rank cume_dist")) {
        read_frame(call->window->frame, &frame);
    }
    return frame;
}
