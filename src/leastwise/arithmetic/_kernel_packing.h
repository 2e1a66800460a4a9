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

INLINE void NAME(fill)(Packed *out, const Column *column, const char *from, Py_ssize_t stride, Block *block) {
    const char *stretch = next_stretch(&block->ahead);
    const Py_ssize_t pace = block->ahead.pace;
    const double shift = column->shift, scale = column->scale;
    /* Two of each, to halve the chains of dependent operations. */
    Vector least[2] = {out->least, out->least}, most[2] = {out->most, out->most}, squares[2] = {{0}, {0}};
    for (int i = 0; i < STEPS; i += 2) {
        UNROLLED for (int k = 0; k < 2; k++) {
            PREFETCH(stretch, (i + k) * pace);
            const Vector raw = NAME(load)(from + (i + k) * LANES * stride, stride);
            const Vector value = (raw - shift) * scale * block->root[i + k];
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

/* Packs column j, with any that lie beside it, and returns how many that is. */
INLINE int NAME(pack)(const Job *job, Py_ssize_t j, Packed *out, Block *block) {
    const Column *column = &job->columns[j];
    const char *from = column->data + block->start * column->stride;
    const int is_full = block->rows == ROWS, count = is_full ? side_by_side(column, job->count - j) : 1;
    if (!column->stride && is_full && block->start > job->start && !job->weights)
        return 1; /* a constant is as the last block left it */
    if (count > 1) {
        NAME(transpose)(out, from, column->stride, count);
    } else if (column->type != F64 || !is_full) {
        double *values = (double *)out->values;
        convert(column, block->start, block->rows, values);
        for (Py_ssize_t i = block->rows; i < ROWS; i++) values[i] = values[0];
    } else {
        column->stride == sizeof(double) ? NAME(fill)(out, column, from, sizeof(double), block)
                                         : NAME(fill)(out, column, from, column->stride, block);
        return 1;
    }
    for (int k = 0; k < count; k++) NAME(fill)(out + k, column + k, (const char *)out[k].values, sizeof(double), block);
    return count;
}

/* Splits each weight as rest · root², with root a power of two and rest in [1, 4). Both sides of a product then
 * carry the weight's size, which keeps the error small beside the weighted norms. */
INLINE void NAME(split_weights)(const Column *weights, Block *block) {
    const uint64_t one = 1023ULL << 52;
    convert(weights, block->start, block->rows, (double *)block->rest);
    for (Py_ssize_t i = block->rows; i < ROWS; i++) ((double *)block->rest)[i] = 1;
    for (int i = 0; i < STEPS; i++) {
        const Bits weight = (Bits)(block->rest[i] * weights->scale), half = (((weight >> 52) + 1023) >> 1) << 52;
        block->root[i] = (Vector)half;
        block->rest[i] = (Vector)(weight - 2 * (half - one));
    }
}
