/* From the user's arrays, of any type and order, to a block's columns: shifted, scaled, and in line with the cache.
 * Part of _kernel_body.h. */

INLINE Vector NAME(load)(const char *from, Py_ssize_t stride) {
    Vector values;
    if (stride == sizeof(double)) {
        memcpy(&values, from, sizeof values);
        return values;
    }
    values = (Vector){0};
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        double value;
        memcpy(&value, from + lane * stride, sizeof value);
        values[lane] = value;
    }
    return values;
}

/* In a survey the extremes are the block's own, since it may be packed again without its gaps. */
INLINE void NAME(fill)(Packed *out, const Column *column, const char *from, Py_ssize_t stride, Block *block,
                       const int surveys) {
    if (surveys) out->most = -(out->least = (Vector){0} + INFINITY);
    const char *stretch = next_stretch(&block->ahead);
    const Py_ssize_t pace = block->ahead.pace;
    const double shift = column->shift, scale = column->scale;
    /* Two of each, to halve the chains of dependent operations. */
    Vector least[2] = {out->least, out->least}, most[2] = {out->most, out->most}, squares[2] = {{0}, {0}};
    Vector sums[2] = {{0}, {0}};
    Bits fractions = {0};
    for (int i = 0; i < STEPS; i += 2) {
        UNROLLED for (int k = 0; k < 2; k++) {
            PREFETCH(stretch, (i + k) * pace);
            const Vector raw = NAME(load)(from + (i + k) * LANES * stride, stride);
            const Vector value = (raw - shift) * scale * block->root[i + k];
            least[k] = LEAST(least[k], raw);
            most[k] = MOST(most[k], raw);
            squares[k] = FMA(value, value, squares[k]);
            out->values[i + k] = value;
            if (surveys) {
                const Vector size = (Vector)((Bits)raw & (uint64_t)INT64_MAX);
                sums[k] = FMA(raw, block->is_kept[i + k], sums[k]);
                fractions |= (Bits)size ^ (Bits)((size + 0x1p52) - 0x1p52);
            }
        }
    }
    out->least = LEAST(least[0], least[1]);
    out->most = MOST(most[0], most[1]);
    squares[0] += squares[1];
    out->norm = sqrt(SUM(squares[0]));
    if (!surveys) return;
    sums[0] += sums[1];
    out->sum = SUM(sums[0]);
    uint64_t any = 0;
    UNROLLED for (int lane = 0; lane < LANES; lane++) any |= fractions[lane];
    out->has_fraction = any != 0;
}

/* Copies an even number of columns that lie side by side, so that each line of memory is fetched once. */
INLINE void NAME(transpose)(Packed *out, const char *from, Py_ssize_t stride, int count) {
    for (int i = 0; i < STEPS; i++, from += LANES * stride) {
        for (int j = 0; j < count; j += 2) {
            UNROLLED for (int lane = 0; lane < LANES; lane += 2) {
                Pair upper, lower;
                memcpy(&upper, from + lane * stride + j * sizeof(double), sizeof upper);
                memcpy(&lower, from + (lane + 1) * stride + j * sizeof(double), sizeof lower);
                ((Pair *)&out[j].values[i])[lane / 2] = (Pair){upper[0], lower[0]};
                ((Pair *)&out[j + 1].values[i])[lane / 2] = (Pair){upper[1], lower[1]};
            }
        }
    }
}

#define FILL(...) (job->surveys ? NAME(fill)(__VA_ARGS__, block, 1) : NAME(fill)(__VA_ARGS__, block, 0))

/* Packs input j, with any columns that lie beside it, and returns how many that is. */
INLINE int NAME(pack)(const Job *job, Py_ssize_t j, Packed *out, Block *block) {
    const Column *column = &job->columns[j];
    const char *from = column->data + block->start * column->stride;
    const int is_full = block->rows == ROWS, count = is_full ? side_by_side(column, job->count - j) : 1;
    const int is_like_last = is_full && block->start > job->start && !block->gap_count && !block->had_gaps;
    if (!column->stride && is_like_last && !job->weights)
        return 1; /* a constant is as the last block left it */
    if (count > 1) {
        NAME(transpose)(out, from, column->stride, count);
    } else if (column->type != F64 || !is_full || block->gap_count) {
        convert(column, block->start, block->rows, (double *)out->values);
    } else {
        column->stride == sizeof(double) ? FILL(out, column, from, sizeof(double))
                                         : FILL(out, column, from, column->stride);
        return 1;
    }
    for (int k = 0; k < count; k++) {
        double *values = (double *)out[k].values;
        for (int g = 0; g < block->gap_count; g++) values[block->gaps[g]] = values[block->sound_row];
        for (Py_ssize_t i = block->rows; i < ROWS; i++) values[i] = values[0];
        FILL(out + k, column + k, (const char *)values, sizeof(double));
    }
    return count;
}

#undef FILL

/* Σ log of a block of positive, normal numbers, with one logarithm. */
INLINE double NAME(sum_of_logs)(const Vector *values) {
    Vector mantissas = (Vector){0} + 1.0;
    Bits exponents = {0};
    for (int i = 0; i < STEPS; i++) {
        mantissas *= (Vector)((Bits)values[i] << 12 >> 12 | 1023ULL << 52);
        exponents += (Bits)values[i] >> 52;
    }
    double product = 1, exponent = -1023.0 * ROWS;
    for (int lane = 0; lane < LANES; lane++) product *= mantissas[lane], exponent += exponents[lane];
    return (log2(product) + exponent) * log(2.0);
}

/* Splits each weight as rest · root², with root a power of two and rest in [1, 4). Both sides of a product then
 * carry the weight's size, which keeps the error small beside the weighted norms. */
INLINE void NAME(split_weights)(const Job *job, Block *block) {
    const Column *weights = job->weights;
    const uint64_t one = 1023ULL << 52;
    convert(weights, block->start, block->rows, (double *)block->rest);
    for (Py_ssize_t i = block->rows; i < ROWS; i++) ((double *)block->rest)[i] = 1;
    for (int k = 0; k < block->gap_count; k++) ((double *)block->rest)[block->gaps[k]] = 1;
    if (job->surveys) block->logs = NAME(sum_of_logs)(block->rest);
    for (int i = 0; i < STEPS; i++) {
        const Bits weight = (Bits)(block->rest[i] * weights->scale), half = (((weight >> 52) + 1023) >> 1) << 52;
        block->root[i] = (Vector)half;
        block->rest[i] = (Vector)(weight - 2 * (half - one));
    }
}
