/* Sums of products of columns, to about 100 bits: the Python binding. The arithmetic is in _kernel_body.h. */
#include "support/extension.h"

#include "_columns.h"

/* Vectors summed before the running sums move to the wide totals. The error bound grows with its square. */
#define STEPS 64
/* Columns that stay in the second-level cache while the others pass them. A multiple of every tile. */
#define BAND 96
#define TILE (LANES == 4 ? 2 : 3) /* columns on each side of a product; AVX2 has fewer registers */
/* Columns that are read together if they lie side by side, in rows of so many bytes that the cache would not keep them. */
#define GROUP 8
#define LONG_ROW 512

typedef double Pair __attribute__((vector_size(16), may_alias));

/* Of one input, over the rows that are kept. `logs` is Σ log w, for the weights alone. */
typedef struct {
    double least, most, sum[2], has_fraction, logs;
} Survey;

typedef struct {
    const Column *columns, *weights; /* weights may be NULL */
    Py_ssize_t count, start, stop;
    double *extremes; /* count pairs (least, most), or NULL */
    double *out;
    Survey *surveys; /* one for each input, or NULL */
    char *gaps;      /* with surveys, set to 1 for each row that is passed over */
} Job;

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

#define BODY "_kernel_body.h"
#include "_sets.h"

static PyObject *instruction_sets(PyObject *module, PyObject *unused) {
    PyObject *lanes = PyDict_New();
    for (const InstructionSet *set = usable_sets(); lanes && set->name; set++) {
        PyObject *count = PyLong_FromLong(set->lanes);
        if (!count || PyDict_SetItemString(lanes, set->name, count) < 0) Py_CLEAR(lanes);
        Py_XDECREF(count);
    }
    return lanes;
}

static PyObject *steps(PyObject *module, PyObject *unused) { return PyLong_FromLong(STEPS); }

static PyObject *run(PyObject *module, PyObject *args) {
    const char *name;
    PyObject *arrays, *result = NULL;
    int weighted;
    Py_ssize_t start, stop;
    Py_buffer frame, extra, out, gaps = {0};
    if (!PyArg_ParseTuple(args, "sO!pnny*w*w*|w*", &name, &PyTuple_Type, &arrays, &weighted, &start, &stop, &frame,
                          &extra, &out, &gaps))
        return NULL;

    const Py_ssize_t given = PyTuple_Size(arrays), count = given - weighted, pair = 2 * sizeof(double);
    const int has_extra = gaps.obj ? gaps.len >= stop && extra.len == given * (Py_ssize_t)sizeof(Survey)
                                   : extra.len == count * pair;
    const InstructionSet *set = set_named(name);
    Inputs inputs = {0};
    if (require(set && count > 0 && 0 <= start && start <= stop && frame.len == given * pair && has_extra &&
                out.len == count * count * pair) &&
        take_inputs(&inputs, arrays, stop, given, frame.buf))
        result = run_job(set, &(Job){inputs.columns, weighted ? &inputs.columns[count] : NULL, count, start, stop,
                                     gaps.obj ? NULL : extra.buf, out.buf, gaps.obj ? extra.buf : NULL, gaps.buf});
    release_inputs(&inputs);
    PyBuffer_Release(&frame);
    PyBuffer_Release(&extra);
    PyBuffer_Release(&out);
    PyBuffer_Release(&gaps);
    return result;
}

static PyObject *merge(PyObject *module, PyObject *args) {
    Py_buffer buffer;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "w*n", &buffer, &count)) return NULL;
    double *totals = buffer.buf;
    const Py_ssize_t length = buffer.len / sizeof(double), size = 2 * count * count;
    for (Py_ssize_t i = 0; size <= length && i < count; i++) {
        for (Py_ssize_t j = i; j < count; j++) {
            double *total = totals + 2 * (i * count + j);
            for (Py_ssize_t k = size; k + size <= length; k += size) add_to_total(total, total[k], total[k + 1]);
            memmove(totals + 2 * (j * count + i), total, 2 * sizeof(double));
        }
    }
    PyBuffer_Release(&buffer);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"instruction_sets", instruction_sets, METH_NOARGS, "The lanes of each usable kernel, fastest first."},
    {"steps", steps, METH_NOARGS, "The vectors in a block."},
    {"run", run, METH_VARARGS, "Adds the products of a range of rows. See _kernel.pyi."},
    {"merge", merge, METH_VARARGS, "Adds up the totals of the threads. See _kernel.pyi."},
    {NULL, NULL, 0, NULL},
};

MODULE(_kernel, methods)
