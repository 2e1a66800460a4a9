/* Numbering keys and adding rows by key. keyed.py does the same in NumPy. */
#include "support/extension.h"
#include "support/loop.h"

#define AHEAD 16 /* keys; the table of a million does not fit in the cache */

INLINE uint64_t hashed(int64_t key) {
    const uint64_t mixed = (uint64_t)key * 0x9E3779B97F4A7C15u;
    return ((mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93u) >> 32;
}

/* slots, known, count, keys, codes. A hash table with linear probing: a slot is 0, or one more than a key's number
 * among the first `count` of `known`. A new key is added while there is room in `known`, and then gets −1. */
static int number_loop(const Py_buffer *views) {
    int32_t *slots = views[0].buf, *count = views[2].buf;
    int64_t *known = views[1].buf, *codes = views[4].buf;
    const int64_t *keys = views[3].buf;
    const Py_ssize_t mask = size(&views[0]) - 1, room = size(&views[1]), rows = size(&views[3]);
    if (mask <= room || mask & (mask + 1) || room >= INT32_MAX || size(&views[2]) != 1 || *count < 0 || *count > room ||
        size(&views[4]) != rows)
        return 0;
    for (Py_ssize_t i = 0; i < rows; i++) {
        if (i + AHEAD < rows) __builtin_prefetch(slots + (hashed(keys[i + AHEAD]) & mask));
        Py_ssize_t place = hashed(keys[i]) & mask;
        for (; slots[place]; place = (place + 1) & mask) {
            if ((uint32_t)slots[place] > (uint32_t)*count) return 0;
            if (known[slots[place] - 1] == keys[i]) break;
        }
        if (!slots[place] && *count < room) known[*count] = keys[i], slots[place] = ++*count;
        codes[i] = slots[place] - 1;
    }
    return 1;
}

/* sums (columns × groups), codes, values (columns × rows) */
static int add_loop(const Py_buffer *views) {
    const Py_ssize_t width = views[2].shape[0], rows = views[2].shape[1], groups = views[0].shape[1];
    const Py_ssize_t across = views[2].strides[0] / 8, down = views[2].strides[1] / 8;
    const Py_ssize_t next_column = views[0].strides[0] / 8, next_group = views[0].strides[1] / 8;
    double *sums = views[0].buf;
    const int64_t *codes = views[1].buf;
    const double *values = views[2].buf;
    if (views[0].shape[0] != width || size(&views[1]) != rows) return 0;
    for (Py_ssize_t first = 0; first < width; first += 8) /* more columns at a time would evict each other */
        for (Py_ssize_t i = 0, last = first + 8 < width ? first + 8 : width; i < rows; i++) {
            if (codes[i] < 0 || codes[i] >= groups) return 0;
            double *group = sums + codes[i] * next_group;
            for (Py_ssize_t j = first; j < last; j++) group[j * next_column] += values[i * down + j * across];
        }
    return 1;
}

static PyObject *number(PyObject *module, PyObject *args) { return call(args, "IQIqQ", number_loop); }
static PyObject *add(PyObject *module, PyObject *args) { return call(args, "Sqs", add_loop); }

static PyMethodDef methods[] = {
    {"number", number, METH_VARARGS, "Numbers keys in the order in which they first appear."},
    {"add", add, METH_VARARGS, "Adds rows to the sums of their groups."},
    {NULL, NULL, 0, NULL},
};

MODULE(_keyed, methods)
