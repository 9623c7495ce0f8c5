/* A copy of X with one byte per entry, and the size of its error: xᵢⱼ ≈ lowⱼ + stepⱼ·levelᵢⱼ.
 * It does not depend on weights or centring, so all folds share one. A large X that has one byte
 * per entry already is its own sketch: its levels are exact fractions, and are not stored. */
#ifndef SP_DESIGN_SKETCH_H
#define SP_DESIGN_SKETCH_H

#include "design/matrix.h"

typedef struct {
    sp_index n_rows, n_columns, n_groups, n_panels;
    uint8_t *levels; /* NULL if `source` is read instead */
    sp_matrix source;
    double *low, *step;
    double *squared_error; /* of each column, in steps */
} sp_sketch;

bool sp_is_own_sketch(const sp_matrix *x);
sp_sketch sp_sketch_new(sp_context *ctx, const sp_matrix *x);

/* Stores a tile that starts at a whole group and a whole panel, given its columns' ranges. */
void sp_sketch_fill(sp_context *ctx, sp_sketch *sketch, sp_tile tile, sp_index row, sp_index column,
                    const double *low, const double *high);

/* Rounds v to unit·ṽ with ṽ in 16 bits, sets out[j] = Σᵢ levelᵢⱼ·ṽᵢ and returns the unit. `out`
 * has room for whole panels and `rounded` for whole groups. `rounding` gets ‖v − unit·ṽ‖₁. */
double sp_sketch_multiply(sp_context *ctx, const sp_sketch *sketch, const double *v,
                          int16_t *rounded, double *rounding, double *out);

#endif
