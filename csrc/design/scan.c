#include "design/scan.h"

#include <math.h>
#include <string.h>

sp_scan sp_scan_new(sp_context *ctx, const sp_design *design) {
    const sp_sketch *sketch = design->sketch;
    sp_index p = design->n_features, n = design->matrix ? design->matrix->n_rows : p;
    sp_scan scan = {.design = design};
    scan.gradient = SP_NEW(ctx, double, p + SP_PANEL_WIDTH);
    scan.previous = SP_NEW(ctx, double, p + SP_PANEL_WIDTH);
    scan.error = scan.spread = SP_NEW(ctx, double, p);
    scan.all_rows = SP_NEW(ctx, double, n);
    if (sketch) {
        scan.spread = SP_NEW(ctx, double, p), scan.origin = SP_NEW(ctx, double, p);
        scan.anchor = SP_NEW(ctx, double, p), scan.anchor_r = SP_NEW(ctx, double, n);
        scan.rounded = SP_NEW(ctx, int16_t, sketch->n_groups *SP_GROUP_DEPTH);
    }
    if (ctx->status) return scan;
    for (sp_index j = 0; sketch && j < p; j++) {
        scan.spread[j] = sketch->step[j] * design->gain[j];
        scan.origin[j] = (sketch->low[j] - design->centre[j]) * design->gain[j];
        /* The second term covers the rounding in this arithmetic itself. */
        double size = SP_TOP_LEVEL * scan.spread[j] + fabs(scan.origin[j]);
        scan.error[j] =
            scan.spread[j] * sqrt(sketch->squared_error[j]) + 1e-13 * sqrt((double)n) * size;
    }
    return scan;
}

static void dense_products(sp_context *ctx, const sp_design *design, const double *r, double *out) {
    sp_index n = design->rows.count, p = design->n_features, depth = SP_MIN(n, SP_TILE_DEPTH);
    sp_index width = SP_MIN(p, sp_tile_width(design->matrix, depth));
    sp_tiler tiler = sp_tiler_new(ctx, design->matrix, depth, width);
    memset(out, 0, (size_t)p * sizeof *out);
    for (sp_index j = 0; j < p; j += width) {
        for (sp_index i = 0; i < n && !sp_poll(ctx, (double)(depth * width)); i += depth) {
            sp_tile tile = sp_tiler_read(&tiler, sp_part(design->rows, i, depth),
                                         sp_part(sp_range(0, p), j, width));
            ctx->simd->tile_products(tile, design->centre + j, r + i, out + j, NULL, NULL);
        }
    }
    sp_tiler_free(ctx, &tiler);
}

/* A column that is centred is nearly full, so visiting its zeros too costs little, and nothing
 * cancels when it lies far from zero. */
static double centred_sparse_product(const sp_matrix *x, sp_index j, double centre,
                                     const double *r) {
    const double *values = x->values;
    double sum = 0;
    int64_t e = x->starts[j];
    for (sp_index i = 0; i < x->n_rows; i++) {
        bool stored = e < x->starts[j + 1] && x->entry_rows[e] == i;
        sum += ((stored ? values[e] : 0) - centre) * r[i];
        e += stored;
    }
    return sum;
}

/* Most sparse columns are so short that a loop over them is all mispredicted branches. By rows the
 * loops are long, which repays the copy after a few passes. */
static void transpose(sp_context *ctx, sp_scan *scan) {
    const sp_design *design = scan->design;
    const sp_matrix *x = design->matrix;
    const double *values = x->values;
    int64_t *next = SP_NEW(ctx, int64_t, x->n_rows + 2);
    scan->row_columns = SP_NEW(ctx, int32_t, x->starts[x->n_columns]);
    scan->row_values = SP_NEW(ctx, double, x->starts[x->n_columns]);
    if (ctx->status) return;
    for (int64_t e = 0; e < x->starts[x->n_columns]; e++) next[x->entry_rows[e] + 2]++;
    for (sp_index i = 2; i <= x->n_rows; i++) next[i] += next[i - 1];
    for (sp_index j = 0; j < x->n_columns; j++) {
        for (int64_t e = x->starts[j]; e < x->starts[j + 1]; e++) {
            int64_t at = next[x->entry_rows[e] + 1]++;
            scan->row_columns[at] = (int32_t)j, scan->row_values[at] = values[e];
        }
        if (sp_poll(ctx, 32.0 * (double)(x->starts[j + 1] - x->starts[j]))) return;
    }
    scan->row_starts = next;
}

static void sparse_products(sp_context *ctx, sp_scan *scan, const double *r, double *out) {
    enum { PASSES_BEFORE_TRANSPOSING = 4 };
    const sp_design *design = scan->design;
    const sp_matrix *x = design->matrix;
    if (++scan->n_passes == PASSES_BEFORE_TRANSPOSING) transpose(ctx, scan);
    memset(out, 0, (size_t)design->n_features * sizeof *out);
    for (sp_index i = 0; scan->row_starts && i < x->n_rows; i++) {
        const int32_t *columns = scan->row_columns;
        const double *values = scan->row_values, factor = r[i];
        if (factor == 0) continue;
        for (int64_t e = scan->row_starts[i], end = scan->row_starts[i + 1]; e < end; e++) {
            out[columns[e]] += factor * values[e];
        }
    }
    for (sp_index j = 0; j < design->n_features; j++) {
        if (design->centre[j] != 0) {
            out[j] = centred_sparse_product(x, j, design->centre[j], r);
        } else if (!scan->row_starts) {
            const double *values = x->values;
            for (int64_t e = x->starts[j]; e < x->starts[j + 1]; e++)
                out[j] += values[e] * r[x->entry_rows[e]];
        }
    }
    sp_poll(ctx, sp_scan_exact_cost(design));
}

