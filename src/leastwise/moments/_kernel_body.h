/* The kernel for one instruction set. _kernel.c defines NAME, TARGET, LANES, TILE and the vector operations.
 *
 * The running sum s of a·b starts at c > 2‖a‖‖b‖, with norms over the block.
 * Invariant: s stays between c/2 and 3c/2. So s − next is exact (Sterbenz), a second fma recovers what the first
 * rounded away, and the lanes' s − c are multiples of one unit and add up exactly. */

#define ROWS (STEPS * LANES)
#define INLINE static inline __attribute__((always_inline)) TARGET
#define Vector NAME(Vector)
#define Bits NAME(Bits)
#define Packed NAME(Packed)

typedef double Vector __attribute__((vector_size(8 * LANES), may_alias));
typedef uint64_t Bits __attribute__((vector_size(8 * LANES), may_alias));

/* One column of a block. Its length is no multiple of a page, so columns do not fight over cache sets. */
typedef struct {
    Vector values[STEPS], least, most;
    double norm;
} Packed;

INLINE Vector NAME(load)(const char *from, Py_ssize_t stride) {
    Vector values;
    if (stride == sizeof(double)) {
        memcpy(&values, from, sizeof values);
        return values;
    }
    values = (Vector){0};
#pragma GCC unroll 8
    for (int lane = 0; lane < LANES; lane++) {
        double value;
        memcpy(&value, from + lane * stride, sizeof value);
        values[lane] = value;
    }
    return values;
}

INLINE void NAME(fill)(Packed *out, const Column *column, const char *from, Py_ssize_t stride, const Vector *root,
                       Lookahead *ahead) {
    const char *stretch = next_stretch(ahead);
    const Py_ssize_t pace = ahead->pace;
    const double shift = column->shift, scale = column->scale;
    /* Two of each, to halve the chains of dependent operations. */
    Vector least[2] = {out->least, out->least}, most[2] = {out->most, out->most}, squares[2] = {{0}, {0}};
    for (int i = 0; i < STEPS; i += 2) {
#pragma GCC unroll 2
        for (int k = 0; k < 2; k++) {
            PREFETCH(stretch, (i + k) * pace);
            const Vector raw = NAME(load)(from + (i + k) * LANES * stride, stride);
            const Vector value = (raw - shift) * scale * root[i + k];
            least[k] = LEAST(least[k], raw);
            most[k] = MOST(most[k], raw);
            squares[k] = FMA(value, value, squares[k]);
            out->values[i + k] = value;
        }
    }
    out->least = LEAST(least[0], least[1]);
    out->most = MOST(most[0], most[1]);
    squares[0] += squares[1];
    out->norm = sqrt(SUM(squares[0]));
}

INLINE void NAME(pack)(Packed *out, const Column *column, Py_ssize_t start, Py_ssize_t rows, const Vector *root,
                       Lookahead *ahead) {
    const char *from = column->data + start * column->stride;
    Py_ssize_t stride = column->stride;
    if (column->type != F64 || rows < ROWS) {
        double *values = (double *)out->values;
        convert(column, start, rows, values);
        for (Py_ssize_t i = rows; i < ROWS; i++) values[i] = values[0]; /* their root is zero */
        from = (const char *)values;
        stride = sizeof(double);
    }
    if (stride == sizeof(double))
        NAME(fill)(out, column, from, sizeof(double), root, ahead);
    else
        NAME(fill)(out, column, from, stride, root, ahead);
}

/* Splits each weight as rest · root², with root a power of two and rest in [1, 4). Both sides of a product then
 * carry the weight's size, which keeps the error small beside the weighted norms. */
INLINE void NAME(split_weights)(const Column *weights, Py_ssize_t start, Py_ssize_t rows, Vector *root, Vector *rest) {
    const uint64_t one = 1023ULL << 52;
    convert(weights, start, rows, (double *)rest);
    for (Py_ssize_t i = rows; i < ROWS; i++) ((double *)rest)[i] = 1;
    for (int i = 0; i < STEPS; i++) {
        const Bits weight = (Bits)(rest[i] * weights->scale), half = (((weight >> 52) + 1023) >> 1) << 52;
        root[i] = (Vector)half;
        rest[i] = (Vector)(weight - 2 * (half - one));
    }
}

/* rest · plain, exactly, as high + low. */
INLINE void NAME(weigh)(const Packed *plain, const Vector *rest, Packed *high, Packed *low) {
    Vector squares[TILE] = {{0}};
    for (int i = 0; i < STEPS; i++) {
#pragma GCC unroll 3
        for (int a = 0; a < TILE; a++) {
            const Vector value = plain[a].values[i], product = value * rest[i];
            high[a].values[i] = product;
            low[a].values[i] = FMA(value, rest[i], -product);
            squares[a] = FMA(product, product, squares[a]);
        }
    }
    for (int a = 0; a < TILE; a++) high[a].norm = sqrt(SUM(squares[a]));
}

#define EACH_PAIR                                                   \
    _Pragma("GCC unroll 3") for (int a = 0; a < TILE; a++)          \
        _Pragma("GCC unroll 3") for (int b = 0; b < TILE; b++) if (!diagonal || a <= b)

