/* The loops over rows and cells that absorbing effects spends its time in. loops.py says what each one does, and does
 * the same in NumPy. Every size and code is checked, so a wrong call is an exception and never a stray write. */
#include "support/extension.h"
#include "support/loop.h"

#define AHEAD 12 /* rows; a million levels' totals do not fit in the cache */
#define CACHED (1 << 20) /* bytes, for which fetching ahead only costs time */
#define TILE 256 /* rows, whose levels stay in the cache while each few columns take their turn */
#define SPLITTER 134217729.0

typedef double Pair __attribute__((vector_size(16), aligned(8), may_alias));
typedef double Quad __attribute__((vector_size(32), aligned(8), may_alias));

/* total += value · weight, by the error-free sum and product of Knuth and Dekker. The low part lies `width` further on. */
#define ADD_WIDE(Type, total, width, given, weight)                                                            \
    do {                                                                                                       \
        Type value = given, high = *(Type *)(total), rest = *(Type *)((total) + (width));                      \
        if (weight) {                                                                                          \
            const double w = *weight, b = w * SPLITTER - (w * SPLITTER - w);                                   \
            const Type a = value * SPLITTER - (value * SPLITTER - value), product = value * w;                 \
            rest += ((a * b - product) + a * (w - b) + (value - a) * b) + (value - a) * (w - b);               \
            value = product;                                                                                   \
        }                                                                                                      \
        const Type sum = high + value, from_value = sum - high;                                                \
        rest += (high - (sum - from_value)) + (value - from_value);                                            \
        *(Type *)(total) = high = sum + rest;                                                                  \
        *(Type *)((total) + (width)) = rest - (high - sum);                                                    \
    } while (0)

/* Does STEP(Type) for the columns from j on, as many at a time as fit. */
#define FOR_COLUMNS(STEP)                            \
    do {                                             \
        Py_ssize_t j = 0;                            \
        for (; j + 4 <= width; j += 4) STEP(Quad);   \
        for (; j + 2 <= width; j += 2) STEP(Pair);   \
        if (j < width) STEP(double);                 \
    } while (0)

#define STRIDED_Quad(at, step) ((Quad){(at)[0], (at)[step], (at)[2 * (step)], (at)[3 * (step)]})
#define STRIDED_Pair(at, step) ((Pair){(at)[0], (at)[step]})
#define STRIDED_double(at, step) (*(at))

/* Rows come from both halves in turn, since neighbours often share a level and would wait for each other. */
#define FOR_ROWS(i, rows)                                        \
    for (Py_ssize_t k = 0, half = (rows + 1) / 2; k < half; k++) \
        for (Py_ssize_t i = k; i < rows; i += half)

INLINE void fetch(const double *start, const Py_ssize_t count) {
    __builtin_prefetch(start);
    __builtin_prefetch(start + count - 1);
}

INLINE void add_rows(const Py_buffer *views, const double *weights, const Py_ssize_t width) {
    const int32_t *codes = views[1].buf;
    const Py_ssize_t rows = views[2].shape[1], across = views[2].strides[0] / 8, down = views[2].strides[1] / 8;
    const Py_ssize_t fetched = views[0].len > CACHED ? rows - AHEAD : 0;
    double *totals = views[0].buf;
    const double *values = views[2].buf;
    FOR_ROWS(i, rows) {
        const double *row = values + i * down, *weight = weights ? weights + i : NULL;
        double *total = totals + 2 * width * codes[i];
        if (i < fetched) fetch(totals + 2 * width * codes[i + AHEAD], 2 * width);
#define ADD_VALUES(Type) ADD_WIDE(Type, total + j, width, STRIDED_##Type(row + j * across, across), weight)
        FOR_COLUMNS(ADD_VALUES);
    }
}

/* totals, codes, values, weights (none if empty) */
INLINE int accumulate_loop(const Py_buffer *views) {
    const Py_ssize_t width = views[2].shape[0], rows = views[2].shape[1], levels = views[0].shape[0];
    if (size(&views[0]) != 2 * levels * width || size(&views[1]) != rows || (views[3].len && size(&views[3]) != rows) ||
        !are_below(views[1].buf, rows, levels))
        return 0;
    if (views[3].len) UNROLLED(add_rows, width, views, views[3].buf);
    else UNROLLED(add_rows, width, views, NULL);
    return 1;
}

