#include "design/columns.h"

#include <string.h>

enum { BATCH = 64, TRIMS_TO_SURVIVE = 4 };

struct sp_cached_column {
    sp_column column;
    sp_index feature, last_used;
};

sp_column_cache sp_column_cache_new(sp_context *ctx, const sp_design *design) {
    sp_column_cache cache = {.design = design};
    cache.entry_of = SP_NEW(ctx, int32_t, design->n_features);
    const sp_matrix *x = design->matrix;
    if (x->starts && (cache.row_of = SP_NEW(ctx, int32_t, x->n_rows))) {
        for (sp_index i = 0; i < x->n_rows; i++) cache.row_of[i] = -1;
        for (sp_index i = 0; i < design->rows.count; i++) {
            cache.row_of[sp_selected(design->rows, i)] = (int32_t)i;
        }
    }
    return cache;
}

static sp_column pack_sparse(sp_context *ctx, const sp_column_cache *cache, sp_index j) {
    const sp_design *design = cache->design;
    const sp_matrix *x = design->matrix;
    const double *values = x->values;
    double centre = design->centre[j], gain = design->gain[j];
    sp_index stored = x->starts[j + 1] - x->starts[j], n = design->rows.count;
    bool dense = centre != 0;
    sp_column z = {SP_NEW(ctx, double, dense ? n : stored + stored / 2 + 1), NULL, dense ? n : 0};
    if (!z.values) return z;
    if (!dense) z.rows = (int32_t *)(z.values + stored);
    for (sp_index i = 0; dense && i < n; i++) z.values[i] = -centre * gain;
    for (int64_t e = x->starts[j]; e < x->starts[j + 1]; e++) {
        int32_t i = cache->row_of[x->entry_rows[e]];
        if (i < 0) continue;
        if (!dense) z.rows[z.count] = i;
        z.values[dense ? i : z.count++] = (values[e] - centre) * gain;
    }
    sp_poll(ctx, sp_column_cost(z));
    return z;
}

static void pack_dense(sp_context *ctx, const sp_design *design, const sp_index *features,
                       sp_index count, double *const *out) {
    sp_index n = design->rows.count;
    sp_matrix_gather(design->matrix, design->rows, (sp_selection){features, 0, count}, out);
    for (sp_index c = 0; c < count; c++) {
        double centre = design->centre[features[c]], gain = design->gain[features[c]], *z = out[c];
        for (sp_index i = 0; i < n; i++) z[i] = (z[i] - centre) * gain;
    }
    sp_poll(ctx, 8.0 * (double)(n * count));
}

void sp_columns_fetch(sp_context *ctx, sp_column_cache *cache, const sp_index *features,
                      sp_index count, sp_column *out) {
    const sp_design *design = cache->design;
    sp_index missing[BATCH], n_missing = 0, n = design->rows.count;
    double *targets[BATCH];
    SP_RESERVE(ctx, cache->entries, cache->size + count);
    for (sp_index c = 0; c < count && !ctx->status; c++) {
        sp_index j = features[c];
        if (!cache->entry_of[j]) {
            sp_column z = design->matrix->starts ? pack_sparse(ctx, cache, j)
                                                 : (sp_column){SP_NEW(ctx, double, n), NULL, n};
            if (ctx->status) return;
            if (!design->matrix->starts) missing[n_missing] = j, targets[n_missing++] = z.values;
            cache->entries[cache->size++] = (struct sp_cached_column){z, j, 0};
            cache->entry_of[j] = (int32_t)cache->size;
        }
        sp_columns_touch(cache, j);
        out[c] = cache->entries[cache->entry_of[j] - 1].column;
        if (n_missing == BATCH || (n_missing > 0 && c == count - 1)) {
            pack_dense(ctx, design, missing, n_missing, targets);
            n_missing = 0;
        }
    }
}

bool sp_columns_has(const sp_column_cache *cache, sp_index feature) {
    return cache->entry_of[feature] != 0;
}

void sp_columns_touch(sp_column_cache *cache, sp_index feature) {
    cache->entries[cache->entry_of[feature] - 1].last_used = cache->clock;
}

void sp_columns_trim(sp_context *ctx, sp_column_cache *cache) {
    for (sp_index e = cache->size - 1; e >= 0; e--) {
        struct sp_cached_column *entry = &cache->entries[e];
        if (cache->clock - entry->last_used < TRIMS_TO_SURVIVE) continue;
        sp_free(ctx, entry->column.values);
        cache->entry_of[cache->entries[--cache->size].feature] = (int32_t)e + 1;
        cache->entry_of[entry->feature] = 0;
        *entry = cache->entries[cache->size];
    }
    cache->clock++;
}

