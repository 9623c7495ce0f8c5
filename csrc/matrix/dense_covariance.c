/* The weighted covariance matrix of a dense [X Y], in one pass.
 *
 * Each panel of rows is centred on its own mean before it is multiplied, and merged by Chan's
 * update: the merge term is one more row of the panel. Nothing is formed by subtraction. */

#include "base/routes.h"
#include "linalg/blas.h"
#include "matrix/dense.h"

/* With AVX2, registers beat BLAS by 1.5 at a width of 30, and by 1.2 at 300. With AVX-512 on both
 * sides, they win by 2.4 at 30 and by 1.1 at 1,000, and tie at 2,000. */
enum {
    PANEL_DEPTH = 255, /* with the merge row, a power of two */
    NARROW = 320,      /* up to this width, BLAS's copies of a panel cost more than they save */
    NARROW_512 = 1600, /* the same with AVX-512 */
    VERY_WIDE = 8000   /* past this width, one call of BLAS would keep an interrupt waiting */
};

typedef struct {
    sp_tiler tiler;
    sp_summary summary;
    sp_index first; /* its place among the columns of [X Y] */
} source;

/* Writes √wᵢ(xᵢ − panel mean) for each row, and then the merge row. The columns to the right are
 * spoilt. */
static void centre_panel(sp_context *ctx, source *from, sp_selection rows, const double *weights,
                         const double *roots, const double *probes, double weight_before,
                         double weight, double *panel, sp_index stride) {
    sp_index width = from->tiler.matrix->base.n_columns;
    sp_summary s = from->summary;
    sp_tile tile = sp_tiler_read(&from->tiler, rows, sp_range(0, width));
    double *out = panel + from->first;
    double *mean = out + rows.count * stride;
    sp_zero(mean, width);
    ctx->simd->tile_sums(tile, weights, probes,
                         (sp_summary){s.shift, mean, s.fingerprint, s.low, s.high});
    for (sp_index j = 0; j < width; j++) mean[j] /= weight;
    ctx->simd->tile_centre(tile, roots, s.shift, mean, out, stride);
    double share = weight / (weight_before + weight);
    double merge = sqrt(weight_before * share);
    for (sp_index j = 0; j < width; j++) {
        double difference = mean[j] - s.mean[j];
        s.mean[j] += share * difference;
        mean[j] = merge * difference;
    }
}

/* The memory of up to `depth` rows from `first` on, or nothing unless it is in one piece. */
static sp_span span_of(const sp_dense *x, sp_selection rows, sp_index first, sp_index depth) {
    bool is_whole = !rows.list && x->column_stride == 1 && x->row_stride == x->base.n_columns;
    if (!is_whole || first >= rows.count) return (sp_span){x->values, 0};
    sp_selection part = sp_part(rows, first, depth);
    sp_index row_size = x->row_stride * SP_ELEMENT_SIZE(x->element);
    return (sp_span){(const char *)x->values + part.first * row_size, part.count * row_size};
}

static sp_index panel_depth(sp_index width, bool in_registers) {
    if (in_registers) return PANEL_DEPTH / 2; /* It stays in cache. */
    return width > VERY_WIDE ? PANEL_DEPTH / 4 : PANEL_DEPTH;
}

void sp_dense_covariance(sp_context *ctx, const sp_matrix *x, const sp_matrix *y, sp_selection rows,
                         const double *weights, sp_summary summary, double *covariance) {
    sp_index width = x->n_columns + y->n_columns;
    sp_index stride = ((width + 14) / 8 | 1) * 8; /* an odd number of cache lines */
    bool is_narrow =
        ctx->simd->lanes >= 4 && width <= (ctx->simd->lanes == 8 ? NARROW_512 : NARROW);
    bool in_registers = sp_choose_shared(ctx, SP_COVARIANCE_IN_REGISTERS, true, is_narrow);
    sp_index depth = SP_MIN(rows.count, panel_depth(width, in_registers));
    double *panel = SP_NEW(ctx, double, (depth + 1) * stride);
    double probes[PANEL_DEPTH], roots[PANEL_DEPTH];
    source sources[2] = {
        {sp_tiler_new(ctx, sp_as_dense(x), depth, x->n_columns), summary, 0},
        {sp_tiler_new(ctx, sp_as_dense(y), depth, y->n_columns),
         sp_summary_from(summary, x->n_columns), x->n_columns},
    };
    if (ctx->status) return;
    sp_dense_start_summary(sp_as_dense(x), rows, weights, sources[0].summary);
    sp_dense_start_summary(sp_as_dense(y), rows, weights, sources[1].summary);

    double weight_before = 0;
    for (sp_index first = 0; first < rows.count && !ctx->status; first += depth) {
        sp_selection part = sp_part(rows, first, depth);
        double weight = 0;
        for (sp_index i = 0; i < part.count; i++) {
            weight += weights[first + i];
            if (first == 0 || weights[first + i] != weights[first + i - depth])
                roots[i] = sqrt(weights[first + i]);
            probes[i] = sp_row_probe(sp_selected(part, i));
        }
        for (int s = 0; s < 2; s++) {
            centre_panel(ctx, &sources[s], part, weights + first, roots, probes, weight_before,
                         weight, panel, stride);
        }
        if (in_registers) {
            sp_span ahead = span_of(sp_as_dense(x), rows, first + depth, depth);
            ctx->simd->outer_products((sp_panel){panel, part.count + 1, width, stride}, covariance,
                                      ahead);
            sp_poll(ctx, 0.5 * (double)(depth * width * width));
        } else {
            sp_add_outer_products(ctx, 1, panel, part.count + 1, width, stride, covariance);
        }
        weight_before += weight;
    }
}
