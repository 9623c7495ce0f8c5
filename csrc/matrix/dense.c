/* The operations of a dense X. Each pass goes through it in tiles that stay in cache. */
#include "matrix/dense.h"

enum {
    TILE_DEPTH = 256,      /* rows of a tile that is read once */
    SURVEY_DEPTH = 1 << 14 /* a survey reads a tile twice, so it takes whole columns up to this */
};

void sp_dense_start_summary(const sp_dense *x, sp_selection rows, const double *weights,
                            sp_summary summary) {
    sp_index p = x->base.n_columns;
    sp_index heaviest = 0;
    for (sp_index i = 1; i < rows.count; i++) {
        if (weights[i] > weights[heaviest]) heaviest = i;
    }
    sp_dense_pack(x, sp_part(rows, heaviest, 1), sp_range(0, p), summary.shift, 0);
    for (sp_index j = 0; j < p; j++) {
        summary.mean[j] = summary.fingerprint[j] = 0;
        summary.low[j] = INFINITY;
        summary.high[j] = -INFINITY;
    }
}

static void fingerprint(sp_context *ctx, const sp_matrix *x, sp_selection rows, double *out) {
    sp_index p = x->n_columns;
    sp_index depth = SP_MIN(rows.count, TILE_DEPTH);
    sp_index width = sp_tile_width(sp_as_dense(x), depth);
    sp_tiler tiler = sp_tiler_new(ctx, sp_as_dense(x), depth, width);
    double *probes = sp_new_probes(ctx, rows);
    double *unused = SP_NEW(ctx, double, 4 * width);
    if (ctx->status) return;
    sp_zero(out, p);
    for (sp_index j = 0; j < p; j += width) {
        sp_selection columns = sp_part(sp_range(0, p), j, width);
        sp_summary sums = {unused, unused + width, out + j, unused + 2 * width, unused + 3 * width};
        for (sp_index i = 0; i < rows.count; i += depth) {
            sp_tile tile = sp_tiler_read(&tiler, sp_part(rows, i, depth), columns);
            ctx->simd->tile_sums(tile, probes + i, probes + i, sums);
            if (sp_poll(ctx, (double)(depth * width))) return;
        }
    }
}

static void survey(sp_context *ctx, const sp_matrix *x, sp_selection rows, const double *weights,
                   const double *r, sp_survey out) {
    sp_index n = rows.count;
    sp_index p = x->n_columns;
    sp_index depth = SP_MIN(n, SURVEY_DEPTH);
    sp_index width = sp_tile_width(sp_as_dense(x), n);
    sp_tiler tiler = sp_tiler_new(ctx, sp_as_dense(x), depth, width);
    double *probes = sp_new_probes(ctx, rows);
    double *centre = SP_NEW(ctx, double, width);
    if (ctx->status) return;
    sp_dense_start_summary(sp_as_dense(x), rows, weights, out.summary);

    for (sp_index j = 0; j < p; j += width) {
        sp_selection columns = sp_part(sp_range(0, p), j, width);
        sp_summary s = sp_summary_from(out.summary, j);
        double *variance = out.variance + j;
        double *products = out.products + j;
        sp_tile tile = {0};
        for (sp_index i = 0; i < n; i += depth) {
            tile = sp_tiler_read(&tiler, sp_part(rows, i, depth), columns);
            ctx->simd->tile_sums(tile, weights + i, probes + i, s);
        }
        for (sp_index c = 0; c < columns.count; c++) {
            centre[c] = s.shift[c] + s.mean[c];
            variance[c] = products[c] = 0;
        }
        for (sp_index i = 0; i < n; i += depth) {
            if (depth < n) tile = sp_tiler_read(&tiler, sp_part(rows, i, depth), columns);
            ctx->simd->tile_products(tile, centre, r + i, products, weights + i, variance);
            if (out.visitor.visit)
                out.visitor.visit(ctx, out.visitor.state, tile, i, j, s.low, s.high);
            if (sp_poll(ctx, 4.0 * (double)(tile.depth * tile.width))) return;
        }
    }
}

