#include "design/summary.h"

static double *new_probes(sp_context *ctx, sp_selection rows) {
    double *probes = SP_NEW(ctx, double, rows.count);
    for (sp_index i = 0; probes && i < rows.count; i++)
        probes[i] = sp_row_probe(sp_selected(rows, i));
    return probes;
}

static double sparse_fingerprint(const sp_matrix *x, sp_index j, const double *probes) {
    const double *values = x->values;
    double sum = 0;
    for (int64_t e = x->starts[j]; e < x->starts[j + 1]; e++)
        sum += probes[x->entry_rows[e]] * values[e];
    return sum;
}

void sp_fingerprint(sp_context *ctx, const sp_matrix *x, sp_selection rows, double *fingerprint) {
    sp_index p = x->n_columns;
    sp_selection columns = sp_range(0, p);
    double *probes = new_probes(ctx, rows);
    if (x->starts) {
        for (sp_index j = 0; probes && j < p; j++)
            fingerprint[j] = sparse_fingerprint(x, j, probes);
        return;
    }
    sp_index depth = SP_MIN(rows.count, SP_TILE_DEPTH), width = SP_MIN(p, sp_tile_width(x, depth));
    sp_tiler tiler = sp_tiler_new(ctx, x, depth, width);
    double *unused = SP_NEW(ctx, double, 4 * width);
    if (ctx->status) return;
    for (sp_index j = 0; j < p; j++) fingerprint[j] = 0;
    for (sp_index j = 0; j < p; j += width) {
        sp_column_sums sums = {unused, unused + width, fingerprint + j, unused + 2 * width,
                               unused + 3 * width};
        for (sp_index i = 0; i < rows.count; i += depth) {
            sp_tile tile =
                sp_tiler_read(&tiler, sp_part(rows, i, depth), sp_part(columns, j, width));
            ctx->simd->tile_sums(tile, probes + i, probes + i, sums);
            if (sp_poll(ctx, (double)(depth * width))) return;
        }
    }
}

static void survey_sparse(sp_context *ctx, const sp_matrix *x, sp_selection rows,
                          const double *weights, const double *r, sp_summary s, double *variance,
                          double *products) {
    const double *values = x->values;
    double *probes = new_probes(ctx, rows), *u = SP_NEW(ctx, double, x->n_rows);
    double *w = SP_NEW(ctx, double, x->n_rows), *v = SP_NEW(ctx, double, x->n_rows), r_sum = 0;
    if (ctx->status) return;
    sp_scatter(rows, probes, u), sp_scatter(rows, weights, w), sp_scatter(rows, r, v);
    for (sp_index i = 0; i < rows.count; i++) r_sum += r[i];

    for (sp_index j = 0; j < x->n_columns; j++) {
        double shift = 0, low = INFINITY, high = -INFINITY;
        for (int64_t e = x->starts[j]; e < x->starts[j + 1]; e++)
            shift += w[x->entry_rows[e]] * values[e];
        double mean = 0, squares = 0, product = 0, zeros_weight = 1, zeros_r = r_sum;
        sp_index n_zeros = rows.count;
        for (int64_t e = x->starts[j]; e < x->starts[j + 1]; e++) {
            int32_t i = x->entry_rows[e];
            if (u[i] == 0) continue;
            double d = values[e] - shift;
            mean += w[i] * d, squares += w[i] * d * d, product += v[i] * d;
            zeros_weight -= w[i], zeros_r -= v[i], n_zeros--;
            low = SP_MIN(low, values[e]), high = SP_MAX(high, values[e]);
        }
        /* Zeros are counted, because their weight by subtraction is noise when there are none. */
        if (n_zeros > 0) {
            zeros_weight = SP_MAX(zeros_weight, 0);
            mean -= zeros_weight * shift, squares += zeros_weight * shift * shift;
            product -= zeros_r * shift;
            low = SP_MIN(low, 0), high = SP_MAX(high, 0);
        }
        if (low == high) shift = low, mean = squares = product = 0;
        s.shift[j] = shift, s.mean[j] = mean, s.low[j] = low, s.high[j] = high;
        s.fingerprint[j] = sparse_fingerprint(x, j, u);
        variance[j] = SP_MAX(squares - mean * mean, 0), products[j] = product - mean * r_sum;
        if (sp_poll(ctx, 8.0 * (double)(x->starts[j + 1] - x->starts[j]))) return;
    }
}

void sp_survey(sp_context *ctx, const sp_matrix *x, sp_selection rows, const double *weights,
               const double *r, sp_summary summary, double *variance, double *products,
               sp_sketch *sketch) {
    if (x->starts) {
        survey_sparse(ctx, x, rows, weights, r, summary, variance, products);
        return;
    }
    /* Columns are read two or three times, so a strip of them should stay in cache. */
    sp_index n = rows.count, p = x->n_columns, width = SP_MIN(p, sp_tile_width(x, n));
    sp_index depth = SP_MIN(n, 1 << 14);
    sp_tiler tiler = sp_tiler_new(ctx, x, depth, width);
    double *probes = new_probes(ctx, rows), *centre = SP_NEW(ctx, double, width);
    if (ctx->status) return;
    sp_summary_start(x, rows, weights, summary);

    for (sp_index j = 0; j < p; j += width) {
        sp_selection columns = sp_part(sp_range(0, p), j, width);
        sp_summary s = sp_summary_from(summary, j);
        sp_tile tile = {0};
        for (sp_index i = 0; i < n; i += depth) {
            tile = sp_tiler_read(&tiler, sp_part(rows, i, depth), columns);
            ctx->simd->tile_sums(tile, weights + i, probes + i, sp_summary_sums(s, s.mean));
        }
        for (sp_index c = 0; c < columns.count; c++) {
            centre[c] = s.shift[c] + s.mean[c];
            variance[j + c] = products[j + c] = 0;
        }
        for (sp_index i = 0; i < n; i += depth) {
            if (depth < n) tile = sp_tiler_read(&tiler, sp_part(rows, i, depth), columns);
            ctx->simd->tile_products(tile, centre, r + i, products + j, weights + i, variance + j);
            if (sketch) sp_sketch_fill(ctx, sketch, tile, i, j, s.low, s.high);
            if (sp_poll(ctx, 4.0 * (double)(tile.depth * tile.width))) return;
        }
    }
}
