/* Binds a loop over arrays to Python. Include it after "support/extension.h". */
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define MOST_ARRAYS 7

/* Takes the arguments as arrays, one for each letter of `kinds`, and runs `loop` on them without the GIL.
 * d: doubles, s: a matrix of doubles with any strides, i and q: 32- and 64-bit integers. A capital is written to.
 * The loop returns 0 if sizes do not match or a code is out of range. */
static PyObject *call(PyObject *args, const char *kinds, int (*loop)(const Py_buffer *)) {
    Py_buffer views[MOST_ARRAYS];
    Py_ssize_t held = 0, count = (Py_ssize_t)strlen(kinds);
    int is_valid = PyTuple_Size(args) == count;
    while (is_valid && held < count) {
        const char kind = kinds[held] | 32;
        const int layout = kind == 's' ? PyBUF_STRIDES : PyBUF_C_CONTIGUOUS;
        const int access = kind == kinds[held] ? PyBUF_FORMAT : PyBUF_FORMAT | PyBUF_WRITABLE;
        if (PyObject_GetBuffer(PyTuple_GetItem(args, held), &views[held], layout | access) < 0) break;
        const Py_buffer *view = &views[held++];
        is_valid = view->itemsize == (kind == 'i' ? 4 : 8) && strchr(strchr("iq", kind) ? "ilq" : "d", *view->format);
        is_valid &= kind == 's' ? view->ndim == 2 : view->ndim > 0;
    }
    if (is_valid && held == count) {
        Py_BEGIN_ALLOW_THREADS
        is_valid = loop(views);
        Py_END_ALLOW_THREADS
    }
    while (held) PyBuffer_Release(&views[--held]);
    if (!is_valid) PyErr_SetString(PyExc_ValueError, "arrays of the wrong type or size, or a code out of range");
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

INLINE Py_ssize_t size(const Py_buffer *view) { return view->len / view->itemsize; }

INLINE int are_below(const int32_t *codes, Py_ssize_t count, Py_ssize_t limit) {
    const uint32_t bound = limit > INT32_MAX ? INT32_MAX : (uint32_t)limit;
    uint32_t beyond = 0;
    for (Py_ssize_t i = 0; i < count; i++) beyond |= (uint32_t)codes[i] >= bound;
    return !beyond;
}

/* Calls function(..., width), with the width known to the compiler if it is small. */
#define UNROLLED(function, width, ...)                 \
    do switch (width) {                                \
            case 1: function(__VA_ARGS__, 1); break;   \
            case 2: function(__VA_ARGS__, 2); break;   \
            case 3: function(__VA_ARGS__, 3); break;   \
            case 4: function(__VA_ARGS__, 4); break;   \
            case 5: function(__VA_ARGS__, 5); break;   \
            case 6: function(__VA_ARGS__, 6); break;   \
            case 7: function(__VA_ARGS__, 7); break;   \
            case 8: function(__VA_ARGS__, 8); break;   \
            default: function(__VA_ARGS__, width);     \
        }                                              \
    while (0)

#if defined(__x86_64__)
#define WITH_AVX2 __attribute__((target("avx2")))
#define HAS_AVX2 (vector_level() >= AVX2)
#else
#define WITH_AVX2
#define HAS_AVX2 0
#endif

/* Makes the method `name` from the inline function name_loop. Both of its builds do the same arithmetic. */
#define BIND(name, kinds)                                                                 \
    static int name##_plain(const Py_buffer *views) { return name##_loop(views); }        \
    WITH_AVX2 static int name##_avx2(const Py_buffer *views) { return name##_loop(views); } \
    static PyObject *name(PyObject *module, PyObject *args) {                             \
        return call(args, kinds, HAS_AVX2 ? name##_avx2 : name##_plain);                  \
    }
