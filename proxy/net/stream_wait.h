/* Waiting on streams, for code in a task. */
#ifndef PROXY_NET_STREAM_WAIT_H
#define PROXY_NET_STREAM_WAIT_H

#include "proxy/net/stream.h"
#include "proxy/net/task.h"

/* Who waits, and until when. */
typedef struct Deadline {
    Task *task;
    double at; /* by clock_now(), or INFINITY */
} Deadline;

/* A stream whose queued output is to be sent, and which is perhaps to be read. */
typedef struct Interest {
    Stream *stream; /* or NULL */
    bool read;
} Interest;

/*
 * Waits until some queued output can be sent or some wanted input has come, and moves it. It also
 * returns when the task is woken. Each of these functions returns false if the deadline has passed,
 * if the program is stopping, or if what it waits for can no longer happen.
 */
bool wait_for_either(Interest one, Interest other, Deadline deadline);

bool wait_for_input(Stream *stream, size_t length, Deadline deadline);
bool wait_until_sent(Stream *stream, Deadline deadline);
bool wait_for_handshake(Stream *stream, Deadline deadline);

/* Waits for the outcome of a non-blocking connect(). Returns it as an errno value. */
int wait_for_connection(int fd, Deadline deadline);

#endif
