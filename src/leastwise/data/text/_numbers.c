/* Lines of plain decimal numbers as doubles, correctly rounded. Anything else is declined, and left to polars. */
#include "support/extension.h"

#include <math.h>
#include <stdint.h>

static const double POWERS[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
enum { EXACT_POWER = 22, MOST_DIGITS = 19, DECLINED = -1 };

static inline double upper_half(double x) {
    double scaled = x * 134217729.0;
    return scaled - (scaled - x);
}

/* Divides high + low by a power of ten, to about 100 bits (Dekker, 1971). */
static inline void divide(double *high, double *low, double power) {
    double quotient = *high / power, product = quotient * power;
    double q1 = upper_half(quotient), q2 = quotient - q1, p1 = upper_half(power), p2 = power - p1;
    double error = ((q1 * p1 - product) + q1 * p2 + q2 * p1) + q2 * p2;
    *low = (((*high - product) - error) + *low) / power;
    *high = quotient;
}

/* digits × 10^exponent. NaN if it is too near a tie to round, or so large that it may be a whole number to keep. */
static inline double scaled(uint64_t digits, int exponent) {
    if (exponent >= 0) {
        double value = exponent <= EXACT_POWER ? (double)digits * POWERS[exponent] : INFINITY;
        return value < 0x1p53 ? value : NAN;
    }
    if (digits < 1ull << 53 && exponent >= -EXACT_POWER) return (double)(int64_t)digits / POWERS[-exponent];
    if (exponent < -3 * EXACT_POWER) return NAN;
    double upper = (double)(int64_t)(digits >> 32) * 0x1p32, lower = (double)(int64_t)(digits & 0xFFFFFFFF);
    double high = upper + lower, low = lower - (high - upper);
    for (; exponent < 0; exponent += EXACT_POWER)
        divide(&high, &low, POWERS[-exponent < EXACT_POWER ? -exponent : EXACT_POWER]);
    double margin = high * 0x1p-95, value = high + (low - margin);
    return value == high + (low + margin) && value < 0x1p53 ? value : NAN;
}

static inline const char *read_digits(const char *at, uint64_t *digits) {
    for (unsigned digit; (digit = (unsigned char)*at - '0') < 10; at++) *digits = *digits * 10 + digit;
    return at;
}

/* The end of the number at `at`. Its value is NaN if there is none. */
static inline const char *read_number(const char *at, double *value) {
    int negative = *at == '-', exponent = 0;
    uint64_t digits = 0;
    const char *start = at += negative;
    at = read_digits(at, &digits);
    Py_ssize_t count = at - start;
    if (*at == '.') {
        const char *fraction = at + 1;
        at = read_digits(fraction, &digits);
        count += at - fraction;
        exponent = at - fraction < 1000 ? (int)(fraction - at) : -1000;
    }
    for (; count > MOST_DIGITS && (*start == '0' || *start == '.'); start++) count -= *start == '0';
    if ((*at | 32) == 'e') {
        uint64_t power = 0;
        const char *first = at + 1 + (at[1] == '-' || at[1] == '+'), *end = read_digits(first, &power);
        if (end == first || end - first > 3) count = 0;
        else exponent += at[1] == '-' ? -(int)power : (int)power;
        at = end;
    }
    *value = count && count <= MOST_DIGITS ? scaled(digits, exponent) * (1 - 2 * negative) : NAN;
    return at;
}

/* How many of the fields wanted are empty. No scan passes a line feed, and the text ends in one. */
static Py_ssize_t read_lines(const char *at, const char *end, char separator, const int64_t *starts, Py_ssize_t width,
                             double *values, Py_ssize_t rows) {
    Py_ssize_t gaps = 0;
    for (Py_ssize_t row = 0; row < rows; row++) {
        if (at == end) return DECLINED;
        for (Py_ssize_t field = 0; field < width; field++) {
            if (starts[field] < 0) {
                while (*at != separator && *at != '\n' && *at != '"') at++;
            } else {
                const char *first = at;
                double value;
                at = read_number(at, &value);
                if (value != value && at != first) return DECLINED;
                gaps += at == first;
                values[starts[field] + row] = value;
            }
            if (field + 1 == width) at += *at == '\r';
            if (*at++ != (field + 1 == width ? '\n' : separator)) return DECLINED;
        }
    }
    return at == end ? gaps : DECLINED;
}

static PyObject *parse(PyObject *self, PyObject *arguments) {
    Py_buffer text, starts, values;
    Py_ssize_t rows, gaps = DECLINED;
    char separator;
    if (!PyArg_ParseTuple(arguments, "y*cy*w*n", &text, &separator, &starts, &values, &rows)) return NULL;
    const char *first = text.buf;
    const int64_t *offsets = starts.buf;
    Py_ssize_t width = starts.len / 8;
    int is_safe = text.len && first[text.len - 1] == '\n' && separator != '\n' && rows >= 0;
    for (Py_ssize_t field = 0; field < width; field++) is_safe &= offsets[field] <= values.len / 8 - rows;
    Py_BEGIN_ALLOW_THREADS
    if (is_safe) gaps = read_lines(first, first + text.len, separator, offsets, width, values.buf, rows);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&text);
    PyBuffer_Release(&starts);
    PyBuffer_Release(&values);
    return PyLong_FromSsize_t(gaps);
}

static PyMethodDef methods[] = {{"parse", parse, METH_VARARGS, NULL}, {NULL}};

MODULE(_numbers, methods)
