/* Least squares on one record, by LDLᵀ in two doubles, with the rules of moments/basis.py and estimators/rounding.py.
 *
 * Each column in turn gets a direction: the combination with the kept columns before it that is orthogonal to those.
 * Its square is the pivot. The response's direction holds the estimates, and its pivot is the residual sum of squares.
 * The factorisation is backward stable, so its rounding counts as a little more error in the moments. A fit whose
 * error bound leaves fewer than 15 digits, or leaves a column's aliasing open, is called hard. */

#define WANTED 0x1p-51
#define FULL_LEVERAGE (1 - 1e-11)
#define CANCELLED 1e-6   /* a robust variance this far below the classical one may be only rounding */
#define DWARFED 1e-7     /* rounding that is this large beside usual values may hide them */
#define WHOLE_SLACK 1e-9 /* what is left of whole numbers is nothing, or far more than this */

enum { IS_HARD, ROWS, DF_RESID, IS_TESTABLE, SIGMA, R2, SCALARS }; /* the rows of the output, before the estimates */

typedef struct {
    double rounding, tolerance; /* of its inputs: as stored, and as the rule for aliasing allows */
    double usual;               /* the size of a value that is not one of a few huge ones */
    double tail_error, is_power, is_category;
} Column;

typedef struct {
    Wide pivot;
    double noise, allowance; /* noise² bounds the pivot's error; a norm within the allowance is only rounding */
    int is_kept;
} Step;

typedef struct {
    Py_ssize_t width, rank;
    int intercept, is_hard, is_centred, is_penalised;
    const Column *columns;
    Record *record;
    Wide *lower, *directions; /* width × width: a row for each kept column, and for each column */
    Wide *inverses, *scratch, *moves;
    Wide *ridges, *pulls; /* of any penalty: see _penalty.h */
    double *spreads, *norms, *sums, radius;
    Step *steps;
    Py_ssize_t *kept;
} Solver;

/* In one allocation, which starts at `record`. */
static int make_solver(Solver *s, Py_ssize_t width, int intercept, const Column *columns) {
    const size_t each = (2 * width + 5) * sizeof(Wide) + 4 * sizeof(double) + sizeof(Step) + sizeof(Py_ssize_t);
    const size_t head = record_bytes(width, 0);
    *s = (Solver){.width = width, .intercept = intercept, .columns = columns, .record = calloc(head + width * each, 1)};
    if (!s->record) return 0;
    s->lower = (Wide *)((char *)s->record + head);
    s->directions = s->lower + width * width;
    s->inverses = s->directions + width * width;
    s->scratch = s->inverses + width;
    s->moves = s->scratch + width;
    s->ridges = s->moves + width;
    s->pulls = s->ridges + width;
    s->spreads = (double *)(s->pulls + width);
    s->norms = s->spreads + width;
    s->sums = s->norms + width;
    s->steps = (Step *)(s->sums + 2 * width);
    s->kept = (Py_ssize_t *)(s->steps + width);
    return 1;
}

INLINE Wide product(const Solver *s, Py_ssize_t i, Py_ssize_t j) {
    return s->record->cells[s->width + (j <= i ? PAIR(i, j) : PAIR(j, i))];
}

static TARGET void measure_columns(Solver *s) {
    Record *record = s->record;
    s->is_hard = 0;
    const double total_weight = product(s, 0, 0).high;
    if (!s->intercept) { /* nothing would take up the shifts */
        memset(s->scratch, 0, s->width * sizeof(Wide));
        restate(record, s->width, s->scratch, s->moves, s->sums);
        record->error *= growth(record, s->width, s->sums);
    }
    double error = record->error + (8 * s->width + 24) * ROUNDING;
    for (Py_ssize_t j = 0; j < s->width; j++) {
        const double shift = record->cells[j].high, square = product(s, j, j).high;
        s->spreads[j] = sqrt(square);
        s->norms[j] = sqrt(fabs(square + shift * (2 * product(s, j, 0).high + shift * total_weight)));
        s->is_hard |= !(s->norms[j] < 1 / TINY) || (square != 0 && !(s->spreads[j] > TINY));
        s->is_hard |= shift != 0 && s->norms[j] < TINY;
        if (s->columns[j].tail_error && square) error += s->columns[j].tail_error * s->norms[j] / s->spreads[j];
    }
    s->is_hard |= !(error < WANTED);
    s->radius = sqrt(error);
}

