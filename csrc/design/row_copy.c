#include "design/row_copy.h"

#include <float.h>

enum { ENTRY_COST = 8 }; /* of moving one to its row, in dense multiply-adds */

static void write_entry(sp_row_copy copy, sp_index at, sp_index column, double value) {
    union {
        double value;
        int64_t bits;
    } exact = {value}, rounded = {(float)value};
    copy.columns[at] = (uint16_t)column;
    copy.values[at] = (float)value;
    /* Columns have a mean square of 1, so an entry too small for float32 is lost in rounding. One
     * that is too large stays infinite, and spoils every product. */
    bool is_normal = fabs(value) > FLT_MIN && fabs(value) < FLT_MAX;
    copy.rests[at] = is_normal ? (int32_t)(exact.bits - rounded.bits) : 0;
}

/* Advances next[i] by a band for each entry of row i, after writing the entry there if the copy has
 * room. Returns the most entries of a column. */
static sp_index visit_entries(sp_context *ctx, sp_column_cache *cache, sp_row_copy copy,
                              sp_index *next) {
    sp_view z = sp_design_view(cache->design, &cache->workspace);
    z.centre = copy.centre;
    sp_index longest = 0;
    sp_selection all = sp_range(0, cache->design->n_features);
    for (sp_index first = 0; first < all.count; first += SP_FETCH_BATCH) {
        sp_column columns[SP_FETCH_BATCH];
        sp_selection batch = sp_part(all, first, SP_FETCH_BATCH);
        z.matrix->ops->fetch(ctx, z, batch, columns);
        for (sp_index c = 0; c < batch.count && !ctx->status; c++) {
            sp_column column = columns[c];
            for (sp_index e = 0; e < column.count; e++) {
                sp_index *own = next + (column.rows ? column.rows[e] : e);
                if (copy.values) write_entry(copy, *own, first + c, column.values[e]);
                *own += SP_BAND;
            }
            longest = SP_MAX(longest, column.count);
            sp_free(ctx, column.values);
            sp_poll(ctx, ENTRY_COST * (double)column.count);
        }
        if (ctx->status) break;
    }
    return longest;
}

enum { SHORT_ROW = 128, N_CLASSES = 2 * SHORT_ROW };

/* Longer rows share a class if they are within 6% of each other. */
static int class_of(sp_index length) {
    return length < SHORT_ROW ? (int)length
                              : SHORT_ROW + (int)(12 * log2((double)length / SHORT_ROW));
}

/* Sorts a tile's rows by counting, and turns each one's room in `next` into its first entry. */
static sp_row_tile lay_out(sp_row_copy *copy, sp_index first, sp_index count, sp_index *next) {
    sp_index places[N_CLASSES + 1] = {0}, row_at[SP_TILE_ROWS];
    for (sp_index i = first; i < first + count; i++) places[class_of(next[i] / SP_BAND) + 1]++;
    for (int c = 0; c < N_CLASSES; c++) places[c + 1] += places[c];
    for (sp_index i = first; i < first + count; i++) {
        copy->place[i] = (uint16_t)places[class_of(next[i] / SP_BAND)]++;
        row_at[copy->place[i]] = i;
    }
    uint16_t *lengths = copy->lengths + first / SP_BAND;
    sp_row_tile tile = {.lengths = lengths};
    for (sp_index top = 0; top < count; top += SP_BAND) {
        sp_index room = 0;
        for (sp_index r = 0; r < SP_MIN(SP_BAND, count - top); r++) {
            room = SP_MAX(room, next[row_at[top + r]]);
            next[row_at[top + r]] = copy->n_entries + tile.n_entries + r;
        }
        lengths[tile.n_bands++] = (uint16_t)(room / SP_BAND);
        tile.n_entries += room;
    }
    copy->n_entries += tile.n_entries;
    copy->most_entries = SP_MAX(copy->most_entries, tile.n_entries);
    return tile;
}

/* A column this close to zero loses under a digit by being stored without its centre. */
static const double LARGEST_OFFSET = 3;

static void leave_out_centres(sp_row_copy *copy, const sp_design *design, bool may_offset) {
    for (sp_index j = 0; j < design->n_features; j++) {
        double offset = -design->centre[j] * design->gain[j];
        bool is_offset = may_offset && offset != 0 && fabs(offset) <= LARGEST_OFFSET;
        copy->centre[j] = is_offset ? 0 : design->centre[j];
        if (is_offset) copy->offsets[copy->n_offsets++] = (sp_column_offset){j, offset};
    }
}

sp_row_copy sp_row_copy_new(sp_context *ctx, sp_column_cache *cache, bool may_offset) {
    sp_index n = cache->design->rows.count;
    sp_row_copy copy = {.n_tiles = (n + SP_TILE_ROWS - 1) / SP_TILE_ROWS};
    sp_index *next = SP_NEW(ctx, sp_index, n);
    copy.tiles = SP_NEW(ctx, sp_row_tile, copy.n_tiles);
    copy.place = SP_NEW(ctx, uint16_t, n);
    copy.lengths = SP_NEW(ctx, uint16_t, n / SP_BAND + 1);
    copy.centre = SP_NEW(ctx, double, cache->design->n_features);
    copy.offsets = SP_NEW(ctx, sp_column_offset, cache->design->n_features);
    if (ctx->status) return copy;
    leave_out_centres(&copy, cache->design, may_offset);
    copy.longest_column = visit_entries(ctx, cache, copy, next);
    for (sp_index t = 0, first = 0; t < copy.n_tiles; t++, first += SP_TILE_ROWS)
        copy.tiles[t] = lay_out(&copy, first, SP_MIN(SP_TILE_ROWS, n - first), next);

    copy.columns = SP_NEW(ctx, uint16_t, copy.n_entries + 1);
    copy.values = SP_NEW(ctx, float, copy.n_entries + 1);
    copy.rests = SP_NEW(ctx, int32_t, copy.n_entries + 1);
    if (ctx->status) return copy;
    for (sp_index t = 0, first = 0; t < copy.n_tiles; first += copy.tiles[t++].n_entries) {
        copy.tiles[t].n_columns = cache->design->n_features;
        copy.tiles[t].columns = copy.columns + first;
        copy.tiles[t].values = copy.values + first;
        copy.tiles[t].rests = copy.rests + first;
    }
    visit_entries(ctx, cache, copy, next);
    sp_free(ctx, next);
    return copy;
}

void sp_row_copy_free(sp_context *ctx, sp_row_copy *copy) {
    void *blocks[] = {copy->tiles,  copy->place, copy->lengths, copy->columns,
                      copy->values, copy->rests, copy->centre,  copy->offsets};
    for (int b = 0; b < 8; b++) sp_free(ctx, blocks[b]);
}
