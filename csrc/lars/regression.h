/* Least squares as the stepwise methods see it. With W the weights and Z centred, they follow the
 * correlations c = ZᵀW(y − Zβ), and compare feature j with the others by |cⱼ| / factorⱼ. */
#pragma once

#include <float.h>

#include "design/columns.h"
#include "design/rounding.h"

typedef struct {
    sp_design design;
    const double *factor; /* infinite for a feature that is left out */
    double sigma;         /* the root mean square of y */
    /* The rest is NULL for a design that has only a Gram matrix. */
    const double *y, *weights;
    const double *mean;          /* of each zⱼ, where the intercept has yet to take it out */
    const double *null_products; /* Σ wᵢyᵢ(xᵢⱼ − centreⱼ) */
} sp_regression;

/* The error that rounding leaves in a correlation, at coefficients of this ℓ1 norm. */
static inline double sp_correlation_noise(const sp_regression *data, double norm) {
    return 2 * sp_gradient_noise(data->sigma + norm);
}

static inline double sp_deviance_ratio(const sp_regression *data, double mean_square) {
    double ratio = data->sigma > 0 ? 1 - mean_square / (data->sigma * data->sigma) : 0;
    return SP_MIN(ratio, 1);
}

/* v = Σ weight[c]·z(features[c]), centred. */
void sp_regression_fit(sp_context *ctx, const sp_regression *data, sp_column_cache *cache,
                       const sp_index *features, const double *weight, sp_index count, double *v);

/* out = Wv */
void sp_regression_weigh(const sp_regression *data, const double *v, double *out);
