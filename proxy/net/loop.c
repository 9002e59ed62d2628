/* A libevent loop on a thread of its own. */
#include "proxy/net/loop.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/arena.h"

struct Loop {
    struct event_base *base;
    pthread_t thread;
    struct event *wakeup;
    evutil_socket_t wakeup_fds[2]; /* the loop reads the first */

    pthread_mutex_t mutex; /* for what follows */
    WorkQueue jobs;
    int job_count;
    bool signalled;
};

static void
remove_job(Loop *loop, Work *job)
{
    TAILQ_REMOVE(&loop->jobs, job, link);
    job->posted = false;
    loop->job_count--;
}

/* Jobs that are posted meanwhile signal again, so that sockets get their turn first. */
static void
run_jobs(evutil_socket_t fd, short what, void *argument)
{
    (void)what;
    Loop *loop = argument;
    (void)recv(fd, &(char){0}, 1, 0);
    pthread_mutex_lock(&loop->mutex);
    loop->signalled = false;
    for (int left = loop->job_count; left > 0 && loop->job_count; left--) {
        Work *job = TAILQ_FIRST(&loop->jobs);
        remove_job(loop, job);
        pthread_mutex_unlock(&loop->mutex);
        job->run(job->argument);
        pthread_mutex_lock(&loop->mutex);
    }
    pthread_mutex_unlock(&loop->mutex);
}

static void *
dispatch(void *argument)
{
    event_base_dispatch(((Loop *)argument)->base);
    return NULL;
}

static struct event_base *
new_base(void)
{
    struct event_config *config = memory_checked(event_config_new());
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

static bool
open_wakeup(Loop *loop)
{
    if (evutil_socketpair(AF_UNIX, SOCK_STREAM, 0, loop->wakeup_fds) != 0)
        return false;
    for (int i = 0; i < 2; i++) {
        evutil_make_socket_nonblocking(loop->wakeup_fds[i]);
        evutil_make_socket_closeonexec(loop->wakeup_fds[i]);
    }
    loop->wakeup = memory_checked(
        event_new(loop->base, loop->wakeup_fds[0], EV_READ | EV_PERSIST, run_jobs, loop));
    return event_add(loop->wakeup, NULL) == 0;
}

static void
free_loop(Loop *loop)
{
    if (loop->wakeup) {
        event_free(loop->wakeup);
        close(loop->wakeup_fds[0]);
        close(loop->wakeup_fds[1]);
    }
    if (loop->base)
        event_base_free(loop->base);
    free(loop);
}

Loop *
loop_start(void)
{
    Loop *loop = memory_checked(calloc(1, sizeof *loop));
    pthread_mutex_init(&loop->mutex, NULL);
    TAILQ_INIT(&loop->jobs);
    loop->base = new_base();
    if (loop->base && open_wakeup(loop) && thread_start(&loop->thread, dispatch, loop))
        return loop;
    free_loop(loop);
    return NULL;
}

struct event_base *
loop_base(const Loop *loop)
{
    return loop->base;
}

void
loop_post(Loop *loop, Work *job)
{
    pthread_mutex_lock(&loop->mutex);
    if (!job->posted) {
        TAILQ_INSERT_TAIL(&loop->jobs, job, link);
        job->posted = true;
        loop->job_count++;
    }
    /* Under the mutex, since the job may be the one after which the loop is freed. */
    if (!loop->signalled)
        loop->signalled = send(loop->wakeup_fds[1], "", 1, 0) == 1;
    pthread_mutex_unlock(&loop->mutex);
}

void
loop_withdraw(Loop *loop, Work *job)
{
    pthread_mutex_lock(&loop->mutex);
    if (job->posted)
        remove_job(loop, job);
    pthread_mutex_unlock(&loop->mutex);
}

void
loop_join(Loop *loop)
{
    pthread_join(loop->thread, NULL);
    free_loop(loop);
}
