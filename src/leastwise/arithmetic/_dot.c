/* Σ θ·x for each row, rounded once: the Python binding and the choice of instruction set.
 * The arithmetic is in _dot_body.h, compiled here once for each set. */
#include "support/extension.h"

#include <math.h>
#include <stdlib.h>

#include "_columns.h"

#define ROWS 256 /* in a block */
#define GROUP 12 /* columns that are read together: few enough for the processor to follow each through memory */
#define AHEAD 64 /* rows to fetch before they are needed */

/* These may lie at any address. */
typedef double Single __attribute__((aligned(1), may_alias));
typedef double Pair __attribute__((vector_size(16), aligned(1), may_alias));

/* Of some columns: each is a run of doubles; or they are side by side in rows; or neither. */
typedef enum { IN_COLUMNS, IN_ROWS, SCATTERED } Layout;

#define PREFETCH(from, bytes) __builtin_prefetch((const void *)((uintptr_t)(from) + (bytes)))

typedef struct {
    const Column *columns;
    const double *pairs;
    Py_ssize_t count, start, stop;
    double *out;
} Job;

#if defined(__x86_64__)
#define NAME(name) name##_avx512
#define TARGET __attribute__((target("avx512f,fma")))
#define LANES 8
#define FMA _mm512_fmadd_pd
#define EACH_LANE(at) at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)
#define PAIRS(at) \
    _mm512_insertf64x4(_mm512_castpd256_pd512(_mm256_set_m128d(at(1), at(0))), _mm256_set_m128d(at(3), at(2)), 1)
#define FIRSTS _mm512_unpacklo_pd
#define SECONDS _mm512_unpackhi_pd
#include "_dot_body.h"

#define NAME(name) name##_avx2
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 4
#define FMA _mm256_fmadd_pd
#define EACH_LANE(at) at(0), at(1), at(2), at(3)
#define PAIRS(at) _mm256_set_m128d(at(1), at(0))
#define FIRSTS _mm256_unpacklo_pd
#define SECONDS _mm256_unpackhi_pd
#include "_dot_body.h"
#endif

#define NAME(name) name##_portable
#define TARGET
#define LANES 2
#define FMA(a, b, c) ((Vector){fma((a)[0], (b)[0], (c)[0]), fma((a)[1], (b)[1], (c)[1])})
#define EACH_LANE(at) at(0), at(1)
#define PAIRS(at) at(0)
#define FIRSTS(a, b) ((Vector){(a)[0], (b)[0]})
#define SECONDS(a, b) ((Vector){(a)[1], (b)[1]})
#include "_dot_body.h"

typedef int (*Kernel)(const Job *);

/* NULL if this processor does not run it. */
static Kernel kernel_named(const char *name) {
#if defined(__x86_64__)
    if (!strcmp(name, "avx512") && vector_level() >= AVX512) return run_avx512;
    if (!strcmp(name, "avx2") && vector_level() >= AVX2) return run_avx2;
#endif
    return strcmp(name, "portable") ? NULL : run_portable;
}

/* Appends the columns of a vector or a matrix, of which there is room for `count` in all. */
static int add_columns(const Py_buffer *view, Py_ssize_t rows, Column *columns, Py_ssize_t *found, Py_ssize_t count) {
    const int is_matrix = view->ndim == 2;
    Py_buffer line = *view;
    if (is_matrix) line.ndim--, line.shape++, line.strides++;
    for (Py_ssize_t j = 0; j < (is_matrix ? view->shape[0] : 1); j++, ++*found) {
        if (is_matrix) line.buf = (char *)view->buf + j * view->strides[0];
        if (*found < count && describe(&line, rows, &columns[*found]) < 0) return -1;
    }
    return 0;
}

static PyObject *sums(PyObject *module, PyObject *args) {
    const char *name;
    PyObject *inputs, *result = NULL;
    Py_ssize_t start, stop, held = 0, found = 0;
    Py_buffer pairs, out;
    if (!PyArg_ParseTuple(args, "sO!y*nnw*", &name, &PyTuple_Type, &inputs, &pairs, &start, &stop, &out)) return NULL;

    const Py_ssize_t given = PyTuple_Size(inputs), count = pairs.len / (Py_ssize_t)(2 * sizeof(double)) - 1;
    const Kernel kernel = kernel_named(name);
    Py_buffer *views = calloc(given + 1, sizeof *views);
    Column *columns = calloc(count + 2, sizeof *columns);
    if (!views || !columns) {
        PyErr_NoMemory();
        goto release;
    }
    while (held < given) {
        if (PyObject_GetBuffer(PyTuple_GetItem(inputs, held), &views[held], PyBUF_RECORDS_RO) < 0) goto release;
        if (add_columns(&views[held++], stop, columns, &found, count) < 0) goto release;
    }
    if (!kernel || found != count || start < 0 || stop < start || out.len / (Py_ssize_t)sizeof(double) < stop) {
        PyErr_SetString(PyExc_ValueError, "unknown instruction set, or sizes that do not match");
        goto release;
    }

    const Job job = {columns, pairs.buf, count, start, stop, out.buf};
    int is_settled;
    Py_BEGIN_ALLOW_THREADS
    is_settled = kernel(&job);
    Py_END_ALLOW_THREADS
    result = PyBool_FromLong(is_settled);

release:
    while (held) PyBuffer_Release(&views[--held]);
    free(views);
    free(columns);
    PyBuffer_Release(&pairs);
    PyBuffer_Release(&out);
    return result;
}

static PyMethodDef methods[] = {
    {"sums", sums, METH_VARARGS, "See _dot.pyi."},
    {NULL, NULL, 0, NULL},
};

MODULE(_dot, methods)
