/* Cross-tabulation: the products between the parts of a matrix of codes. */
#include "matrix/cross_table.h"

/* Centring a level with more of the weight, after its products, would lose over two digits. */
#define MOST_SHARE 0.99

/* Factor f with `count` earlier ones from g on, which share a reading of the rows. */
INLINE void tabulate_run(const sp_cross_table *t, sp_index f, sp_index g, const int count,
                         const double *h) {
    const int16_t *down = t->codes[f], *across[SP_CODE_RUN];
    double *cells[SP_CODE_RUN];
    sp_index stride = t->start[f];
    for (int u = 0; u < count; u++) {
        across[u] = t->codes[g + u];
        cells[u] = t->cross[stride] + stride + t->start[g + u] + 1;
    }
    for (sp_index i = 0; i < t->n_rows; i++) {
        sp_index line = down[i] * stride;
        double weight = h[i];
        for (int u = 0; u < count; u++) cells[u][line + across[u][i]] += weight;
    }
}

static void tabulate_factors(const sp_cross_table *t, sp_index f, sp_index g, const double *h) {
    switch (f - g) {
    case 1: tabulate_run(t, f, g, 1, h); break;
    case 2: tabulate_run(t, f, g, 2, h); break;
    case 3: tabulate_run(t, f, g, 3, h); break;
    default: tabulate_run(t, f, g, SP_CODE_RUN, h);
    }
}

/* The products of numeric columns k and k + 1 with all before them. They are the margins of a pass
 * in which the weighted columns stand for r and h. */
static void tabulate_numbers(sp_context *ctx, const sp_cross_table *t, sp_index k, const double *h,
                             sp_margins *sums) {
    sp_index j = t->start[t->n_factors] + k;
    bool is_pair = j + 1 < t->size;
    sp_cross_table earlier = *t;
    earlier.n_parts = t->n_factors + k + 1;
    earlier.size = j + 1;
    const double *x = t->numbers[k], *other = t->numbers[k + is_pair];
    double weighted[2][SP_TABLE_BLOCK];
    sp_pass_begin(&earlier, NULL, sums);
    for (sp_index first = 0; first < t->n_rows; first += SP_TABLE_BLOCK) {
        sp_selection rows = sp_part(sp_range(0, t->n_rows), first, SP_TABLE_BLOCK);
        for (sp_index i = 0; i < rows.count; i++) {
            weighted[0][i] = h[first + i] * x[first + i];
            weighted[1][i] = h[first + i] * other[first + i];
        }
        sp_pass_add(ctx, &earlier, rows, weighted[0], weighted[1], (sp_tile){&h, 1, 0}, sums);
        if (sp_poll(ctx, 4.0 * (double)(rows.count * earlier.n_parts))) return;
    }
    sp_pass_end(&earlier, sums);
    for (sp_index i = 0; i < j; i++) t->cross[j][i] = sums->of_slot[i].gradient;
    for (sp_index i = 0; is_pair && i <= j; i++) t->cross[j + 1][i] = sums->of_slot[i].mass;
}

void sp_cross_table_fill(sp_context *ctx, sp_cross_table *t, const double *h, const sp_margins *m) {
    for (sp_index f = 0; f < t->n_parts; f++) {
        for (sp_index j = t->start[f]; j < t->start[f + 1]; j++) sp_zero(t->cross[j], t->start[f]);
        for (sp_index g = 0; g < f && f < t->n_factors; g += SP_CODE_RUN) {
            tabulate_factors(t, f, g, h);
            if (sp_poll(ctx, 16.0 * (double)t->n_rows)) return;
        }
    }
    sp_margins sums = sp_margins_new(ctx, t);
    for (sp_index k = 0; k < t->n_parts - t->n_factors && !ctx->status; k += 2)
        tabulate_numbers(ctx, t, k, h, &sums);
    sp_free(ctx, sums.of_slot);
    sp_free(ctx, sums.squares);
    for (sp_index f = 0; f < t->n_parts; f++) {
        for (sp_index j = t->start[f]; j < t->start[f + 1]; j++) {
            double mean = m->of_slot[j].mass / m->total.mass;
            for (sp_index k = 0; k < t->start[f]; k++) t->cross[j][k] -= mean * m->of_slot[k].mass;
        }
    }
}

