/* The covariance of a sparse X, at one product for each pair of entries that share a row.
 *
 * Only columns whose mean exceeds their sd are centred beforehand; they are mostly full anyway. For
 * the rest, subtracting the product of the means afterwards loses at most one bit. */
#include <string.h>

#include "design/summary.h"

typedef struct {
    double value;
    sp_index column; /* of [X Y] */
} entry;

typedef struct {
    const sp_matrix *x, *y;
    sp_summary summary;
    sp_index width;
    bool *is_centred;
    double *weights; /* the largest is 1, so that counts add up exactly; 0 for a row left out */
    int64_t *next;   /* by column: its first entry that is not yet read */
    double *products, *sums;

    /* A block of rows that stays in cache, with the entries of the columns read so far. */
    entry *entries;
    int64_t *start, *end;
    double *whole;
    double *part; /* a column's latest products, and then its sum: two stages keep errors small */
    sp_index n_pending;
} accumulator;

static void flush(accumulator *a, sp_index j) {
    for (sp_index i = 0; i <= j; i++) a->products[j * a->width + i] += a->part[i];
    a->sums[j] += a->part[j + 1];
    memset(a->part, 0, (size_t)(j + 2) * sizeof *a->part);
    a->n_pending = 0;
}

static inline void add_entry(accumulator *a, sp_index row, double weight, sp_index j,
                             double value) {
    if (weight == 0) return;
    double weighted = weight * value, *part = a->part;
    entry *last = a->entries + a->end[row]++;
    *last = (entry){value, j};
    for (const entry *e = a->entries + a->start[row]; e <= last; e++)
        part[e->column] += weighted * e->value;
    part[j + 1] += weighted;
    if (++a->n_pending > 256 + j / 8) flush(a, j);
}

static bool has_entry(const sp_matrix *x, sp_index j, int64_t e, sp_selection block) {
    return e < x->starts[j + 1] && x->entry_rows[e] < block.first + block.count;
}

static void make_room(sp_context *ctx, accumulator *a, sp_selection block) {
    sp_index n_full = 0, count = 0;
    memset(a->end, 0, (size_t)block.count * sizeof *a->end);
    for (sp_index j = 0; j < a->width; j++) {
        n_full += a->is_centred[j];
        for (int64_t e = a->next[j]; !a->is_centred[j] && has_entry(a->x, j, e, block); e++)
            a->end[a->x->entry_rows[e] - block.first]++;
    }
    for (sp_index i = 0; i < block.count; i++) {
        sp_index length = a->weights[block.first + i] > 0 ? a->end[i] + n_full : 0;
        a->start[i] = a->end[i] = count, count += length;
    }
    SP_RESERVE(ctx, a->entries, count);
}

/* Returns the number of its entries. */
static sp_index add_column(accumulator *a, sp_selection block, sp_index j) {
    const sp_matrix *x = a->x;
    const double *values = x->values, *weights = a->weights + block.first;
    int64_t first = a->next[j], e = first;
    if (j >= x->n_columns) {
        sp_matrix_gather(a->y, block, sp_range(j - x->n_columns, 1), &a->whole);
    } else {
        if (a->is_centred[j]) memset(a->whole, 0, (size_t)block.count * sizeof *a->whole);
        for (; has_entry(x, j, e, block); e++) {
            sp_index i = x->entry_rows[e] - block.first;
            if (a->is_centred[j]) {
                a->whole[i] = values[e];
            } else {
                add_entry(a, i, weights[i], j, values[e]);
            }
        }
    }
    for (sp_index i = 0; a->is_centred[j] && i < block.count; i++)
        add_entry(a, i, weights[i], j, (a->whole[i] - a->summary.shift[j]) - a->summary.mean[j]);
    if (a->n_pending) flush(a, j);
    a->next[j] = e;
    return a->is_centred[j] ? block.count : e - first;
}

/* Returns the total weight. */
static double add_rows(sp_context *ctx, accumulator *a) {
    enum { CACHED_ENTRIES = 1 << 14 };
    sp_index n = a->x->n_rows, row_length = a->x->starts[a->x->n_columns] / n + 2;
    /* Each block also costs a pass over the products. */
    sp_index depth = SP_MIN(SP_MAX(CACHED_ENTRIES, a->width * a->width / 8) / row_length + 1, n);
    a->start = SP_NEW(ctx, int64_t, depth), a->end = SP_NEW(ctx, int64_t, depth);
    a->whole = SP_NEW(ctx, double, depth);
    double total = 0, lost = 0;
    for (sp_index first = 0; first < n && !ctx->status; first += depth) {
        sp_selection block = sp_part(sp_range(0, n), first, depth);
        make_room(ctx, a, block);
        for (sp_index j = 0; j < a->width && !ctx->status; j++)
            sp_poll(ctx, (double)(j + 4 * (row_length + 4) * add_column(a, block, j)));
        for (sp_index i = first; i < first + block.count; i++) {
            double term = a->weights[i] + lost, before = total;
            total += term, lost = term - (total - before);
        }
    }
    return total;
}

void sp_sparse_covariance(sp_context *ctx, const sp_matrix *x, const sp_matrix *y,
                          sp_selection rows, const double *weights, sp_summary s,
                          double *covariance) {
    sp_index p = x->n_columns, width = p + y->n_columns;
    accumulator a = {.x = x, .y = y, .summary = s, .width = width, .products = covariance};
    a.is_centred = SP_NEW(ctx, bool, width), a.next = SP_NEW(ctx, int64_t, width);
    a.sums = SP_NEW(ctx, double, width), a.part = SP_NEW(ctx, double, width + 1);
    a.weights = SP_NEW(ctx, double, x->n_rows);
    double *variance = SP_NEW(ctx, double, width), *means = SP_NEW(ctx, double, width), largest = 0;
    if (ctx->status) return;
    sp_survey(ctx, x, rows, weights, weights, s, variance, means, NULL);
    sp_survey(ctx, y, rows, weights, weights, sp_summary_from(s, p), variance + p, means + p, NULL);
    if (ctx->status) return;
    for (sp_index j = 0; j < width; j++) {
        a.is_centred[j] = j >= p || s.shift[j] * s.shift[j] > variance[j];
        if (j < p) a.next[j] = x->starts[j];
    }
    for (sp_index c = 0; c < rows.count; c++) largest = SP_MAX(largest, weights[c]);
    for (sp_index c = 0; c < rows.count; c++)
        a.weights[sp_selected(rows, c)] = weights[c] / largest;

    double total = add_rows(ctx, &a);
    for (sp_index j = 0; j < width && !sp_poll(ctx, (double)j); j++) {
        double *row = covariance + j * width;
        means[j] = a.sums[j] / total;
        s.mean[j] = a.is_centred[j] ? s.mean[j] + means[j] : means[j] - s.shift[j];
        for (sp_index i = 0; i <= j; i++) row[i] = row[i] / total - means[i] * means[j];
        if (row[j] < 0) row[j] = 0;
    }
}
