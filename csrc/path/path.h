/* A regularization path: for each λ in turn, minimize within bounds
 *
 *     loss(offset + b₀ + Zβ) + λρ·P(a∘β) + λ(1 − ρ)·Σⱼ bⱼβⱼ²/2.
 *
 * P is the ℓ1 norm, a sum of norms of groups, or whatever else a table of penalty.h stands for. */
#pragma once

#include "design/design.h"
#include "loss/loss.h"
#include "path/penalty.h"

typedef struct {
    sp_design design;
    sp_response response; /* unused if the design has only a Gram matrix */
    sp_penalty penalty;
    /* One starting value per output, or NULL for no intercept. For a shift-invariant loss the last
     * stays 0. A Gram matrix is centred beforehand instead. */
    const double *intercept;
    const double *null_products; /* Σ rᵢ(xᵢⱼ − centreⱼ) at the intercept-only fit, if known */
    double saturated_loss;
    double response_size; /* the size of the numbers that a residual is the difference of */
    double tol;
    bool is_inner;          /* a step of another method, which has a certificate of its own */
    uint32_t forced_routes; /* a bit for each route to take wherever it is possible */
} sp_problem;

typedef struct {
    double kkt, deviance_ratio;
    sp_index end;         /* of its coefficients */
    bool converged;       /* whether the certificate holds */
    bool rank_deficient;  /* whether it took some columns to be exactly dependent */
    bool ill_conditioned; /* whether β may be far off all the same, so that QR should check */
    bool separated;       /* whether the steps suggest that there is no optimum */
    bool independent;     /* whether the nonzero columns are known to have full rank */
} sp_point;

/* A path stops before a point with more than `nonzero` features, or as soon as it needs more than
 * `working_set` variables at once. It stops after a point that has `saturating_nonzero` features,
 * and explains `deviance_ratio` of what the unpenalized features left. If that ratio is
 * finite, it also stops before a concave penalty lets the fit diverge. */
typedef struct {
    sp_index nonzero, working_set;
    double deviance_ratio;
    sp_index saturating_nonzero;
} sp_limits;

typedef enum {
    SP_GRID_SOLVED,
    SP_TOO_MANY_NONZERO,
    SP_DEVIANCE_EXPLAINED,
    SP_SET_OUTGROWN,
    SP_SEPARATED
} sp_stop;

/* A coefficient's position is feature·n_outputs + output. */
typedef struct {
    sp_index n_points;
    sp_point *points;
    sp_index *positions;
    double *values, *intercepts;
    sp_stop stop;
    uint32_t routes; /* a bit for each route that the solver has taken */
} sp_path;

/* Fits the unpenalized part. `largest_lambda` gets the smallest λρ at which the rest is zero. */
sp_solver *sp_path_begin(sp_context *ctx, const sp_problem *problem, double *largest_lambda);

/* Continues from a known solution at `lambda` instead. Groups come whole, in member order. */
void sp_path_jump(sp_solver *solver, double lambda, const sp_index *positions, const double *values,
                  sp_index count, const double *intercepts);

sp_path sp_path_solve(sp_solver *solver, const double *lambdas, sp_index n_lambdas,
                      sp_limits limits);

/* For a design with only a Gram matrix: one point at `lambda` for each of `count` other targets.
 * Each is given by the row that it would have in that matrix. */
sp_path sp_path_solve_targets(sp_solver *solver, double lambda, const double *last_rows,
                              sp_index count);

/* What the present point leaves unexplained. */
typedef struct {
    double null_loss; /* above the saturated fit's; 0 if it is only rounding */
    double residual_rms, mean_curvature;
    double largest_gradient; /* among the penalized features */
} sp_remainder;

sp_remainder sp_path_remainder(const sp_solver *solver);

/* Right after `sp_path_begin`: the loss of the unpenalized fit, and its tr(H⁻¹) or infinity. */
double sp_path_free_fit(const sp_solver *solver, double *trace);

/* Instead, fits each support without a penalty: support l is features[starts[l]..starts[l + 1]),
 * with all outputs. The penalty's table must be a separable one. */
sp_path sp_path_refit(sp_solver *solver, const sp_index *starts, const sp_index *features,
                      sp_index n_supports);