sp_margins sp_cross_table_weigh(sp_context *ctx, sp_cross_table *t, const double *weights) {
    sp_margins m = sp_margins_new(ctx, t);
    double *h = SP_NEW(ctx, double, t->n_rows), largest = 0;
    if (ctx->status) return m;
    for (sp_index i = 0; i < t->n_rows; i++) largest = SP_MAX(largest, weights[i]);
    for (sp_index i = 0; i < t->n_rows; i++) h[i] = weights[i] / largest;
    sp_pass_begin(t, NULL, &m);
    for (sp_index first = 0; first < t->n_rows; first += SP_TABLE_BLOCK) {
        sp_selection rows = sp_part(sp_range(0, t->n_rows), first, SP_TABLE_BLOCK);
        sp_pass_add(ctx, t, rows, h + first, h + first, (sp_tile){0}, &m);
    }
    sp_pass_end(t, &m);
    sp_cross_table_fill(ctx, t, h, &m);
    sp_free(ctx, h);
    return m;
}

void sp_cross_table_row(const sp_cross_table *t, const sp_margins *m, sp_index j, double *out) {
    sp_index f = 0;
    while (t->start[f + 1] <= j) f++;
    double scale = 1 / m->total.mass, mean = m->of_slot[j].mass * scale;
    for (sp_index k = 0; k < t->start[f]; k++) out[k] = t->cross[j][k] * scale;
    for (sp_index k = t->start[f]; k < j; k++) out[k] = -mean * m->of_slot[k].mass * scale;
    out[j] = SP_MAX((f < t->n_factors ? mean : m->squares[j] * scale) - mean * mean, 0);
}

sp_table_moments sp_cross_table_moments(const sp_cross_table *t, const sp_margins *m) {
    return (sp_table_moments){t->size, t->size && t->n_factors ? t->start[1] : 0, t->feature, t, m};
}

void sp_write_moments(sp_context *ctx, sp_table_moments of, double *mean, double *rows) {
    for (sp_index j = 0; j < of.size && !sp_poll(ctx, (double)of.size); j++) {
        mean[j] = of.margins->of_slot[j].mass / of.margins->total.mass;
        if (j >= of.n_first)
            sp_cross_table_row(of.table, of.margins, j, rows + (j - of.n_first) * of.size);
    }
}

void sp_covariance_by_table(sp_context *ctx, const sp_matrix *matrix, const sp_matrix *y,
                            sp_selection rows, const double *weights, sp_summary s,
                            double *covariance) {
    const sp_codes *x = (const sp_codes *)matrix;
    sp_index p = matrix->n_columns, width = p + y->n_columns;
    double *unused = SP_NEW(ctx, double, 2 * width), *ones = SP_NEW(ctx, double, y->n_columns);
    sp_column *targets = SP_NEW(ctx, sp_column, y->n_columns);
    if (ctx->status) return;
    sp_survey found = {.summary = s, .variance = unused, .products = unused + width};
    matrix->ops->survey(ctx, matrix, rows, weights, weights, found);
    for (sp_index f = 0; f < x->n_factors && !ctx->status; f++) {
        for (sp_index j = x->first[f]; j < x->first[f] + x->width[f]; j++) {
            if (s.shift[j] <= MOST_SHARE) continue;
            sp_covariance_by_columns(ctx, matrix, y, rows, weights, s, covariance);
            return;
        }
    }
    found.summary = sp_summary_from(s, p);
    if (!ctx->status) y->ops->survey(ctx, y, rows, weights, weights, found);
    for (sp_index k = 0; k < y->n_columns; k++) ones[k] = 1;
    if (!ctx->status) sp_fetch_all(ctx, y, rows, s.shift + p, ones, targets);
    sp_cross_table t = sp_cross_table_new(ctx, x, rows, s.shift, targets, y->n_columns);
    sp_margins m = sp_cross_table_weigh(ctx, &t, weights);
    double *row = SP_NEW(ctx, double, t.size);
    for (sp_index j = 0; j < t.size && !sp_poll(ctx, 4.0 * (double)j); j++) {
        sp_cross_table_row(&t, &m, j, row);
        for (sp_index k = 0, a = t.feature[j]; k <= j && a != SP_NO_FEATURE; k++) {
            sp_index b = t.feature[k];
            if (b != SP_NO_FEATURE) covariance[SP_MAX(a, b) * width + SP_MIN(a, b)] = row[k];
        }
    }
}
