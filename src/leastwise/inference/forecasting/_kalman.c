/* The filter of kalman.py, which describes it. */
#include "support/extension.h"

#include <math.h>
#include <stdint.h>

typedef struct {
    Py_buffer models, gaps, noise, seasons, rates, columns, states, products, squares, log_variances;
} Arrays;

typedef struct {
    size_t models, times, terms, states, columns, regressors;
} Sizes;

static inline size_t doubles(const Py_buffer *buffer) { return buffer->len / sizeof(double); }

static inline void add_multiple(double *restrict to, const double *restrict from, double factor, size_t count) {
    for (size_t k = 0; k < count; k++) to[k] += factor * from[k];
}

/* `row` has room for one row of the state. */
static inline __attribute__((always_inline)) void filter_one(const Arrays *a, Sizes n, size_t model, double *restrict row) {
    const double *settings = (const double *)a->models.buf + 5 * model;
    const double rho = settings[0], white = settings[1], serial = settings[2], drift = settings[4];
    const double *gaps = a->gaps.buf, *noise = a->noise.buf, *rates = a->rates.buf;
    const size_t width = n.states + n.columns;
    double *state = (double *)a->states.buf + model * n.states * width;
    double *products = (double *)a->products.buf + model * n.regressors * n.columns;
    double *squares = (double *)a->squares.buf + model * n.columns, *errors = row + n.states, log_variance = 0;
    for (size_t t = 0; t < n.times; t++) {
        const int64_t *seasons = (const int64_t *)a->seasons.buf + t * n.terms;
        const double *observed = (const double *)a->columns.buf + t * n.columns;
        const double gap = gaps[t], decay = gap == 1 ? rho : pow(rho, gap);
        for (size_t k = 0; k < width; k++) state[k] *= decay;
        for (size_t j = 0; j < n.states; j++) state[j * width] *= decay;
        state[0] += serial * (rho == 1 ? gap : (1 - decay * decay) / (1 - rho * rho));
        for (size_t j = 1; j < n.states; j++) state[j * width + j] += drift * rates[j - 1] * gap;

        for (size_t k = 0; k < width; k++) row[k] = state[k];
        for (size_t j = 0; j < n.terms; j++) add_multiple(row, state + (1 + seasons[j]) * width, 1, width);
        add_multiple(errors, observed, -1, n.columns);
        double variance = white * noise[t] + row[0];
        for (size_t j = 0; j < n.terms; j++) variance += row[1 + seasons[j]];

        const double precision = 1 / variance;
        for (size_t j = 0; j < n.states; j++) add_multiple(state + j * width, row, -row[j] * precision, width);
        for (size_t j = 0; j < n.regressors; j++)
            add_multiple(products + j * n.columns, errors, errors[j] * precision, n.columns);
        for (size_t k = 0; k < n.columns; k++) squares[k] += errors[k] * errors[k] * precision;
        log_variance += log(variance);
    }
    ((double *)a->log_variances.buf)[model] = log_variance;
}

static void filter_all(const Arrays *a, Sizes n, double *row) {
    for (size_t model = 0; model < n.models; model++) filter_one(a, n, model, row);
}

#if defined(__x86_64__)
__attribute__((target("avx2"))) static void filter_all_avx2(const Arrays *a, Sizes n, double *row) {
    for (size_t model = 0; model < n.models; model++) filter_one(a, n, model, row);
}
#define FILTER_ALL (vector_level() >= AVX2 ? filter_all_avx2 : filter_all)
#else
#define FILTER_ALL filter_all
#endif

static int measure(const Arrays *a, Sizes *n) {
    n->models = doubles(&a->log_variances), n->times = doubles(&a->gaps), n->states = 1 + doubles(&a->rates);
    if (!n->models || !n->times || !(n->columns = doubles(&a->columns) / n->times)) return 0;
    n->terms = doubles(&a->seasons) / n->times, n->regressors = doubles(&a->products) / (n->models * n->columns);
    for (size_t k = 0; k < n->terms * n->times; k++)
        if (((const uint64_t *)a->seasons.buf)[k] >= n->states - 1) return 0;
    return doubles(&a->models) == 5 * n->models && a->noise.len == a->gaps.len && n->regressors <= n->columns &&
           doubles(&a->states) == n->models * n->states * (n->states + n->columns) &&
           doubles(&a->squares) == n->models * n->columns;
}

static PyObject *run(PyObject *module, PyObject *args) {
    Arrays a;
    Sizes n = {0};
    if (!PyArg_ParseTuple(args, "y*y*y*y*y*y*w*w*w*w*", &a.models, &a.gaps, &a.noise, &a.seasons, &a.rates, &a.columns,
                          &a.states, &a.products, &a.squares, &a.log_variances))
        return NULL;
    const int is_sound = measure(&a, &n);
    double *row = is_sound ? PyMem_Malloc((n.states + n.columns) * sizeof(double)) : NULL;
    PyObject *result = !is_sound ? PyErr_Format(PyExc_ValueError, "an index out of range, or unlike sizes")
                       : row     ? Py_BuildValue("")
                                 : PyErr_NoMemory();
    Py_BEGIN_ALLOW_THREADS
    if (row) FILTER_ALL(&a, n, row);
    Py_END_ALLOW_THREADS
    PyMem_Free(row);
    Py_buffer *held[] = {&a.models,  &a.gaps,   &a.noise,    &a.seasons, &a.rates,
                         &a.columns, &a.states, &a.products, &a.squares, &a.log_variances};
    for (size_t k = 0; k < sizeof held / sizeof *held; k++) PyBuffer_Release(held[k]);
    return result;
}

static PyMethodDef methods[] = {
    {"run", run, METH_VARARGS, "See _kalman.pyi."},
    {NULL, NULL, 0, NULL},
};

MODULE(_kalman, methods)