/* Whether views[0] is an effect, levels × width, and views[1] has one of its levels for each row. */
INLINE int is_effect(const Py_buffer *views, Py_ssize_t width, Py_ssize_t rows) {
    const Py_ssize_t levels = views[0].shape[0];
    return size(&views[0]) == levels * width && size(&views[1]) == rows && are_below(views[1].buf, rows, levels);
}

INLINE void deduct_rows(const Py_buffer *views, const double *weights, const Py_ssize_t width) {
    const int32_t *codes = views[1].buf, *of_a = views[4].buf, *of_b = views[6].len ? views[6].buf : NULL;
    const Py_ssize_t rows = size(&views[1]), fetched = views[0].len + views[3].len > CACHED ? rows - AHEAD : 0;
    double *totals = views[0].buf;
    const double *a = views[3].buf, *b = views[5].buf;
    FOR_ROWS(i, rows) {
        const double *first = a + width * of_a[i], *weight = weights ? weights + i : NULL;
        double *total = totals + 2 * width * codes[i];
        if (i < fetched) fetch(totals + 2 * width * codes[i + AHEAD], 2 * width), fetch(a + width * of_a[i + AHEAD], width);
#define ONE(Type) ADD_WIDE(Type, total + j, width, -*(const Type *)(first + j), weight)
#define BOTH(Type) ADD_WIDE(Type, total + j, width, -*(const Type *)(first + j) - *(const Type *)(second + j), weight)
        if (of_b) {
            const double *second = b + width * of_b[i];
            FOR_COLUMNS(BOTH);
        } else FOR_COLUMNS(ONE);
    }
}

/* totals, codes, weights (none if empty), an effect and its codes, another and its codes (none if empty) */
INLINE int deduct_loop(const Py_buffer *views) {
    const Py_ssize_t width = views[0].shape[views[0].ndim - 1], rows = size(&views[1]);
    if (!is_effect(views, 2 * width, rows) || (views[2].len && size(&views[2]) != rows) ||
        !is_effect(views + 3, width, rows) || (views[6].len && !is_effect(views + 5, width, rows)))
        return 0;
    if (views[2].len) UNROLLED(deduct_rows, width, views, views[2].buf);
    else UNROLLED(deduct_rows, width, views, NULL);
    return 1;
}

INLINE void subtract_rows(const Py_buffer *views, Py_ssize_t start, Py_ssize_t first, const Py_ssize_t count) {
    const Py_ssize_t width = views[0].shape[0], rows = views[0].shape[1], stop = start + TILE < rows ? start + TILE : rows;
    const Py_ssize_t across = views[0].strides[0] / 8, down = views[0].strides[1] / 8;
    const Py_ssize_t fetched = views[1].len > CACHED ? rows - AHEAD : 0;
    double *out = (double *)views[0].buf + first * across;
    const double *effect = (const double *)views[1].buf + first, *times = views[3].len ? views[3].buf : NULL;
    const int32_t *codes = views[2].buf;
    Py_ssize_t i = start;
    for (; down == 1 && i + 4 <= stop; i += 4) {
        const double *a = effect + codes[i] * width, *b = effect + codes[i + 1] * width;
        const double *c = effect + codes[i + 2] * width, *d = effect + codes[i + 3] * width;
        const Quad time = times ? *(const Quad *)(times + i) : (Quad){1, 1, 1, 1};
        for (int k = 0; k < 4 && i + 4 <= fetched; k++) __builtin_prefetch(effect + codes[i + k + AHEAD] * width);
        for (Py_ssize_t j = 0; j < count; j++) *(Quad *)(out + i + j * across) -= (Quad){a[j], b[j], c[j], d[j]} * time;
    }
    for (; i < stop; i++) {
        const double *level = effect + codes[i] * width, time = times ? times[i] : 1;
        for (Py_ssize_t j = 0; j < count; j++) out[i * down + j * across] -= level[j] * time;
    }
}

