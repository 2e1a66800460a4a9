/* Σ θ·x for each row, rounded once: the Python binding. The arithmetic is in _dot_body.h. */
#include "support/extension.h"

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

#define BODY "_dot_body.h"
#include "_sets.h"

static PyObject *sums(PyObject *module, PyObject *args) {
    const char *name;
    PyObject *arrays, *result = NULL;
    Py_ssize_t start, stop;
    Py_buffer pairs, out;
    if (!PyArg_ParseTuple(args, "sO!y*nnw*", &name, &PyTuple_Type, &arrays, &pairs, &start, &stop, &out)) return NULL;

    const Py_ssize_t size = sizeof(double), count = pairs.len / (2 * size) - 1;
    const InstructionSet *set = set_named(name);
    Inputs inputs = {0};
    if (require(set && count >= 0 && 0 <= start && start <= stop && stop <= out.len / size) &&
        take_inputs(&inputs, arrays, stop, count, NULL))
        result = run_job(set, &(Job){inputs.columns, pairs.buf, count, start, stop, out.buf});
    release_inputs(&inputs);
    PyBuffer_Release(&pairs);
    PyBuffer_Release(&out);
    return result;
}

static PyMethodDef methods[] = {
    {"sums", sums, METH_VARARGS, "See _dot.pyi."},
    {NULL, NULL, 0, NULL},
};

MODULE(_dot, methods)
