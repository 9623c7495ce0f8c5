#include "design/products.h"

#include <string.h>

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

static double sparse_product(const sp_matrix *x, sp_index j, const double *r) {
    const double *values = x->values;
    double sum = 0;
    for (int64_t e = x->starts[j]; e < x->starts[j + 1]; e++)
        sum += values[e] * r[x->entry_rows[e]];
    return sum;
}

/* Most sparse columns are so short that a loop over them is all mispredicted branches. By rows the
 * loops are long, which repays the copy after a few passes. */
static void transpose(sp_context *ctx, const sp_matrix *x, sp_product_memory *memory) {
    const double *values = x->values;
    int64_t *next = SP_NEW(ctx, int64_t, x->n_rows + 2);
    memory->row_columns = SP_NEW(ctx, int32_t, x->starts[x->n_columns]);
    memory->row_values = SP_NEW(ctx, double, x->starts[x->n_columns]);
    if (ctx->status) return;
    for (int64_t e = 0; e < x->starts[x->n_columns]; e++) next[x->entry_rows[e] + 2]++;
    for (sp_index i = 2; i <= x->n_rows; i++) next[i] += next[i - 1];
    for (sp_index j = 0; j < x->n_columns; j++) {
        for (int64_t e = x->starts[j]; e < x->starts[j + 1]; e++) {
            int64_t at = next[x->entry_rows[e] + 1]++;
            memory->row_columns[at] = (int32_t)j, memory->row_values[at] = values[e];
        }
        if (sp_poll(ctx, 32.0 * (double)(x->starts[j + 1] - x->starts[j]))) return;
    }
    memory->row_starts = next;
}

static void products_by_rows(const sp_matrix *x, const sp_product_memory *memory, double *out) {
    const int32_t *columns = memory->row_columns;
    const double *values = memory->row_values;
    memset(out, 0, (size_t)x->n_columns * sizeof *out);
    for (sp_index i = 0; i < x->n_rows; i++) {
        double factor = memory->all_rows[i];
        if (factor == 0) continue;
        for (int64_t e = memory->row_starts[i], end = memory->row_starts[i + 1]; e < end; e++) {
            out[columns[e]] += factor * values[e];
        }
    }
}

static void sparse_products(sp_context *ctx, const sp_design *design, sp_product_memory *memory,
                            sp_selection features, const double *r, double *out) {
    enum { PASSES_BEFORE_TRANSPOSING = 4 };
    const sp_matrix *x = design->matrix;
    if (!memory->all_rows && !(memory->all_rows = SP_NEW(ctx, double, x->n_rows))) return;
    sp_scatter(design->rows, r, memory->all_rows);
    if (!features.list && ++memory->n_passes == PASSES_BEFORE_TRANSPOSING)
        transpose(ctx, x, memory);
    bool by_rows = !features.list && memory->row_starts;
    if (by_rows) products_by_rows(x, memory, out);
    for (sp_index c = 0; c < features.count; c++) {
        sp_index j = sp_selected(features, c);
        if (design->centre[j] != 0) {
            out[c] = centred_sparse_product(x, j, design->centre[j], memory->all_rows);
        } else if (!by_rows) {
            out[c] = sparse_product(x, j, memory->all_rows);
        }
    }
    sp_poll(ctx, sp_scan_exact_cost(design) * (double)features.count / (double)x->n_columns);
}

void sp_design_products(sp_context *ctx, const sp_design *design, sp_product_memory *memory,
                        sp_selection features, const double *r, double *out) {
    if (design->matrix->starts) {
        sparse_products(ctx, design, memory, features, r, out);
    } else {
        dense_products(ctx, design, r, out);
    }
    for (sp_index c = 0; c < features.count; c++) out[c] *= design->gain[sp_selected(features, c)];
}

double sp_scan_exact_cost(const sp_design *design) {
    const sp_matrix *x = design->matrix;
    return x->starts ? 4.0 * (double)x->starts[x->n_columns] + 16.0 * (double)x->n_columns
                     : 2.0 * (double)design->rows.count * (double)x->n_columns;
}