/* The dense columns among up to BATCH, as the SIMD kernels take them. */
typedef struct {
    const double *vectors[BATCH];
    sp_index place[BATCH], count;
} dense_batch;

static void batch_add(dense_batch *batch, sp_column z, sp_index first, sp_index place) {
    batch->vectors[batch->count] = z.values + first;
    batch->place[batch->count++] = place;
}

void sp_columns_dot(sp_context *ctx, const sp_column *z, sp_index count, sp_index first, sp_index n,
                    const double *v, double *out) {
    /* Last first: a product usually follows a combination, which left its last columns in cache. */
    for (sp_index c = count - 1; c >= 0;) {
        dense_batch batch;
        double products[BATCH], work = 0;
        for (batch.count = 0; c >= 0 && batch.count < BATCH; c--) {
            if (z[c].rows) {
                out[c] += sp_column_dot(ctx, z[c], v);
                work += sp_column_cost(z[c]);
            } else {
                batch_add(&batch, z[c], first, c);
            }
        }
        ctx->simd->dots(n, batch.vectors, batch.count, v + first, products);
        for (sp_index b = 0; b < batch.count; b++) out[batch.place[b]] += products[b];
        if (sp_poll(ctx, work + (double)(n * batch.count))) return;
    }
}

void sp_columns_combine(sp_context *ctx, const sp_column *z, sp_index count, sp_index first,
                        sp_index n, const double *weight, double *v) {
    for (sp_index c = 0; c < count;) {
        dense_batch batch;
        double weights[BATCH], work = 0;
        for (batch.count = 0; c < count && batch.count < BATCH; c++) {
            if (weight[c] == 0) continue;
            if (z[c].rows) {
                const sp_column s = z[c];
                const double a = weight[c];
                for (sp_index e = 0; e < s.count; e++) v[s.rows[e]] += a * s.values[e];
                work += sp_column_cost(s);
            } else {
                weights[batch.count] = weight[c];
                batch_add(&batch, z[c], first, c);
            }
        }
        ctx->simd->combine(n, batch.vectors, batch.count, weights, v + first);
        if (sp_poll(ctx, work + (double)(n * batch.count))) return;
    }
}

/* The vectors side by side, so that each entry of a sparse column meets them all in one read. */
static double *interleave(sp_context *ctx, sp_index n, sp_vectors v, sp_index v_count,
                          sp_index width) {
    double *by_row = SP_NEW(ctx, double, (n * width));
    for (sp_index i = 0; by_row && i < n; i++) {
        for (sp_index j = 0; j < v_count; j++) by_row[i * width + j] = v[j][i];
    }
    return by_row;
}

static void sparse_cross(sp_context *ctx, sp_column z, const double *by_row, sp_index width,
                         double *sums) {
    for (sp_index first = 0; first < z.count; first += BATCH) {
        const double *rows[BATCH];
        sp_index count = SP_MIN(BATCH, z.count - first);
        for (sp_index e = 0; e < count; e++) rows[e] = by_row + z.rows[first + e] * width;
        ctx->simd->combine(width, rows, count, z.values + first, sums);
    }
}

void sp_columns_cross(sp_context *ctx, const sp_column *z, sp_index count, sp_index n, sp_vectors v,
                      sp_index v_count, double *out) {
    sp_index width = (v_count + 3) / 4 * 4;
    double *by_row = NULL;
    for (sp_index c = 0; c < count;) {
        dense_batch batch;
        double products[SP_MAX_CROSS * BATCH], work = 0;
        for (batch.count = 0; c < count && batch.count < BATCH; c++) {
            if (!z[c].rows) {
                batch_add(&batch, z[c], 0, c);
                continue;
            }
            if (!by_row && !(by_row = interleave(ctx, n, v, v_count, width))) return;
            double sums[SP_MAX_CROSS] = {0};
            sparse_cross(ctx, z[c], by_row, width, sums);
            for (sp_index j = 0; j < v_count; j++) out[j * count + c] = sums[j];
            work += sp_column_cost(z[c]);
        }
        memset(products, 0, (size_t)(v_count * batch.count) * sizeof *products);
        ctx->simd->cross(n, batch.vectors, batch.count, v, v_count, products, batch.count);
        for (sp_index j = 0; j < v_count; j++) {
            for (sp_index b = 0; b < batch.count; b++) {
                out[j * count + batch.place[b]] = products[j * batch.count + b];
            }
        }
        if (sp_poll(ctx, (double)v_count * (work + (double)(n * batch.count)) / 3)) break;
    }
    sp_free(ctx, by_row);
}