INLINE Step *orthogonalise(Solver *s, Py_ssize_t j) {
    const Py_ssize_t width = s->width;
    Wide *lower = s->lower + s->rank * width, *direction = s->directions + j * width, pivot = product(s, j, j);
    for (Py_ssize_t m = 0; m < s->rank; m++) {
        Wide overlap = product(s, j, s->kept[m]);
        for (Py_ssize_t q = 0; q < m; q++) overlap = minus(overlap, times(s->scratch[q], s->lower[m * width + q]));
        s->scratch[m] = overlap;
        lower[m] = times(overlap, s->inverses[m]);
        pivot = minus(pivot, times(overlap, lower[m]));
    }
    memset(direction, 0, width * sizeof(Wide));
    direction[j] = wide(1);
    double reach = s->spreads[j], slack = s->columns[j].tolerance * s->norms[j];
    for (Py_ssize_t m = s->rank - 1; m >= 0; m--) {
        const Py_ssize_t column = s->kept[m];
        Wide share = negative(lower[m]);
        for (Py_ssize_t q = s->rank - 1; q > m; q--)
            share = minus(share, times(direction[s->kept[q]], s->lower[q * width + m]));
        direction[column] = share;
        reach += fabs(share.high) * s->spreads[column];
        slack += fabs(share.high) * s->columns[column].tolerance * s->norms[column];
    }
    const double noise = s->radius * reach, whole = WHOLE_SLACK * s->spreads[0] / sqrt(s->record->rows);
    s->steps[j] = (Step){s->rank == s->record->rows ? wide(0) : pivot, noise, slack + smaller(2 * noise, whole), 0};
    return s->steps + j;
}

/* The bound on the noise is some hundreds of times its usual size, so it may exceed the allowance. */
INLINE int is_nothing(Solver *s, Py_ssize_t j) {
    const Step *step = s->steps + j;
    if (s->rank == s->record->rows || s->spreads[j] == 0) return 1;
    const double left = fabs(step->pivot.high), allowed = step->allowance * step->allowance;
    const int is_nothing = left <= allowed && step->noise <= 64 * step->allowance;
    const int is_close_call = 4 * left > allowed && left < 4 * allowed;
    s->is_hard |= is_close_call || (is_nothing && step->allowance > DWARFED * s->columns[j].usual);
    return is_nothing;
}

INLINE void keep_or_alias(Solver *s, Py_ssize_t j) {
    Step *step = orthogonalise(s, j);
    if (s->spreads[j] == 0) return;
    if (is_nothing(s, j)) {
        const int has_room = s->rank < s->record->rows;
        /* Categories have a rule of their own for which column goes, and powers a finer one for whether any does. */
        s->is_hard |= s->is_penalised; /* a penalty shares a slope among dependent columns */
        s->is_hard |= s->columns[j].is_category || (has_room && s->columns[j].is_power && s->columns[j].tolerance);
        return;
    }
    s->is_hard |= !(step->noise * step->noise * s->width < WANTED * step->pivot.high);
    step->is_kept = 1;
    s->inverses[s->rank] = reciprocal(step->pivot);
    s->kept[s->rank++] = j;
}

/* Of s->record, once it is measured. The columns marked in `baselines`, which may be NULL, are never kept. */
static TARGET void factorise(Solver *s, const uint8_t *baselines) {
    s->rank = 0;
    for (Py_ssize_t j = !s->intercept; j < s->width - 1; j++)
        if (!(baselines && baselines[j])) keep_or_alias(s, j);
    for (Py_ssize_t j = 1; baselines && j < s->width - 1; j++)
        if (baselines[j]) orthogonalise(s, j);
    if (!s->intercept) orthogonalise(s, 0);
    s->is_centred = s->intercept || is_nothing(s, 0);
    orthogonalise(s, s->width - 1);
}

