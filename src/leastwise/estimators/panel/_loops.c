/* The loops over rows and cells that absorbing effects spends its time in. loops.py says what each one does, and does
 * the same in NumPy. Every size and code is checked, so a wrong call is an exception and never a stray write. */
#include "support/extension.h"
#include "support/loop.h"

#define AHEAD 12 /* rows; a million levels' totals do not fit in the cache */

typedef double Pair __attribute__((vector_size(16), aligned(8), may_alias));

INLINE Pair leading_half(Pair value) {
    const Pair raised = value * 134217729.0;
    return raised - (raised - value);
}

/* high + low += value · weight, by the error-free sum and product of Knuth and Dekker. */
INLINE void add_wide(Pair *high, Pair *low, Pair value, const double *weight) {
    Pair rest = *low;
    if (weight) {
        const Pair w = {*weight, *weight}, a = leading_half(value), b = leading_half(w), product = value * w;
        rest += ((a * b - product) + a * (w - b) + (value - a) * b) + (value - a) * (w - b);
        value = product;
    }
    const Pair sum = *high + value, from_value = sum - *high;
    rest += (*high - (sum - from_value)) + (value - from_value);
    *high = sum + rest;
    *low = rest - (*high - sum);
}

INLINE void add_rows(const Py_buffer *views, const double *weights) {
    const int32_t *codes = views[1].buf;
    const Py_ssize_t width = views[2].shape[0], rows = views[2].shape[1];
    const Py_ssize_t across = views[2].strides[0] / 8, down = views[2].strides[1] / 8;
    double *totals = views[0].buf;
    const double *values = views[2].buf;
    for (Py_ssize_t i = 0; i < rows; i++) {
        const double *row = values + i * down, *weight = weights ? weights + i : NULL;
        double *high = totals + 2 * width * codes[i], *low = high + width;
        if (i + AHEAD < rows) {
            __builtin_prefetch(totals + 2 * width * codes[i + AHEAD], 1);
            __builtin_prefetch(totals + 2 * width * codes[i + AHEAD] + 2 * width - 1, 1);
        }
        Py_ssize_t j = 0;
        for (; j + 1 < width; j += 2)
            add_wide((Pair *)(high + j), (Pair *)(low + j), (Pair){row[j * across], row[(j + 1) * across]}, weight);
        if (j < width) {
            Pair last_high = {high[j], 0}, last_low = {low[j], 0};
            add_wide(&last_high, &last_low, (Pair){row[j * across], 0}, weight);
            high[j] = last_high[0], low[j] = last_low[0];
        }
    }
}

/* totals, codes, values, weights (none if empty) */
static int accumulate_loop(const Py_buffer *views) {
    const Py_ssize_t width = views[2].shape[0], rows = views[2].shape[1], levels = views[0].shape[0];
    if (size(&views[0]) != 2 * levels * width || size(&views[1]) != rows || (views[3].len && size(&views[3]) != rows) ||
        !are_below(views[1].buf, rows, levels))
        return 0;
    if (views[3].len) add_rows(views, views[3].buf);
    else add_rows(views, NULL);
    return 1;
}

/* out, effect, codes */
static int subtract_loop(const Py_buffer *views) {
    const Py_ssize_t width = views[0].shape[0], rows = views[0].shape[1], levels = views[1].shape[0];
    const int32_t *codes = views[2].buf;
    if (size(&views[1]) != levels * width || size(&views[2]) != rows || !are_below(codes, rows, levels)) return 0;
    const Py_ssize_t across = views[0].strides[0] / 8, down = views[0].strides[1] / 8;
    double *restrict out = views[0].buf;
    const double *restrict effect = views[1].buf;
    for (Py_ssize_t i = 0; i < rows; i++) {
        if (i + AHEAD < rows) __builtin_prefetch(effect + codes[i + AHEAD] * width);
        for (Py_ssize_t j = 0; j < width; j++) out[i * down + j * across] -= effect[codes[i] * width + j];
    }
    return 1;
}

INLINE int32_t root_of(int32_t *parents, int32_t level) {
    while (parents[level] != level) level = parents[level] = parents[parents[level]];
    return level;
}

/* labels, a, b: a label is never above its own number, and ends as the least in its component. Union–find. */
static int join_loop(const Py_buffer *views) {
    int32_t *labels = views[0].buf;
    const int32_t *a = views[1].buf, *b = views[2].buf;
    const Py_ssize_t levels = size(&views[0]), cells = size(&views[1]);
    if (size(&views[2]) != cells || !are_below(a, cells, levels) || !are_below(b, cells, levels)) return 0;
    for (Py_ssize_t k = 0; k < levels; k++)
        if (labels[k] < 0 || labels[k] > k) return 0;
    for (Py_ssize_t i = 0; i < cells; i++) {
        if (labels[a[i]] == labels[b[i]]) continue;
        const int32_t first = root_of(labels, a[i]), second = root_of(labels, b[i]);
        labels[first > second ? first : second] = first > second ? second : first;
    }
    for (Py_ssize_t k = 0; k < levels; k++) labels[k] = labels[labels[k]];
    return 1;
}

/* starts, indices, values (compressed rows), places (one a column), rows, columns, weights.
 * A counting sort by row, after which the repeats within each row are added up. */
