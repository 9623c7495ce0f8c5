/* The user's X, read in place. This is the only code that knows its element type and strides. */
#ifndef SP_DESIGN_MATRIX_H
#define SP_DESIGN_MATRIX_H

#include "simd/simd.h"

typedef enum {
    SP_FLOAT64,
    SP_FLOAT32,
    SP_FLOAT16,
    SP_INT64,
    SP_INT32,
    SP_INT16,
    SP_INT8,
    SP_UINT64,
    SP_UINT32,
    SP_UINT16,
    SP_UINT8
} sp_element;

typedef struct {
    sp_index n_rows, n_columns;
    const void *values;
    /* Dense: strides count elements. */
    sp_element element;
    sp_index row_stride, column_stride;
    /* Sparse, unless NULL: compressed columns of float64, in increasing order of row. */
    const int64_t *starts;
    const int32_t *entry_rows;
} sp_matrix;

/* Some rows or columns: `list` without repeats, or the range from `first` if it is NULL. */
typedef struct {
    const sp_index *list;
    sp_index first, count;
} sp_selection;

static inline sp_selection sp_range(sp_index first, sp_index count) {
    return (sp_selection){NULL, first, count};
}

static inline sp_index sp_selected(sp_selection s, sp_index i) {
    return s.list ? s.list[s.first + i] : s.first + i;
}

static inline sp_selection sp_part(sp_selection s, sp_index first, sp_index most) {
    return (sp_selection){s.list, s.first + first, SP_MIN(most, s.count - first)};
}

/* Copies a block of a dense matrix to row-major float64. */
void sp_matrix_pack(const sp_matrix *x, sp_selection rows, sp_selection columns, double *out,
                    sp_index stride);

/* How to standardize a block: each vector has one value per row or column of the block. */
typedef struct {
    const double *row_gain, *shift, *remainder, *column_gain;
} sp_block_scaling;

/* Packs row_gainᵢ·((xᵢⱼ − shiftⱼ) − remainderⱼ)·column_gainⱼ, without gaps, in X's own order.
 * True if that is by rows. */
bool sp_matrix_pack_scaled(const sp_matrix *x, sp_selection rows, sp_selection columns,
                           sp_block_scaling scaling, double *out);

/* Copies each of some columns of a dense matrix to its own vector. */
void sp_matrix_gather(const sp_matrix *x, sp_selection rows, sp_selection columns,
                      double *const *out);

/* Adds X times a vector to `out`, for a dense X. Every entry is multiplied, even by a zero, so one
 * that is not finite shows in the result. */
void sp_matrix_add_product(sp_context *ctx, const sp_matrix *x, const double *vector, double *out);

/* Presents blocks of a dense matrix as tiles: in place if it is row-major float64. */
typedef struct {
    const sp_matrix *matrix;
    const sp_simd *simd;
    const double **rows;
    double *buffer;
    sp_index stride;
} sp_tiler;

enum { SP_TILE_DEPTH = 256, SP_MAX_TILE_WIDTH = 512 };

/* A good width for tiles of this depth. */
sp_index sp_tile_width(const sp_matrix *x, sp_index depth);
sp_tiler sp_tiler_new(sp_context *ctx, const sp_matrix *x, sp_index depth, sp_index width);
sp_tile sp_tiler_read(sp_tiler *tiler, sp_selection rows, sp_selection columns);
void sp_tiler_free(sp_context *ctx, sp_tiler *tiler);

/* Spreads v over all rows of x; the rows that are not selected are left alone. */
void sp_scatter(sp_selection rows, const double *v, double *all);

#endif
