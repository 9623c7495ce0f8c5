/* A Cholesky factor A = LLᵀ that follows A as variables come and go. Start from {0}. */
#pragma once

#include "linalg/triangle.h"

/* The most variables in one append. */
enum { SP_CHOLESKY_BLOCK = 24 };

typedef struct {
    sp_index size; /* lowering it removes the last variables */
    double *lower; /* a packed triangle */
    double *inverse_diagonal;
    double *scratch;
    sp_index stride;
} sp_cholesky;

/* Points rows[0..count) at room for new rows of A. The caller fills row r with its `size` entries
 * against the present variables, then its r + 1 against the new ones. False on failure. */
bool sp_cholesky_stage(sp_context *ctx, sp_cholesky *factor, sp_index count, double **rows);

/* Appends the staged variables in order. pivots[r] gets the share of Aᵣᵣ that earlier variables do
 * not explain. A variable whose share is below `least` is left out; one below `floor` gets that
 * much, which amounts to a tiny ridge on it. */
void sp_cholesky_append(sp_context *ctx, sp_cholesky *factor, sp_index count, double least,
                        double floor, double *pivots);

/* Removes the variables at some increasing positions; the later ones move up. */
void sp_cholesky_delete_many(sp_context *ctx, sp_cholesky *factor, const sp_index *positions,
                             sp_index count);

/* x ← L⁻¹x. Leading zeros of x cost nothing. */
void sp_cholesky_forward(sp_context *ctx, const sp_cholesky *factor, double *x);

/* x ← L⁻ᵀx. */
void sp_cholesky_backward(sp_context *ctx, const sp_cholesky *factor, double *x);

/* x ← A⁻¹x. */
static inline void sp_cholesky_solve(sp_context *ctx, const sp_cholesky *factor, double *x) {
    sp_cholesky_forward(ctx, factor, x);
    sp_cholesky_backward(ctx, factor, x);
}
