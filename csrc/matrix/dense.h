/* A dense X of any element type and strides, and the ways to read blocks of it as float64. */
#pragma once

#include "matrix/matrix.h"

/* A type of element, by NumPy's letter for its kind and its size in bytes. */
#define SP_ELEMENT(kind, size) (256 * (kind) + (size))
#define SP_ELEMENT_SIZE(element) ((element) % 256)

typedef struct {
    sp_matrix base;
    const void *values;
    int element;
    sp_index row_stride, column_stride; /* in elements */
} sp_dense;

sp_dense sp_dense_new(sp_index n_rows, sp_index n_columns, const void *values, int element,
                      sp_index row_stride, sp_index column_stride);

static inline const sp_dense *sp_as_dense(const sp_matrix *x) { return (const sp_dense *)x; }

/* Copies a block to row-major float64. */
void sp_dense_pack(const sp_dense *x, sp_selection rows, sp_selection columns, double *out,
                   sp_index stride);

/* How to standardize a block: each vector has one value per row or column of the block. */
typedef struct {
    const double *row_gain, *shift, *remainder, *column_gain;
} sp_block_scaling;

/* Packs row_gainᵢ·((xᵢⱼ − shiftⱼ) − remainderⱼ)·column_gainⱼ, without gaps, in X's own order.
 * True if that is by rows. */
bool sp_dense_pack_scaled(const sp_dense *x, sp_selection rows, sp_selection columns,
                          sp_block_scaling scaling, double *out);

/* Copies each of some columns to the values of a dense sp_column. */
void sp_dense_gather(const sp_dense *x, sp_selection rows, sp_selection columns,
                     const sp_column *out);

/* out += X·vector. Every entry is multiplied, even by a zero, so one that is not finite shows in
 * the result. */
void sp_dense_add_product(sp_context *ctx, const sp_dense *x, const double *vector, double *out);

/* Presents blocks as tiles: in place if X is row-major float64, and otherwise in a buffer. */
typedef struct {
    const sp_dense *matrix;
    const sp_simd *simd;
    const double **rows;
    double *buffer;
    sp_index stride;
} sp_tiler;

/* A good width for tiles of this depth. */
sp_index sp_tile_width(const sp_dense *x, sp_index depth);
sp_tiler sp_tiler_new(sp_context *ctx, const sp_dense *x, sp_index depth, sp_index width);
/* `columns` is a range. */
sp_tile sp_tiler_read(sp_tiler *tiler, sp_selection rows, sp_selection columns);
void sp_tiler_free(sp_context *ctx, sp_tiler *tiler);

/* Empties the summary. The shift is the heaviest row, which is within √n sd of the mean. */
void sp_dense_start_summary(const sp_dense *x, sp_selection rows, const double *weights,
                            sp_summary summary);

/* As in sp_matrix_ops. */
void sp_dense_covariance(sp_context *ctx, const sp_matrix *x, const sp_matrix *y, sp_selection rows,
                         const double *weights, sp_summary summary, double *covariance);
