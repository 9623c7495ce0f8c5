/* The covariance of a sparse X. Only columns whose mean exceeds their sd are centred beforehand;
 * they are mostly full anyway. For the rest, subtracting the product of the means afterwards loses
 * at most one bit. */
#include "design/columns.h"
#include "design/summary.h"
#include "linalg/triangle.h"

static sp_column centred_target(sp_context *ctx, const sp_matrix *y, sp_selection rows, sp_index k,
                                sp_summary s) {
    sp_column z = {SP_NEW(ctx, double, rows.count), NULL, rows.count};
    if (!z.values) return z;
    sp_matrix_gather(y, rows, sp_range(k, 1), &z.values);
    for (sp_index i = 0; i < rows.count; i++) z.values[i] = (z.values[i] - s.shift[k]) - s.mean[k];
    return z;
}

void sp_sparse_covariance(sp_context *ctx, const sp_matrix *x, const sp_matrix *y,
                          sp_selection rows, const double *weights, sp_summary s,
                          double *covariance) {
    sp_index n = rows.count, p = x->n_columns, width = p + y->n_columns;
    double *variance = SP_NEW(ctx, double, width), *means = SP_NEW(ctx, double, width);
    double *centre = SP_NEW(ctx, double, p), *gain = SP_NEW(ctx, double, p);
    double *ones = SP_NEW(ctx, double, n), *relative = SP_NEW(ctx, double, n), largest = 0;
    double *products = SP_NEW(ctx, double, sp_triangle_size(width + 1));
    sp_index *features = SP_NEW(ctx, sp_index, p);
    sp_column *z = SP_NEW(ctx, sp_column, width + 1); /* [1 X Y] */
    if (ctx->status) return;
    sp_survey(ctx, x, rows, weights, weights, s, variance, means, NULL);
    sp_survey(ctx, y, rows, weights, weights, sp_summary_from(s, p), variance + p, means + p, NULL);
    if (ctx->status) return;

    /* With a largest weight of 1, counts add up exactly. */
    for (sp_index i = 0; i < n; i++) largest = SP_MAX(largest, weights[i]);
    for (sp_index i = 0; i < n; i++) relative[i] = weights[i] / largest, ones[i] = 1;
    for (sp_index j = 0; j < p; j++) {
        centre[j] = s.shift[j] * s.shift[j] > variance[j] ? s.shift[j] : 0;
        gain[j] = 1, features[j] = j;
    }
    sp_design design = {.n_features = p, .centre = centre, .gain = gain, .matrix = x, .rows = rows};
    sp_column_cache cache = sp_column_cache_new(ctx, &design);
    z[0] = (sp_column){ones, NULL, n};
    sp_columns_fetch(ctx, &cache, features, p, z + 1);
    for (sp_index j = p; j < width; j++)
        z[j + 1] = centred_target(ctx, y, rows, j - p, sp_summary_from(s, p));
    if (ctx->status) return;
    sp_columns_square(ctx, z, width + 1, n, relative, products);

    for (sp_index j = 0; j < width && !sp_poll(ctx, (double)j); j++) {
        const double *sums = sp_triangle_row(products, j + 1);
        double *row = covariance + j * width;
        means[j] = sums[0] / products[0];
        s.mean[j] = means[j] + (j < p ? centre[j] - s.shift[j] : s.mean[j]);
        for (sp_index i = 0; i <= j; i++) row[i] = sums[i + 1] / products[0] - means[i] * means[j];
        if (row[j] < 0) row[j] = 0;
    }
}
