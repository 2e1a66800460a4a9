/* Moments and least squares for many groups or windows: the loops, and the Python binding. See _batched.pyi. */
#include "support/extension.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#define TARGET __attribute__((target("avx2,fma")))
#else
#define TARGET
#endif

#include "_wide.h"
#include "_record.h"
#include "_solver.h"
#include "_penalty.h"
#include "_loops.h"

#define MOST_ARRAYS 12

/* The arrays of one call. After any fails its check, the rest are not taken. */
typedef struct {
    Py_buffer views[MOST_ARRAYS];
    int count, failed;
} Arrays;

static void require(Arrays *arrays, int holds) {
    if (!holds && !arrays->failed) PyErr_SetString(PyExc_ValueError, "sizes or indices that do not match");
    arrays->failed |= !holds;
}

/* Contiguous, with `*count` items of `bytes` each. A negative count is found instead. */
static void *take(Arrays *arrays, PyObject *object, Py_ssize_t bytes, Py_ssize_t *count, int flags) {
    Py_buffer *view = arrays->views + arrays->count;
    if (arrays->failed || (arrays->failed = PyObject_GetBuffer(object, view, flags) < 0)) return NULL;
    arrays->count++;
    if (*count < 0 && bytes > 0) *count = view->len / bytes;
    require(arrays, *count >= 0 && view->len == *count * bytes);
    return view->buf;
}

static const void *take_optional(Arrays *arrays, PyObject *object, Py_ssize_t bytes, Py_ssize_t *count) {
    return object == Py_None ? NULL : take(arrays, object, bytes, count, PyBUF_SIMPLE);
}

static const int64_t *take_indices(Arrays *arrays, PyObject *object, Py_ssize_t *count, int64_t least, int64_t end) {
    const int64_t *indices = take(arrays, object, sizeof *indices, count, PyBUF_SIMPLE);
    int within = 1;
    for (Py_ssize_t i = 0; !arrays->failed && i < *count; i++) within &= least <= indices[i] && indices[i] < end;
    require(arrays, within);
    return indices;
}

/* From (records, width, inputs). */
static Records take_records(Arrays *arrays, PyObject *tuple, int flags) {
    Records r = {.count = -1};
    PyObject *data;
    if (arrays->failed || (arrays->failed = !PyArg_ParseTuple(tuple, "Onn", &data, &r.width, &r.inputs))) return r;
    require(arrays, r.width > 0 && r.inputs >= 0);
    r.bytes = record_bytes(r.width, r.inputs);
    r.data = take(arrays, data, r.bytes, &r.count, flags);
    return r;
}

/* From (values, tails, weights). */
static Rows take_rows(Arrays *arrays, PyObject *tuple, Py_ssize_t width) {
    Rows rows = {.count = -1, .width = width};
    PyObject *values, *tails, *weights;
    if (arrays->failed || (arrays->failed = !PyArg_ParseTuple(tuple, "OOO", &values, &tails, &weights))) return rows;
    rows.values = take(arrays, values, width * sizeof(double), &rows.count, PyBUF_SIMPLE);
    rows.tails = take_optional(arrays, tails, width * sizeof(double), &rows.count);
    rows.weights = take_optional(arrays, weights, sizeof(double), &rows.count);
    return rows;
}

/* From (columns, intercept). Its record is to be freed. */
static Solver take_solver(Arrays *arrays, PyObject *tuple) {
    Solver solver = {0};
    PyObject *object;
    int intercept;
    Py_ssize_t width = -1;
    if (arrays->failed || (arrays->failed = !PyArg_ParseTuple(tuple, "Op", &object, &intercept))) return solver;
    const Column *columns = take(arrays, object, sizeof(Column), &width, PyBUF_SIMPLE);
    require(arrays, width > 1);
    if (!arrays->failed && (arrays->failed = !make_solver(&solver, width, intercept, columns))) PyErr_NoMemory();
    return solver;
}

static void *allocate(Arrays *arrays, Py_ssize_t count, Py_ssize_t bytes) {
    void *memory = arrays->failed ? NULL : calloc(count, bytes);
    if (!arrays->failed && (arrays->failed = !memory)) PyErr_NoMemory();
    return memory;
}

static PyObject *finish(Arrays *arrays) {
    while (arrays->count) PyBuffer_Release(arrays->views + --arrays->count);
    return arrays->failed ? NULL : Py_NewRef(Py_None);
}

#define UNLOCKED(arrays, work) \
    if (!(arrays).failed) {    \
        Py_BEGIN_ALLOW_THREADS \
        work;                  \
        Py_END_ALLOW_THREADS   \
    }

