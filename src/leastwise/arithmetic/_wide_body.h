/* The wide route for one instruction set of _sets.h.
 *
 * Each lane holds a column, not a row. So the rows of a NumPy matrix need no transposing, and no lanes are added up
 * in a product (Goto and van de Geijn, 2008). */

#define Loose NAME(Loose)
#define Panel NAME(Panel)
#define SPREAD(value) ((value) - (Vector){0})

typedef double Loose __attribute__((vector_size(8 * LANES), may_alias, aligned(1))); /* in the caller's memory */

/* LANES columns of a block. Lanes past the last column are zero. */
typedef struct {
    Vector rows[RUNS * RUN], shift, scale, least, most, coefficients;
    int is_side_by_side; /* they are doubles, and each row's lie together */
} Panel;

INLINE void NAME(prepare)(const Job *job, Panel *panels) {
    for (Py_ssize_t j = 0; j < job->count; j++) {
        const int lane = j % LANES;
        const Column *column = &job->columns[j], *first = column - lane;
        Panel *panel = &panels[j / LANES];
        panel->shift[lane] = column->shift;
        panel->scale[lane] = column->scale;
        panel->least[lane] = INFINITY;
        panel->most[lane] = -INFINITY;
        if (job->combination) panel->coefficients[lane] = job->combination[j];
        if (!lane) panel->is_side_by_side = j + LANES <= job->count;
        panel->is_side_by_side &= column->type == F64 && column->stride == first->stride &&
                                  (uintptr_t)column->data - (uintptr_t)first->data == lane * sizeof(double);
    }
}

INLINE int NAME(run_length)(const Job *job, Py_ssize_t start) {
    return job->stop - start < RUN ? (int)(job->stop - start) : RUN;
}

/* Asks for the memory of a run to come. It may lie past the end of the array, which is harmless. */
INLINE void NAME(fetch)(const Column *column, Py_ssize_t row) {
    __builtin_prefetch((const void *)((uintptr_t)column->data + (row + RUN) * column->stride), 0, 2);
}

/* One run of up to LANES columns that lie apart, or are not doubles. */
INLINE void NAME(transpose)(const Column *columns, Py_ssize_t count, Py_ssize_t start, int rows, Vector *out) {
    double values[LANES][RUN];
    if (count < LANES || rows < RUN) memset(values, 0, sizeof values);
    for (int lane = 0; lane < LANES && lane < count; lane++) {
        const Column *column = &columns[lane];
        for (int i = lane; i < RUN; i += LANES) NAME(fetch)(column, start + i + RUN);
        if (column->type == F64 && column->stride == sizeof(double) && rows == RUN)
            memcpy(values[lane], column->data + start * sizeof(double), sizeof values[lane]);
        else
            convert(column, start, rows, values[lane]);
    }
    for (int i = 0; i < RUN; i++) {
        UNROLLED for (int lane = 0; lane < LANES; lane++) ((double *)out)[i * LANES + lane] = values[lane][i];
    }
}

/* Shifts and scales one run of every column. If it `surveys` them, false unless all are finite. */
INLINE int NAME(pack)(const Job *job, Py_ssize_t start, int rows, Panel *panel, int place, const int surveys) {
    Vector zeros = {0};
    for (Py_ssize_t j = 0; j < job->count; j += LANES, panel++) {
        const Column *columns = &job->columns[j];
        const int in_place = panel->is_side_by_side;
        Vector *out = panel->rows + place, least = panel->least, most = panel->most;
        const Vector shift = panel->shift, scale = panel->scale;
        /* A column that lies by itself is read a block at a time, since memory is slow to give short stretches. */
        for (int row = 0; !in_place && !place && row < RUNS * RUN && start + row < job->stop; row += RUN)
            NAME(transpose)(columns, job->count - j, start + row, NAME(run_length)(job, start + row), out + row);
        const char *from = in_place ? columns->data + start * columns->stride : (const char *)out;
        const Py_ssize_t stride = in_place ? columns->stride : (Py_ssize_t)sizeof(Vector);
        for (int i = 0; i < rows; i++) {
            if (in_place) NAME(fetch)(columns, start + i);
            const Vector raw = *(const Loose *)(from + i * stride), value = (raw - shift) * scale;
            out[i] = value;
            if (!surveys) continue;
            least = LEAST(least, raw);
            most = MOST(most, raw);
            zeros = FMA(value, (Vector){0}, zeros);
        }
        panel->least = least;
        panel->most = most;
    }
    for (int lane = 0; lane < LANES; lane++) {
        if (zeros[lane] != 0) return 0;
    }
    return 1;
}

/* Adds high + low to a total of two vectors, whose second stays as small as the rounding of the first. */
INLINE void NAME(add_to_total)(Loose *total, Vector high, Vector low) {
    Vector leading = total[0], rest = total[1] + low;
    ADD_EXACTLY(leading, rest, high);
    total[0] = leading + rest;
    total[1] = rest - (total[0] - leading);
}

#define EACH_PAIR UNROLLED for (int b = 0; b < width; b++) UNROLLED for (int a = 0; a < LANES; a++)

