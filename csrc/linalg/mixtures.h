/* Scores of held-out errors that are mixtures of a few terms. */
#pragma once

#include "simd/simd.h"

/* With eᵢ = sharesᵢ termsᵢ diag(scale), adds Σ wᵢeᵢ² to `second` and Σ wᵢeᵢ⁴ to `fourth`, entry by
 * entry. Both are row-major, n_points × n_targets. */
void sp_mixture_moments(sp_context *ctx, const sp_mixtures *mixtures, const double *weights,
                        const double *scale, double *second, double *fourth);
