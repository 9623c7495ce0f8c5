/* A copy of X with one byte per entry, and the size of its error: xᵢⱼ ≈ lowⱼ + stepⱼ·levelᵢⱼ.
 * It does not depend on weights or centring, so all folds share one. */
#ifndef SP_DESIGN_SKETCH_H
#define SP_DESIGN_SKETCH_H

#include "simd/simd.h"

typedef struct {
    sp_index n_rows, n_columns, n_groups, n_panels;
    uint8_t *levels;
    double *low, *step;
    double *squared_error; /* of each column, in steps */
} sp_sketch;

sp_sketch sp_sketch_new(sp_context *ctx, sp_index n_rows, sp_index n_columns);

/* Stores a tile that starts at a whole group and a whole panel, given its columns' ranges. */
void sp_sketch_fill(sp_context *ctx, sp_sketch *sketch, sp_tile tile, sp_index row, sp_index column,
                    const double *low, const double *high);

/* Rounds v to unit·ṽ with ṽ in 16 bits, sets out[j] = Σᵢ levelᵢⱼ·ṽᵢ and returns the unit. `out`
 * has room for whole panels and `rounded` for whole groups. `rounding` gets ‖v − unit·ṽ‖₁. */
double sp_sketch_multiply(sp_context *ctx, const sp_sketch *sketch, const double *v,
                          int16_t *rounded, double *rounding, double *out);

#endif
