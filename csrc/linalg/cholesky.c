/* Solves with a packed Cholesky factor, appends blocks of rows, and deletes rows by rotations. */
#include "linalg/cholesky.h"

bool sp_cholesky_stage(sp_context *ctx, sp_cholesky *factor, sp_index count, double **rows) {
    sp_index size = factor->size + count;
    factor->stride = (size / 8 | 1) * 8 + 16; /* an odd number of cache lines */
    SP_RESERVE(ctx, factor->lower, sp_triangle_size(size));
    SP_RESERVE(ctx, factor->inverse_diagonal, size);
    SP_RESERVE(ctx, factor->scratch, SP_CHOLESKY_BLOCK * factor->stride);
    if (ctx->status) return false;
    for (sp_index r = 0; r < count; r++) rows[r] = factor->scratch + r * factor->stride;
    return true;
}

/* Finishes x[i..i + 4) of L⁻¹x, given those rows' products with x[0..i). */
static void forward_four(sp_vectors rows, const double *inverse, sp_index i, const double *known,
                         double *x) {
    const double *b = rows[1] + i;
    const double *c = rows[2] + i;
    const double *d = rows[3] + i;
    double x0 = (x[i] - known[0]) * inverse[i];
    double x1 = (x[i + 1] - known[1] - b[0] * x0) * inverse[i + 1];
    double x2 = (x[i + 2] - known[2] - c[0] * x0 - c[1] * x1) * inverse[i + 2];
    x[i + 3] = (x[i + 3] - known[3] - d[0] * x0 - d[1] * x1 - d[2] * x2) * inverse[i + 3];
    x[i] = x0;
    x[i + 1] = x1;
    x[i + 2] = x2;
}

/* Finishes x[from..size) of L⁻¹x, where x is zero before `first`. */
static void forward_range(sp_context *ctx, const sp_cholesky *factor, sp_index first, sp_index from,
                          double *x) {
    sp_index i = from;
    for (; i + 4 <= factor->size; i += 4) {
        const double *rows[4];
        double known[4];
        sp_triangle_four_rows(factor->lower, i, rows);
        const double *tails[4] = {rows[0] + first, rows[1] + first, rows[2] + first,
                                  rows[3] + first};
        ctx->simd->dots(i - first, tails, 4, x + first, known);
        forward_four(rows, factor->inverse_diagonal, i, known, x);
    }
    for (; i < factor->size; i++) {
        double known =
            ctx->simd->dot(i - first, sp_triangle_row(factor->lower, i) + first, x + first);
        x[i] = (x[i] - known) * factor->inverse_diagonal[i];
    }
}

void sp_cholesky_forward(sp_context *ctx, const sp_cholesky *factor, double *x) {
    sp_index first = 0;
    while (first < factor->size && x[first] == 0) first++;
    forward_range(ctx, factor, first, first, x);
    sp_poll(ctx, (double)sp_triangle_size(factor->size - first));
}

void sp_cholesky_backward(sp_context *ctx, const sp_cholesky *factor, double *x) {
    for (sp_index end = factor->size; end > 0;) {
        int count = end >= 4 ? 4 : 1;
        sp_index i = end - count;
        const double *rows[4];
        double negated[4];
        for (int r = count - 1; r >= 0; r--) {
            rows[r] = sp_triangle_row(factor->lower, i + r);
            double rest = x[i + r];
            for (int below = count - 1; below > r; below--)
                rest += rows[below][i + r] * negated[below];
            x[i + r] = rest * factor->inverse_diagonal[i + r];
            negated[r] = -x[i + r];
        }
        ctx->simd->combine(i, rows, count, negated, x);
        end = i;
    }
    sp_poll(ctx, (double)sp_triangle_size(factor->size));
}

void sp_cholesky_append(sp_context *ctx, sp_cholesky *factor, sp_index count, double least,
                        double floor, double *pivots) {
    sp_index old = factor->size;
    sp_index whole = old / 4 * 4;
    sp_index accepted[SP_CHOLESKY_BLOCK];
    double *staged[SP_CHOLESKY_BLOCK];
    for (sp_index r = 0; r < count; r++) staged[r] = factor->scratch + r * factor->stride;

    /* Nearly all the work is here: L is read once for the whole block. */
    for (sp_index i = 0; i < whole; i += 4) {
        const double *rows[4];
        double known[4 * SP_CHOLESKY_BLOCK];
        sp_zero(known, count * 4);
        sp_triangle_four_rows(factor->lower, i, rows);
        ctx->simd->cross(i, rows, 4, (sp_vectors)staged, count, known, 4);
        for (sp_index r = 0; r < count; r++) {
            forward_four(rows, factor->inverse_diagonal, i, known + 4 * r, staged[r]);
        }
    }
    for (sp_index r = 0; r < count; r++) {
        sp_index size = factor->size;
        double *row = staged[r];
        double diagonal = row[old + r];
        for (sp_index s = 0; s < size - old; s++) row[old + s] = row[old + accepted[s]];
        forward_range(ctx, factor, 0, whole, row);
        pivots[r] = diagonal > 0 ? 1 - ctx->simd->dot(size, row, row) / diagonal : 0;
        if (pivots[r] < least) continue;
        row[size] = sqrt(SP_MAX(pivots[r], floor) * (diagonal > 0 ? diagonal : 1));
        sp_assign(sp_triangle_row(factor->lower, size), row, size + 1);
        factor->inverse_diagonal[size] = 1 / row[size];
        accepted[size - old] = r;
        factor->size++;
    }
    sp_poll(ctx, (double)count * (double)sp_triangle_size(factor->size) / 3);
}

