#include "linalg/cholesky.h"

#include <math.h>
#include <string.h>

bool sp_cholesky_stage(sp_context *ctx, sp_cholesky *factor, sp_index count, double **rows) {
    sp_index size = factor->size + count;
    factor->stride = (size / 8 | 1) * 8 + 16;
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
    const double *b = rows[1] + i, *c = rows[2] + i, *d = rows[3] + i;
    double x0 = (x[i] - known[0]) * inverse[i];
    double x1 = (x[i + 1] - known[1] - b[0] * x0) * inverse[i + 1];
    double x2 = (x[i + 2] - known[2] - c[0] * x0 - c[1] * x1) * inverse[i + 2];
    x[i + 3] = (x[i + 3] - known[3] - d[0] * x0 - d[1] * x1 - d[2] * x2) * inverse[i + 3];
    x[i] = x0, x[i + 1] = x1, x[i + 2] = x2;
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
    sp_index old = factor->size, whole = old / 4 * 4, accepted[SP_CHOLESKY_BLOCK];
    double *staged[SP_CHOLESKY_BLOCK];
    for (sp_index r = 0; r < count; r++) staged[r] = factor->scratch + r * factor->stride;

    /* Nearly all the work is here: L is read once for the whole block. */
    for (sp_index i = 0; i < whole; i += 4) {
        const double *rows[4];
        double known[4 * SP_CHOLESKY_BLOCK];
        memset(known, 0, (size_t)count * 4 * sizeof *known);
        sp_triangle_four_rows(factor->lower, i, rows);
        ctx->simd->cross(i, rows, 4, (sp_vectors)staged, count, known, 4);
        for (sp_index r = 0; r < count; r++) {
            forward_four(rows, factor->inverse_diagonal, i, known + 4 * r, staged[r]);
        }
    }
    for (sp_index r = 0; r < count; r++) {
        sp_index size = factor->size;
        double *row = staged[r], diagonal = row[old + r];
        for (sp_index s = 0; s < size - old; s++) row[old + s] = row[old + accepted[s]];
        forward_range(ctx, factor, 0, whole, row);
        pivots[r] = diagonal > 0 ? 1 - ctx->simd->dot(size, row, row) / diagonal : 0;
        if (pivots[r] < least) continue;
        row[size] = sqrt(SP_MAX(pivots[r], floor) * (diagonal > 0 ? diagonal : 1));
        memcpy(sp_triangle_row(factor->lower, size), row, (size_t)(size + 1) * sizeof *row);
        factor->inverse_diagonal[size] = 1 / row[size];
        accepted[size - old] = r;
        factor->size++;
    }
    sp_poll(ctx, (double)count * (double)sp_triangle_size(factor->size) / 3);
}

/* Deleting a row leaves each later row one entry too long. Rotations fold the deleted column into
 * the others. They chain along a row, so `count` rows go side by side to keep the pipeline full. */
static inline void rotate_rows(sp_cholesky *factor, sp_index position, sp_index i, const int count,
                               double *cosine, double *sine) {
    double *rows[4], carry[4];
    for (int r = 0; r < count; r++) {
        const double *from = sp_triangle_row(factor->lower, i + r + 1);
        rows[r] = sp_triangle_row(factor->lower, i + r);
        carry[r] = from[position];
        memcpy(rows[r], from, (size_t)position * sizeof *from);
        memcpy(rows[r] + position, from + position + 1,
               (size_t)(i + r + 1 - position) * sizeof *from);
    }
#define ROTATE(r, j)                           \
    {                                          \
        double entry = rows[r][j];             \
        rows[r][j] = c * entry + s * carry[r]; \
        carry[r] = c * carry[r] - s * entry;   \
    }
    for (sp_index j = position; j < i; j++) {
        double c = cosine[j], s = sine[j];
        for (int r = 0; r < count; r++) ROTATE(r, j)
    }
    for (int r = 0; r < count; r++) {
        sp_index j = i + r;
        double length = sqrt(rows[r][j] * rows[r][j] + carry[r] * carry[r]), inverse = 1 / length;
        double c = cosine[j] = rows[r][j] * inverse, s = sine[j] = carry[r] * inverse;
        rows[r][j] = length, factor->inverse_diagonal[j] = inverse;
        for (int below = r + 1; below < count; below++) ROTATE(below, j)
    }
#undef ROTATE
}

void sp_cholesky_delete(sp_context *ctx, sp_cholesky *factor, sp_index position) {
    double *cosine = factor->scratch, *sine = cosine + factor->size;
    sp_index size = --factor->size, i = position;
    for (; i + 4 <= size; i += 4) rotate_rows(factor, position, i, 4, cosine, sine);
    for (; i < size; i++) rotate_rows(factor, position, i, 1, cosine, sine);
    sp_poll(ctx, (double)(size - position) * (double)size);
}
