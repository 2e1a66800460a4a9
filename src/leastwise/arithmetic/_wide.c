/* The two passes of the wide route: the Python binding and the choice of instruction set.
 * The arithmetic is in _wide_body.h, compiled here once for each set. _wide.pyi describes the functions. */
#include "support/extension.h"

#include <math.h>
#include <stdlib.h>

#include "_columns.h"

/* A sum takes RUN rows, and RUNS such sums make a block's. The error bounds in kernel.py rest on both. */
#define RUN 48
#define RUNS 10
#define CACHE_LINE 64
#define TILE 3  /* panels that are multiplied with another at once */
#define BAND 96 /* columns that stay in the second-level cache while the others pass them */

typedef struct {
    const Column *columns, *weights; /* weights may be NULL */
    Py_ssize_t count, start, stop;
    const double *combination; /* NULL in the first pass */
    double *extremes;          /* NULL in the second */
    double *totals;
} Job;

typedef enum { DONE, NOT_FINITE, NO_MEMORY } Status;

/* Adds `value` to `high`, and what that rounds away to `low`. For doubles and for vectors. */
#define ADD_EXACTLY(high, low, value)                                    \
    do {                                                                 \
        const __typeof__(high) sum = (high) + (value), part = sum - (high); \
        (low) += ((high) - (sum - part)) + ((value) - part);             \
        (high) = sum;                                                    \
    } while (0)

#if defined(__x86_64__)
#define NAME(name) name##_avx512
#define TARGET __attribute__((target("avx512f,fma")))
#define LANES 8
#define FMA _mm512_fmadd_pd
#define LEAST _mm512_min_pd
#define MOST _mm512_max_pd
#include "_wide_body.h"

#define NAME(name) name##_avx2
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 4
#define FMA _mm256_fmadd_pd
#define LEAST _mm256_min_pd
#define MOST _mm256_max_pd
#include "_wide_body.h"
#endif

#define NAME(name) name##_portable
#define TARGET
#define LANES 2
#define FMA(a, b, c) ((Vector){fma((a)[0], (b)[0], (c)[0]), fma((a)[1], (b)[1], (c)[1])})
#define LEAST(a, b) ((Vector){fmin((a)[0], (b)[0]), fmin((a)[1], (b)[1])})
#define MOST(a, b) ((Vector){fmax((a)[0], (b)[0]), fmax((a)[1], (b)[1])})
#include "_wide_body.h"

typedef Status (*Run)(const Job *);

/* NULL if this processor cannot run it. */
static Run run_with(Py_ssize_t lanes) {
#if defined(__x86_64__)
    if (lanes == 8 && vector_level() >= AVX512) return run_avx512;
    if (lanes == 4 && vector_level() >= AVX2) return run_avx2;
#endif
    return lanes == 2 ? run_portable : NULL;
}

/* The doubles in one thread's totals. */
static Py_ssize_t room(Py_ssize_t count, Py_ssize_t lanes, int is_second) {
    const Py_ssize_t panels = (count + lanes - 1) / lanes;
    return 2 * lanes * (is_second ? panels : lanes * panels * (panels + 1) / 2);
}

static PyObject *run(PyObject *module, PyObject *args) {
    PyObject *inputs, *result = NULL;
    int is_second, weighted;
    Py_ssize_t lanes, start, stop, held = 0;
    Py_buffer frame, extra, totals;
    if (!PyArg_ParseTuple(args, "npO!pnny*w*w*", &lanes, &is_second, &PyTuple_Type, &inputs, &weighted, &start, &stop,
                          &frame, &extra, &totals))
        return NULL;

    const Py_ssize_t given = PyTuple_Size(inputs), count = given - weighted, size = sizeof(double);
    Py_buffer *views = calloc(given + 1, sizeof *views);
    Column *columns = calloc(given + 1, sizeof *columns);
    const Run chosen = run_with(lanes);
    if (!views || !columns) {
        PyErr_NoMemory();
    } else if (!chosen || count < 1 || start < 0 || stop < start || frame.len != 2 * given * size ||
               extra.len != (is_second ? 1 : 2) * count * size || totals.len != room(count, lanes, is_second) * size) {
        PyErr_SetString(PyExc_ValueError, "unknown instruction set, or sizes that do not match");
    }
    for (Py_ssize_t j = 0; j < given && !PyErr_Occurred(); j++) {
        if (PyObject_GetBuffer(PyTuple_GetItem(inputs, j), &views[j], PyBUF_RECORDS_RO) < 0) break;
        describe(&views[held++], stop, &columns[j]);
        columns[j].shift = ((const double *)frame.buf)[2 * j];
        columns[j].scale = ((const double *)frame.buf)[2 * j + 1];
    }
    if (!PyErr_Occurred()) {
        const Job job = {columns, weighted ? &columns[count] : NULL, count, start, stop,
                         is_second ? extra.buf : NULL, is_second ? NULL : extra.buf, totals.buf};
        Status status;
        Py_BEGIN_ALLOW_THREADS
        status = chosen(&job);
        Py_END_ALLOW_THREADS
        result = status == NO_MEMORY ? PyErr_NoMemory() : PyBool_FromLong(status == DONE);
    }
    while (held) PyBuffer_Release(&views[--held]);
    free(views);
    free(columns);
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
    if (run_with(lanes) && count > 0 && matrix.len / size / count == count) {
        Py_BEGIN_ALLOW_THREADS
        unpack(totals.buf, totals.len / size / room(count, lanes, 0), lanes, count, matrix.buf);
        Py_END_ALLOW_THREADS
    } else {
        PyErr_SetString(PyExc_ValueError, "unknown instruction set, or sizes that do not match");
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
