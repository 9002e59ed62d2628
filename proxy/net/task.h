/*
 * Work that is written as if it blocked, but holds no thread while it waits: a coroutine that is
 * parked on an event loop. It may move to a pool's thread to compute, and is back on the loop after
 * any wait. So code in a task must not keep a lock, or `errno`, across task_wait or task_move.
 */
#ifndef PROXY_NET_TASK_H
#define PROXY_NET_TASK_H

#include <stdatomic.h>

#include "proxy/net/coroutine.h"
#include "proxy/net/loop.h"

enum {
    TASK_MOST_SOCKETS = 2
};

/* It can run one piece of work after another. */
typedef struct Task {
    Loop *loop;
    void (*run)(void *argument);
    void (*finish)(void *argument);
    void *argument;

    Coroutine *coroutine; /* NULL between pieces of work */
    Pool *pool;           /* where it runs or is moving to; NULL for the loop */
    Work move, wake;

    atomic_bool interrupted;

    /* Only the loop's thread uses these. */
    bool parked;
    bool woken;
} Task;

/* A socket to wait for. `events` has EV_READ and EV_WRITE: first those wanted, then those ready. */
typedef struct TaskSocket {
    int fd;
    short events;
} TaskSocket;

/* `finish` is called on the loop after each piece of work. It may free the task. */
void task_init(Task *task, Loop *loop, void (*finish)(void *argument), void *argument);

/* It must not be running, and nothing may wake it any more. It takes a task that is all zero. */
void task_destroy(Task *task);

/* On the loop: has it call `run` soon. False if there is no memory for a stack. */
bool task_start(Task *task, void (*run)(void *argument));

static inline bool
task_is_running(const Task *task)
{
    return task->coroutine;
}

/* On the loop: makes this and every later wait fail, because the program is stopping. */
void task_interrupt(Task *task);

/* From any thread: ends the current wait, or else the next. */
void task_wake(Task *task);

/*
 * In the task: parks it until a socket is ready, it is woken, or clock_now() reaches `deadline`,
 * which may be INFINITY. It may return early. False if the deadline had passed, if the task is
 * interrupted, or if the system refuses to watch a socket.
 */
bool task_wait(Task *task, TaskSocket *sockets, int count, double deadline);

/* In the task: carries on in a thread of `pool`, or with NULL on the loop. */
void task_move(Task *task, Pool *pool);

#endif
