/* The product of a sparse matrix with its transpose, as a dense one. */
#ifndef SP_DESIGN_SPARSE_SQUARE_H
#define SP_DESIGN_SPARSE_SQUARE_H

#include "design/matrix.h"

/* Adds XXᵀ to a square array, each pair of rows on one side of the diagonal only. */
void sp_add_sparse_square(sp_context *ctx, const sp_matrix *x, double *half);

#endif
