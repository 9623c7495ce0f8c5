/* K = Σ factorⱼ·zⱼzⱼᵀ over some columns of a sparse design, as a copy of them in float32.
 *
 * A product with K reads each column once. It is fastest if columns of one length are neighbours,
 * because the processor then foresees where each ends. */
#pragma once

#include "matrix/sparse.h"

typedef struct {
    sp_index count;
    double factor;
    double shift; /* z is the stored entries less this, in every row */
} sp_kernel_column;

typedef struct {
    float value;
    int32_t row;
} sp_kernel_entry;

typedef struct {
    sp_index n_rows, n_columns;
    sp_kernel_column *columns;
    sp_kernel_entry *entries; /* column after column */
} sp_sparse_kernel;

/* The view's matrix is an sp_sparse, and `factors` has one value for each of its columns. Adds K's
 * diagonal to `diagonal`. */
sp_sparse_kernel sp_sparse_kernel_new(sp_context *ctx, sp_view z, sp_selection columns,
                                      const double *factors, double *diagonal);

/* out = K·v, for `count` vectors that lie one after another. */
void sp_sparse_kernel_times(sp_context *ctx, const sp_sparse_kernel *kernel, const double *v,
                            sp_index count, double *out);