static void fetch(sp_context *ctx, sp_view z, sp_selection columns, sp_column *out) {
    sp_index n = z.rows.count;
    for (sp_index c = 0; c < columns.count; c++)
        out[c] = (sp_column){SP_NEW(ctx, double, n), NULL, n};
    if (ctx->status) return;
    sp_dense_gather(sp_as_dense(z.matrix), z.rows, columns, out);
    for (sp_index c = 0; c < columns.count; c++) {
        double centre = z.centre[sp_selected(columns, c)];
        double gain = z.gain[sp_selected(columns, c)];
        double *values = out[c].values;
        for (sp_index i = 0; i < n; i++) values[i] = (values[i] - centre) * gain;
    }
    sp_poll(ctx, 8.0 * (double)(n * columns.count));
}

static void products(sp_context *ctx, sp_view z, sp_selection columns, sp_vectors v,
                     sp_index n_vectors, double *out) {
    sp_index n = z.rows.count;
    sp_index p = columns.count;
    sp_index depth = SP_MIN(n, TILE_DEPTH);
    sp_index width = sp_tile_width(sp_as_dense(z.matrix), depth);
    sp_tiler tiler = sp_tiler_new(ctx, sp_as_dense(z.matrix), depth, width);
    const double *centre = z.centre + columns.first;
    const double *gain = z.gain + columns.first;
    sp_zero(out, n_vectors * p);
    for (sp_index j = 0; j < p; j += width) {
        for (sp_index i = 0; i < n; i += depth) {
            if (sp_poll(ctx, (double)(n_vectors * depth * width))) return;
            sp_tile tile =
                sp_tiler_read(&tiler, sp_part(z.rows, i, depth), sp_part(columns, j, width));
            for (sp_index k = 0; k < n_vectors; k++)
                ctx->simd->tile_products(tile, centre + j, v[k] + i, out + k * p + j, NULL, NULL);
        }
    }
    for (sp_index k = 0; k < n_vectors; k++) {
        for (sp_index j = 0; j < p; j++) out[k * p + j] *= gain[j];
    }
    sp_tiler_free(ctx, &tiler);
}

static sp_matrix_costs costs(const sp_matrix *x, sp_index n_rows) {
    return (sp_matrix_costs){.pass = 2.0 * (double)n_rows * (double)x->n_columns,
                             .listed = INFINITY,
                             .cross_speedup = SP_CROSS_SPEEDUP};
}

static bool as_bytes(const sp_matrix *matrix, sp_bytes *out, bool *by_row) {
    const sp_dense *x = sp_as_dense(matrix);
    if (x->element != SP_ELEMENT('i', 1) && x->element != SP_ELEMENT('u', 1)) return false;
    if (x->row_stride != 1 && x->column_stride != 1) return false;
    *by_row = x->column_stride == 1;
    *out = (sp_bytes){.values = x->values,
                      .n_rows = matrix->n_rows,
                      .n_columns = matrix->n_columns,
                      .stride = *by_row ? x->row_stride : x->column_stride,
                      .flip = x->element == SP_ELEMENT('u', 1) ? 128 : 0};
    return true;
}

static const sp_matrix_ops OPS = {
    .fingerprint = fingerprint,
    .survey = survey,
    .covariance = sp_dense_covariance,
    .fetch = fetch,
    .products = products,
    .costs = costs,
    .as_bytes = as_bytes,
};

sp_dense sp_dense_new(sp_index n_rows, sp_index n_columns, const void *values, int element,
                      sp_index row_stride, sp_index column_stride) {
    sp_matrix base = {.ops = &OPS, .n_rows = n_rows, .n_columns = n_columns};
    return (sp_dense){base, values, element, row_stride, column_stride};
}
