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

/* The same number in each of several models. A state's rows are too short to fill vectors well. */
#define LANES 4
typedef double Lanes __attribute__((vector_size(LANES * sizeof(double)), may_alias));

/* The running values of as many models as there are lanes, laid out as in `Filtered`. */
typedef struct {
    Lanes *state, *products, *squares, *log_variance, *row;
} Running;

static inline size_t running_size(Sizes n) {
    return (n.states + 1) * (n.states + n.columns) + (n.regressors + 1) * n.columns + 1;
}

static inline Running laid_out(Lanes *room, Sizes n) {
    Lanes *products = room + n.states * (n.states + n.columns), *squares = products + n.regressors * n.columns;
    return (Running){room, products, squares, squares + n.columns, squares + n.columns + 1};
}

/* The state's covariance and the regressors' products are symmetric, so the filter keeps their upper triangles. */
static inline size_t upper(size_t j, size_t k, size_t width) { return j < k ? j * width + k : k * width + j; }

static inline void mirror(Lanes *matrix, size_t rows, size_t width) {
    for (size_t j = 0; j < rows; j++)
        for (size_t k = 0; k < j; k++) matrix[j * width + k] = matrix[k * width + j];
}

static inline __attribute__((always_inline)) void filter(const Arrays *a, Sizes n, const Lanes *settings, Running r) {
    const Lanes rho = settings[0], white = settings[1], serial = settings[2], drift = settings[4];
    const double *gaps = a->gaps.buf, *noise = a->noise.buf, *rates = a->rates.buf;
    const size_t width = n.states + n.columns;
    Lanes *restrict state = r.state, *restrict row = r.row, *errors = row + n.states, decay = {0}, added = {0};
    for (size_t t = 0; t < n.times; t++) {
        const int64_t *seasons = (const int64_t *)a->seasons.buf + t * n.terms;
        const double *observed = (const double *)a->columns.buf + t * n.columns, gap = gaps[t];
        if (!t || gap != gaps[t - 1])
            for (int m = 0; m < LANES; m++) {
                decay[m] = pow(rho[m], gap);
                added[m] = serial[m] * (rho[m] == 1 ? gap : (1 - decay[m] * decay[m]) / (1 - rho[m] * rho[m]));
            }
        state[0] = state[0] * decay * decay + added;
        row[0] = state[0];
        for (size_t k = 1; k < width; k++) row[k] = state[k] *= decay;
        for (size_t j = 1; j < n.states; j++) state[j * width + j] += drift * (rates[j - 1] * gap);

        for (size_t term = 0; term < n.terms; term++)
            for (size_t k = 0, j = 1 + seasons[term]; k < width; k++) row[k] += state[upper(j, k, width)];
        for (size_t k = 0; k < n.columns; k++) errors[k] -= observed[k];
        Lanes variance = white * noise[t] + row[0];
        for (size_t term = 0; term < n.terms; term++) variance += row[1 + seasons[term]];

        const Lanes precision = 1 / variance;
        for (size_t j = 0; j < n.states; j++) {
            const Lanes gain = row[j] * precision;
            for (size_t k = j; k < width; k++) state[j * width + k] -= gain * row[k];
        }
        for (size_t j = 0; j < n.regressors; j++) {
            const Lanes weighted = errors[j] * precision;
            for (size_t k = j; k < n.columns; k++) r.products[j * n.columns + k] += weighted * errors[k];
        }
        for (size_t k = 0; k < n.columns; k++) r.squares[k] += errors[k] * errors[k] * precision;
        for (int m = 0; m < LANES; m++) (*r.log_variance)[m] += log(variance[m]);
    }
    mirror(state, n.states, width);
    mirror(r.products, n.regressors, n.columns);
}

/* Lanes beyond the last model repeat it. */
static inline void load(Lanes *to, const Py_buffer *from, size_t first, size_t models) {
    const size_t size = doubles(from) / models;
    for (size_t m = 0; m < LANES; m++) {
        const double *values = (const double *)from->buf + (first + m < models ? first + m : models - 1) * size;
        for (size_t k = 0; k < size; k++) to[k][m] = values[k];
    }
}

static inline void store(const Lanes *from, const Py_buffer *to, size_t first, size_t models) {
    const size_t size = doubles(to) / models;
    for (size_t m = 0; m < LANES && first + m < models; m++)
        for (size_t k = 0; k < size; k++) ((double *)to->buf)[(first + m) * size + k] = from[k][m];
}

static inline __attribute__((always_inline)) void filter_each(const Arrays *a, Sizes n, Lanes *room) {
    const Running r = laid_out(room, n);
    Lanes settings[5], *running[] = {r.state, r.products, r.squares, r.log_variance};
    const Py_buffer *found[] = {&a->states, &a->products, &a->squares, &a->log_variances};
    for (size_t first = 0; first < n.models; first += LANES) {
        load(settings, &a->models, first, n.models);
        for (int k = 0; k < 4; k++) load(running[k], found[k], first, n.models);
        filter(a, n, settings, r);
        for (int k = 0; k < 4; k++) store(running[k], found[k], first, n.models);
    }
}

static void filter_all(const Arrays *a, Sizes n, Lanes *room) { filter_each(a, n, room); }

#if defined(__x86_64__)
__attribute__((target("avx2"))) static void filter_all_avx2(const Arrays *a, Sizes n, Lanes *room) {
    filter_each(a, n, room);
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
    char *room = is_sound ? PyMem_Malloc((running_size(n) + 1) * sizeof(Lanes)) : NULL; /* one more, to align it */
    PyObject *result = !is_sound ? PyErr_Format(PyExc_ValueError, "an index out of range, or unlike sizes")
                       : room    ? Py_BuildValue("")
                                 : PyErr_NoMemory();
    Py_BEGIN_ALLOW_THREADS
    if (room) FILTER_ALL(&a, n, (Lanes *)(room + -(uintptr_t)room % sizeof(Lanes)));
    Py_END_ALLOW_THREADS
    PyMem_Free(room);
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
