/* What rounding leaves in a gradient Zᵀr, for columns of mean square 1. */
#pragma once

#include <float.h>

/* Its likely error, where r is the difference of numbers of this size. */
static inline double sp_gradient_noise(double size) { return 4 * DBL_EPSILON * size; }

/* The largest violation that a certificate may put down to rounding. */
static inline double sp_gradient_floor(double size) { return 16 * sp_gradient_noise(size); }
