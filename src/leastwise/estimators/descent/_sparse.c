/* XᵀW(f + Xv) for compressed sparse rows, reading each entry from memory once. */
#include "support/extension.h"

#include <stdint.h>

typedef struct {
    Py_buffer starts, columns, values, weights, vector, fitted, products;
} Arrays;

static inline size_t doubles(const Py_buffer *buffer) { return buffer->len / sizeof(double); }

static inline size_t index_at(const Py_buffer *indices, size_t k, const int is_long) {
    return is_long ? (size_t)((const int64_t *)indices->buf)[k] : (size_t)((const int32_t *)indices->buf)[k];
}

/* Returns 0 at an index that is out of range. */
static inline __attribute__((always_inline)) int curve_rows(const Arrays *arrays, const int is_long) {
    const double *values = arrays->values.buf, *weights = arrays->weights.buf, *vector = arrays->vector.buf;
    double *fitted = arrays->fitted.buf, *products = arrays->products.buf;
    const size_t rows = doubles(&arrays->fitted), width = doubles(&arrays->vector), entries = doubles(&arrays->values);
    for (size_t row = 0; row < rows; row++) {
        const size_t start = index_at(&arrays->starts, row, is_long), stop = index_at(&arrays->starts, row + 1, is_long);
        if (stop > entries) return 0;
        double sum = fitted[row];
        for (size_t k = start; k < stop; k++) {
            const size_t column = index_at(&arrays->columns, k, is_long);
            if (column >= width) return 0;
            sum += values[k] * vector[column];
        }
        fitted[row] = sum;
        sum *= weights[row];
        for (size_t k = start; k < stop; k++) products[index_at(&arrays->columns, k, is_long)] += values[k] * sum;
    }
    return 1;
}

static PyObject *curve(PyObject *module, PyObject *args) {
    Arrays a;
    if (!PyArg_ParseTuple(args, "y*y*y*y*y*w*w*", &a.starts, &a.columns, &a.values, &a.weights, &a.vector, &a.fitted,
                          &a.products))
        return NULL;
    const size_t size = a.starts.len / (doubles(&a.fitted) + 1);
    int is_sound = (size == 4 || size == 8) && (size_t)a.columns.len == size * doubles(&a.values) &&
                   a.weights.len == a.fitted.len && a.products.len == a.vector.len;
    Py_BEGIN_ALLOW_THREADS
    is_sound = is_sound && (size == 8 ? curve_rows(&a, 1) : curve_rows(&a, 0));
    Py_END_ALLOW_THREADS
    Py_buffer *held[] = {&a.starts, &a.columns, &a.values, &a.weights, &a.vector, &a.fitted, &a.products};
    for (size_t k = 0; k < sizeof held / sizeof *held; k++) PyBuffer_Release(held[k]);
    return is_sound ? Py_BuildValue("") : PyErr_Format(PyExc_ValueError, "an index out of range, or unlike sizes");
}

static PyMethodDef methods[] = {
    {"curve", curve, METH_VARARGS, "See _sparse.pyi."},
    {NULL, NULL, 0, NULL},
};

MODULE(_sparse, methods)
