/* Sums of products of columns, to about 100 bits: the Python binding and the choice of instruction set.
 * The arithmetic is in _kernel_body.h, compiled here once for each set. */
#include "support/extension.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "_columns.h"

/* Vectors summed before the running sums move to the wide totals. The error bound grows with its square. */
#define STEPS 64
#define CACHE_LINE 64
/* Columns that stay in the second-level cache while the others pass them. A multiple of every tile. */
#define BAND 96
#define LARGEST_TILE 4
/* Columns that are read together if they lie side by side, in rows of so many bytes that the cache would not keep them. */
#define GROUP 8
#define LONG_ROW 512

typedef double Pair __attribute__((vector_size(16), may_alias));

/* _kernel.pyi describes each. */
typedef enum { EXACT_PRODUCTS, ROUNDED_PRODUCTS, RESIDUAL_PRODUCTS } Task;

/* Of one input, over the rows that are kept. `logs` is Σ log w, for the weights alone. */
typedef struct {
    double least, most, sum[2], has_fraction, logs;
} Survey;

typedef struct {
    Task task;
    const Column *columns, *weights; /* weights may be NULL */
    Py_ssize_t count, start, stop;
    const double *coefficients; /* count pairs (high, low), or NULL */
    double *extremes;           /* count pairs (least, most), or NULL */
    double *out;
    Survey *surveys; /* one for each input, or NULL */
    char *gaps;      /* with surveys, set to 1 for each row that is passed over */
} Job;

typedef enum { DONE, NOT_A_NUMBER, NO_MEMORY } Status;

/* How many columns from this one are doubles that lie side by side: an even number up to GROUP, or 1. */
static inline int side_by_side(const Column *column, Py_ssize_t available) {
    if (-LONG_ROW < column->stride && column->stride < LONG_ROW) return 1;
    int count = 0;
    while (count < GROUP && count < available && column[count].type == F64 && column[count].stride == column->stride &&
           (uintptr_t)column[count].data - (uintptr_t)column->data == count * sizeof(double))
        count++;
    return count < 2 ? 1 : count & ~1;
}

/* Adds high + low to a total held as two doubles. */
static inline __attribute__((always_inline)) void add_to_total(double *total, double high, double low) {
    const double sum = total[0] + high, from_high = sum - total[0];
    const double rest = ((total[0] - (sum - from_high)) + (high - from_high)) + (total[1] + low);
    total[0] = sum + rest;
    total[1] = rest - (total[0] - sum);
}

/* Walks the memory of the next block, so that it arrives while this block is worked on. Each loop of STEPS takes a
 * stretch of it, `pace` bytes a step, which spreads the reading evenly over the work. */
typedef struct {
    const Job *job;
    Py_ssize_t pace, start, rows, column, offset;
    const char *idle;
} Lookahead;

static inline const char *next_stretch(Lookahead *ahead) {
    const Job *job = ahead->job;
    while (ahead->column < job->count + (job->weights != NULL)) {
        const Column *column = &job->columns[ahead->column];
        const uintptr_t gap = ahead->column ? (uintptr_t)column->data - (uintptr_t)column[-1].data : UINTPTR_MAX;
        const int shares_rows = column->stride > 0 && gap < (uintptr_t)column->stride;
        const int mostly_unused = column->stride > 16 * job->count + CACHE_LINE;
        if (!shares_rows && !mostly_unused && ahead->offset < ahead->rows * column->stride) {
            const char *stretch = column->data + ahead->start * column->stride + ahead->offset;
            ahead->offset += STEPS * ahead->pace;
            return stretch;
        }
        ahead->column++;
        ahead->offset = 0;
    }
    return ahead->idle;
}

#define PREFETCH(stretch, bytes) __builtin_prefetch((const void *)((uintptr_t)(stretch) + (bytes)), 0, 2)

#if defined(__x86_64__)
#define NAME(name) name##_avx512
#define TARGET __attribute__((target("avx512f,fma")))
#define LANES 8
#define TILE 3
#define ROUNDED_TILE 4
#define FMA _mm512_fmadd_pd
#define LEAST _mm512_min_pd
#define MOST _mm512_max_pd
#define SUM _mm512_reduce_add_pd
#include "_kernel_body.h"

#define NAME(name) name##_avx2
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 4
#define TILE 2
#define ROUNDED_TILE 3
#define FMA _mm256_fmadd_pd
#define LEAST _mm256_min_pd
#define MOST _mm256_max_pd
#define SUM(v) (((v)[0] + (v)[2]) + ((v)[1] + (v)[3]))
#include "_kernel_body.h"
#endif

#define NAME(name) name##_portable
#define TARGET
#define LANES 2
#define TILE 3
#define ROUNDED_TILE 4
#define FMA(a, b, c) ((Vector){fma((a)[0], (b)[0], (c)[0]), fma((a)[1], (b)[1], (c)[1])})
#define LEAST(a, b) ((Vector){fmin((a)[0], (b)[0]), fmin((a)[1], (b)[1])})
#define MOST(a, b) ((Vector){fmax((a)[0], (b)[0]), fmax((a)[1], (b)[1])})
#define SUM(v) ((v)[0] + (v)[1])
#include "_kernel_body.h"

typedef struct {
    const char *name;
    int lanes;
    Status (*run)(const Job *);
} Kernel;

