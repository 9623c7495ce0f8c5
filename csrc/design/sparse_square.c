#include "design/sparse_square.h"

void sp_add_sparse_square(sp_context *ctx, const sp_matrix *x, double *half) {
    const double *values = x->values;
    const int32_t *rows = x->entry_rows;
    for (sp_index j = 0; j < x->n_columns; j++) {
        int64_t first = x->starts[j], end = x->starts[j + 1];
        for (int64_t a = first; a < end; a++) {
            double *out = half + rows[a] * x->n_rows, value = values[a];
            for (int64_t b = a; b < end; b++) out[rows[b]] += value * values[b];
        }
        if (sp_poll(ctx, 4.0 * (double)(end - first) * (double)(end - first))) return;
    }
}
