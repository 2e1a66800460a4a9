/* The two passes of the wide route: the Python binding, which _wide.pyi describes. The arithmetic is in _wide_body.h. */
#include "support/extension.h"

#include "_columns.h"

/* A sum takes RUN rows, and RUNS such sums make a block's. The error bounds in kernel.py rest on both. */
#define RUN 48
#define RUNS 10
#define TILE 3  /* panels that are multiplied with another at once */
#define BAND 96 /* columns that stay in the second-level cache while the others pass them */

typedef struct {
    const Column *columns, *weights; /* weights may be NULL */
    Py_ssize_t count, start, stop;
    const double *combination; /* NULL in the first pass */
    double *extremes;          /* NULL in the second */
    double *totals;
} Job;

/* Adds `value` to `high`, and what that rounds away to `low`. For doubles and for vectors. */
#define ADD_EXACTLY(high, low, value)                                    \
    do {                                                                 \
        const __typeof__(high) sum = (high) + (value), part = sum - (high); \
        (low) += ((high) - (sum - part)) + ((value) - part);             \
        (high) = sum;                                                    \
    } while (0)

#define BODY "_wide_body.h"
#include "_sets.h"

/* The doubles in one thread's totals. */
static Py_ssize_t room(Py_ssize_t count, Py_ssize_t lanes, int is_second) {
    const Py_ssize_t panels = (count + lanes - 1) / lanes;
    return 2 * lanes * (is_second ? panels : lanes * panels * (panels + 1) / 2);
}

static PyObject *run(PyObject *module, PyObject *args) {
    const char *name;
    PyObject *arrays, *result = NULL;
    int is_second, weighted;
    Py_ssize_t start, stop;
    Py_buffer frame, extra, totals;
    if (!PyArg_ParseTuple(args, "spO!pnny*w*w*", &name, &is_second, &PyTuple_Type, &arrays, &weighted, &start, &stop,
                          &frame, &extra, &totals))
        return NULL;

    const Py_ssize_t given = PyTuple_Size(arrays), count = given - weighted, size = sizeof(double);
    const InstructionSet *set = set_named(name);
    Inputs inputs = {0};
    if (require(set && count > 0 && 0 <= start && start <= stop && frame.len == 2 * given * size &&
                extra.len == (is_second ? 1 : 2) * count * size &&
                totals.len == room(count, set->lanes, is_second) * size) &&
        take_inputs(&inputs, arrays, stop, given, frame.buf))
        result = run_job(set, &(Job){inputs.columns, weighted ? &inputs.columns[count] : NULL, count, start, stop,
                                     is_second ? extra.buf : NULL, is_second ? NULL : extra.buf, totals.buf});
    release_inputs(&inputs);
    PyBuffer_Release(&frame);
    PyBuffer_Release(&extra);
    PyBuffer_Release(&totals);
    return result;
}

static void unpack(const double *totals, Py_ssize_t threads, Py_ssize_t lanes, Py_ssize_t count, double *matrix) {
    const Py_ssize_t each = room(count, lanes, 0);
    for (Py_ssize_t right = 0; right < count; right += lanes) {
        for (Py_ssize_t i = 0; i < right + lanes; i++, totals += 2 * lanes) {
            for (Py_ssize_t j = i > right ? i : right; j < right + lanes && j < count; j++) {
                double high = 0, low = 0;
                for (Py_ssize_t k = 0; k < threads; k++) {
                    const double *total = totals + k * each + j - right;
                    ADD_EXACTLY(high, low, total[0]);
                    low += total[lanes];
                }
                matrix[i * count + j] = matrix[j * count + i] = high + low;
            }
        }
    }
}

static PyObject *merge(PyObject *module, PyObject *args) {
    Py_buffer totals, matrix;
    Py_ssize_t lanes, count;
    if (!PyArg_ParseTuple(args, "y*nnw*", &totals, &lanes, &count, &matrix)) return NULL;
    const Py_ssize_t size = sizeof(double);
    if (require(lanes > 0 && count > 0 && matrix.len / size / count == count)) {
        Py_BEGIN_ALLOW_THREADS
        unpack(totals.buf, totals.len / size / room(count, lanes, 0), lanes, count, matrix.buf);
        Py_END_ALLOW_THREADS
    }
    PyBuffer_Release(&totals);
    PyBuffer_Release(&matrix);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"run", run, METH_VARARGS, "See _wide.pyi."},
    {"merge", merge, METH_VARARGS, "See _wide.pyi."},
    {NULL, NULL, 0, NULL},
};

MODULE(_wide, methods)
