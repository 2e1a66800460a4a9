/* The sums for one instruction set. _dot.c defines NAME, TARGET, LANES and FMA. */

#define INLINE static inline __attribute__((always_inline)) TARGET
#define Vector NAME(Vector)
#define Bits NAME(Bits)
#define Sum NAME(Sum)

typedef double Vector __attribute__((vector_size(8 * LANES), may_alias));
typedef uint64_t Bits __attribute__((vector_size(8 * LANES), may_alias));

/* Some rows' Σ θ·x as high + low, and their Σ |θ·x|. */
typedef struct {
    Vector high, low, size;
} Sum;

INLINE Vector NAME(load)(const char *from, Py_ssize_t stride) {
    Vector values = {0};
    if (stride == sizeof(double)) {
        __builtin_prefetch((const void *)((uintptr_t)from + AHEAD * sizeof(double)));
        memcpy(&values, from, sizeof values);
        return values;
    }
    _Pragma("GCC unroll 8") for (int lane = 0; lane < LANES; lane++) {
        double value;
        memcpy(&value, from + lane * stride, sizeof value);
        values[lane] = value;
    }
    return values;
}

/* Adds θ·x, keeping what each operation rounds away (Ogita, Rump and Oishi, 2005). */
INLINE void NAME(add_term)(Sum *sum, Vector x, const double *pair) {
    const Vector leading = pair[0] - (Vector){0}, trailing = pair[1] - (Vector){0};
    const Vector product = x * leading, high = sum->high + product, from_product = high - sum->high;
    const Vector lost = (sum->high - (high - from_product)) + (product - from_product);
    sum->high = high;
    sum->low += lost + FMA(x, trailing, FMA(x, leading, -product));
    sum->size += (Vector)((Bits)product & INT64_MAX);
}

/* Adds `count` columns from `first` on. Doubles are read where they lie, and the rest from a copy. */
INLINE void NAME(add_group)(const Job *job, Py_ssize_t first, int count, Py_ssize_t start, int rows, Sum *sums) {
    double copies[GROUP][ROWS];
    const char *from[GROUP];
    Py_ssize_t strides[GROUP];
    for (int j = 0; j < count; j++) {
        const Column *column = &job->columns[first + j];
        from[j] = column->data + start * column->stride;
        strides[j] = column->stride;
        if (column->type != F64 || rows % LANES) {
            convert(column, start, rows, copies[j]);
            for (int i = rows; i % LANES; i++) copies[j][i] = copies[j][0];
            from[j] = (const char *)copies[j];
            strides[j] = sizeof(double);
        }
    }
    for (int i = 0; i < rows; i += LANES) {
        Sum sum = sums[i / LANES];
        for (int j = 0; j < count; j++)
            NAME(add_term)(&sum, NAME(load)(from[j] + i * strides[j], strides[j]), job->pairs + 2 * (1 + first + j));
        sums[i / LANES] = sum;
    }
}

/* Writes each row's sum if both ends of its error bound round to the same double, and NaN if not. */
static TARGET int NAME(run)(const Job *job) {
    const double relative = (job->count + 5.0) * (job->count + 5.0) * 0x1p-105, underflow = 0x1p-1000;
    const Vector zero = {0};
    const Sum constant = {zero + job->pairs[0], zero + job->pairs[1], zero + fabs(job->pairs[0])};
    Sum sums[ROWS / LANES];
    Vector found[ROWS / LANES];
    Bits any_open = {0};
    for (Py_ssize_t start = job->start; start < job->stop; start += ROWS) {
        const int rows = job->stop - start < ROWS ? job->stop - start : ROWS, steps = (rows + LANES - 1) / LANES;
        for (int i = 0; i < steps; i++) sums[i] = constant;
        for (Py_ssize_t j = 0; j < job->count; j += GROUP)
            NAME(add_group)(job, j, job->count - j < GROUP ? job->count - j : GROUP, start, rows, sums);
        for (int i = 0; i < steps; i++) {
            const Vector error = sums[i].size * relative + underflow;
            const Vector below = sums[i].high + (sums[i].low - error), above = sums[i].high + (sums[i].low + error);
            const Bits open = (Bits)(below - above != zero); /* as it is where a sum overflows */
            found[i] = (Vector)((Bits)below | open >> 1);
            any_open |= open;
        }
        memcpy(job->out + start, found, rows * sizeof(double));
    }
    for (int lane = 0; lane < LANES; lane++)
        if (any_open[lane]) return 0;
    return 1;
}

#undef INLINE
#undef Vector
#undef Bits
#undef Sum
#undef NAME
#undef TARGET
#undef LANES
#undef FMA