static int compress_loop(const Py_buffer *views) {
    int32_t *starts = views[0].buf, *indices = views[1].buf, *places = views[3].buf, end = 0;
    const int32_t *rows = views[4].buf, *columns = views[5].buf;
    double *values = views[2].buf;
    const double *weights = views[6].buf;
    const Py_ssize_t height = size(&views[0]) - 1, cells = size(&views[4]), entries = size(&views[5]);
    const int32_t each = (int32_t)views[5].shape[0];
    if (height < 0 || entries > INT32_MAX || entries != each * cells || size(&views[1]) != entries ||
        size(&views[2]) != entries || size(&views[6]) != cells || !are_below(rows, cells, height) ||
        !are_below(columns, entries, size(&views[3])))
        return 0;
    memset(starts, 0, views[0].len);
    for (Py_ssize_t i = 0; i < cells; i++) starts[rows[i]] += each;
    for (Py_ssize_t row = 0; row < height; row++) starts[row + 1] += starts[row];
    for (Py_ssize_t i = cells - 1; i >= 0; i--)
        for (int32_t k = 0, at = starts[rows[i]] -= each; k < each; k++)
            indices[at + k] = columns[k * cells + i], values[at + k] = weights[i];
    memset(places, -1, views[3].len);
    for (Py_ssize_t row = 0, from = 0; row < height; starts[++row] = end)
        for (const int32_t first = end, stop = starts[row + 1]; from < stop; from++) {
            const int32_t column = indices[from];
            if (places[column] >= first) values[places[column]] += values[from];
            else indices[end] = column, values[end] = values[from], places[column] = end++;
        }
    return 1;
}

static int is_compressed(const Py_buffer *views, Py_ssize_t width) {
    const int32_t *starts = views[0].buf;
    const Py_ssize_t rows = size(&views[0]) - 1;
    int is_sorted = rows >= 0 && starts[0] >= 0;
    for (Py_ssize_t k = 0; k < rows; k++) is_sorted &= starts[k] <= starts[k + 1];
    return is_sorted && starts[rows] <= size(&views[1]) && starts[rows] <= size(&views[2]) &&
           are_below((const int32_t *)views[1].buf + starts[0], starts[rows] - starts[0], width);
}

/* starts, columns, values (compressed rows C), weights W, u, out: out += Cᵀ·W⁻¹·C·u, for u with PANEL columns */
#define PANEL 8
INLINE void pass_through(const Py_buffer *views, const int pairs) {
    const int32_t *starts = views[0].buf, *columns = views[1].buf;
    const double *values = views[2].buf, *weights = views[3].buf;
    const Pair *u = views[4].buf;
    Pair *out = views[5].buf;
    for (Py_ssize_t row = 0, rows = size(&views[3]); row < rows; row++) {
        Pair mean[PANEL / 2] = {{0}};
        const double share = 1 / weights[row];
        for (int32_t k = starts[row]; k < starts[row + 1]; k++)
            for (int j = 0; j < pairs; j++) mean[j] += values[k] * u[(Py_ssize_t)columns[k] * pairs + j];
        for (int j = 0; j < pairs; j++) mean[j] *= share;
        for (int32_t k = starts[row]; k < starts[row + 1]; k++) {
            const double value = values[k];
            Pair *to = out + (Py_ssize_t)columns[k] * pairs;
            for (int j = 0; j < pairs; j++) to[j] += value * mean[j];
        }
    }
}

static int through_loop(const Py_buffer *views) {
    const Py_ssize_t levels = views[4].shape[0], width = levels ? size(&views[4]) / levels : 0;
    if (width % 2 || views[5].len != views[4].len || size(&views[3]) != size(&views[0]) - 1) return 0;
    if (!is_compressed(views, levels)) return 0;
    switch (width) {
        case 2: pass_through(views, 1); return 1;
        case 4: pass_through(views, 2); return 1;
        case 6: pass_through(views, 3); return 1;
        case 8: pass_through(views, 4); return 1;
        default: return 0;
    }
}

static PyObject *accumulate(PyObject *module, PyObject *args) { return call(args, "Disd", accumulate_loop); }
static PyObject *subtract(PyObject *module, PyObject *args) { return call(args, "Sdi", subtract_loop); }
static PyObject *join(PyObject *module, PyObject *args) { return call(args, "Iii", join_loop); }
static PyObject *compress(PyObject *module, PyObject *args) { return call(args, "IIDIiid", compress_loop); }
static PyObject *through(PyObject *module, PyObject *args) { return call(args, "iidddD", through_loop); }

static PyMethodDef methods[] = {
    {"accumulate", accumulate, METH_VARARGS, "Adds rows to their levels' totals, which have two doubles."},
    {"subtract", subtract, METH_VARARGS, "Takes the values of their levels from rows."},
    {"join", join, METH_VARARGS, "Gives linked levels one label."},
    {"compress", compress, METH_VARARGS, "Makes a sparse matrix from its entries."},
    {"through", through, METH_VARARGS, "Multiplies by a sparse matrix, inverse weights and its transpose."},
    {NULL, NULL, 0, NULL},
};

MODULE(_loops, methods)