/* The rounded products of `left`, which is panel i with any weights, with `width` panels from j. */
INLINE void NAME(tile)(const Job *job, const Panel *left, const Panel *panels, int rows, Py_ssize_t i, Py_ssize_t j,
                       const int width) {
    const Panel *right = panels + j;
    Vector block[TILE][LANES];
    Loose *totals[TILE];
    for (int b = 0; b < width; b++) totals[b] = (Loose *)job->totals + 2 * LANES * ((j + b) * (j + b + 1) / 2 + i);
    EACH_PAIR {
        block[b][a] = (Vector){0};
        __builtin_prefetch(totals[b] + 2 * a, 1, 2);
        __builtin_prefetch(totals[b] + 2 * a + 1, 1, 2);
    }
    for (int start = 0; start < rows; start += RUN) {
        const int stop = start + RUN < rows ? start + RUN : rows;
        Vector sums[TILE][LANES];
        EACH_PAIR sums[b][a] = (Vector){0};
        for (int row = start; row < stop; row++) {
            const double *values = (const double *)&left->rows[row];
            UNROLLED for (int a = 0; a < LANES; a++) {
                const Vector value = SPREAD(values[a]);
                UNROLLED for (int b = 0; b < width; b++) sums[b][a] = FMA(value, right[b].rows[row], sums[b][a]);
            }
        }
        EACH_PAIR block[b][a] += sums[b][a];
    }
    EACH_PAIR NAME(add_to_total)(totals[b] + 2 * a, block[b][a], (Vector){0});
}

/* The upper triangle of a block's cross-products. There is a spare panel after the last. */
INLINE void NAME(multiply)(const Job *job, Panel *panels, Py_ssize_t count, int rows, const double *weights) {
    for (Py_ssize_t band = 0; band < count; band += BAND / LANES) {
        const Py_ssize_t end = band + BAND / LANES < count ? band + BAND / LANES : count;
        for (Py_ssize_t i = 0; i < end; i++) {
            Panel *left = panels + (job->weights ? count : i);
            for (int row = 0; job->weights && row < rows; row++) left->rows[row] = panels[i].rows[row] * weights[row];
            Py_ssize_t j = i < band ? band : i;
            for (; j + TILE <= end; j += TILE) NAME(tile)(job, left, panels, rows, i, j, TILE);
            if (end - j == 2) NAME(tile)(job, left, panels, rows, i, j, 2);
            if (end - j == 1) NAME(tile)(job, left, panels, rows, i, j, 1);
        }
    }
}

/* Adds a · b to high + low, keeping what each operation rounds away (Ogita, Rump and Oishi, 2005). */
INLINE void NAME(add_product)(Vector *high, Vector *low, Vector a, Vector b) {
    const Vector product = a * b;
    const Vector sum = *high + product, part = sum - *high;
    *low += (*high - (sum - part)) + FMA(a, b, -part);
    *high = sum;
}

/* The products of a run's weighted residuals with every column, in two doubles throughout. */
INLINE void NAME(multiply_residuals)(const Job *job, const Panel *panels, Py_ssize_t count, int place, int rows,
                                     const double *weights) {
    Vector highs[RUN] = {{0}}, lows[RUN] = {{0}};
    for (const Panel *panel = panels; panel < panels + count; panel++) {
        const Vector coefficients = panel->coefficients;
        for (int i = 0; i < rows; i++)
            NAME(add_product)(highs + i, lows + i, panel->rows[place + i], coefficients);
    }
    double leading[RUN], trailing[RUN];
    for (int i = 0; i < rows; i++) {
        double high = 0, low = 0, rest = 0;
        UNROLLED for (int lane = 0; lane < LANES; lane++) {
            ADD_EXACTLY(high, low, highs[i][lane]);
            low += lows[i][lane];
        }
        ADD_EXACTLY(high, rest, low);
        leading[i] = high * weights[i];
        trailing[i] = fma(rest, weights[i], fma(high, weights[i], -leading[i]));
    }
    for (Py_ssize_t j = 0; j < count; j++) {
        const Vector *values = panels[j].rows + place;
        Vector high = {0}, low = {0}, rest = {0};
        for (int i = 0; i < rows; i++) {
            NAME(add_product)(&high, &low, values[i], SPREAD(leading[i]));
            rest = FMA(values[i], SPREAD(trailing[i]), rest);
        }
        NAME(add_to_total)((Loose *)job->totals + 2 * j, high, low + rest);
    }
}

static TARGET Status NAME(run)(const Job *job) {
    const Py_ssize_t count = (job->count + LANES - 1) / LANES;
    char *memory = calloc((count + 1) * sizeof(Panel) + CACHE_LINE, 1);
    if (!memory) return NO_MEMORY;
    Panel *panels = (Panel *)(memory + (CACHE_LINE - (uintptr_t)memory % CACHE_LINE));
    NAME(prepare)(job, panels);

    double weights[RUNS * RUN];
    for (int i = 0; i < RUNS * RUN; i++) weights[i] = 1;
    int is_finite = 1, packed = 0;
    for (Py_ssize_t start = job->start; start < job->stop && is_finite; start += RUN) {
        const int rows = NAME(run_length)(job, start);
        if (job->weights) {
            convert(job->weights, start, rows, weights + packed);
            for (int i = 0; i < rows; i++) weights[packed + i] *= job->weights->scale;
        }
        const int ends_block = packed + rows == RUNS * RUN || start + rows == job->stop;
        if (job->combination) {
            NAME(pack)(job, start, rows, panels, packed, 0);
            NAME(multiply_residuals)(job, panels, count, packed, rows, weights + packed);
        } else {
            is_finite = NAME(pack)(job, start, rows, panels, packed, 1);
            if (ends_block) NAME(multiply)(job, panels, count, packed + rows, weights);
        }
        packed = ends_block ? 0 : packed + rows;
    }
    for (Py_ssize_t j = 0; job->extremes && j < job->count; j++) {
        job->extremes[2 * j] = fmin(job->extremes[2 * j], panels[j / LANES].least[j % LANES]);
        job->extremes[2 * j + 1] = fmax(job->extremes[2 * j + 1], panels[j / LANES].most[j % LANES]);
    }
    free(memory);
    return is_finite ? DONE : NOT_FINITE;
}