static PyObject *is_usable(PyObject *module, PyObject *unused) {
#if defined(__x86_64__)
    return PyBool_FromLong(vector_level() >= AVX2);
#else
    Py_RETURN_TRUE;
#endif
}

static PyObject *accumulate(PyObject *module, PyObject *args) {
    PyObject *given[4];
    Py_ssize_t thread, threads;
    Arrays arrays = {0};
    if (!PyArg_ParseTuple(args, "OOOOnn", given, given + 1, given + 2, given + 3, &thread, &threads)) return NULL;
    const Records records = take_records(&arrays, given[0], PyBUF_WRITABLE);
    Rows rows = take_rows(&arrays, given[1], records.width);
    const double *inputs = take(&arrays, given[2], records.inputs * sizeof(double), &rows.count, PyBUF_SIMPLE);
    const int64_t *codes = take_indices(&arrays, given[3], &rows.count, 0, records.count);
    require(&arrays, threads > 0);
    Wide *scratch = allocate(&arrays, records.width, sizeof(Wide));
    int64_t *mine = allocate(&arrays, rows.count + 1, sizeof *mine);
    UNLOCKED(arrays, add_rows(&records, &rows, inputs, codes, mine, share_of(codes, rows.count, thread, threads, mine),
                              scratch))
    free(scratch);
    free(mine);
    return finish(&arrays);
}

static PyObject *merge(PyObject *module, PyObject *args) {
    PyObject *given[3];
    Arrays arrays = {0};
    if (!PyArg_ParseTuple(args, "OOO", given, given + 1, given + 2)) return NULL;
    const Records records = take_records(&arrays, given[0], PyBUF_WRITABLE);
    Records others = take_records(&arrays, given[1], PyBUF_SIMPLE);
    const int64_t *codes = take_indices(&arrays, given[2], &others.count, 0, records.count);
    require(&arrays, records.width == others.width && records.inputs == others.inputs);
    Record *copy = allocate(&arrays, 1, records.bytes);
    Wide *scratch = allocate(&arrays, 2 * records.width, sizeof(Wide));
    UNLOCKED(arrays, merge_records(&records, &others, codes, copy, scratch))
    free(copy);
    free(scratch);
    return finish(&arrays);
}

static PyObject *settle(PyObject *module, PyObject *args) {
    PyObject *given[2];
    Arrays arrays = {0};
    if (!PyArg_ParseTuple(args, "OO", given, given + 1)) return NULL;
    Records records = take_records(&arrays, given[0], PyBUF_WRITABLE);
    const int64_t *order = take_indices(&arrays, given[1], &records.count, 0, records.count);
    uint8_t *is_settled = allocate(&arrays, records.count + 1, 1);
    Record *spare = allocate(&arrays, 1, records.bytes);
    Wide *scratch = allocate(&arrays, 3 * records.width, sizeof(Wide));
    UNLOCKED(arrays, settle_records(&records, order, is_settled, spare, scratch))
    free(is_settled);
    free(spare);
    free(scratch);
    return finish(&arrays);
}

/* From (records, solver, positions, baselines, penalties). */
static Groups take_groups(Arrays *arrays, PyObject *tuple) {
    Groups groups = {0};
    PyObject *given[5];
    if ((arrays->failed = !PyArg_ParseTuple(tuple, "OOOOO", given, given + 1, given + 2, given + 3, given + 4)))
        return groups;
    groups.records = take_records(arrays, given[0], PyBUF_SIMPLE);
    groups.solver = take_solver(arrays, given[1]);
    groups.positions = take_indices(arrays, given[2], &groups.solver.width, 0, groups.records.width);
    groups.baselines = take_optional(arrays, given[3], groups.solver.width, &groups.records.count);
    if (arrays->failed || given[4] == Py_None) return groups;
    if ((arrays->failed = !PyArg_ParseTuple(given[4], "OdO", given, &groups.l1_ratio, given + 1))) return groups;
    groups.alphas = take(arrays, given[0], sizeof(double), &groups.records.count, PyBUF_SIMPLE);
    groups.signs = take(arrays, given[1], groups.solver.width * sizeof(double), &groups.records.count, PyBUF_SIMPLE);
    return groups;
}