/* out, effect, codes, times (none if empty) */
INLINE int subtract_loop(const Py_buffer *views) {
    const Py_ssize_t width = views[0].shape[0], rows = views[0].shape[1];
    if (!is_effect(views + 1, width, rows) || (views[3].len && size(&views[3]) != rows)) return 0;
    for (Py_ssize_t start = 0; start < rows; start += TILE)
        for (Py_ssize_t first = 0; first < width; first += 8)
            UNROLLED(subtract_rows, width - first < 8 ? width - first : 8, views, start, first);
    return 1;
}

INLINE int32_t root_of(int32_t *parents, int32_t level) {
    while (parents[level] != level) level = parents[level] = parents[parents[level]];
    return level;
}

/* labels, a, b, the offset of b: a label is never above its own number, and ends as the least in its
 * component. Union–find. */
INLINE int join_loop(const Py_buffer *views) {
    int32_t *labels = views[0].buf;
    const int32_t *a = views[1].buf, *b = views[2].buf;
    const Py_ssize_t levels = size(&views[0]), cells = size(&views[1]);
    const int32_t offset = size(&views[3]) == 1 ? *(const int32_t *)views[3].buf : -1;
    if (offset < 0 || offset > levels || size(&views[2]) != cells || !are_below(a, cells, levels) ||
        !are_below(b, cells, levels - offset))
        return 0;
    for (Py_ssize_t k = 0; k < levels; k++)
        if (labels[k] < 0 || labels[k] > k) return 0;
    for (Py_ssize_t i = 0; i < cells; i++) {
        if (labels[a[i]] == labels[offset + b[i]]) continue;
        const int32_t first = root_of(labels, a[i]), second = root_of(labels, offset + b[i]);
        labels[first > second ? first : second] = first > second ? second : first;
    }
    for (Py_ssize_t k = 0; k < levels; k++) labels[k] = labels[labels[k]];
    return 1;
}

/* starts, indices, values (compressed rows), places (one a column), rows, columns, weights (none if empty).
 * A counting sort by row, after which the repeats within each row are added up. */
INLINE int compress_loop(const Py_buffer *views) {
    int32_t *starts = views[0].buf, *indices = views[1].buf, *places = views[3].buf, end = 0;
    const int32_t *rows = views[4].buf, *columns = views[5].buf;
    double *values = views[2].buf;
    const double *weights = views[6].len ? views[6].buf : NULL;
    const Py_ssize_t height = size(&views[0]) - 1, cells = size(&views[4]), entries = size(&views[5]);
    const int32_t each = (int32_t)views[5].shape[0];
    if (height < 0 || entries > INT32_MAX || entries != each * cells || size(&views[1]) != entries ||
        size(&views[2]) != entries || (weights && size(&views[6]) != cells) || !are_below(rows, cells, height) ||
        !are_below(columns, entries, size(&views[3])))
        return 0;
    memset(starts, 0, views[0].len);
    for (Py_ssize_t i = 0; i < cells; i++) starts[rows[i]] += each;
    for (Py_ssize_t row = 0; row < height; row++) starts[row + 1] += starts[row];
    for (Py_ssize_t i = cells - 1; i >= 0; i--)
        for (int32_t k = 0, at = starts[rows[i]] -= each; k < each; k++)
            indices[at + k] = columns[k * cells + i], values[at + k] = weights ? weights[i] : 1;
    memset(places, -1, views[3].len);
    for (Py_ssize_t row = 0, from = 0; row < height; starts[++row] = end)
        for (const int32_t first = end, stop = starts[row + 1]; from < stop; from++) {
            const int32_t column = indices[from];
            if (places[column] >= first) values[places[column]] += values[from];
            else indices[end] = column, values[end] = values[from], places[column] = end++;
        }
    return 1;
}

