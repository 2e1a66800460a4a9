/* A record: the moments of one group or window. records.py gives NumPy the same layout.
 *
 * Invariant: `products` are those of the columns less their shifts, and product (i, j) is off by at most `error` times
 * the norms of those two. Column 0 is the ones. Shifts start as a row, so a constant column is exactly zero. */

#define TINY 0x1p-200 /* a norm or a weight beyond this, or beyond its reciprocal, is left to the precise route */
#define PAIR(i, j) ((i) * ((i) + 1) / 2 + (j)) /* for j <= i */

typedef struct {
    double rows, skipped, log_weights, error;
    Wide cells[]; /* the shifts; the lower triangle of the products; then an Input for each input */
} Record;

typedef struct {
    double least, most, sum;
} Input;

typedef struct {
    Py_ssize_t count, width;
    const double *values, *tails, *weights; /* width × count; the last two may be NULL */
} Rows;

static Py_ssize_t record_bytes(Py_ssize_t width, Py_ssize_t inputs) {
    return sizeof(Record) + (width + PAIR(width, 0)) * sizeof(Wide) + inputs * sizeof(Input);
}

INLINE Wide value_at(const Rows *rows, Py_ssize_t column, Py_ssize_t row) {
    const Py_ssize_t at = column * rows->count + row;
    return (Wide){rows->values[at], rows->tails ? rows->tails[at] : 0};
}

INLINE void shift_to_row(Record *record, const Rows *rows, Py_ssize_t row) {
    for (Py_ssize_t j = 1; j < rows->width; j++) record->cells[j] = value_at(rows, j, row);
}

INLINE void shifted_row(const Wide *shifts, const Rows *rows, Py_ssize_t row, Wide *out) {
    for (Py_ssize_t j = 0; j < rows->width; j++) {
        const Wide value = value_at(rows, j, row), gap = two_sum(value.high, -shifts[j].high);
        out[j] = rows->tails ? two_sum(gap.high, gap.low + (value.low - shifts[j].low)) : gap;
    }
}

INLINE void add_row(Record *record, const Rows *rows, Py_ssize_t row, Wide *restrict shifted) {
    const double weight = rows->weights ? rows->weights[row] : 1;
    Wide *restrict products = record->cells + rows->width;
    shifted_row(record->cells, rows, row, shifted);
    for (Py_ssize_t i = 0; i < rows->width; products += ++i) {
        if (shifted[i].high == 0) continue;
        /* A square that underflowed would make a column look constant. */
        if (fabs(shifted[i].high) < TINY * TINY) shifted[i] = wide(TINY * TINY);
        const Wide left = rows->weights ? times(shifted[i], wide(weight)) : shifted[i];
        for (Py_ssize_t j = 0; j <= i; j++) products[j] = plus(products[j], times(left, shifted[j]));
    }
    record->rows += 1;
    record->error += weight < TINY ? INFINITY : 4 * ROUNDING;
}

/* Restates the products for other shifts. `reach` gets the norms to which their error is then relative. */
INLINE void restate(Record *record, Py_ssize_t width, const Wide *shifts, Wide *moves, double *reach) {
    Wide *products = record->cells + width;
    for (Py_ssize_t j = 0; j < width; j++) {
        moves[j] = minus(record->cells[j], shifts[j]);
        reach[j] = sqrt(products[PAIR(j, j)].high) + fabs(moves[j].high) * sqrt(products[0].high);
        record->cells[j] = shifts[j];
    }
    for (Py_ssize_t i = width - 1; i > 0; i--) {
        const Wide sum = plus(products[PAIR(i, 0)], times(moves[i], products[0]));
        for (Py_ssize_t j = 1; j <= i; j++) {
            const Wide change = plus(times(moves[i], products[PAIR(j, 0)]), times(moves[j], sum));
            products[PAIR(i, j)] = plus(products[PAIR(i, j)], change);
        }
        products[PAIR(i, 0)] = sum;
    }
    record->error += 24 * ROUNDING;
}

/* How much larger an error relative to `reach` is, relative to the record's own norms. */
INLINE double growth(const Record *record, Py_ssize_t width, const double *reach) {
    double most = 1;
    for (Py_ssize_t j = 0; j < width; j++) {
        const double square = record->cells[width + PAIR(j, j)].high;
        if (reach[j] != 0) most = square > 0 ? larger(most, reach[j] * reach[j] / square) : INFINITY;
    }
    return most;
}

/* Of two records with the same shifts. `total` may be one of them. */
INLINE void add_products(Record *total, const Record *a, const Record *b, Py_ssize_t width) {
    for (Py_ssize_t p = width; p < width + PAIR(width, 0); p++) total->cells[p] = plus(a->cells[p], b->cells[p]);
    total->rows = a->rows + b->rows;
}

INLINE Input *inputs_of(Record *record, Py_ssize_t width) { return (Input *)(record->cells + width + PAIR(width, 0)); }

INLINE void add_input(Input *known, Input more, int is_first) {
    const Input both = {smaller(known->least, more.least), larger(known->most, more.most), known->sum + more.sum};
    *known = is_first ? more : both;
}

/* Adds the rows of `other`, which is used up. */
INLINE void merge_record(Record *record, Record *other, Py_ssize_t width, Py_ssize_t inputs, Wide *moves,
                         double *reach) {
    record->skipped += other->skipped;
    if (!other->rows) return;
    for (Py_ssize_t j = 0; j < inputs; j++)
        add_input(inputs_of(record, width) + j, inputs_of(other, width)[j], !record->rows);
    if (!record->rows) memcpy(record->cells, other->cells, width * sizeof(Wide));
    restate(other, width, record->cells, moves, reach);
    add_products(record, record, other, width);
    record->log_weights += other->log_weights;
    record->error = larger(record->error, other->error * growth(record, width, reach)) + 4 * ROUNDING;
}

/* Moves the shifts to the means, so that a saved record holds no row of the data. */
INLINE void centre_record(Record *record, Py_ssize_t width, Wide *means, Wide *moves, double *reach) {
    const Wide *products = record->cells + width;
    if (!record->rows) return;
    for (Py_ssize_t j = 0; j < width; j++) {
        const Wide shift = record->cells[j];
        const int varies = j && products[PAIR(j, j)].high != 0;
        means[j] = varies ? wide(shift.high + products[PAIR(j, 0)].high / products[0].high) : shift;
    }
    restate(record, width, means, moves, reach);
    record->error *= growth(record, width, reach);
}
