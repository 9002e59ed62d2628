/* Finds sessions by their cancel keys. */
#include "proxy/session/keys.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

struct Key {
    const char *bytes;
    size_t length;
    const Target *target;
    Cancels *cancels;
    Task *task;
};

struct Keys {
    pthread_mutex_t mutex;
    void *tree;
};

Keys *
keys_new(void)
{
    Keys *keys = memory_checked(calloc(1, sizeof *keys));
    *keys = (Keys){.mutex = PTHREAD_MUTEX_INITIALIZER};
    return keys;
}

void
keys_free(Keys *keys)
{
    free(keys);
}

static int
compare_keys(const void *left, const void *right)
{
    const Key *one = left;
    const Key *other = right;
    if (one->length != other->length)
        return one->length < other->length ? -1 : 1;
    return memcmp(one->bytes, other->bytes, one->length);
}

Key *
keys_add(Keys *keys, const char *bytes, size_t length, const Target *target, Cancels *cancels,
         Task *task)
{
    Key *key = memory_checked(malloc(sizeof *key + length));
    *key = (Key){memcpy(key + 1, bytes, length), length, target, cancels, task};
    pthread_mutex_lock(&keys->mutex);
    bool added = *(Key **)memory_checked(tsearch(key, &keys->tree, compare_keys)) == key;
    pthread_mutex_unlock(&keys->mutex);
    if (added)
        return key;
    free(key);
    return NULL;
}

void
keys_remove(Keys *keys, Key *key)
{
    if (!key)
        return;
    pthread_mutex_lock(&keys->mutex);
    tdelete(key, &keys->tree, compare_keys);
    pthread_mutex_unlock(&keys->mutex);
    free(key);
}

static const Key *
find(const Keys *keys, const char *bytes, size_t length)
{
    Key *const *found = tfind(&(Key){.bytes = bytes, .length = length}, &keys->tree, compare_keys);
    return found ? *found : NULL;
}

void
keys_start_cancel(Keys *keys, const char *bytes, size_t length, Target *target)
{
    pthread_mutex_lock(&keys->mutex);
    const Key *key = find(keys, bytes, length);
    if (key) {
        *target = *key->target;
        atomic_fetch_add(&key->cancels->forwarding, 1);
        atomic_store(&key->cancels->pending, true);
    }
    pthread_mutex_unlock(&keys->mutex);
}

void
keys_finish_cancel(Keys *keys, const char *bytes, size_t length)
{
    pthread_mutex_lock(&keys->mutex);
    const Key *key = find(keys, bytes, length);
    if (key) {
        atomic_fetch_sub(&key->cancels->forwarding, 1);
        task_wake(key->task);
    }
    pthread_mutex_unlock(&keys->mutex);
}
