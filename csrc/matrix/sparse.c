/* The operations of a sparse X. A vector on the selected rows is first spread over all rows. */
#include "matrix/sparse.h"

typedef struct {
    int32_t *selected_row; /* by row of X: its place among the selected rows, or −1 */
    double *spread;        /* a vector by row of X, and room for a column */
} workspace;

static const sp_sparse *as_sparse(const sp_matrix *x) { return (const sp_sparse *)x; }

static workspace *workspace_of(sp_context *ctx, sp_view z) {
    if (!*z.workspace) *z.workspace = SP_NEW(ctx, workspace, 1);
    return *z.workspace;
}

static void scatter(sp_selection rows, const double *v, double *all) {
    for (sp_index i = 0; i < rows.count; i++) all[sp_selected(rows, i)] = v[i];
}

/* v by row of X, and 0 on the rows that are not selected. */
static double *new_spread(sp_context *ctx, const sp_matrix *x, sp_selection rows, const double *v) {
    double *all = SP_NEW(ctx, double, x->n_rows);
    if (all) scatter(rows, v, all);
    return all;
}

static double column_dot(const sp_sparse *x, sp_index j, const double *v) {
    double sum = 0;
    for (int64_t e = x->starts[j]; e < x->starts[j + 1]; e++) sum += x->values[e] * v[x->rows[e]];
    return sum;
}

static void fingerprint(sp_context *ctx, const sp_matrix *x, sp_selection rows, double *out) {
    double *u = new_spread(ctx, x, rows, sp_new_probes(ctx, rows));
    for (sp_index j = 0; u && j < x->n_columns; j++) out[j] = column_dot(as_sparse(x), j, u);
}

static void survey(sp_context *ctx, const sp_matrix *matrix, sp_selection rows,
                   const double *weights, const double *r, sp_survey out) {
    const sp_sparse *x = as_sparse(matrix);
    double *u = new_spread(ctx, matrix, rows, sp_new_probes(ctx, rows));
    double *w = new_spread(ctx, matrix, rows, weights);
    double *v = new_spread(ctx, matrix, rows, r);
    if (ctx->status) return;
    double r_sum = 0;
    for (sp_index i = 0; i < rows.count; i++) r_sum += r[i];

    for (sp_index j = 0; j < matrix->n_columns; j++) {
        double shift = column_dot(x, j, w);
        double mean = 0, squares = 0, product = 0; /* of x − shift */
        double low = INFINITY, high = -INFINITY;
        double zeros_weight = 1;
        double zeros_r = r_sum;
        sp_index n_zeros = rows.count;
        for (int64_t e = x->starts[j]; e < x->starts[j + 1]; e++) {
            int32_t i = x->rows[e];
            if (u[i] == 0) continue; /* not selected */
            double d = x->values[e] - shift;
            mean += w[i] * d;
            squares += w[i] * d * d;
            product += v[i] * d;
            zeros_weight -= w[i];
            zeros_r -= v[i];
            n_zeros--;
            low = SP_MIN(low, x->values[e]);
            high = SP_MAX(high, x->values[e]);
        }
        /* Zeros are counted, because their weight by subtraction is noise when there are none. */
        if (n_zeros > 0) {
            zeros_weight = SP_MAX(zeros_weight, 0);
            mean -= zeros_weight * shift;
            squares += zeros_weight * shift * shift;
            product -= zeros_r * shift;
            low = SP_MIN(low, 0);
            high = SP_MAX(high, 0);
        }
        if (low == high) {
            shift = low;
            mean = squares = product = 0;
        }
        out.summary.shift[j] = shift;
        out.summary.mean[j] = mean;
        out.summary.low[j] = low;
        out.summary.high[j] = high;
        out.summary.fingerprint[j] = column_dot(x, j, u);
        out.variance[j] = SP_MAX(squares - mean * mean, 0);
        out.products[j] = product - mean * r_sum;
        if (sp_poll(ctx, 8.0 * (double)(x->starts[j + 1] - x->starts[j]))) return;
    }
}

static sp_column fetch_column(sp_context *ctx, sp_view z, const int32_t *selected_row, sp_index j) {
    const sp_sparse *x = as_sparse(z.matrix);
    double centre = z.centre[j];
    double gain = z.gain[j];
    bool is_dense = centre != 0;
    sp_index stored = x->starts[j + 1] - x->starts[j];
    /* The rows of a sparse column follow its values, in the same block. */
    sp_column column = {.values =
                            SP_NEW(ctx, double, is_dense ? z.rows.count : stored * 3 / 2 + 1)};
    if (!column.values) return column;
    if (is_dense) {
        column.count = z.rows.count;
        for (sp_index i = 0; i < column.count; i++) column.values[i] = -centre * gain;
    } else {
        column.rows = (int32_t *)(column.values + stored);
    }
    for (int64_t e = x->starts[j]; e < x->starts[j + 1]; e++) {
        int32_t i = selected_row[x->rows[e]];
        if (i < 0) continue;
        sp_index at = is_dense ? i : column.count++;
        column.values[at] = (x->values[e] - centre) * gain;
        if (!is_dense) column.rows[at] = i;
    }
    sp_poll(ctx, sp_column_cost(column));
    return column;
}

