/* The sums for one instruction set of _sets.h. */

#define Sum NAME(Sum)

#if LANES == 8
#define EACH_LANE(at) at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)
#define PAIRS(at) \
    _mm512_insertf64x4(_mm512_castpd256_pd512(_mm256_set_m128d(at(1), at(0))), _mm256_set_m128d(at(3), at(2)), 1)
#define FIRSTS _mm512_unpacklo_pd
#define SECONDS _mm512_unpackhi_pd
#elif LANES == 4
#define EACH_LANE(at) at(0), at(1), at(2), at(3)
#define PAIRS(at) _mm256_set_m128d(at(1), at(0))
#define FIRSTS _mm256_unpacklo_pd
#define SECONDS _mm256_unpackhi_pd
#else
#define EACH_LANE(at) at(0), at(1)
#define PAIRS(at) at(0)
#define FIRSTS(a, b) ((Vector){(a)[0], (b)[0]})
#define SECONDS(a, b) ((Vector){(a)[1], (b)[1]})
#endif

/* Some rows' Σ θ·x as high + low, and their Σ |θ·x|. */
typedef struct {
    Vector high, low, size;
} Sum;

INLINE Vector NAME(load)(const char *from, Py_ssize_t stride) {
#define AT(lane) *(const Single *)(from + (lane) * stride)
    return (Vector){EACH_LANE(AT)};
#undef AT
}

/* Two doubles from every other row. */
INLINE Vector NAME(load_pairs)(const char *from, Py_ssize_t stride) {
#define AT(pair) *(const Pair *)(from + 2 * (pair) * stride)
    return PAIRS(AT);
#undef AT
}

/* Adds θ·x, keeping what the product and the sum round away (Ogita, Rump and Oishi, 2005).
 * With u = 2⁻⁵³, the k-th term adds an error of at most (k + 11) u² Σ |θ·x|. */
INLINE void NAME(add_term)(Sum *sum, Vector x, const double *pair) {
    const Vector leading = pair[0] - (Vector){0}, trailing = pair[1] - (Vector){0};
    const Vector product = x * leading, high = sum->high + product, from_product = high - sum->high;
    sum->low += (sum->high - (high - from_product)) + FMA(x, trailing, FMA(x, leading, -from_product));
    sum->high = high;
    sum->size += (Vector)((Bits)product & INT64_MAX);
}

INLINE void NAME(add_terms)(Sum *sums, int rows, const char *const *from, const Py_ssize_t *strides,
                            const double *pairs, int count, const Layout layout) {
    const Py_ssize_t stride = strides[0];
    for (int i = 0; i < rows; i += LANES) {
        Sum sum = sums[i / LANES];
        int j = 0;
        for (; layout == IN_ROWS && j + 1 < count; j += 2) {
            const char *row = from[0] + i * stride;
            PREFETCH(row, AHEAD * stride + j * LANES * sizeof(double));
            PREFETCH(row, AHEAD * stride + (j + 1) * LANES * sizeof(double));
            row += j * sizeof(double);
            const Vector even = NAME(load_pairs)(row, stride), odd = NAME(load_pairs)(row + stride, stride);
            NAME(add_term)(&sum, FIRSTS(even, odd), pairs + 2 * j);
            NAME(add_term)(&sum, SECONDS(even, odd), pairs + 2 * j + 2);
        }
        for (; j < count; j++) {
            const Py_ssize_t step = layout == IN_COLUMNS ? (Py_ssize_t)sizeof(double) : strides[j];
            PREFETCH(from[j], (i + AHEAD) * step);
            NAME(add_term)(&sum, NAME(load)(from[j] + i * step, step), pairs + 2 * j);
        }
        sums[i / LANES] = sum;
    }
}

/* Adds `count` columns from `first` on. Doubles are read where they lie, and the rest from a copy. */
INLINE void NAME(add_group)(const Job *job, Py_ssize_t first, int count, Py_ssize_t start, int rows, Sum *sums) {
    double copies[GROUP][ROWS];
    const char *from[GROUP] = {0};
    Py_ssize_t strides[GROUP] = {0};
    int is_in_columns = 1, is_in_rows = 1;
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
        is_in_columns &= strides[j] == sizeof(double);
        is_in_rows &= strides[j] == strides[0] && (uintptr_t)from[j] - (uintptr_t)from[0] == j * sizeof(double);
    }
    const double *pairs = job->pairs + 2 * (1 + first);
    if (is_in_columns)
        NAME(add_terms)(sums, rows, from, strides, pairs, count, IN_COLUMNS);
    else if (is_in_rows)
        NAME(add_terms)(sums, rows, from, strides, pairs, count, IN_ROWS);
    else
        NAME(add_terms)(sums, rows, from, strides, pairs, count, SCATTERED);
}

/* Writes each row's sum if both ends of its error bound round to the same double, and NaN if not. */
static TARGET Status NAME(run)(const Job *job) {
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
        if (any_open[lane]) return NOT_FINITE;
    return DONE;
}

#undef EACH_LANE
#undef PAIRS
#undef FIRSTS
#undef SECONDS
