/* Anderson acceleration of a fixed-point iteration x ← f(x). Start from {0}. */
#pragma once

#include "simd/simd.h"

enum { SP_ANDERSON_MEMORY = 10 };

typedef struct {
    sp_index size, count; /* the length of x, and how many steps were recorded */
    sp_index n_carried;   /* the first entries of x, which follow along but have no say in w */
    double *images, *steps;
    double products[SP_ANDERSON_MEMORY][SP_ANDERSON_MEMORY];
} sp_anderson;

/* Forgets all steps, and makes room for vectors of this size. */
void sp_anderson_reset(sp_context *ctx, sp_anderson *anderson, sp_index size);

void sp_anderson_record(sp_context *ctx, sp_anderson *anderson, const double *x,
                        const double *image);

/* The affine combination of the recent images whose steps f(x) − x cancel best. False, with `out`
 * untouched, if there are fewer than two. */
bool sp_anderson_extrapolate(sp_context *ctx, const sp_anderson *anderson, double *out);

/* The weights of that combination, from `count` and `products` alone. */
bool sp_anderson_weights(const sp_anderson *anderson, double *weights);
