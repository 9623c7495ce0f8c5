/* A cache of the packed columns of a design, because gathering one from X is slow. */
#pragma once

#include "design/design.h"

typedef struct {
    const sp_design *design;
    struct sp_cached_column *entries;
    sp_index size, clock;
    int32_t *entry_of; /* by feature: its entry plus one, or 0 */
    void *workspace;   /* as in sp_view */
} sp_column_cache;

sp_column_cache sp_column_cache_new(sp_context *ctx, const sp_design *design);

/* The columns of some features, packed if need be. They stay valid until a trim removes them. */
void sp_columns_fetch(sp_context *ctx, sp_column_cache *cache, const sp_index *features,
                      sp_index count, sp_column *out);

/* Marks a cached column as used. */
void sp_columns_touch(sp_column_cache *cache, sp_index feature);

/* Frees the columns that were neither fetched nor touched since the last few trims. */
void sp_columns_trim(sp_context *ctx, sp_column_cache *cache);

bool sp_columns_has(const sp_column_cache *cache, sp_index feature);
