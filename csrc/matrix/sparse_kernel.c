#include "matrix/sparse_kernel.h"

enum {
    LANES = 4,     /* vectors that share a pass */
    POLL_RUN = 64, /* slices between polls */
    ENTRY_COST = 8 /* in dense multiply-adds */
};

/* How many entries each column has in the view. `place` is 0 for the other rows. */
static sp_index *count_entries(sp_context *ctx, sp_view z, sp_selection columns,
                               const int32_t *place) {
    const sp_sparse *x = (const sp_sparse *)z.matrix;
    sp_index *counts = SP_NEW(ctx, sp_index, columns.count + 1);
    for (sp_index c = 0; counts && c < columns.count; c++) {
        sp_index j = sp_selected(columns, c);
        counts[c] = x->starts[j + 1] - x->starts[j];
        if (z.rows.count == x->base.n_rows) continue;
        for (int64_t e = x->starts[j]; e < x->starts[j + 1]; e++) counts[c] -= !place[x->rows[e]];
    }
    return counts;
}

/* Replaces each count by its column's rank, longest first, and gives the slices their depths. */
static void rank_columns(sp_context *ctx, sp_sparse_kernel *kernel, sp_index *counts,
                         sp_index n_columns) {
    sp_index *next = SP_NEW(ctx, sp_index, kernel->n_rows + 1); /* by count */
    if (!next) return;
    for (sp_index c = 0; c < n_columns; c++) next[counts[c]]++;
    for (sp_index count = kernel->n_rows, first = 0; count >= 0; count--) {
        sp_index size = next[count];
        next[count] = first;
        first += size;
    }
    for (sp_index c = 0; c < n_columns; c++) {
        sp_index rank = next[counts[c]]++;
        if (rank % SP_SLICE == 0) kernel->slices[rank / SP_SLICE].depth = counts[c];
        counts[c] = rank;
    }
    sp_free(ctx, next);
}

/* Makes room for the entries, and returns where each slice's begin. */
static sp_index *allocate_entries(sp_context *ctx, sp_sparse_kernel *kernel) {
    sp_index *starts = SP_NEW(ctx, sp_index, kernel->n_slices + 1);
    if (!starts) return NULL;
    for (sp_index s = 0; s < kernel->n_slices; s++)
        starts[s + 1] = starts[s] + SP_SLICE * kernel->slices[s].depth;
    sp_index size = starts[kernel->n_slices] + 1;
    kernel->values = SP_NEW(ctx, float, size);
    if (kernel->n_rows <= UINT16_MAX) {
        kernel->near_rows = SP_NEW(ctx, uint16_t, size);
    } else {
        kernel->far_rows = SP_NEW(ctx, int32_t, size);
    }
    return starts;
}

sp_sparse_kernel sp_sparse_kernel_new(sp_context *ctx, sp_view z, sp_selection columns,
                                      const double *factors, double *diagonal) {
    const sp_sparse *x = (const sp_sparse *)z.matrix;
    sp_sparse_kernel kernel = {.n_rows = z.rows.count,
                               .n_slices = (columns.count + SP_SLICE - 1) / SP_SLICE};
    kernel.slices = SP_NEW(ctx, sp_kernel_slice, kernel.n_slices + 1);
    int32_t *place = SP_NEW(ctx, int32_t, x->base.n_rows); /* in the view, from 1 */
    if (ctx->status) return kernel;
    for (sp_index i = 0; i < z.rows.count; i++) place[sp_selected(z.rows, i)] = (int32_t)i + 1;
    sp_index *ranks = count_entries(ctx, z, columns, place);
    rank_columns(ctx, &kernel, ranks, columns.count);
    sp_index *starts = allocate_entries(ctx, &kernel);
    if (ctx->status) return kernel;

    double of_shifts = 0;
    for (sp_index c = 0; c < columns.count; c++) {
        sp_index j = sp_selected(columns, c);
        sp_index s = ranks[c] / SP_SLICE, lane = ranks[c] % SP_SLICE;
        sp_index at = starts[s] + lane;
        double gain = z.gain[j];
        double factor = kernel.slices[s].factor[lane] = factors[j];
        double shift = kernel.slices[s].shift[lane] = z.centre[j] * gain;
        for (int64_t e = x->starts[j]; e < x->starts[j + 1]; e++) {
            int32_t row = place[x->rows[e]] - 1;
            if (row < 0) continue;
            double value = x->values[e] * gain;
            kernel.values[at] = (float)value;
            if (kernel.near_rows) {
                kernel.near_rows[at] = (uint16_t)row;
            } else {
                kernel.far_rows[at] = row;
            }
            at += SP_SLICE;
            diagonal[row] += factor * value * (value - 2 * shift);
        }
        of_shifts += factor * shift * shift;
        if (sp_poll(ctx, ENTRY_COST * (double)(x->starts[j + 1] - x->starts[j]))) return kernel;
    }
    for (sp_index i = 0; i < z.rows.count; i++) diagonal[i] += of_shifts;
    sp_free(ctx, starts);
    sp_free(ctx, ranks);
    sp_free(ctx, place);
    return kernel;
}

