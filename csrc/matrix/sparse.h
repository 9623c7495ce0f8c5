/* A sparse X: compressed columns of float64, each in increasing order of row. */
#pragma once

#include "matrix/matrix.h"

typedef struct {
    sp_matrix base;
    const double *values;
    const int64_t *starts; /* column j has the entries starts[j]..starts[j + 1) */
    const int32_t *rows;
} sp_sparse;

sp_sparse sp_sparse_new(sp_index n_rows, sp_index n_columns, const double *values,
                        const int64_t *starts, const int32_t *rows);

/* Adds XXᵀ to a square array, each pair of rows on one side of the diagonal only. */
void sp_sparse_add_square(sp_context *ctx, const sp_sparse *x, double *half);
