/* The inverse of a small Cholesky factor. LAPACK's two calls take far longer to set up than to run. */
#include "support/extension.h"

#include <math.h>

#include "support/loop.h"

static int inverse_factor_loop(const Py_buffer *views) {
    const Py_buffer *gram = &views[0];
    const Py_ssize_t count = gram->shape[0];
    if (gram->shape[1] != count || size(&views[1]) != count * count) return 0;
    double *lower = views[1].buf;
    for (Py_ssize_t i = 0; i < count; i++) {
        double *row = lower + i * count;
        for (Py_ssize_t j = 0; j <= i; j++) {
            double rest;
            memcpy(&rest, (const char *)gram->buf + i * gram->strides[0] + j * gram->strides[1], sizeof rest);
            for (Py_ssize_t k = 0; k < j; k++) rest -= row[k] * lower[j * count + k];
            row[j] = j < i ? rest / lower[j * count + j] : sqrt(rest);
        }
    }
    /* Row i of W solves W·L = I, and needs only the rows of L up to i. So the last goes first. */
    for (Py_ssize_t i = count - 1; i >= 0; i--) {
        double *row = lower + i * count;
        row[i] = 1 / row[i];
        for (Py_ssize_t k = 0; k < i; k++) row[k] *= -row[i];
        for (Py_ssize_t j = i - 1; j >= 0; j--) {
            const double value = row[j] /= lower[j * count + j];
            for (Py_ssize_t k = 0; k < j; k++) row[k] -= value * lower[j * count + k];
        }
    }
    return 1;
}

static PyObject *inverse_factor(PyObject *module, PyObject *args) { return call(args, "sD", inverse_factor_loop); }

static PyMethodDef methods[] = {
    {"inverse_factor", inverse_factor, METH_VARARGS, "See _cholesky.pyi."},
    {NULL, NULL, 0, NULL},
};

MODULE(_cholesky, methods)
