/* The elastic net of a smooth loss with one output and an intercept, on a matrix of codes.
 *
 * It is a proximal Newton method. One pass over the codes gives the loss, its gradient and each
 * factor's own block of the Hessian. The blocks between factors are tabulated only now and then.
 * All is in the units of X: η = intercept + Σ βⱼxⱼ, with numeric columns less the design's centre.
 */
#pragma once

#include "design/design.h"
#include "loss/loss.h"
#include "matrix/cross_table.h"

typedef struct {
    sp_design design;
    sp_response response;
    const double *mean, *sd; /* by feature */
    /* The penalty is λρ·Σ l1_factor·|β| + λ(1 − ρ)·Σ l2_factor·β²/2. An infinite l1_factor leaves
     * a feature out. */
    const double *l1_factor, *l2_factor;
    double l1_ratio, tol, saturated_loss, response_size;
    /* Of the unpenalized fit: the first λρ, the residual's rms, and tr(H⁻¹) on the design's scale.
     * NaN leaves them to `sp_levels_take_as_null`. */
    double largest_lambda, sigma, free_trace;
    bool is_patient; /* it goes on even where its sweeps cost more than the path solver would */
} sp_level_problem;

typedef struct {
    double intercept; /* for X as it is */
    double loss, kkt;
    double mean_curvature, largest_gradient; /* as in sp_remainder */
} sp_level_point;

typedef struct sp_levels sp_levels;

/* Starts from the solution at `lambda`, or from the best constant. */
sp_levels *sp_levels_begin(sp_context *ctx, const sp_level_problem *problem, double lambda,
                           double intercept, const double *coef);

/* Right after `sp_levels_begin`, where every feature is penalized: takes the start for the
 * unpenalized fit. False unless it is the best constant, and leaves more than rounding. */
bool sp_levels_take_as_null(sp_levels *s, sp_level_point *point, sp_level_problem *completed);

/* Goes on to a smaller λ, and writes its solution. False if that is not proved at a fair cost. */
bool sp_levels_solve(sp_levels *s, double lambda, sp_level_point *point, double *coef);

/* Under the weights of the last table. They show which columns are independent. */
sp_table_moments sp_levels_moments(sp_levels *s);

/* The root mean square residual at the last solution. It costs a pass. */
double sp_levels_residual_rms(sp_levels *s);
