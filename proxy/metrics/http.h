/* An HTTP server for short texts, whose connections are bounded in number, size and time. */
#ifndef PROXY_METRICS_HTTP_H
#define PROXY_METRICS_HTTP_H

#include <event2/event.h>

#include "proxy/net/listener.h"

typedef struct HttpRequest {
    const char *path;
    double arrived_at; /* by clock_now() */
    bool is_crowded;   /* so many connections are open that this one had better not wait */
} HttpRequest;

typedef enum {
    HTTP_STATUS_LATER = 0, /* no answer yet; the handler is asked again shortly */
    HTTP_STATUS_OK = 200,
    HTTP_STATUS_NOT_FOUND = 404,
    HTTP_STATUS_WRONG_METHOD = 405,
    HTTP_STATUS_UNAVAILABLE = 503,
} HttpStatus;

typedef struct HttpReply {
    HttpStatus status;
    const char *text;
} HttpReply;

/* Answers a GET or a HEAD. It must not block. */
typedef HttpReply HttpHandler(void *context, const HttpRequest *request, Arena *arena);

typedef struct Http Http;

/* A process has one at most. All of these are for the thread that runs `base`. */
Http *http_start(struct event_base *base, HttpHandler *handler, void *context);

/* Accepts connections on a listener, which must stay open until http_stop_listening(). */
bool http_listen(Http *http, const Listener *listener, Error *error);

/* It may be called again. */
void http_stop_listening(Http *http, const Listener *listener);

/* Asks the handler again about each request that waits. */
void http_retry(Http *http);

/* Whether any connection is open. */
bool http_is_busy(const Http *http);

void http_stop(Http *http);

#endif
