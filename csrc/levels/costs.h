/* The thresholds of this folder. */
#pragma once

#define LEVEL_AIM 0.9    /* of `tol` */
#define HIDDEN_RATIO 0.1 /* a wider gap in λ is bridged by hidden points, of one step each */
#define LEAST_BRIDGED_RATIO 0.01 /* with less of an ℓ1 term, the support says little */
#define LONGEST_STEP 3.0         /* in η, for one standard deviation of a number or for one level */

/* The model is solved to this share of the violation, which is about what staleness leaves. */
#define MODEL_SHARE 1e-3
#define FAR_MODEL_SHARE 1e-2 /* at a hidden point */
#define LEAST_GAIN 20        /* a step that gains less has wasted a pass */
#define THIRD_STEP_WASTE 0.2 /* in passes */

/* Sweeps may take the time of so many passes, at first and for each λ. Past that, on nested factors
 * with few rows to a level, the path solver was the faster. */
#define FIRST_PATIENCE 10
#define PATIENCE 5

/* A forecast wants a fine grid, and an even one: on that its weights add up to 7 at most. */
#define WIDEST_FORECAST 0.5
#define MOST_FORECAST_WEIGHT 10

/* A constant is the null fit if its slope moves the first λ by far less than the margin below. A
 * first slope that is nearer to rounding is left to the path solver. */
#define NULL_SLOPE 1e-10
#define NULL_SIGNAL 1e-6

#define FIRST_LAMBDA_MARGIN 1e-9 /* so near the first λ, only rounding would let a feature in */
#define SHIFT_NOISE 1e-15        /* of the terms of a factor's equation for the intercept */
#define LOSS_NOISE 1e-13         /* of the loss */

enum {
    MOST_SHIFT_TRIALS = 100,
    MOST_STALE_SWEEPS = 30, /* Own blocks that are newer than the table can make it indefinite. */
    MOST_SWEEPS = 300,
    MOST_POOR_STEPS = 4, /* at one λ, that ran out of sweeps or gained nothing */
    MOST_STEPS = 30,     /* at one λ */
    MOST_HALVINGS = 10,
};
