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
INLINE int number_loop(const Py_buffer *views) {
    int32_t *slots = views[0].buf, *count = views[2].buf;
    int64_t *known = views[1].buf, *codes = views[4].buf;
    const int64_t *keys = views[3].buf;
    const Py_ssize_t mask = size(&views[0]) - 1, room = size(&views[1]), rows = size(&views[3]);
    if (mask <= room || mask & (mask + 1) || room >= INT32_MAX || size(&views[2]) != 1 || *count < 0 || *count > room ||
        size(&views[4]) != rows)
        return 0;
    for (Py_ssize_t i = 0; i < rows; i++) {
        if (i + 2 * AHEAD < rows) { /* a key's slot, and later what that slot points to */
            __builtin_prefetch(slots + (hashed(keys[i + 2 * AHEAD]) & mask));
            const uint32_t slot = slots[hashed(keys[i + AHEAD]) & mask];
            __builtin_prefetch((const void *)((uintptr_t)known + sizeof *known * slot - sizeof *known));
        }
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

INLINE void add_rows(const Py_buffer *views, const Py_ssize_t first, const Py_ssize_t width) {
    const Py_ssize_t rows = views[2].shape[1], across = views[2].strides[0] / 8, down = views[2].strides[1] / 8;
    const Py_ssize_t groups = views[0].shape[1];
    double *sums = (double *)views[0].buf + first * groups;
    const int64_t *codes = views[1].buf;
    const double *values = (const double *)views[2].buf + first * across;
    for (Py_ssize_t i = 0; i < rows; i++)
        for (Py_ssize_t j = 0, code = codes[i]; j < width; j++) sums[j * groups + code] += values[i * down + j * across];
}

/* sums (columns × groups), codes, values (columns × rows) */
INLINE int add_loop(const Py_buffer *views) {
    const Py_ssize_t width = views[2].shape[0], rows = views[2].shape[1];
    const int64_t *codes = views[1].buf;
    int is_valid = views[0].ndim == 2 && views[0].shape[0] == width && size(&views[1]) == rows;
    if (!is_valid) return 0;
    for (Py_ssize_t i = 0, groups = views[0].shape[1]; i < rows; i++) is_valid &= (codes[i] >= 0) & (codes[i] < groups);
    for (Py_ssize_t first = 0; is_valid && first < width; first += 8) /* more at a time would evict each other */
        UNROLLED(add_rows, width - first < 8 ? width - first : 8, views, first);
    return is_valid;
}

BIND(number, "IQIqQ")
BIND(add, "Dqs")

static PyMethodDef methods[] = {
    {"number", number, METH_VARARGS, "Numbers keys in the order in which they first appear."},
    {"add", add, METH_VARARGS, "Adds rows to the sums of their groups."},
    {NULL, NULL, 0, NULL},
};

MODULE(_keyed, methods)