static void fetch(sp_context *ctx, sp_view z, sp_selection columns, sp_column *out) {
    workspace *work = workspace_of(ctx, z);
    if (!work) return;
    if (!work->selected_row) {
        work->selected_row = SP_NEW(ctx, int32_t, z.matrix->n_rows);
        if (ctx->status) return;
        for (sp_index i = 0; i < z.matrix->n_rows; i++) work->selected_row[i] = -1;
        for (sp_index i = 0; i < z.rows.count; i++)
            work->selected_row[sp_selected(z.rows, i)] = (int32_t)i;
    }
    for (sp_index c = 0; c < columns.count; c++)
        out[c] = fetch_column(ctx, z, work->selected_row, sp_selected(columns, c));
}

/* Column j of X − centre, by row of X. One that is centred is nearly full, so visiting its zeros
 * too costs little, and nothing cancels when it lies far from zero. */
static sp_column centred_column(const sp_sparse *x, sp_index j, double centre, double *full) {
    int64_t first = x->starts[j], end = x->starts[j + 1];
    if (centre == 0)
        return (sp_column){(double *)x->values + first, (int32_t *)x->rows + first, end - first};
    for (sp_index i = 0; i < x->base.n_rows; i++) full[i] = -centre;
    for (int64_t e = first; e < end; e++) full[x->rows[e]] += x->values[e];
    return (sp_column){full, NULL, x->base.n_rows};
}

static sp_matrix_costs costs(const sp_matrix *x, sp_index n_rows) {
    (void)n_rows; /* a pass reads the other rows too */
    double n_entries = (double)as_sparse(x)->starts[x->n_columns];
    return (sp_matrix_costs){
        .pass = 4 * n_entries + 16.0 * (double)x->n_columns, .listed = 4, .cross_speedup = 1};
}

/* The products with SP_WAYS vectors in one pass, by lanes. */
static void products_in_lanes(sp_context *ctx, sp_view z, sp_selection columns, sp_vectors v,
                              double *full, double *out) {
    const sp_sparse *x = as_sparse(z.matrix);
    double *by_row = SP_NEW(ctx, double, (x->base.n_rows * SP_WAYS));
    if (!by_row) return;
    for (sp_index i = 0; i < z.rows.count; i++) {
        for (int l = 0; l < SP_WAYS; l++) by_row[sp_selected(z.rows, i) * SP_WAYS + l] = v[l][i];
    }
    for (sp_index c = 0; c < columns.count; c++) {
        sp_index j = sp_selected(columns, c);
        sp_column own = centred_column(x, j, z.centre[j], full);
        double sums[SP_WAYS];
        ctx->simd->lane_column_dot(own.count, own.rows, own.values, by_row, sums, NULL);
        for (int l = 0; l < SP_WAYS; l++) out[l * columns.count + c] = sums[l] * z.gain[j];
    }
    sp_free(ctx, by_row);
    double share = (double)columns.count / (double)x->base.n_columns;
    sp_poll(ctx, 2 * share * costs(z.matrix, z.rows.count).pass);
}

static void products(sp_context *ctx, sp_view z, sp_selection columns, sp_vectors v,
                     sp_index n_vectors, double *out) {
    const sp_sparse *x = as_sparse(z.matrix);
    sp_index p = x->base.n_columns;
    workspace *work = workspace_of(ctx, z);
    if (work && !work->spread) work->spread = SP_NEW(ctx, double, 2 * x->base.n_rows);
    if (ctx->status) return;
    double *full = work->spread + x->base.n_rows;
    sp_index k = 0;
    for (; k + SP_WAYS <= n_vectors; k += SP_WAYS)
        products_in_lanes(ctx, z, columns, v + k, full, out + k * columns.count);
    for (; k < n_vectors && !ctx->status; k++) {
        const double *r = work->spread;
        scatter(z.rows, v[k], work->spread);
        for (sp_index c = 0; c < columns.count; c++) {
            sp_index j = sp_selected(columns, c);
            double sum = sp_column_dot(ctx, centred_column(x, j, z.centre[j], full), r);
            out[k * columns.count + c] = sum * z.gain[j];
        }
        sp_poll(ctx, costs(z.matrix, z.rows.count).pass * (double)columns.count / (double)p);
    }
}

void sp_sparse_add_square(sp_context *ctx, const sp_sparse *x, double *half) {
    const double *values = x->values;
    const int32_t *rows = x->rows;
    for (sp_index j = 0; j < x->base.n_columns; j++) {
        int64_t first = x->starts[j];
        int64_t end = x->starts[j + 1];
        for (int64_t a = first; a < end; a++) {
            double *out = half + rows[a] * x->base.n_rows;
            double value = values[a];
            for (int64_t b = a; b < end; b++) out[rows[b]] += value * values[b];
        }
        if (sp_poll(ctx, 4.0 * (double)(end - first) * (double)(end - first))) return;
    }
}

static const sp_matrix_ops OPS = {
    .fingerprint = fingerprint,
    .survey = survey,
    .covariance = sp_covariance_by_columns,
    .fetch = fetch,
    .products = products,
    .costs = costs,
};

sp_sparse sp_sparse_new(sp_index n_rows, sp_index n_columns, const double *values,
                        const int64_t *starts, const int32_t *rows) {
    sp_matrix base = {&OPS, n_rows, n_columns, .has_sparse_columns = true};
    return (sp_sparse){base, values, starts, rows};
}
