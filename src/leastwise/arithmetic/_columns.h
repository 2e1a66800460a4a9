/* What _kernel.c and _dot.c share: a column of any real type where it lies, and the vector instructions. */
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#if defined(_MSC_VER) /* there, clang before 19 leaves out the sets that the whole file is not compiled for */
#include <smmintrin.h>
#include <avxintrin.h>
#include <avx2intrin.h>
#include <fmaintrin.h>
#include <avx512fintrin.h>
#endif
#endif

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
