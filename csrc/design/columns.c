/* The column cache: packs a column of Z on first use, and frees it once it has lain unused. */
#include "design/columns.h"

/* A column that leaves a working set often returns within a few λ. */
enum { TRIMS_TO_SURVIVE = 4 };

struct sp_cached_column {
    sp_column column;
    sp_index feature, last_used;
};

sp_column_cache sp_column_cache_new(sp_context *ctx, const sp_design *design) {
    return (sp_column_cache){.design = design,
                             .entry_of = SP_NEW(ctx, int32_t, design->n_features)};
}

/* Packs the columns of the entries from `first` on. */
static void pack_entries(sp_context *ctx, sp_column_cache *cache, sp_index first) {
    sp_view z = sp_design_view(cache->design, &cache->workspace);
    for (; first < cache->size; first += SP_FETCH_BATCH) {
        struct sp_cached_column *entries = cache->entries + first;
        sp_index count = SP_MIN(SP_FETCH_BATCH, cache->size - first);
        sp_index features[SP_FETCH_BATCH];
        sp_column columns[SP_FETCH_BATCH];
        for (sp_index c = 0; c < count; c++) features[c] = entries[c].feature;
        z.matrix->ops->fetch(ctx, z, (sp_selection){features, 0, count}, columns);
        if (ctx->status) return;
        for (sp_index c = 0; c < count; c++) entries[c].column = columns[c];
    }
}

void sp_columns_fetch(sp_context *ctx, sp_column_cache *cache, const sp_index *features,
                      sp_index count, sp_column *out) {
    sp_index n_packed = cache->size;
    SP_RESERVE(ctx, cache->entries, cache->size + count);
    if (ctx->status) return;
    for (sp_index c = 0; c < count; c++) {
        sp_index j = features[c];
        if (!sp_columns_has(cache, j)) {
            cache->entries[cache->size++] = (struct sp_cached_column){.feature = j};
            cache->entry_of[j] = (int32_t)cache->size;
        }
        sp_columns_touch(cache, j);
    }
    pack_entries(ctx, cache, n_packed);
    for (sp_index c = 0; c < count && !ctx->status; c++)
        out[c] = cache->entries[cache->entry_of[features[c]] - 1].column;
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
        /* The last entry takes its place. */
        cache->size--;
        cache->entry_of[cache->entries[cache->size].feature] = (int32_t)e + 1;
        cache->entry_of[entry->feature] = 0;
        *entry = cache->entries[cache->size];
    }
    cache->clock++;
}
