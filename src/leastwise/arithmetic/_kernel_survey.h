/* A survey: each column's census is taken while it is packed, and rows that cannot be fitted are passed over.
 * Part of _kernel_body.h. */

INLINE double NAME(lowest)(Vector values) {
    double least = values[0];
    UNROLLED for (int lane = 1; lane < LANES; lane++) least = values[lane] < least ? values[lane] : least;
    return least;
}

/* A block starts with no gaps. */
INLINE void NAME(keep_rows)(Block *block) {
    block->had_gaps = block->gap_count > 0;
    block->gap_count = 0;
    for (int i = 0; block->had_gaps && i < STEPS; i++) block->root[i] = block->is_kept[i] = (Vector){0} + 1.0;
    for (Py_ssize_t i = block->rows; i < ROWS; i++) ((double *)block->is_kept)[i] = 0;
}

/* Marks each row whose value is not finite, or not above `floor`. */
INLINE void NAME(mark_gaps)(const Job *job, const Column *column, double floor, Packed *scratch, Block *block) {
    const double *values = (double *)scratch->values;
    char *is_gap = job->gaps + block->start;
    const Py_ssize_t rows = block->rows;
    convert(column, block->start, rows, (double *)scratch->values);
    for (Py_ssize_t i = 0; i < rows; i++) is_gap[i] |= !((values[i] > floor) & (values[i] < INFINITY));
}

/* Lists the block's gaps, once it has been packed as if it had none. A sound column has a finite norm. */
INLINE void NAME(find_gaps)(const Job *job, const Packed *plain, Packed *scratch, Block *block) {
    int is_suspect = job->weights && !(isfinite(block->weights.norm) && NAME(lowest)(block->weights.least) > 0);
    if (is_suspect) NAME(mark_gaps)(job, job->weights, 0, scratch, block);
    for (Py_ssize_t j = 0; j < job->count; j++) {
        if (isfinite(plain[j].norm)) continue;
        NAME(mark_gaps)(job, &job->columns[j], -INFINITY, scratch, block);
        is_suspect = 1;
    }
    if (!is_suspect) return;
    const char *first = job->gaps + block->start, *end = first + block->rows;
    for (const char *gap = first; (gap = memchr(gap, 1, end - gap)); gap++) {
        block->gaps[block->gap_count++] = gap - first;
        ((double *)block->is_kept)[gap - first] = 0;
    }
    const char *sound = memchr(first, 0, block->rows);
    block->sound_row = sound ? sound - first : -1;
}

INLINE void NAME(add_to_survey)(Survey *survey, const Packed *column) {
    const double least = NAME(lowest)(column->least), most = -NAME(lowest)(-column->most);
    if (least < survey->least) survey->least = least;
    if (most > survey->most) survey->most = most;
    add_to_total(survey->sum, column->sum, 0);
    if (column->has_fraction) survey->has_fraction = 1;
}
