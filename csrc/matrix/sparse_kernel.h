/* K = Σ factorⱼ·zⱼzⱼᵀ over some columns of a sparse design, as a copy of them in float32.
 *
 * A product with K reads each column once. The columns are sorted by length and interleaved in
 * slices, so that several sums advance side by side and the processor foresees where they end. */
#pragma once

#include "matrix/sparse.h"

enum { SP_SLICE = 4 }; /* columns; 8 were no faster */

typedef struct {
    sp_index depth; /* the length of its longest column; zeros pad the others */
    double factor[SP_SLICE];
    double shift[SP_SLICE]; /* z is the stored entries less this, in every row */
} sp_kernel_slice;

typedef struct {
    sp_index n_rows, n_slices;
    sp_kernel_slice *slices;
    float *values;
    uint16_t *near_rows; /* of each value, if all rows fit in this type, */
    int32_t *far_rows;   /* and otherwise */
} sp_sparse_kernel;

/* The view's matrix is an sp_sparse, and `factors` has one value for each of its columns. Adds K's
 * diagonal to `diagonal`. */
sp_sparse_kernel sp_sparse_kernel_new(sp_context *ctx, sp_view z, sp_selection columns,
                                      const double *factors, double *diagonal);

/* out = K·v, for `count` vectors that lie one after another. */
void sp_sparse_kernel_times(sp_context *ctx, const sp_sparse_kernel *kernel, const double *v,
                            sp_index count, double *out);
