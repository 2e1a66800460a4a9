/* The kernel for one instruction set of _sets.h.
 *
 * In an exact product, the running sum s of a·b starts at c > 2‖a‖‖b‖, with norms over the block.
 * Invariant: s stays between c/2 and 3c/2. So s − next is exact (Sterbenz), a second fma recovers what the first
 * rounded away, and the lanes' s − c are multiples of one unit and add up exactly. */

#define ROWS (STEPS * LANES)
#define Packed NAME(Packed)
#define Block NAME(Block)

/* One column of a block. Its length is no multiple of a page, so columns do not fight over cache sets. */
typedef struct {
    Vector values[STEPS], least, most;
    double norm, sum; /* the sum, and whether any value has a fraction, are for a survey */
    int has_fraction;
} Packed;

/* The rows being worked on. A weight is rest · root², and gaps and rows past the end have a root of zero. */
typedef struct {
    Vector root[STEPS], rest[STEPS];
    Py_ssize_t start, rows;
    Lookahead ahead;
    /* For a survey. A gap is a row that is passed over, and is packed as a copy of the sound row. */
    Vector is_kept[STEPS];
    Packed weights;
    double logs;
    int gaps[ROWS], gap_count, had_gaps, sound_row;
} Block;

#include "_kernel_packing.h"
#include "_kernel_survey.h"

/* rest · plain as high + low, for a tile of columns. */
INLINE void NAME(weigh)(const Packed *plain, const Vector *rest, Packed *high, Packed *low) {
    Vector squares[TILE] = {{0}};
    for (int i = 0; i < STEPS; i++) {
        UNROLLED for (int a = 0; a < TILE; a++) {
            const Vector value = plain[a].values[i], product = value * rest[i];
            high[a].values[i] = product;
            low[a].values[i] = FMA(value, rest[i], -product);
            squares[a] = FMA(product, product, squares[a]);
        }
    }
    for (int a = 0; a < TILE; a++) high[a].norm = sqrt(SUM(squares[a]));
}

#define EACH_PAIR UNROLLED for (int a = 0; a < TILE; a++) UNROLLED for (int b = 0; b < TILE; b++) if (!diagonal || a <= b)

/* The exact products of a tile of columns from i with one from j. `left_low` is read only if `has_low`. */
INLINE void NAME(exact_tile)(const Job *job, const Packed *left, const Packed *left_low, const Packed *right,
                             Py_ssize_t i, Py_ssize_t j, const int diagonal, const int has_low, Lookahead *ahead) {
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
            if (has_low) lost = FMA(left_low[a].values[step], y, lost);
            low[a][b] += lost;
            sum[a][b] = next;
        }
    }
    EACH_PAIR {
        const Vector high = sum[a][b] - offset[a][b];
        if (i + a < job->count && j + b < job->count)
            add_to_total(job->out + 2 * ((i + a) * job->count + j + b), SUM(high), SUM(low[a][b]));
    }
}

/* The upper triangle of the block's cross-products. `scratch` has room for two tiles of columns. */
INLINE void NAME(multiply)(const Job *job, const Packed *plain, Packed *scratch, Block *block, const int weighted) {
    for (Py_ssize_t band = 0; band < job->count; band += BAND) {
        const Py_ssize_t end = band + BAND < job->count ? band + BAND : job->count;
        for (Py_ssize_t i = 0; i < end; i += TILE) {
            const Packed *left = weighted ? scratch : plain + i, *left_low = scratch + TILE;
            if (weighted) NAME(weigh)(plain + i, block->rest, scratch, scratch + TILE);
            if (i >= band) NAME(exact_tile)(job, left, left_low, plain + i, i, i, 1, weighted, &block->ahead);
            for (Py_ssize_t j = i < band ? band : i + TILE; j < end; j += TILE)
                NAME(exact_tile)(job, left, left_low, plain + j, i, j, 0, weighted, &block->ahead);
        }
    }
}

static TARGET Status NAME(pack_block)(const Job *job, Packed *plain, Block *block) {
    if (job->weights && job->surveys) NAME(pack)(job, job->count, &block->weights, block);
    if (job->weights) NAME(split_weights)(job, block);
    for (Py_ssize_t i = block->rows; i < ROWS; i++) ((double *)block->root)[i] = 0;
    for (int k = 0; k < block->gap_count; k++) ((double *)block->root)[block->gaps[k]] = 0;
    Status status = DONE;
    for (Py_ssize_t j = 0; j < job->count;) {
        Packed *out = plain + j;
        for (int count = NAME(pack)(job, j, out, block); count--; j++, out++) {
            if (isnan(out->norm)) status = NOT_FINITE;
        }
    }
    return status;
}

INLINE Status NAME(work_on_block)(const Job *job, Packed *plain, Packed *scratch, Block *block) {
    if (job->surveys) NAME(keep_rows)(block);
    Status status = NAME(pack_block)(job, plain, block);
    if (job->surveys) {
        NAME(find_gaps)(job, plain, scratch, block);
        if (block->gap_count == block->rows) return DONE;
        if (block->gap_count) status = NAME(pack_block)(job, plain, block);
        for (Py_ssize_t j = 0; j < job->count; j++) NAME(add_to_survey)(&job->surveys[j], plain + j);
        if (job->weights) {
            NAME(add_to_survey)(&job->surveys[job->count], &block->weights);
            job->surveys[job->count].logs += block->logs;
        }
    }
    if (job->weights)
        NAME(multiply)(job, plain, scratch, block, 1);
    else
        NAME(multiply)(job, plain, scratch, block, 0);
    return status;
}

static TARGET Status NAME(run)(const Job *job) {
    const Py_ssize_t count = job->count, room = count + TILE;
    char *memory = calloc((room + 2 * TILE) * sizeof(Packed) + CACHE_LINE, 1);
    if (!memory) return NO_MEMORY;
    Packed *plain = (Packed *)(memory + (CACHE_LINE - (uintptr_t)memory % CACHE_LINE));
    const Py_ssize_t tiles = (count + TILE - 1) / TILE, loops = count - 1 + tiles * (tiles + 1) / 2;
    Py_ssize_t pace = sizeof(Vector);
    while (pace > 1 && pace / 2 * loops >= (count - 1) * (Py_ssize_t)sizeof(Vector)) pace /= 2;

    Block block = {0};
    Status status = DONE;
    for (int i = 0; i < STEPS; i++) block.root[i] = block.rest[i] = block.is_kept[i] = (Vector){0} + 1.0;
    for (Py_ssize_t j = 0; job->extremes && j < count; j++) {
        plain[j].least = (Vector){0} + job->extremes[2 * j];
        plain[j].most = (Vector){0} + job->extremes[2 * j + 1];
    }
    for (block.start = job->start; block.start < job->stop && status == DONE; block.start += ROWS) {
        const Py_ssize_t left = job->stop - block.start, rows = block.rows = left < ROWS ? left : ROWS;
        block.ahead = (Lookahead){job, pace, block.start + rows, left - rows < ROWS ? left - rows : ROWS, 0, 0, memory};
        status = NAME(work_on_block)(job, plain, plain + room, &block);
    }
    for (Py_ssize_t j = 0; job->extremes && j < count; j++) {
        for (int lane = 0; lane < LANES; lane++) {
            job->extremes[2 * j] = fmin(job->extremes[2 * j], plain[j].least[lane]);
            job->extremes[2 * j + 1] = fmax(job->extremes[2 * j + 1], plain[j].most[lane]);
        }
    }
    free(memory);
    return status;
}