INLINE int is_compressed(const Py_buffer *views, Py_ssize_t width) {
    const int32_t *starts = views[0].buf;
    const Py_ssize_t rows = size(&views[0]) - 1;
    int is_sorted = rows >= 0 && starts[0] >= 0;
    for (Py_ssize_t k = 0; k < rows; k++) is_sorted &= starts[k] <= starts[k + 1];
    return is_sorted && starts[rows] <= size(&views[1]) && starts[rows] <= size(&views[2]) &&
           are_below((const int32_t *)views[1].buf + starts[0], starts[rows] - starts[0], width);
}

INLINE void pass_through(const Py_buffer *views, const Py_ssize_t quads) {
    const int32_t *starts = views[0].buf, *columns = views[1].buf;
    const double *values = views[2].buf, *weights = views[3].buf;
    const Quad *u = views[4].buf;
    Quad *out = views[5].buf;
    const Py_ssize_t rows = size(&views[3]), fetched = 2 * views[4].len > CACHED ? starts[rows] - 2 * AHEAD : 0;
    for (Py_ssize_t row = 0; row < rows; row++) {
        const Py_ssize_t first = starts[row], last = starts[row + 1];
        const double share = 1 / weights[row];
        Quad mean[2] = {{0}};
        for (Py_ssize_t k = first; k < last && last <= fetched; k++) {
            __builtin_prefetch(u + columns[k + 2 * AHEAD] * quads);
            __builtin_prefetch(out + columns[k + 2 * AHEAD] * quads, 1);
        }
        for (Py_ssize_t k = first; k < last; k++)
            for (int j = 0; j < quads; j++) mean[j] += values[k] * u[columns[k] * quads + j];
        for (int j = 0; j < quads; j++) mean[j] *= share;
        for (Py_ssize_t k = first; k < last; k++) {
            const double value = values[k];
            Quad *to = out + columns[k] * quads;
            for (int j = 0; j < quads; j++) to[j] += value * mean[j];
        }
    }
}

/* starts, columns, values (compressed rows C), weights W, u, out: out += Cᵀ·W⁻¹·C·u, for u with 4 or 8 columns */
INLINE int through_loop(const Py_buffer *views) {
    const Py_ssize_t levels = views[4].shape[0], width = levels ? size(&views[4]) / levels : 0;
    if ((width != 4 && width != 8) || views[5].len != views[4].len || size(&views[3]) != size(&views[0]) - 1 ||
        !is_compressed(views, levels))
        return 0;
    if (width == 4) pass_through(views, 1);
    else pass_through(views, 2);
    return 1;
}

/* starts, columns, values, weights, out: out += the diagonal of that Cᵀ·W⁻¹·C */
INLINE int diagonal_loop(const Py_buffer *views) {
    const int32_t *starts = views[0].buf, *columns = views[1].buf;
    const double *values = views[2].buf, *weights = views[3].buf;
    double *out = views[4].buf;
    const Py_ssize_t rows = size(&views[3]);
    if (rows != size(&views[0]) - 1 || !is_compressed(views, size(&views[4]))) return 0;
    for (Py_ssize_t row = 0; row < rows; row++) {
        const double share = 1 / weights[row];
        for (Py_ssize_t k = starts[row]; k < starts[row + 1]; k++) out[columns[k]] += values[k] * share * values[k];
    }
    return 1;
}

BIND(accumulate, "Disd")
BIND(deduct, "Diddidi")
BIND(subtract, "Sdid")
BIND(join, "Iiii")
BIND(compress, "IIDIiid")
BIND(through, "iidddD")
BIND(diagonal, "iiddD")

static PyMethodDef methods[] = {
    {"accumulate", accumulate, METH_VARARGS, "Adds rows to their levels' totals, which have two doubles."},
    {"deduct", deduct, METH_VARARGS, "Takes the values of other levels from such totals."},
    {"subtract", subtract, METH_VARARGS, "Takes the values of their levels from rows."},
    {"join", join, METH_VARARGS, "Gives linked levels one label."},
    {"compress", compress, METH_VARARGS, "Makes a sparse matrix from its entries."},
    {"through", through, METH_VARARGS, "Multiplies by a sparse matrix, inverse weights and its transpose."},
    {"diagonal", diagonal, METH_VARARGS, "Gives the diagonal of that product."},
    {NULL, NULL, 0, NULL},
};

MODULE(_loops, methods)