static PyObject *solve(PyObject *module, PyObject *args) {
    PyObject *given[3];
    Py_ssize_t start, stop;
    Arrays arrays = {0};
    if (!PyArg_ParseTuple(args, "OnnOO", given, &start, &stop, given + 1, given + 2)) return NULL;
    Groups groups = take_groups(&arrays, given[0]);
    Py_ssize_t terms = groups.solver.width - 1, *count = &groups.records.count;
    double *out = take(&arrays, given[1], (SCALARS + 2 * terms) * sizeof(double), count, PyBUF_WRITABLE);
    double *loadings =
        given[2] == Py_None ? NULL : take(&arrays, given[2], terms * terms * sizeof(double), count, PyBUF_WRITABLE);
    require(&arrays, start >= 0 && stop <= *count);
    UNLOCKED(arrays, solve_groups(&groups, start, stop, out, loadings))
    free(groups.solver.record);
    return finish(&arrays);
}

static PyObject *locate(PyObject *module, PyObject *args) {
    PyObject *given[5];
    Arrays arrays = {0};
    Py_ssize_t count = -1;
    if (!PyArg_ParseTuple(args, "OOOOO", given, given + 1, given + 2, given + 3, given + 4)) return NULL;
    Groups groups = take_groups(&arrays, given[0]);
    Rows rows = take_rows(&arrays, given[1], groups.solver.width);
    const int64_t *codes = take_indices(&arrays, given[2], &rows.count, 0, groups.records.count);
    const int64_t *order = take_indices(&arrays, given[3], &count, 0, rows.count);
    double *out = take(&arrays, given[4], (rows.width + 1) * sizeof(double), &rows.count, PyBUF_WRITABLE);
    UNLOCKED(arrays, locate_rows(&groups, &rows, codes, order, count, out))
    free(groups.solver.record);
    return finish(&arrays);
}

/* From (starts, stops, following, baselines, power). */
static Windows take_windows(Arrays *arrays, PyObject *tuple, const Rows *rows) {
    Windows w = {.count = -1};
    PyObject *given[4];
    if (arrays->failed ||
        (arrays->failed = !PyArg_ParseTuple(tuple, "OOOOi", given, given + 1, given + 2, given + 3, &w.power)))
        return w;
    w.starts = take_indices(arrays, given[0], &w.count, 0, rows->count + 1);
    w.stops = take_indices(arrays, given[1], &w.count, 0, rows->count + 1);
    w.following = take_indices(arrays, given[2], &w.count, -1, rows->count);
    w.baselines = take_optional(arrays, given[3], rows->width, &w.count);
    for (Py_ssize_t k = 1; !arrays->failed && k < w.count; k++)
        require(arrays, w.starts[k] >= w.starts[k - 1] && w.stops[k] >= w.stops[k - 1]);
    return w;
}

static PyObject *slide(PyObject *module, PyObject *args) {
    PyObject *given[4];
    Py_ssize_t first, end, held;
    Arrays arrays = {0};
    if (!PyArg_ParseTuple(args, "OOOnnnO", given, given + 1, given + 2, &first, &end, &held, given + 3)) return NULL;
    Solver solver = take_solver(&arrays, given[0]);
    const Py_ssize_t width = solver.width;
    const Rows rows = take_rows(&arrays, given[1], width);
    Windows windows = take_windows(&arrays, given[2], &rows);
    double *out = take(&arrays, given[3], (SCALARS + 2 * width - 1) * sizeof(double), &windows.count, PyBUF_WRITABLE);
    require(&arrays, first >= 0 && end <= windows.count && held > 0);
    Records sums = {.count = held + 1, .width = width, .bytes = record_bytes(width, 0)};
    sums.data = allocate(&arrays, sums.count, sums.bytes);
    double *loadings = windows.power < 0 ? NULL : allocate(&arrays, width * width, sizeof(double));
    UNLOCKED(arrays, solve_windows(&solver, &rows, &windows, first, end, &sums, loadings, out))
    free(loadings);
    free(sums.data);
    free(solver.record);
    return finish(&arrays);
}

static PyMethodDef methods[] = {
    {"is_usable", is_usable, METH_NOARGS, "Whether this processor runs the rest."},
    {"accumulate", accumulate, METH_VARARGS, "Adds rows to their groups' records."},
    {"merge", merge, METH_VARARGS, "Adds records to others."},
    {"settle", settle, METH_VARARGS, "Reorders the records in place, and moves their shifts to their means."},
    {"solve", solve, METH_VARARGS, "Least squares on each of a range of records."},
    {"locate", locate, METH_VARARGS, "Rows' coordinates, residuals and predictions, by their groups' fits."},
    {"slide", slide, METH_VARARGS, "Least squares on each of a range of windows."},
    {NULL, NULL, 0, NULL},
};

MODULE(_batched, methods)
