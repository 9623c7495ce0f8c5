/* One coefficient of the working set, and its optimality conditions. */
#ifndef SP_DESCENT_VARIABLE_H
#define SP_DESCENT_VARIABLE_H

#include <math.h>

#include "design/columns.h"

enum { SP_INTERCEPT = -1, SP_HISTORY = 3 };

typedef struct {
    double l1, l2; /* its penalty at the present λ */
    double lower, upper;
    double slack; /* a violation that is not worth mending */
    double sign;  /* the side of zero that it keeps to while it is in the face */
    bool in_face, blocked, is_grouped;
    double l1_factor, l2_factor, spread;
    sp_index feature, output;
    sp_column column;
    double past_gradient, expected_gradient; /* at the last λ, and extrapolated to this one */
    double past[SP_HISTORY];                 /* its value at the last few λ, latest first */
    double curvature, overlap;               /* zᵀDz and zᵀD1 for coordinate descent */
    double pull[SP_HISTORY]; /* its gradient at the last n_pulls λ, for a forecast */
    int n_pulls;
} sp_variable;

/* How fast the objective falls when β moves the better way, signed by that way; 0 at an optimum.
 * Here and below, `gradient` is minus the derivative of the loss. */
static inline double sp_violation(const sp_variable *v, double beta, double gradient) {
    gradient -= v->l2 * beta;
    /* Signs are random, so no branch tests one before it is known to matter. */
    gradient -=
        copysign(beta != 0 ? v->l1 : SP_MIN(fabs(gradient), v->l1), beta != 0 ? beta : gradient);
    if (beta > v->lower && beta < v->upper) return gradient;
    return (gradient > 0 ? beta < v->upper : beta > v->lower) ? gradient : 0;
}

/* The size of that or, where a kink or a bound holds β, minus the margin by which it does. */
static inline double sp_signed_violation(const sp_variable *v, double beta, double gradient) {
    gradient -= v->l2 * beta;
    double up = beta < v->upper ? gradient - (beta >= 0 ? v->l1 : -v->l1) : -INFINITY;
    double down = beta > v->lower ? -gradient - (beta <= 0 ? v->l1 : -v->l1) : -INFINITY;
    return isfinite(beta + gradient) ? SP_MAX(up, down) : INFINITY;
}

/* The minimizer along one coordinate: `pull` soft-thresholded, times `inverse`, within bounds. */
static inline double sp_shrink(double pull, double l1, double inverse, double lower, double upper) {
    double clipped = SP_MIN(pull, l1);
    clipped = SP_MAX(clipped, -l1);
    double free = (pull - clipped) * inverse;
    free = SP_MAX(free, lower);
    return SP_MIN(free, upper);
}

/* The ends of the interval on which the objective is smooth, on the given side of zero. */
static inline double sp_low_end(const sp_variable *v, double side) {
    return side > 0 && v->l1 > 0 ? 0 : v->lower;
}

static inline double sp_high_end(const sp_variable *v, double side) {
    return side < 0 && v->l1 > 0 ? 0 : v->upper;
}

static inline bool sp_is_interior(const sp_variable *v, double beta) {
    return beta != 0 && beta > v->lower && beta < v->upper;
}

/* A quick proof that `beta` lies strictly within the smooth interval on that side of zero. */
static inline bool sp_is_well_inside(const sp_variable *v, double side, double beta) {
    return beta * side > 0 && beta > v->lower && beta < v->upper;
}

/* A guess near `beta`, kept on its smooth interval. At a kink or a bound it does not move. */
static inline double sp_confine(const sp_variable *v, double beta, double guess) {
    if (!sp_is_interior(v, beta)) return beta;
    if (v->is_grouped || sp_is_well_inside(v, beta, guess)) return guess;
    return SP_MIN(SP_MAX(guess, sp_low_end(v, beta)), sp_high_end(v, beta));
}

/* The change in its penalty, without cancellation. */
static inline double sp_penalty_change(const sp_variable *v, double from, double to) {
    return v->l1 * (fabs(to) - fabs(from)) + v->l2 * (to - from) * (to + from) / 2;
}

#endif
