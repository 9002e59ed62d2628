/* Coroutines that are parked on an event loop. */
#include "proxy/net/task.h"

#include <event2/event_struct.h>
#include <math.h>

#include "base/clock.h"

/* One of the events of a wait. It lives on the task's stack. */
typedef struct Trigger {
    struct event event;
    Task *task;
    short *ready;
} Trigger;

/* A task is handed to another thread only here, once it has left its stack. */
static void
resume(void *argument)
{
    Task *task = argument;
    bool was_on_loop = !task->pool;
    if (coroutine_resume(task->coroutine)) {
        task->coroutine = NULL;
        task->finish(task->argument);
    } else if (task->pool) {
        pool_submit(task->pool, &task->move);
    } else if (!was_on_loop) {
        loop_post(task->loop, &task->move);
    }
}

static void
unpark(void *argument)
{
    Task *task = argument;
    task->woken = !task->parked;
    if (task->parked)
        resume(task);
}

static void
on_event(evutil_socket_t fd, short what, void *argument)
{
    (void)fd;
    const Trigger *trigger = argument;
    if (trigger->ready)
        *trigger->ready = what;
    resume(trigger->task);
}

void
task_init(Task *task, Loop *loop, void (*finish)(void *argument), void *argument)
{
    *task = (Task){.loop = loop,
                   .finish = finish,
                   .argument = argument,
                   .move = {.run = resume, .argument = task},
                   .wake = {.run = unpark, .argument = task}};
}

void
task_destroy(Task *task)
{
    if (task->loop)
        loop_withdraw(task->loop, &task->wake);
}

static void
run_and_return(void *argument)
{
    Task *task = argument;
    task->run(task->argument);
    task_move(task, NULL);
}

bool
task_start(Task *task, void (*run)(void *argument))
{
    task->run = run;
    task->woken = false;
    task->coroutine = coroutine_new(run_and_return, task);
    if (task->coroutine)
        loop_post(task->loop, &task->move);
    return task->coroutine;
}

void
task_interrupt(Task *task)
{
    atomic_store(&task->interrupted, true);
    task_wake(task);
}

void
task_wake(Task *task)
{
    loop_post(task->loop, &task->wake);
}

void
task_move(Task *task, Pool *pool)
{
    if (task->pool == pool)
        return;
    task->pool = pool;
    coroutine_yield(task->coroutine);
}

static bool
arm(Trigger *trigger, Task *task, TaskSocket *socket, const struct timeval *timeout)
{
    *trigger = (Trigger){.task = task, .ready = socket ? &socket->events : NULL};
    event_assign(&trigger->event, loop_base(task->loop), socket ? socket->fd : -1,
                 (short)(socket ? socket->events : 0), on_event, trigger);
    if (socket)
        socket->events = 0;
    return event_add(&trigger->event, timeout) == 0;
}

bool
task_wait(Task *task, TaskSocket *sockets, int count, double deadline)
{
    task_move(task, NULL);
    double left = deadline - clock_now();
    if (left <= 0 || atomic_load(&task->interrupted))
        return false;

    Trigger triggers[TASK_MOST_SOCKETS + 1];
    int armed = 0;
    bool failed = false;
    for (int i = 0; i < count; i++)
        if (sockets[i].events)
            failed |= !arm(&triggers[armed++], task, &sockets[i], NULL);
    if (!isinf(left)) {
        struct timeval timeout = clock_duration(left);
        failed |= !arm(&triggers[armed++], task, NULL, &timeout);
    }
    if (!failed && !task->woken) {
        task->parked = true;
        coroutine_yield(task->coroutine);
    }
    task->parked = task->woken = false;
    while (armed)
        event_del(&triggers[--armed].event);
    return !failed && !atomic_load(&task->interrupted);
}