/* Without its deleted rows, L is a triangle plus the deleted columns, which Givens rotations fold
 * into the triangle. They chain along each row, so a panel of rows is transposed and rotated side
 * by side.
 */
enum { PANEL = SP_ROTATED_ROWS, MOST_DELETIONS = (SP_CHOLESKY_BLOCK - PANEL) / 2 };

/* Moves part of the old row `from`, from column `done` on, to one lane of the panel, and all its
 * deleted entries to that lane of `carry`. */
static void unpack_row(const double *row, const sp_index *positions, sp_index count, sp_index from,
                       sp_index done, double *lane, double *carry) {
    for (sp_index q = 0; q < count && positions[q] < from; q++) {
        sp_index end = SP_MIN(q + 1 < count ? positions[q + 1] : from + 1, from + 1);
        carry[q * PANEL] = row[positions[q]];
        for (sp_index j = SP_MAX(positions[q] + 1, done); j < end; j++)
            lane[(j - q - 1) * PANEL] = row[j];
    }
}

/* The same for the columns before `done` of a whole panel of rows. */
static void unpack_rows(sp_context *ctx, sp_vectors rows, const sp_index *positions, sp_index count,
                        sp_index done, double *panel) {
    for (sp_index q = 0; q < count && positions[q] < done; q++) {
        sp_index start = positions[q] + 1;
        sp_index end = q + 1 < count ? SP_MIN(positions[q + 1], done) : done;
        ctx->simd->interleave(rows, start, end - start, panel + (start - q - 1) * PANEL, PANEL);
    }
}

/* Rotates a deleted column, which lay before the new column `start`, into the panel of rows from i.
 * `givens` has the cosines and sines that the earlier rows set, and gains those of these rows. */
static void fold_column(sp_context *ctx, sp_cholesky *factor, sp_index start, sp_index i,
                        sp_index depth, double *givens, double *column) {
    double *panel = factor->scratch;
    if (start < i) ctx->simd->rotate(i - start, givens + 2 * start, panel + start * PANEL, column);
    for (sp_index j = SP_MAX(start, i); j < i + depth; j++) {
        double diagonal = panel[j * PANEL + j - i];
        double extra = column[j - i];
        double inverse = 1 / sqrt(diagonal * diagonal + extra * extra);
        givens[2 * j] = diagonal * inverse;
        givens[2 * j + 1] = extra * inverse;
        ctx->simd->rotate(1, givens + 2 * j, panel + j * PANEL, column);
        factor->inverse_diagonal[j] = inverse;
    }
}

static void delete_some(sp_context *ctx, sp_cholesky *factor, const sp_index *positions,
                        sp_index count) {
    factor->size -= count;
    sp_index size = factor->size;
    sp_index first = positions[0];
    sp_index skipped = 0; /* deleted rows above the present one */
    double *panel = factor->scratch;
    for (sp_index i = first; i < size; i += PANEL) {
        sp_index depth = SP_MIN(PANEL, size - i);
        sp_index square = depth < PANEL ? first : i;
        double carry[MOST_DELETIONS * PANEL] = {0};
        sp_zero(panel + square * PANEL, (i + depth - square) * PANEL);
        const double *old_rows[PANEL];
        double *new_rows[PANEL];
        sp_index done = 0;
        for (sp_index r = 0; r < depth; r++) {
            while (skipped < count && positions[skipped] <= i + r + skipped) skipped++;
            if (r == 0 && depth == PANEL) done = i + skipped;
            old_rows[r] = sp_triangle_row(factor->lower, i + r + skipped);
            new_rows[r] = sp_triangle_row(factor->lower, i + r);
            unpack_row(old_rows[r], positions, count, i + r + skipped, done, panel + r, carry + r);
        }
        unpack_rows(ctx, old_rows, positions, count, done, panel);
        for (sp_index r = 0; r < depth; r++) sp_assign(new_rows[r], old_rows[r], first);
        for (sp_index q = 0; q < skipped; q++) {
            double *givens = panel + (PANEL + 2 * q) * factor->stride;
            fold_column(ctx, factor, positions[q] - q, i, depth, givens, carry + q * PANEL);
        }
        if (depth == PANEL)
            ctx->simd->deinterleave(panel + first * PANEL, new_rows, first, i - first);
        for (sp_index r = 0; r < depth; r++) {
            for (sp_index j = square; j <= i + r; j++) new_rows[r][j] = panel[j * PANEL + r];
        }
    }
    sp_poll(ctx, (double)(size - first) * (double)size * (1 + (double)count / 4));
}

void sp_cholesky_delete_many(sp_context *ctx, sp_cholesky *factor, const sp_index *positions,
                             sp_index count) {
    for (sp_index end = count; end > 0; end -= MOST_DELETIONS) {
        if (ctx->status) {
            factor->size -= end; /* Its entries no longer matter, but its size bounds writes. */
            return;
        }
        sp_index start = SP_MAX(end - MOST_DELETIONS, 0);
        delete_some(ctx, factor, positions + start, end - start);
    }
}
