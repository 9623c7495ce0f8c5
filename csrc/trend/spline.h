/* Discrete splines of degree k on n increasing points: the vectors β for which Dβ is zero except at
 * the knots. Row j of D belongs to point j + k + 1, and a knot there starts a new piece.
 *
 * D is too ill-conditioned to factor, so everything is done in the basis of discrete B-splines,
 * which is well-conditioned. Those of degree 0 are the pieces' indicators, and each further degree
 * is the difference of the normalized running sums of two neighbours. */
#pragma once

#include "fused/events.h"

enum { SP_MAX_DEGREE = 10 };

typedef struct {
    sp_index n;
    int degree;
    double *w;
    double *y, *polynomial; /* the data, split into a residual and its least-squares polynomial */
    double y_size;          /* about the range of y, which sets the rounding level */
    /* By degree g below k: what a sum over degree g is weighted with, and each function's total. */
    double *spacing[SP_MAX_DEGREE], *total[SP_MAX_DEGREE];
    /* By degree g up to k: the g + 1 functions that are not zero at each point, and the product of
     * each function with the residual (summed k − g times) that the knots' signs ask for. */
    double *basis[SP_MAX_DEGREE + 1], *moment[SP_MAX_DEGREE + 1];

    sp_index n_knots;
    sp_index *start; /* piece s is points start[s]..start[s + 1], and knot s is at start[s + 1] */
    double *sign;

    /* Each piece's share of every sum, kept so that only the pieces near a change are read again.
     */
    double *records, *spare_records;
    sp_index n_recorded, *recorded_start;
    uint8_t *distance; /* in pieces, to the nearest one that has changed */

    double *band, *products; /* the factored Gram matrix of the basis, and its products with y */
    double *coef, *scratch, *drift;

    /* Only on the stiff route. A piece's residual weight is that of the points which the spline
     * cannot pass through, and it sets the rounding level of the dual. */
    double *residual, *residual_weight, lightest;
} sp_spline;

/* A spline without knots. It needs n > degree, and w may have zeros. If `is_stiff`, it is fitted by
 * rotations and not by Cholesky, and more than `degree` points must have weight. */
void sp_spline_new(sp_context *ctx, sp_spline *spline, sp_index n, int degree, const double *x,
                   const double *y, const double *w, bool is_stiff);

/* Prepares for the knots in `start` and `sign`. */
void sp_spline_factor(sp_context *ctx, sp_spline *spline);

/* Minimizes ½Σw(data·y − β)² + lam·Σ sign·jump over these splines, and gives each knot's jump, as 0
 * if it is within rounding of that. `data` is 1, or 0 for the slope in λ. */
void sp_spline_solve(sp_spline *spline, double data, double lam, double *jump);

typedef struct {
    double squared_error;
    double defect; /* the most by which the dual misses a knot's value, beyond rounding */
} sp_spline_check;

/* After a solve with the same `data` and `lam`: β without the polynomial, and the dual u with
 * Dᵀu = w(data·y − β), at the points that have a row. noise[s] is its rounding level on piece s. */
sp_spline_check sp_spline_dual(sp_spline *spline, double data, double lam, double *beta, double *u,
                               double *noise);

typedef struct {
    double squared_error, variation, overshoot;
} sp_trend_summary;

/* Trend filtering at λ > 0, starting from the spline's knots and leaving it with the optimal ones.
 * `state` gets the sign of each row's jump. `overshoot` is max|u|/λ − 1, or 0. */
sp_trend_summary sp_trend_solve(sp_context *ctx, sp_spline *spline, double lam, double *beta,
                                int8_t *state);

/* Solves a face of the exact path. β is 2 × n. Returns the squared error at λ = 0. */
double sp_trend_face(sp_context *ctx, sp_spline *spline, sp_face face, double *beta);