/* A direction's share of column i, as the columns were before they were shifted. */
INLINE double unshifted(const Solver *s, Py_ssize_t j, Py_ssize_t i) {
    const Wide *direction = s->directions + j * s->width;
    Wide share = direction[i];
    for (Py_ssize_t c = 1; !i && c <= j; c++) share = minus(share, times(direction[c], s->record->cells[c]));
    return share.high + share.low;
}

/* Returns the residual sum of squares. */
INLINE double report_squares(Solver *s, double *out, Py_ssize_t stride) {
    const Py_ssize_t y = s->width - 1;
    const Step *last = s->steps + y;
    const double spare = s->record->rows - s->rank, noise = last->noise * last->noise;
    const int is_exact = is_nothing(s, y);
    const Wide residual = is_exact && last->pivot.high <= 2 * noise ? wide(0) : last->pivot;
    double grain = 0;
    for (Py_ssize_t j = 0; j <= y; j++)
        grain += 2 * s->columns[j].rounding * s->norms[j] * fabs(s->directions[y * s->width + j].high);
    const int is_perfect = residual.high >= 0 && residual.high <= grain * grain;
    s->is_hard |= !(is_perfect && is_exact) && !(noise <= WANTED * residual.high);

    Wide total = product(s, y, y);
    const Wide sum = product(s, y, 0);
    if (s->is_centred) total = minus(total, times(sum, times(sum, reciprocal(product(s, 0, 0)))));
    const double explained = minus(total, residual).high;
    const double least = 2 * s->columns[y].rounding * s->norms[y] + 4 * s->radius * s->spreads[y];
    out[DF_RESID * stride] = spare;
    out[IS_TESTABLE * stride] = spare && !is_perfect;
    out[SIGMA * stride] = spare ? sqrt(residual.high / spare) : NAN;
    out[R2 * stride] = total.high <= least * least ? NAN : explained <= 4 * noise ? 0 : explained / total.high;
    return residual.high;
}

/* Writes a column of the output, and if asked for the loadings: each estimate's coordinates along the directions. */
static TARGET void report(Solver *s, double *out, Py_ssize_t stride, double *loadings) {
    const Py_ssize_t y = s->width - 1;
    double *variances = s->sums, *errors = s->sums + s->width;
    const double residual = report_squares(s, out, stride), spare = s->record->rows - s->rank;
    memset(s->sums, 0, 2 * s->width * sizeof(double));
    for (Py_ssize_t m = 0; m < s->rank; m++) {
        const Py_ssize_t j = s->kept[m];
        for (Py_ssize_t q = 0; q <= m; q++) {
            const Py_ssize_t i = s->kept[q];
            const double share = unshifted(s, j, i), ratio = share * s->inverses[m].high;
            variances[i] += share * ratio;
            errors[i] += 2 * s->steps[y].noise * s->steps[j].noise * fabs(ratio);
            if (loadings) loadings[j * y + i] = share * sqrt(s->inverses[m].high);
        }
        errors[0] += 8 * y * ROUNDING * fabs(s->directions[y * s->width + j].high * s->record->cells[j].high);
    }
    for (Py_ssize_t i = 0; i < y; i++) {
        const double estimate = 0 - unshifted(s, y, i), size = fabs(estimate);
        const int is_kept = s->steps[i].is_kept, matters = (size + errors[i]) * s->norms[i] > 0x1p-53 * s->norms[y];
        s->is_hard |= is_kept && matters && !(errors[i] <= WANTED * size);
        out[(SCALARS + i) * stride] = !is_kept ? NAN : size <= errors[i] ? 0 : estimate;
        out[(SCALARS + y + i) * stride] = is_kept && spare ? sqrt(variances[i] * (residual / spare)) : NAN;
    }
    out[ROWS * stride] = s->record->rows;
    out[IS_HARD * stride] = s->is_hard;
}