/* Those that this processor runs, fastest first. */
static int usable_kernels(Kernel *kernels) {
    int count = 0;
#if defined(__x86_64__)
    if (vector_level() >= AVX512) kernels[count++] = (Kernel){"avx512", 8, run_avx512};
    if (vector_level() >= AVX2) kernels[count++] = (Kernel){"avx2", 4, run_avx2};
#endif
    kernels[count++] = (Kernel){"portable", 2, run_portable};
    return count;
}

static PyObject *instruction_sets(PyObject *module, PyObject *unused) {
    Kernel kernels[3];
    const int count = usable_kernels(kernels);
    PyObject *names = PyTuple_New(count);
    for (int k = 0; names && k < count; k++) {
        PyObject *entry = Py_BuildValue("(si)", kernels[k].name, kernels[k].lanes);
        if (!entry || PyTuple_SetItem(names, k, entry) < 0) Py_CLEAR(names);
    }
    return names;
}

static PyObject *steps(PyObject *module, PyObject *unused) { return PyLong_FromLong(STEPS); }

static PyObject *run(PyObject *module, PyObject *args) {
    const char *name;
    PyObject *inputs, *result = NULL;
    int task, weighted;
    Py_ssize_t start, stop, held = 0;
    Py_buffer frame, extra, out, gaps = {0};
    if (!PyArg_ParseTuple(args, "siO!pnny*w*w*|w*", &name, &task, &PyTuple_Type, &inputs, &weighted, &start, &stop, &frame,
                          &extra, &out, &gaps))
        return NULL;

    const Py_ssize_t given = PyTuple_Size(inputs), count = given - weighted, pair = 2 * sizeof(double);
    Py_buffer *views = calloc(given + 1, sizeof *views);
    Column *columns = calloc(given + 1, sizeof *columns);
    Kernel kernels[3];
    int chosen = usable_kernels(kernels) - 1;
    while (chosen >= 0 && strcmp(kernels[chosen].name, name)) chosen--;

    if (!views || !columns) {
        PyErr_NoMemory();
        goto release;
    }
    const int has_coefficients = task == RESIDUAL_PRODUCTS;
    const int has_extra = gaps.obj ? task == EXACT_PRODUCTS && gaps.len >= stop &&
                                         extra.len == given * (Py_ssize_t)sizeof(Survey)
                                   : extra.len == count * pair;
    if (chosen < 0 || task < 0 || task > RESIDUAL_PRODUCTS || count < 1 || start < 0 || stop < start ||
        frame.len != given * pair || !has_extra || out.len != (has_coefficients ? 1 : count) * count * pair) {
        PyErr_SetString(PyExc_ValueError, "unknown instruction set or task, or sizes that do not match");
        goto release;
    }
    for (Py_ssize_t j = 0; j < given; j++) {
        if (PyObject_GetBuffer(PyTuple_GetItem(inputs, j), &views[j], PyBUF_RECORDS_RO) < 0) goto release;
        held++;
        if (describe(&views[j], stop, &columns[j]) < 0) goto release;
        columns[j].shift = ((const double *)frame.buf)[2 * j];
        columns[j].scale = ((const double *)frame.buf)[2 * j + 1];
    }

    const Job job = {task, columns, weighted ? &columns[count] : NULL, count, start, stop,
                     has_coefficients ? extra.buf : NULL, has_coefficients || gaps.obj ? NULL : extra.buf, out.buf,
                     gaps.obj ? extra.buf : NULL, gaps.buf};
    Status status;
    Py_BEGIN_ALLOW_THREADS
    status = kernels[chosen].run(&job);
    Py_END_ALLOW_THREADS
    result = status == NO_MEMORY ? PyErr_NoMemory() : PyBool_FromLong(status == DONE);

release:
    while (held) PyBuffer_Release(&views[--held]);
    free(views);
    free(columns);
    PyBuffer_Release(&frame);
    PyBuffer_Release(&extra);
    PyBuffer_Release(&out);
    PyBuffer_Release(&gaps);
    return result;
}

static PyObject *merge(PyObject *module, PyObject *args) {
    Py_buffer buffer;
    Py_ssize_t rows, count;
    if (!PyArg_ParseTuple(args, "w*nn", &buffer, &rows, &count)) return NULL;
    double *totals = buffer.buf;
    const Py_ssize_t length = buffer.len / sizeof(double), size = 2 * rows * count;
    for (Py_ssize_t i = 0; 0 < rows && rows <= count && size <= length && i < rows; i++) {
        for (Py_ssize_t j = i; j < count; j++) {
            double *total = totals + 2 * (i * count + j);
            for (Py_ssize_t k = size; k + size <= length; k += size) add_to_total(total, total[k], total[k + 1]);
            if (j < rows) memmove(totals + 2 * (j * count + i), total, 2 * sizeof(double));
        }
    }
    PyBuffer_Release(&buffer);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"instruction_sets", instruction_sets, METH_NOARGS, "The (name, lanes) of each usable kernel, fastest first."},
    {"steps", steps, METH_NOARGS, "The vectors in a block."},
    {"run", run, METH_VARARGS, "Does one task for a range of rows. See _kernel.pyi."},
    {"merge", merge, METH_VARARGS, "Adds up the totals of the threads. See _kernel.pyi."},
    {NULL, NULL, 0, NULL},
};

MODULE(_kernel, methods)
