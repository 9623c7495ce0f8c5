#include "matrix/sparse_kernel.h"

enum {
    LANES = 4,      /* vectors that share a pass */
    POLL_RUN = 256, /* columns between polls */
    ENTRY_COST = 8  /* in dense multiply-adds */
};

sp_sparse_kernel sp_sparse_kernel_new(sp_context *ctx, sp_view z, sp_selection columns,
                                      const double *factors, double *diagonal) {
    const sp_sparse *x = (const sp_sparse *)z.matrix;
    sp_index n_entries = 0;
    for (sp_index c = 0; c < columns.count; c++) {
        sp_index j = sp_selected(columns, c);
        n_entries += x->starts[j + 1] - x->starts[j];
    }
    sp_sparse_kernel kernel = {.n_rows = z.rows.count, .n_columns = columns.count};
    kernel.columns = SP_NEW(ctx, sp_kernel_column, columns.count + 1);
    kernel.entries = SP_NEW(ctx, sp_kernel_entry, n_entries + 1);
    int32_t *place = SP_NEW(ctx, int32_t, x->base.n_rows); /* in the view, from 1 */
    if (ctx->status) return kernel;
    for (sp_index i = 0; i < z.rows.count; i++) place[sp_selected(z.rows, i)] = (int32_t)i + 1;

    sp_kernel_entry *next = kernel.entries;
    double of_shifts = 0;
    for (sp_index c = 0; c < columns.count; c++) {
        sp_index j = sp_selected(columns, c);
        double gain = z.gain[j];
        double factor = factors[j];
        double shift = z.centre[j] * gain;
        const sp_kernel_entry *first = next;
        for (int64_t e = x->starts[j]; e < x->starts[j + 1]; e++) {
            int32_t row = place[x->rows[e]] - 1;
            if (row < 0) continue;
            double value = x->values[e] * gain;
            *next++ = (sp_kernel_entry){(float)value, row};
            diagonal[row] += factor * value * (value - 2 * shift);
        }
        of_shifts += factor * shift * shift;
        kernel.columns[c] = (sp_kernel_column){next - first, factor, shift};
        if (sp_poll(ctx, ENTRY_COST * (double)(next - first))) return kernel;
    }
    for (sp_index i = 0; i < z.rows.count; i++) diagonal[i] += of_shifts;
    sp_free(ctx, place);
    return kernel;
}

/* out += K·v, where both hold `width` numbers for each row. */
INLINE void add_product(sp_context *ctx, const sp_sparse_kernel *kernel, const int width,
                        const double *v, double *out) {
    double total[LANES] = {0};
    double shift[LANES] = {0};
    for (sp_index i = 0; i < kernel->n_rows; i++) {
        for (int l = 0; l < width; l++) total[l] += v[i * width + l];
    }
    const sp_kernel_entry *entries = kernel->entries;
    const sp_kernel_entry *polled = entries;
    for (sp_index c = 0; c < kernel->n_columns; c++) {
        sp_kernel_column column = kernel->columns[c];
        double sum[LANES] = {0};
        for (sp_index e = 0; e < column.count; e++) {
            const double *from = v + (sp_index)entries[e].row * width;
            for (int l = 0; l < width; l++) sum[l] += entries[e].value * from[l];
        }
        for (int l = 0; l < width; l++) {
            sum[l] = column.factor * (sum[l] - column.shift * total[l]);
            shift[l] += column.shift * sum[l];
        }
        for (sp_index e = 0; e < column.count; e++) {
            double *to = out + (sp_index)entries[e].row * width;
            double value = entries[e].value;
            for (int l = 0; l < width; l++) to[l] += value * sum[l];
        }
        entries += column.count;
        if (c % POLL_RUN == 0) {
            if (sp_poll(ctx, ENTRY_COST * (double)(entries - polled))) return;
            polled = entries;
        }
    }
    for (sp_index i = 0; i < kernel->n_rows; i++) {
        for (int l = 0; l < width; l++) out[i * width + l] -= shift[l];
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