static void report_no_rows(Py_ssize_t width, double *out, Py_ssize_t stride) {
    for (Py_ssize_t row = 0; row < SCALARS + 2 * (width - 1); row++) out[row * stride] = row < SIGMA ? 0 : NAN;
}

INLINE Wide along(const Solver *s, Py_ssize_t j, Py_ssize_t columns) {
    Wide sum = wide(0);
    for (Py_ssize_t i = 0; i < columns; i++) sum = plus(sum, times(s->directions[j * s->width + i], s->scratch[i]));
    return sum;
}

/* A row's coordinates along the kept directions, and then its residual. */
INLINE void find_coordinates(Solver *s, const Rows *rows, Py_ssize_t row, double *out) {
    const Py_ssize_t y = s->width - 1;
    shifted_row(s->record->cells, rows, row, s->scratch);
    memset(out, 0, y * sizeof(double));
    for (Py_ssize_t m = 0; m < s->rank; m++)
        out[s->kept[m]] = along(s, s->kept[m], s->kept[m] + 1).high * sqrt(s->inverses[m].high);
    out[y] = along(s, y, y + 1).high;
}

/* Replaces the classical errors, by a pass over the fitted rows. One that would be undefined makes the fit hard. */
static TARGET void report_robust(Solver *s, const Rows *rows, Py_ssize_t start, Py_ssize_t stop, int power,
                                 const double *loadings, double *out, Py_ssize_t stride) {
    const Py_ssize_t y = s->width - 1;
    double *coordinates = s->sums, *variances = s->sums + s->width, most = 0;
    const int has_residuals = out[SIGMA * stride] > 0;
    memset(variances, 0, y * sizeof(double));
    for (Py_ssize_t row = start; has_residuals && row < stop; row++) {
        const double weight = rows->weights ? rows->weights[row] : 1;
        double leverage = 0;
        find_coordinates(s, rows, row, coordinates);
        for (Py_ssize_t i = 0; i < y; i++) leverage += weight * coordinates[i] * coordinates[i];
        double square = (weight * coordinates[y]) * (weight * coordinates[y]);
        for (int k = 0; k < power; k++) square /= 1 - leverage;
        for (Py_ssize_t q = 0; q < s->rank; q++) {
            double pull = 0;
            for (Py_ssize_t m = q; m < s->rank; m++)
                pull += loadings[s->kept[m] * y + s->kept[q]] * coordinates[s->kept[m]];
            variances[s->kept[q]] += pull * pull * square;
        }
        most = larger(most, leverage);
    }
    for (Py_ssize_t i = 0; i < y; i++) {
        double *error = out + (SCALARS + y + i) * stride;
        if (most > FULL_LEVERAGE || variances[i] < CANCELLED * *error * *error) out[IS_HARD * stride] = 1;
        if (!isnan(*error)) *error = sqrt(variances[i]);
    }
}

/* NaN if the row breaks a dependency that the fitted rows had, by the rule of moments/estimable.py. */
INLINE double predict_row(Solver *s, const Rows *rows, Py_ssize_t row) {
    const Py_ssize_t y = s->width - 1;
    shifted_row(s->record->cells, rows, row, s->scratch);
    if (s->rank < y - !s->intercept && !s->is_penalised) {
        double leverage = 0;
        find_coordinates(s, rows, row, s->sums);
        for (Py_ssize_t i = 0; i < y; i++) leverage += s->sums[i] * s->sums[i];
        for (Py_ssize_t j = !s->intercept; j < y; j++) {
            if (s->steps[j].is_kept) continue;
            double tolerance = 8 * (sqrt(fabs(s->steps[j].pivot.high)) + s->steps[j].noise) * sqrt(leverage);
            for (Py_ssize_t i = 0; i < y; i++) {
                const double effect = s->directions[j * s->width + i].high * value_at(rows, i, row).high;
                tolerance += fabs(effect) * s->columns[i].tolerance;
            }
            if (!(fabs(along(s, j, y).high) <= tolerance)) return NAN;
        }
    }
    return minus(s->record->cells[y], along(s, y, y)).high;
}
