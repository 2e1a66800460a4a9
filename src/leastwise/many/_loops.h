/* The loops over rows, groups and windows. */

#define AHEAD 8 /* rows between asking for a group's memory and using it */

typedef struct {
    char *data;
    Py_ssize_t count, width, inputs, bytes;
} Records;

typedef struct {
    Records records;
    Solver solver;
    const int64_t *positions; /* of the solver's columns among the records' */
    const uint8_t *baselines; /* records × the solver's columns, or NULL */
    const double *alphas, *signs; /* of the penalties, or NULL: for each record, and for each of its columns too */
    double l1_ratio;
} Groups;

typedef struct {
    Py_ssize_t count;
    const int64_t *starts, *stops, *following;
    const uint8_t *baselines;
    int power; /* of 1 − leverage, in HC errors; negative for classical errors */
} Windows;

INLINE Record *record_at(const Records *records, Py_ssize_t index) {
    return (Record *)(records->data + index * records->bytes);
}

INLINE void prefetch_record(const Records *records, Py_ssize_t index) {
    for (Py_ssize_t at = 0; at < records->bytes + 63 && at < 1024; at += 64)
        __builtin_prefetch((const void *)((uintptr_t)record_at(records, index) + at), 1);
}

/* The rows of one thread's groups. A group has one thread, so its sums do not depend on their number. */
static Py_ssize_t share_of(const int64_t *codes, Py_ssize_t count, uint64_t thread, uint64_t threads, int64_t *mine) {
    Py_ssize_t found = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        mine[found] = i;
        found += ((uint32_t)(codes[i] * 0x9E3779B9u) * threads >> 32) == thread;
    }
    return found;
}

static TARGET void add_rows(const Records *records, const Rows *rows, const double *inputs, const int64_t *codes,
                            const int64_t *mine, Py_ssize_t count, Wide *scratch) {
    for (Py_ssize_t i = 0; i < count; i++) {
        if (i + AHEAD < count) prefetch_record(records, codes[mine[i + AHEAD]]);
        const Py_ssize_t row = mine[i];
        Record *record = record_at(records, codes[row]);
        if (!record->rows) shift_to_row(record, rows, row);
        for (Py_ssize_t j = 0; j < records->inputs; j++) {
            const double input = inputs[j * rows->count + row];
            add_input(inputs_of(record, rows->width) + j, (Input){input, input, input}, !record->rows);
        }
        if (rows->weights) record->log_weights += log(rows->weights[row]);
        add_row(record, rows, row, scratch);
    }
}

static TARGET void merge_records(const Records *records, const Records *others, const int64_t *codes, Record *copy,
                                 Wide *scratch) {
    const Py_ssize_t width = records->width;
    for (Py_ssize_t i = 0; i < others->count; i++) {
        memcpy(copy, record_at(others, i), others->bytes);
        merge_record(record_at(records, codes[i]), copy, width, records->inputs, scratch, (double *)(scratch + width));
    }
}

/* Follows each cycle of the permutation, since a reordered copy would double the memory. */
static TARGET void settle_records(const Records *records, const int64_t *order, uint8_t *is_settled, Record *spare,
                                  Wide *scratch) {
    const Py_ssize_t width = records->width;
    for (Py_ssize_t first = 0; first < records->count; first++) {
        if (is_settled[first]) continue;
        memcpy(spare, record_at(records, first), records->bytes);
        Py_ssize_t ahead = first;
        for (int k = 0; k < AHEAD; k++) ahead = order[ahead];
        for (Py_ssize_t i = first; !is_settled[i]; i = order[i]) {
            prefetch_record(records, ahead = order[ahead]);
            memmove(record_at(records, i), order[i] == first ? spare : record_at(records, order[i]), records->bytes);
            centre_record(record_at(records, i), width, scratch, scratch + width, (double *)(scratch + 2 * width));
            is_settled[i] = 1;
        }
    }
}