/* The cross-products of TILE columns from i with TILE columns from j. `left_low` is used only with weights. */
INLINE void NAME(tile)(const Job *job, const Packed *left, const Packed *left_low, const Packed *right, Py_ssize_t i,
                       Py_ssize_t j, const int diagonal, const int weighted, Lookahead *ahead) {
    const char *stretch = next_stretch(ahead);
    const Py_ssize_t pace = ahead->pace;
    Vector sum[TILE][TILE], low[TILE][TILE];
    double offset[TILE][TILE];
    EACH_PAIR {
        offset[a][b] = 2.002 * left[a].norm * right[b].norm;
        low[a][b] = (Vector){0};
        sum[a][b] = low[a][b] + offset[a][b];
    }
    for (int step = 0; step < STEPS; step++) {
        PREFETCH(stretch, step * pace);
        EACH_PAIR {
            const Vector x = left[a].values[step], y = right[b].values[step];
            const Vector next = FMA(x, y, sum[a][b]), gap = sum[a][b] - next;
            Vector lost = FMA(x, y, gap);
            if (weighted) lost = FMA(left_low[a].values[step], y, lost);
            low[a][b] += lost;
            sum[a][b] = next;
        }
    }
    EACH_PAIR {
        const Vector high = sum[a][b] - offset[a][b];
        if (i + a < job->count && j + b < job->count)
            add_to_total(job->totals + 2 * ((i + a) * job->count + j + b), SUM(high), SUM(low[a][b]));
    }
}

/* `scratch` has room for two tiles of columns. */
INLINE void NAME(multiply)(const Job *job, const Packed *plain, const Vector *rest, Packed *scratch,
                           const int weighted, Lookahead *ahead) {
    for (Py_ssize_t band = 0; band < job->count; band += BAND) {
        const Py_ssize_t end = band + BAND < job->count ? band + BAND : job->count;
        for (Py_ssize_t i = 0; i < end; i += TILE) {
            const Packed *left = weighted ? scratch : plain + i, *left_low = scratch + TILE;
            if (weighted) NAME(weigh)(plain + i, rest, scratch, scratch + TILE);
            if (i >= band) NAME(tile)(job, left, left_low, plain + i, i, i, 1, weighted, ahead);
            for (Py_ssize_t j = i < band ? band : i + TILE; j < end; j += TILE)
                NAME(tile)(job, left, left_low, plain + j, i, j, 0, weighted, ahead);
        }
    }
}

static TARGET Status NAME(run)(const Job *job) {
    const Py_ssize_t count = job->count, padded = (count + TILE - 1) / TILE * TILE;
    char *memory = calloc((padded + 2 * TILE) * sizeof(Packed) + CACHE_LINE, 1);
    if (!memory) return NO_MEMORY;
    Packed *plain = (Packed *)(memory + (CACHE_LINE - (uintptr_t)memory % CACHE_LINE));
    Vector root[STEPS], rest[STEPS];
    Status status = DONE;
    const Py_ssize_t loops = count - 1 + padded / TILE * (padded / TILE + 1) / 2;
    Py_ssize_t pace = sizeof(Vector);
    while (pace > 1 && pace / 2 * loops >= (count - 1) * (Py_ssize_t)sizeof(Vector)) pace /= 2;

    for (int i = 0; i < STEPS; i++) root[i] = (Vector){0} + 1.0;
    for (Py_ssize_t j = 0; j < count; j++) {
        plain[j].least = (Vector){0} + job->extremes[2 * j];
        plain[j].most = (Vector){0} + job->extremes[2 * j + 1];
    }
    for (Py_ssize_t start = job->start; start < job->stop && status == DONE; start += ROWS) {
        const Py_ssize_t left = job->stop - start, rows = left < ROWS ? left : ROWS;
        Lookahead ahead = {job, pace, start + rows, left - rows < ROWS ? left - rows : ROWS, 0, 0, (const char *)root};
        if (job->weights) NAME(split_weights)(job->weights, start, rows, root, rest);
        for (Py_ssize_t i = rows; i < ROWS; i++) ((double *)root)[i] = 0;
        for (Py_ssize_t j = 0; j < count; j++) {
            const int already_packed = !job->columns[j].stride && !job->weights && start > job->start && rows == ROWS;
            if (!already_packed) NAME(pack)(&plain[j], &job->columns[j], start, rows, root, &ahead);
            if (isnan(plain[j].norm)) status = NOT_A_NUMBER;
        }
        if (job->weights)
            NAME(multiply)(job, plain, rest, plain + padded, 1, &ahead);
        else
            NAME(multiply)(job, plain, rest, plain + padded, 0, &ahead);
    }
    for (Py_ssize_t j = 0; j < count; j++) {
        for (int lane = 0; lane < LANES; lane++) {
            job->extremes[2 * j] = fmin(job->extremes[2 * j], plain[j].least[lane]);
            job->extremes[2 * j + 1] = fmax(job->extremes[2 * j + 1], plain[j].most[lane]);
        }
    }
    free(memory);
    return status;
}

#undef ROWS
#undef INLINE
#undef Vector
#undef Bits
#undef Packed
#undef EACH_PAIR
#undef NAME
#undef TARGET
#undef LANES
#undef TILE
#undef FMA
#undef LEAST
#undef MOST
#undef SUM
