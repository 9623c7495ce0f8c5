/* Forward stagewise regression with steps of a fixed size. */
#pragma once

#include "lars/regression.h"

/* The feature's coefficient moved by `sign` steps, to `level` steps. */
typedef struct {
    int32_t feature, level;
    double deviance_ratio;
    int64_t sign;
} sp_step;

typedef struct {
    sp_index n_steps;
    sp_step *steps;
    bool has_settled; /* the next step would not lower the squared error */
    double drift;     /* the largest error in the final correlations */
} sp_steps;

/* `max_steps` < 2³¹. */
sp_steps sp_stagewise(sp_context *ctx, const sp_regression *data, double size, sp_index max_steps);
