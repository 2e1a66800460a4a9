/* What the kernels share: columns of any real type, read where they lie. */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define CACHE_LINE 64

typedef enum { DONE, NOT_FINITE, NO_MEMORY } Status;

typedef enum { F64, F32, I8, I16, I32, I64, U8, U16, U32, U64, BOOL } Type;

typedef struct {
    const char *data;
    Py_ssize_t stride;
    Type type;
    double shift, scale;
} Column;

#define CONVERT_BY(step, type, expression)               \
    for (Py_ssize_t i = 0; i < rows; i++) {              \
        type value;                                      \
        memcpy(&value, from + i * (step), sizeof value); \
        out[i] = (double)(expression);                   \
    }

/* A step that is known when compiling lets the loop use vectors. */
#define CONVERT(kind, type, expression)                                        \
    case kind:                                                                 \
        if (stride == sizeof(type)) CONVERT_BY(sizeof(type), type, expression) \
        else CONVERT_BY(stride, type, expression)                              \
        break;

static inline __attribute__((always_inline)) void convert(const Column *column, Py_ssize_t start, Py_ssize_t rows,
                                                          double *out) {
    const Py_ssize_t stride = column->stride;
    const char *from = column->data + start * stride;
    switch (column->type) {
        CONVERT(F64, double, value)
        CONVERT(F32, float, value)
        CONVERT(I8, int8_t, value)
        CONVERT(I16, int16_t, value)
        CONVERT(I32, int32_t, value)
        CONVERT(I64, int64_t, value)
        CONVERT(U8, uint8_t, value)
        CONVERT(U16, uint16_t, value)
        CONVERT(U32, uint32_t, value)
        CONVERT(U64, uint64_t, value)
        CONVERT(BOOL, uint8_t, value != 0)
    }
}

static int describe(const Py_buffer *view, Py_ssize_t rows, Column *column) {
    const char *format = view->format + (view->format[0] == '=' || view->format[0] == '@');
    const int width = view->itemsize == 1 ? 0 : view->itemsize == 2 ? 1 : view->itemsize == 4 ? 2 : 3;
    if (view->ndim != 1 || view->shape[0] < rows || strlen(format) != 1 || !strchr("df?bhilqBHILQ", *format)) {
        PyErr_SetString(PyExc_ValueError, "a column must be one-dimensional, long enough and of a native real type");
        return -1;
    }
    column->data = view->buf;
    column->stride = view->strides[0];
    column->type = *format == 'd'   ? F64
                   : *format == 'f' ? F32
                   : *format == '?' ? BOOL
                                    : (Type)((strchr("bhilq", *format) ? I8 : U8) + width);
    return 0;
}

/* Sets an error unless it holds. */
static int require(int holds) {
    if (!holds) PyErr_SetString(PyExc_ValueError, "unknown instruction set, or sizes that do not match");
    return holds;
}

/* The columns of one call, and the buffers that hold them. It starts as zeros, and is always released. */
typedef struct {
    Py_buffer *views;
    Column *columns;
    Py_ssize_t held;
} Inputs;

/* Takes `count` columns from a tuple of vectors, or of matrices with a row for each column. `frame` is NULL, or has a
 * shift and a scale for each column. Returns 0 after setting an error. */
static int take_inputs(Inputs *inputs, PyObject *arrays, Py_ssize_t rows, Py_ssize_t count, const double *frame) {
    const Py_ssize_t given = PyTuple_Size(arrays);
    inputs->views = calloc(given + 1, sizeof(Py_buffer));
    inputs->columns = calloc(count + 1, sizeof(Column));
    if (!inputs->views || !inputs->columns) {
        PyErr_NoMemory();
        return 0;
    }
    Py_ssize_t found = 0;
    while (inputs->held < given) {
        Py_buffer *view = &inputs->views[inputs->held];
        if (PyObject_GetBuffer(PyTuple_GetItem(arrays, inputs->held), view, PyBUF_RECORDS_RO) < 0) return 0;
        inputs->held++;
        const int is_matrix = view->ndim == 2;
        Py_buffer line = *view;
        if (is_matrix) line.ndim--, line.shape++, line.strides++;
        for (Py_ssize_t j = 0; j < (is_matrix ? view->shape[0] : 1); j++, found++) {
            if (is_matrix) line.buf = (char *)view->buf + j * view->strides[0];
            if (!require(found < count) || describe(&line, rows, &inputs->columns[found]) < 0) return 0;
        }
    }
    for (Py_ssize_t j = 0; frame && j < count; j++) {
        inputs->columns[j].shift = frame[2 * j];
        inputs->columns[j].scale = frame[2 * j + 1];
    }
    return require(found == count);
}

static void release_inputs(Inputs *inputs) {
    while (inputs->held) PyBuffer_Release(&inputs->views[--inputs->held]);
    free(inputs->views);
    free(inputs->columns);
}