INLINE sp_index row_at(const sp_sparse_kernel *kernel, const bool is_near, sp_index at) {
    return is_near ? kernel->near_rows[at] : kernel->far_rows[at];
}

/* out += K·v, where both hold `width` numbers for each row. */
INLINE void add_slices(sp_context *ctx, sp_sparse_kernel kernel, const int width,
                       const bool is_near, const double *v, double *out) {
    double total[LANES] = {0};
    double shift[LANES] = {0};
    for (sp_index i = 0; i < kernel.n_rows; i++) {
        for (int l = 0; l < width; l++) total[l] += v[i * width + l];
    }
    sp_index first = 0, polled = 0;
    for (sp_index s = 0; s < kernel.n_slices; s++) {
        const sp_kernel_slice *slice = &kernel.slices[s];
        sp_index end = first + SP_SLICE * slice->depth;
        double sum[SP_SLICE][LANES] = {{0}};
        for (sp_index at = first; at < end; at += SP_SLICE) {
            for (int c = 0; c < SP_SLICE; c++) {
                const double *from = v + row_at(&kernel, is_near, at + c) * width;
                double value = kernel.values[at + c];
                for (int l = 0; l < width; l++) sum[c][l] += value * from[l];
            }
        }
        for (int c = 0; c < SP_SLICE; c++) {
            for (int l = 0; l < width; l++) {
                sum[c][l] = slice->factor[c] * (sum[c][l] - slice->shift[c] * total[l]);
                shift[l] += slice->shift[c] * sum[c][l];
            }
        }
        for (sp_index at = first; at < end; at += SP_SLICE) {
            for (int c = 0; c < SP_SLICE; c++) {
                double *to = out + row_at(&kernel, is_near, at + c) * width;
                double value = kernel.values[at + c];
                for (int l = 0; l < width; l++) to[l] += value * sum[c][l];
            }
        }
        first = end;
        if (s % POLL_RUN == 0) {
            if (sp_poll(ctx, ENTRY_COST * (double)(first - polled))) return;
            polled = first;
        }
    }
    for (sp_index i = 0; i < kernel.n_rows; i++) {
        for (int l = 0; l < width; l++) out[i * width + l] -= shift[l];
    }
}

INLINE void add_product(sp_context *ctx, const sp_sparse_kernel *kernel, const int width,
                        const double *v, double *out) {
    if (kernel->near_rows) {
        add_slices(ctx, *kernel, width, true, v, out);
    } else {
        add_slices(ctx, *kernel, width, false, v, out);
    }
}

void sp_sparse_kernel_times(sp_context *ctx, const sp_sparse_kernel *kernel, const double *v,
                            sp_index count, double *out) {
    sp_index n = kernel->n_rows;
    if (count == 1) {
        for (sp_index i = 0; i < n; i++) out[i] = 0;
        add_product(ctx, kernel, 1, v, out);
        return;
    }
    double *from = SP_NEW(ctx, double, n *LANES);
    double *to = SP_NEW(ctx, double, n *LANES);
    for (sp_index first = 0; first < count && !ctx->status; first += LANES) {
        sp_index width = SP_MIN(LANES, count - first);
        for (sp_index i = 0; i < n; i++) {
            for (sp_index l = 0; l < LANES; l++) {
                from[i * LANES + l] = l < width ? v[(first + l) * n + i] : 0;
                to[i * LANES + l] = 0;
            }
        }
        add_product(ctx, kernel, LANES, from, to);
        for (sp_index l = 0; l < width; l++) {
            for (sp_index i = 0; i < n; i++) out[(first + l) * n + i] = to[i * LANES + l];
        }
    }
    sp_free(ctx, from);
    sp_free(ctx, to);
}
