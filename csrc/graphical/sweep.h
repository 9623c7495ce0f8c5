/* The graphical lasso's dual: maximize log det W with |Wᵢⱼ − Sᵢⱼ| ≤ uᵢuⱼ and the diagonal of S.
 * Its best column j, given the rest, is W·β for a lasso on the Gram matrix W with the target Sⱼ. */
#ifndef SP_GRAPHICAL_SWEEP_H
#define SP_GRAPHICAL_SWEEP_H

#include "base/context.h"

/* Updates each column in turn. Returns the largest change beyond rounding, over its bound.
 * `correlation` is S, of order p. `gram` has order p + 1 and holds the positive definite W, with a
 * last row and column to spare. Row j of `coef` holds column j's β. */
double sp_graphical_sweep(sp_context *ctx, sp_index p, const double *correlation, const double *u,
                          double *gram, double *coef);

#endif
