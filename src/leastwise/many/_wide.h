/* Numbers held as the sum of two doubles (Dekker, 1971). Each operation is off by a few ROUNDINGs of its operands. */

#define INLINE static inline __attribute__((always_inline)) TARGET
#define ROUNDING 0x1p-106

typedef struct {
    double high, low;
} Wide;

INLINE Wide wide(double value) { return (Wide){value, 0}; }

INLINE Wide negative(Wide a) { return (Wide){-a.high, -a.low}; }

INLINE Wide two_sum(double a, double b) {
    const double sum = a + b, from_b = sum - a;
    return (Wide){sum, (a - (sum - from_b)) + (b - from_b)};
}

INLINE Wide plus(Wide a, Wide b) {
    const Wide sum = two_sum(a.high, b.high);
    const double low = sum.low + (a.low + b.low), high = sum.high + low;
    return (Wide){high, low - (high - sum.high)};
}

INLINE Wide minus(Wide a, Wide b) { return plus(a, negative(b)); }

INLINE Wide times(Wide a, Wide b) {
    const double high = a.high * b.high;
    return (Wide){high, fma(a.high, b.low, fma(a.low, b.high, fma(a.high, b.high, -high)))};
}

INLINE Wide reciprocal(Wide a) {
    const double high = 1 / a.high;
    return (Wide){high, high * fma(-a.low, high, fma(-a.high, high, 1))};
}

INLINE Wide square_root(Wide a) {
    const double high = sqrt(a.high);
    return (Wide){high, (fma(-high, high, a.high) + a.low) / (2 * high)};
}

INLINE double larger(double a, double b) { return a > b ? a : b; }

INLINE double smaller(double a, double b) { return a < b ? a : b; }
