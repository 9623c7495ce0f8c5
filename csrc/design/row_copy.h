/* A copy of a sparse Z by rows, at ten bytes an entry, for the kernels of simd/lanes.h. */
#pragma once

#include "design/columns.h"

/* So many rows are sorted by length together. With eight doubles each, they stay in cache. */
enum { SP_TILE_ROWS = 512, SP_MOST_COPIED_COLUMNS = UINT16_MAX };

/* This column of Z is the stored one plus a constant, so that it stays as sparse as it is in X. */
typedef struct {
    sp_index column;
    double value;
} sp_column_offset;

/* Tile t has the rows from t·SP_TILE_ROWS on. Empty rows fill the last band. */
typedef struct {
    sp_index n_tiles, n_entries, most_entries; /* in all, and in one tile */
    sp_index longest_column;
    sp_row_tile *tiles;
    uint16_t *place; /* of each row of Z within its tile */
    uint16_t *lengths, *columns;
    float *values;
    int32_t *rests;
    double *centre; /* what is taken from the stored entries */
    sp_column_offset *offsets;
    sp_index n_offsets;
} sp_row_copy;

/* Of the cache's design. It leaves the cache as it is. */
sp_row_copy sp_row_copy_new(sp_context *ctx, sp_column_cache *cache, bool may_offset);

void sp_row_copy_free(sp_context *ctx, sp_row_copy *copy);
