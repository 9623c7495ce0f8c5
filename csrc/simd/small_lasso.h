/* A lasso small enough for the cache, to be solved roughly from a near β:
 * minimize ½βᵀGβ − tᵀβ + Σ boundᵢ|βᵢ|, where Gᵢᵢ = 1. */
#pragma once

#include "base/context.h"

typedef struct {
    sp_index n; /* a multiple of 4 */
    const double *gram, *target, *bound;
    double *coef;
    double *scratch; /* room for 5n */
} sp_small_lasso;

typedef struct {
    double largest; /* of the steps so far */
    double ceiling; /* a larger step counts as this */
    double noise;
} sp_tolerance;

/* Takes note of a step, and returns the size of one that can be neglected. In the graphical lasso
 * a tenth saved a fifth of the time of 0.03 on `wheat`; 0.2 took 1.7 times the sweeps on `meats`.
 */
static inline double sp_negligible_step(sp_tolerance *tolerance, double step) {
    tolerance->largest = SP_MAX(tolerance->largest, SP_MIN(step, tolerance->ceiling));
    return SP_MAX(0.1 * tolerance->largest, tolerance->noise);
}
