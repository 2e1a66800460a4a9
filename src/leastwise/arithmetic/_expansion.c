/* The product of expansions, operation for operation as in expansion.py, a stretch at a time. */
#include "support/extension.h"

#include <stdint.h>
#include <string.h>

#define MOST_DOUBLES 4
#define MOST_TERMS 13 /* on the last level, for MOST_DOUBLES */
#define STRETCH 64
#define EACH for (Py_ssize_t n = 0; n < size; n++)

static inline double high_half(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = (bits + (1 << 26)) >> 27 << 27;
    memcpy(&value, &bits, sizeof bits);
    return value;
}

static inline void two_product(const double *a, const double *b, double *product, double *error, Py_ssize_t size) {
    EACH {
        const double a_high = high_half(a[n]), a_low = a[n] - a_high, b_high = high_half(b[n]), b_low = b[n] - b_high;
        const double rounded = a[n] * b[n];
        product[n] = rounded;
        error[n] = ((a_high * b_high - rounded) + a_high * b_low + a_low * b_high) + a_low * b_low;
    }
}

/* Adds `more` to `total`, and leaves in it what that rounds away. */
static inline void two_sum(double *restrict total, double *restrict more, Py_ssize_t size) {
    EACH {
        const double sum = total[n] + more[n], from_more = sum - total[n];
        more[n] = (total[n] - (sum - from_more)) + (more[n] - from_more);
        total[n] = sum;
    }
}

/* `parts` has a's, then b's, then those of the result. */
static void multiply_stretch(double **parts, int a_count, int b_count, int doubles, Py_ssize_t size) {
    double levels[MOST_DOUBLES][MOST_TERMS][STRETCH];
    int terms[MOST_DOUBLES] = {0};
    for (int i = 0; i < a_count; i++) {
        for (int j = 0; j < b_count && i + j < doubles; j++) {
            const double *a = parts[i], *b = parts[a_count + j];
            double *product = levels[i + j][terms[i + j]++];
            if (i + j + 1 < doubles)
                two_product(a, b, product, levels[i + j + 1][terms[i + j + 1]++], size);
            else
                EACH product[n] = a[n] * b[n];
        }
    }
    for (int k = 0; k < doubles; k++) {
        if (!terms[k]) memset(levels[k][0], 0, sizeof levels[k][0]);
        for (int term = 1; term < terms[k]; term++) {
            two_sum(levels[k][0], levels[k][term], size);
            if (k + 1 < doubles) memcpy(levels[k + 1][terms[k + 1]++], levels[k][term], size * sizeof(double));
        }
    }
    for (int k = doubles - 1; k > 0; k--) two_sum(levels[k - 1][0], levels[k][0], size);
    for (int k = 0; k < doubles; k++) memcpy(parts[a_count + b_count + k], levels[k][0], size * sizeof(double));
}

static PyObject *multiply(PyObject *module, PyObject *args) {
    PyObject *arrays;
    int a_count, b_count, held = 0;
    if (!PyArg_ParseTuple(args, "O!ii", &PyTuple_Type, &arrays, &a_count, &b_count)) return NULL;
    const Py_ssize_t count = PyTuple_Size(arrays), doubles = count - a_count - b_count;
    int matches = 0 < a_count && a_count <= doubles && 0 < b_count && b_count <= doubles && doubles <= MOST_DOUBLES;
    Py_buffer views[3 * MOST_DOUBLES];
    while (matches && held < count) {
        const int flags = held < a_count + b_count ? PyBUF_SIMPLE : PyBUF_WRITABLE;
        if (PyObject_GetBuffer(PyTuple_GetItem(arrays, held), &views[held], flags) < 0) break;
        matches = views[held++].len == views[0].len;
    }
    if (!matches) PyErr_SetString(PyExc_ValueError, "too many parts, or lengths that do not match");
    if (!PyErr_Occurred()) {
        const Py_ssize_t length = views[0].len / sizeof(double);
        Py_BEGIN_ALLOW_THREADS
        for (Py_ssize_t start = 0; start < length; start += STRETCH) {
            double *parts[3 * MOST_DOUBLES];
            for (int k = 0; k < count; k++) parts[k] = (double *)views[k].buf + start;
            multiply_stretch(parts, a_count, b_count, doubles, length - start < STRETCH ? length - start : STRETCH);
        }
        Py_END_ALLOW_THREADS
    }
    while (held) PyBuffer_Release(&views[--held]);
    return PyErr_Occurred() ? NULL : Py_BuildValue("");
}

static PyMethodDef methods[] = {
    {"multiply", multiply, METH_VARARGS, "See _expansion.pyi."},
    {NULL, NULL, 0, NULL},
};

MODULE(_expansion, methods)
