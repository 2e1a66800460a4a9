/* A penalised fit with an intercept, whose slopes' signs are known, as least squares on altered products.
 *
 * It minimises RSS + Σ ridge·b² + 2 Σ pull·b. So a column's ridge is added to its square, and its pull is taken from its
 * product with the response. The response's pivot is then that minimum. */

#define NEARLY_CONSTANT 4 /* times a column's tolerance: whether it varies at all is left to the precise route */

INLINE Wide centred_square(const Solver *s, Py_ssize_t j) {
    const Wide sum = product(s, j, 0);
    return minus(product(s, j, j), times(sum, times(sum, reciprocal(product(s, 0, 0)))));
}

/* Of a record that is measured. A sign of 0 leaves a column free, and NaN leaves it out. */
static TARGET void penalise(Solver *s, double alpha, double l1_ratio, const double *signs) {
    Wide *products = s->record->cells + s->width;
    const Wide l1 = times(wide(alpha), wide(l1_ratio)), l2 = minus(wide(alpha), l1);
    const Py_ssize_t y = s->width - 1;
    s->is_penalised = 1;
    s->radius *= 3; /* the ridges and pulls carry the moments' error too */
    for (Py_ssize_t j = 1; j <= y; j++) {
        s->ridges[j] = s->pulls[j] = wide(0);
        if (s->spreads[j] == 0) continue;
        const Wide square = centred_square(s, j);
        const double least = NEARLY_CONSTANT * s->columns[j].tolerance * s->norms[j];
        s->is_hard |= !(sqrt(square.high) > larger(least, 0.9 * s->spreads[j]));
        if (j == y || signs[j] == 0) continue;
        if (isnan(signs[j])) {
            s->spreads[j] = 0;
            continue;
        }
        s->ridges[j] = times(l2, square);
        s->pulls[j] = times(times(l1, wide(signs[j])), square_root(times(square, products[0])));
        products[PAIR(j, j)] = plus(products[PAIR(j, j)], s->ridges[j]);
        products[PAIR(y, j)] = minus(products[PAIR(y, j)], s->pulls[j]);
        s->spreads[j] *= sqrt(1 + l2.high);
    }
}

/* After `report`, takes the penalty out of its figures. SIGMA becomes the residuals' norm. In place of each standard
 * error goes the column's share of the hat matrix's trace. */
static TARGET void report_penalised(Solver *s, double *out, Py_ssize_t stride) {
    const Py_ssize_t y = s->width - 1;
    const Wide total = centred_square(s, y);
    const double *variances = s->sums, noise = s->steps[y].noise;
    Wide residual = s->steps[y].pivot;
    double reach = 0; /* bounds the penalty's gradient in the slopes, measured along the directions */
    for (Py_ssize_t j = 1; j < y; j++) {
        const Wide slope = negative(s->directions[y * s->width + j]);
        const Wide half = plus(times(s->ridges[j], slope), s->pulls[j]);
        residual = minus(residual, times(plus(half, s->pulls[j]), slope));
        reach += 2 * fabs(half.high) * sqrt(variances[j]);
        out[(SCALARS + y + j) * stride] = s->steps[j].is_kept - s->ridges[j].high * variances[j];
    }
    const int is_precise = noise * (noise + reach * sqrt(WANTED)) <= WANTED * residual.high;
    if (!is_precise || !out[IS_TESTABLE * stride] || isnan(out[R2 * stride])) out[IS_HARD * stride] = 1;
    out[SIGMA * stride] = sqrt(residual.high);
    out[R2 * stride] = s->rank > 1 ? minus(total, residual).high / total.high : 0;
}
