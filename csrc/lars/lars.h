/* Least angle regression, the lasso and infinitesimal forward stagewise, knot by knot. */
#pragma once

#include "lars/regression.h"

typedef enum { SP_LAR, SP_LASSO, SP_STAGEWISE } sp_lars_method;

typedef struct {
    sp_lars_method method;
    bool positive;
    sp_index max_steps, max_rank;
    double lambda_min, tol;
} sp_lars_options;

typedef struct {
    double lambda, intercept, deviance_ratio, kkt;
    int32_t is_stationary; /* its conditions hold, to within the tolerance or rounding */
    int32_t converged;     /* and rounding cannot hide a better fit */
    sp_index end;          /* of its coefficients in `features` and `values` */
} sp_knot;

/* From this knot on, the feature moves (with the sign of its correlation) or rests (sign 0). */
typedef struct {
    sp_index knot, feature, sign;
} sp_lars_event;

typedef struct {
    sp_index n_knots, n_values, n_events;
    sp_knot *knots;
    sp_index *features;
    double *values;
    sp_lars_event *events;
} sp_lars_path;

sp_lars_path sp_lars(sp_context *ctx, const sp_regression *data, sp_lars_options options);
