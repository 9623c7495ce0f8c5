/* One column's lasso on a working set: that of simd/small_lasso.h, where G is a block of W. */
#pragma once

#include "simd/simd.h"

/* The vectors have room for three more entries than the largest working set. */
typedef struct {
    sp_index size;
    sp_index *members;
    const double **rows; /* the members' rows of W */
    double *coef, *target, *bound;
    double *gram, *scratch;
} sp_column_lasso;

sp_column_lasso sp_column_lasso_new(sp_context *ctx, sp_index p);

/* Improves β until its steps can be neglected. False if that takes too long. */
bool sp_column_descend(sp_context *ctx, sp_column_lasso *lasso, sp_tolerance *tolerance);

/* Solves by the path solver, starting from β. */
void sp_column_solve(sp_context *ctx, sp_column_lasso *lasso);
