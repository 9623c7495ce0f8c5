/* Products with a symmetric matrix that is stored as its lower triangle, and its submatrices. */
#include "linalg/triangle.h"

void sp_symmetric_multiply(sp_context *ctx, const double *lower, sp_index stride, sp_index n,
                           const double *x, double *out) {
    for (sp_index i = 0; i < n;) {
        const double *rows[4];
        int count = n - i >= 4 ? 4 : 1;
        for (int r = 0; r < count; r++) {
            rows[r] = lower + (stride ? (i + r) * stride : sp_triangle_size(i + r));
        }
        ctx->simd->dots(i, rows, count, x, out + i);
        ctx->simd->combine(i, rows, count, x + i, out);
        for (int r = 0; r < count; r++) {
            for (int c = 0; c < count; c++) {
                out[i + r] += rows[SP_MAX(r, c)][i + SP_MIN(r, c)] * x[i + c];
            }
        }
        i += count;
    }
    sp_poll(ctx, 0.5 * (double)n * (double)n);
}

void sp_symmetric_keep(double *packed, const sp_index *kept, sp_index count) {
    for (sp_index i = 0; i < count; i++) {
        const double *from = sp_triangle_row(packed, kept[i]);
        double *to = sp_triangle_row(packed, i);
        for (sp_index j = 0; from != to && j <= i; j++) to[j] = from[kept[j]];
    }
}
