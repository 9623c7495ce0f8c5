/* ZᵀWZ for sparse columns, at one product for each pair of entries that share a row. */

#include "linalg/triangle.h"
#include "matrix/column.h"

enum {
    CACHED_ENTRIES = 1 << 14, /* in a block of rows */
    PARTIAL_SUM = 256         /* entries of a column whose products are summed apart, at least */
};

typedef struct {
    double value;
    sp_index column;
} entry;

/* Rows [first, last), few enough to stay in cache, with the entries of the columns read so far. */
typedef struct {
    sp_index first, last;
    entry *entries;
    sp_index *start, *end;
    sp_index *next; /* by column: its first entry that is not yet read */
    double *part;   /* a column's latest products: summing in two stages keeps errors small */
} row_block;

static sp_index row_of(sp_column z, sp_index e) { return z.rows ? z.rows[e] : e; }

static void make_room(sp_context *ctx, row_block *b, const sp_column *z, sp_index count) {
    sp_index total = 0;
    memset(b->end, 0, (size_t)(b->last - b->first) * sizeof *b->end);
    for (sp_index j = 0; j < count; j++) {
        for (sp_index e = b->next[j]; e < z[j].count && row_of(z[j], e) < b->last; e++)
            b->end[row_of(z[j], e) - b->first]++;
    }
    for (sp_index i = 0; i < b->last - b->first; i++) {
        sp_index length = b->end[i];
        b->start[i] = b->end[i] = total;
        total += length;
    }
    SP_RESERVE(ctx, b->entries, total);
}

static void add_column(sp_context *ctx, row_block *b, sp_column z, sp_index j,
                       const double *weights, double *products) {
    double *part = b->part;
    sp_index e = b->next[j];
    while (e < z.count && row_of(z, e) < b->last) {
        sp_index stop = SP_MIN(z.count, e + PARTIAL_SUM + j / 8);
        sp_index work = j;
        for (; e < stop && row_of(z, e) < b->last; e++) {
            sp_index row = row_of(z, e);
            sp_index i = row - b->first;
            double weighted = weights[row] * z.values[e];
            entry *first = b->entries + b->start[i];
            entry *last = b->entries + b->end[i];
            b->end[i]++;
            *last = (entry){z.values[e], j};
            work += 4 * (last - first) + 16;
            for (; first <= last; first++) part[first->column] += weighted * first->value;
        }
        for (sp_index i = 0; i <= j; i++) {
            products[i] += part[i];
            part[i] = 0;
        }
        if (sp_poll(ctx, (double)work)) return;
    }
    b->next[j] = e;
}

void sp_columns_square(sp_context *ctx, const sp_column *z, sp_index count, sp_index n,
                       const double *weights, double *packed) {
    sp_index n_entries = 0;
    for (sp_index j = 0; j < count; j++) n_entries += z[j].count;
    /* Each block also costs a pass over the products. */
    sp_index block_entries = SP_MAX(CACHED_ENTRIES, count * count / 8);
    sp_index depth = SP_MIN(block_entries / (n_entries / n + 1) + 1, n);
    row_block b = {.start = SP_NEW(ctx, sp_index, depth),
                   .end = SP_NEW(ctx, sp_index, depth),
                   .next = SP_NEW(ctx, sp_index, count),
                   .part = SP_NEW(ctx, double, count)};
    sp_zero(packed, sp_triangle_size(count));
    for (; b.first < n && !ctx->status; b.first = b.last) {
        b.last = SP_MIN(b.first + depth, n);
        make_room(ctx, &b, z, count);
        for (sp_index j = 0; j < count && !ctx->status; j++)
            add_column(ctx, &b, z[j], j, weights, sp_triangle_row(packed, j));
    }
    void *memory[] = {b.entries, b.start, b.end, b.next, b.part};
    for (int m = 0; m < 5; m++) sp_free(ctx, memory[m]);
}