double sp_scan_exact_cost(const sp_design *design) {
    const sp_matrix *x = design->matrix;
    return x->starts ? 4.0 * (double)x->starts[x->n_columns] + 16.0 * (double)x->n_columns
                     : 2.0 * (double)design->rows.count * (double)x->n_columns;
}

void sp_scan_exact(sp_context *ctx, sp_scan *scan, const double *r, const double *known) {
    const sp_design *design = scan->design;
    if (!known && design->matrix->starts) {
        sp_scatter(design->rows, r, scan->all_rows);
        sparse_products(ctx, scan->lender ? scan->lender : scan, scan->all_rows, scan->gradient);
    } else if (!known) {
        dense_products(ctx, design, r, scan->gradient);
    }
    const double *products = known ? known : scan->gradient;
    for (sp_index j = 0; j < design->n_features; j++)
        scan->gradient[j] = products[j] * design->gain[j];
    scan->a = scan->b = 0;
    if (design->sketch) {
        memcpy(scan->anchor, scan->gradient, (size_t)design->n_features * sizeof *scan->anchor);
        sp_scatter(design->rows, r, scan->anchor_r);
    }
}

/* With d = r − θ·r₀ = unit·d̃ + δ and z = origin + spread·level + e,
 * zᵀr = θ·zᵀr₀ + origin·Σd + spread·unit·levelᵀd̃ + [eᵀd + spread·levelᵀδ],
 * and the bracket is at most ‖e‖‖d‖ + spread·SP_TOP_LEVEL·‖δ‖₁. */
void sp_scan_estimate(sp_context *ctx, sp_scan *scan, const double *r) {
    const sp_design *design = scan->design;
    if (!design->sketch) {
        sp_scan_exact(ctx, scan, r, NULL);
        return;
    }
    sp_index n = design->matrix->n_rows;
    double *d = scan->all_rows, anchor_square = ctx->simd->dot(n, scan->anchor_r, scan->anchor_r);
    sp_scatter(design->rows, r, d);
    double theta = anchor_square > 0 ? ctx->simd->dot(n, d, scan->anchor_r) / anchor_square : 0;
    double sum = 0, rounding;
    for (sp_index i = 0; i < n; i++) sum += d[i] -= theta * scan->anchor_r[i];
    double unit =
        sp_sketch_multiply(ctx, design->sketch, d, scan->rounded, &rounding, scan->gradient);
    ctx->simd->blend(design->n_features, unit, scan->spread, sum, scan->origin, theta, scan->anchor,
                     scan->gradient);
    scan->a = sqrt(ctx->simd->dot(n, d, d));
    scan->b = SP_TOP_LEVEL * rounding;
}

void sp_scan_gram(sp_context *ctx, sp_scan *scan, const sp_index *support, const double *beta,
                  sp_index count, const double *wanted) {
    const sp_design *design = scan->design;
    sp_index p = design->n_features, n_wanted = 0;
    const double *target = sp_gram_row(design, p);
    double *g = scan->gradient;
    for (sp_index j = 0; j < p; j++) n_wanted += wanted[j] < INFINITY;
    memcpy(g, target, (size_t)p * sizeof *g);
    if (n_wanted < count) {
        double *spread_beta = memset(scan->all_rows, 0, (size_t)p * sizeof *g);
        for (sp_index c = 0; c < count; c++)
            spread_beta[support[c]] = beta[c] * design->gain[support[c]];
        for (sp_index j = 0; j < p; j++) {
            if (wanted[j] < INFINITY)
                g[j] -= ctx->simd->dot(p, sp_gram_row(design, j), spread_beta);
        }
    } else {
        for (sp_index first = 0; first < count; first += 4) {
            const double *rows[4];
            double weights[4];
            sp_index batch = SP_MIN(4, count - first);
            for (sp_index c = 0; c < batch; c++) {
                rows[c] = sp_gram_row(design, support[first + c]);
                weights[c] = -beta[first + c] * design->gain[support[first + c]];
            }
            ctx->simd->combine(p, rows, batch, weights, g);
        }
    }
    for (sp_index j = 0; j < p; j++) g[j] *= design->gain[j];
    sp_poll(ctx, (double)p * (double)SP_MIN(count, n_wanted));
}

void sp_scan_advance(sp_scan *scan) {
    double *latest = scan->gradient;
    scan->gradient = scan->previous;
    scan->previous = latest;
}

sp_index sp_scan_flag(sp_context *ctx, const sp_scan *scan, sp_flag_rule rule, sp_index *flagged) {
    rule.gradient = scan->gradient, rule.previous = scan->previous;
    rule.error = scan->error, rule.spread = scan->spread;
    rule.a = scan->a, rule.b = scan->b;
    return ctx->simd->flag(scan->design->n_features, &rule, flagged);
}