/* Returns whether the group has rows. */
INLINE int factorise_group(Groups *groups, Py_ssize_t code) {
    Solver *s = &groups->solver;
    const Record *record = record_at(&groups->records, code);
    const Wide *products = record->cells + groups->records.width;
    if (!record->rows) return 0;
    *s->record = *record;
    for (Py_ssize_t i = 0; i < s->width; i++) {
        const Py_ssize_t a = groups->positions[i];
        s->record->cells[i] = record->cells[a];
        for (Py_ssize_t j = 0; j <= i; j++) {
            const Py_ssize_t b = groups->positions[j];
            s->record->cells[s->width + PAIR(i, j)] = products[b <= a ? PAIR(a, b) : PAIR(b, a)];
        }
    }
    measure_columns(s);
    if (groups->alphas) penalise(s, groups->alphas[code], groups->l1_ratio, groups->signs + code * s->width);
    factorise(s, groups->baselines ? groups->baselines + code * s->width : NULL);
    return 1;
}

static TARGET void solve_groups(Groups *groups, Py_ssize_t start, Py_ssize_t stop, double *out, double *loadings) {
    const Py_ssize_t count = groups->records.count, terms = groups->solver.width - 1;
    for (Py_ssize_t code = start; code < stop; code++) {
        if (!factorise_group(groups, code)) {
            report_no_rows(terms + 1, out + code, count);
            continue;
        }
        report(&groups->solver, out + code, count, loadings ? loadings + code * terms * terms : NULL);
        if (groups->alphas) report_penalised(&groups->solver, out + code, count);
    }
}

/* `order` has each group's rows together, so that it is factorised once. */
static TARGET void locate_rows(Groups *groups, const Rows *rows, const int64_t *codes, const int64_t *order,
                               Py_ssize_t count, double *out) {
    int has_fit = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        const Py_ssize_t row = order[i];
        if (!i || codes[row] != codes[order[i - 1]]) has_fit = factorise_group(groups, codes[row]);
        if (!has_fit) continue;
        find_coordinates(&groups->solver, rows, row, out + row * (rows->width + 1));
        out[row * (rows->width + 1) + rows->width] = predict_row(&groups->solver, rows, row);
    }
}

/* No row is ever subtracted, so one that has left a window leaves no trace (van Herk, 1992). A run of windows shares
 * a row, which is their shift. Each is the sum from its start to that row, kept in `sums`, plus the sum after it. */
static TARGET void solve_windows(Solver *s, const Rows *rows, const Windows *windows, Py_ssize_t w, Py_ssize_t end,
                                 const Records *sums, double *loadings, double *out) {
    const Py_ssize_t count = windows->count;
    double *predictions = out + (SCALARS + 2 * (s->width - 1)) * count;
    Record *after = record_at(sums, 0);
    while (w < end) {
        const Py_ssize_t start = windows->starts[w], length = windows->stops[w] - start;
        if (length <= 0) {
            report_no_rows(s->width, out + w, count);
            predictions[w++] = NAN;
            continue;
        }
        const Py_ssize_t last_start = windows->starts[end - 1] - start + 1, most = sums->count - 1;
        const Py_ssize_t held = (Py_ssize_t)smaller(length, smaller(last_start, most)), middle = start + held;
        memset(after, 0, sums->bytes);
        shift_to_row(after, rows, middle - 1);
        for (Py_ssize_t k = 1; k <= held; k++)
            add_row(memcpy(record_at(sums, k), record_at(sums, k - 1), sums->bytes), rows, middle - k, s->scratch);
        for (Py_ssize_t row = middle; w < end && windows->starts[w] < middle; w++) {
            const Record *before = record_at(sums, middle - windows->starts[w]);
            while (row < windows->stops[w]) add_row(after, rows, row++, s->scratch);
            memcpy(s->record->cells, after->cells, s->width * sizeof(Wide));
            add_products(s->record, before, after, s->width);
            s->record->error = larger(before->error, after->error) + 4 * ROUNDING;
            measure_columns(s);
            factorise(s, windows->baselines ? windows->baselines + w * s->width : NULL);
            report(s, out + w, count, loadings);
            if (loadings) report_robust(s, rows, windows->starts[w], row, windows->power, loadings, out + w, count);
            predictions[w] = windows->following[w] < 0 ? NAN : predict_row(s, rows, windows->following[w]);
        }
    }
}
