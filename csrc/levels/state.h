/* What the files of this folder share. Arrays are by slot of the table. */
#pragma once

#include "levels/levels.h"
#include "linalg/anderson.h"
#include "matrix/cross_table.h"

typedef struct {
    double l1_factor, l2_factor, sd;
    double mean;   /* of the column as the table holds it */
    double l1, l2; /* at the present λ */
    double scale;  /* what the iteration measures its violation against */
} sp_level;

/* An earlier solution, with the gradients of its margins. */
enum { LEVEL_HISTORY = 3 };
typedef struct {
    double lambda, intercept, total_gradient;
    double *beta, *gradient;
} sp_level_past;

struct sp_levels {
    sp_context *ctx;
    sp_level_problem problem;
    sp_cross_table table;
    sp_level *levels;
    double lambda;

    /* The present point, and what the last pass found there */
    double *beta, intercept;
    sp_loss loss;
    double value;
    sp_margins margins;
    double *eta, *residual; /* of a block of rows */
    bool has_equal_weights; /* Then the first block's serve for all, and stay in the cache. */
    double residual_squares;
    sp_level_past past[LEVEL_HISTORY]; /* the latest first */

    /* The quadratic model. Its own blocks come from `own`, which is `margins` or `tabulated`. */
    sp_margins tabulated;
    const sp_margins *own;
    bool has_table, table_is_current;
    double wasted_passes; /* that a newer table would have saved */
    double *slope;        /* minus the gradient, with the intercept profiled out */
    double *step, intercept_step;
    double *pull, *low, *high, *shrink, *scaled[3];
    const double **rows;
    sp_anderson anderson;
    double spare_sweeps; /* until the path solver would have been faster */
};

typedef struct {
    double kkt, largest_gradient;
    double violation; /* on the iteration's scales, which are no wider */
    bool is_proved;
} sp_level_verdict;

/* Of the present point, at the present λ. It sets each slot's scale. */
sp_level_verdict sp_levels_judge(sp_levels *s);

/* Evaluates the loss and its margins at the present point. */
void sp_levels_pass(sp_levels *s, bool wants_squares);

/* Tabulates the Hessian of the last pass. */
void sp_levels_tabulate(sp_levels *s);

/* Moves `step` and `intercept_step` to the model's minimum, to a violation of about `goal` times
 * each scale. False if that takes more sweeps. With `holds_zero`, no penalized slot moves. */
bool sp_levels_minimize(sp_levels *s, double goal, sp_index most_sweeps, bool holds_zero);

/* Keeps the present point, which is a solution. */
void sp_levels_remember(sp_levels *s);

/* Puts a forecast for the present λ in place of the latest solution, if the grid allows one. */
bool sp_levels_look_ahead(sp_levels *s);

/* Returns to that solution, and makes the step from the forecast a step from there. */
void sp_levels_look_back(sp_levels *s);

/* The change in a slot's penalty, which keeps its digits however small the step. */
static inline double sp_level_penalty_change(const sp_level *v, double beta, double step) {
    if (step == 0) return 0;
    double end = beta + step;
    double growth = beta * end > 0 ? (beta > 0 ? step : -step) : fabs(end) - fabs(beta);
    return v->l1 * growth + v->l2 * step * (beta + step / 2);
}
