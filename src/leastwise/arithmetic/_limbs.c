/* The loops of limbs.py, a stretch at a time so that each limb is read and written once. */
#include "support/extension.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#define BASE 0x1p20
#define STRETCH 256

/* To the nearest whole number, for a value under 2^51. Unlike rint, this is vectorised on every processor. */
static inline double whole(double value) { return (value + 0x1.8p52) - 0x1.8p52; }

static inline uint64_t magnitude_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits << 1;
}

static inline Py_ssize_t length(const Py_buffer *doubles) { return doubles->len / (Py_ssize_t)sizeof(double); }

static PyObject *span(PyObject *module, PyObject *args) {
    Py_buffer buffer;
    if (!PyArg_ParseTuple(args, "y*", &buffer)) return NULL;
    const double *values = buffer.buf;
    /* Sizes are in the order of their bits. Less one, the bits of zero are the greatest. */
    uint64_t least = magnitude_bits(INFINITY) - 1, most = 0;
    for (Py_ssize_t i = 0; i < length(&buffer); i++) {
        const uint64_t size = magnitude_bits(values[i]);
        most = size > most ? size : most;
        least = size - 1 < least ? size - 1 : least;
    }
    PyBuffer_Release(&buffer);
    const uint64_t bits[2] = {(least + 1) >> 1, most >> 1};
    double sizes[2];
    memcpy(sizes, bits, sizeof sizes);
    return Py_BuildValue("dd", sizes[0], sizes[1]);
}

static PyObject *cut(PyObject *module, PyObject *args) {
    Py_buffer source, target;
    double scale;
    if (!PyArg_ParseTuple(args, "y*dw*", &source, &scale, &target)) return NULL;
    const Py_ssize_t size = length(&source), count = size ? length(&target) / size : 0;
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t start = 0; start < size; start += STRETCH) {
        const Py_ssize_t stretch = size - start < STRETCH ? size - start : STRETCH;
        double rest[STRETCH];
        for (Py_ssize_t i = 0; i < stretch; i++) rest[i] = ((const double *)source.buf)[start + i] * scale;
        for (Py_ssize_t k = 0; k < count; k++) {
            double *limb = (double *)target.buf + k * size + start;
            for (Py_ssize_t i = 0; i < stretch; i++) {
                limb[i] += whole(rest[i]);
                rest[i] = (rest[i] - whole(rest[i])) * BASE;
            }
        }
    }
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&source);
    PyBuffer_Release(&target);
    Py_RETURN_NONE;
}

static PyObject *carry(PyObject *module, PyObject *args) {
    Py_buffer buffer;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "w*n", &buffer, &count)) return NULL;
    const Py_ssize_t size = count > 0 ? length(&buffer) / count : 0;
    Py_ssize_t first = count, last = 0;
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t start = 0; start < size; start += STRETCH) {
        const Py_ssize_t stretch = size - start < STRETCH ? size - start : STRETCH;
        double carried[STRETCH];
        memset(carried, 0, stretch * sizeof(double));
        for (Py_ssize_t k = count - 1; k >= 0; k--) {
            double *limb = (double *)buffer.buf + k * size + start;
            const double share = k ? 1 / BASE : 0; /* the first limb has nowhere to carry to */
            uint64_t used = 0;
            for (Py_ssize_t i = 0; i < stretch; i++) {
                const double sum = limb[i] + carried[i];
                carried[i] = whole(sum * share);
                limb[i] = sum - carried[i] * BASE;
                used |= magnitude_bits(limb[i]);
            }
            if (used && k < first) first = k;
            if (used && k >= last) last = k + 1;
        }
    }
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&buffer);
    return Py_BuildValue("nn", first, last);
}

static PyMethodDef methods[] = {
    {"span", span, METH_VARARGS, "See limbs.py."},
    {"cut", cut, METH_VARARGS, "See limbs.py."},
    {"carry", carry, METH_VARARGS, "See limbs.py."},
    {NULL, NULL, 0, NULL},
};

MODULE(_limbs, methods)
