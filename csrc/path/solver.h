/* The state that the driver shares with a penalty, and what the driver offers it.
 *
 * At each λ, screen.c picks a working set. newton.c solves on it, by having the penalty minimize
 * quadratic models of the loss. screen.c then checks every other feature. */
#pragma once

#include "design/scan.h"
#include "linalg/anderson.h"
#include "linalg/cholesky.h"
#include "path/costs.h"
#include "path/path.h"
#include "path/variable.h"

/* Vectors over the working set are indexed by slot, in order of admission. */
typedef struct {
    sp_index size;
    sp_variable *variables;
    double *beta, *gradient;           /* the present point, and the model's gradient there */
    double *base_beta, *base_gradient; /* the point where the loss was last evaluated */
    double *violation;                 /* as sp_signed_violation gives them */
    double *step, *scratch;
    /* The slots by output: output k has places [output_start[k], output_start[k + 1]). */
    sp_index *slot_at, *output_start;
    sp_column *column_at;
    double pass_cost; /* of one product with all its columns */
    /* So many slots in a row share a column of Z and a row of the Hessian. A penalty that admits a
     * feature with all its outputs may raise this from 1 to n_outputs, if the loss is quadratic. */
    sp_index tied;
    double *hessian;       /* a packed triangle, */
    sp_index n_hessian;    /* of which so many rows are known */
    sp_index n_curvatures; /* the slots whose diagonal block of it a minimizer has measured */
} sp_working_set;

/* The variables in which the objective is smooth, and a Cholesky factor of its Hessian in them. A
 * minimizer keeps it, and the certificate reads it. */
typedef struct {
    sp_index size, *slots;
    sp_cholesky factor;
    double stale_work; /* spent because the factor is out of date */
    bool is_singular;  /* a pivot has been floored */
} sp_face;

typedef struct {
    double key;        /* to sort by */
    sp_index id, slot; /* ties go by `id` */
} sp_candidate;

typedef struct {
    sp_scan *scans;    /* one per output */
    double *threshold; /* by output and feature: l1_factor, or infinity in the working set */
    sp_index *flagged; /* scratch, as long as that */
    sp_candidate *candidates;
    sp_index n_candidates;
    bool has_violators;   /* then they alone are the candidates; or else those expected to enter */
    double *recheck_work; /* by output: spent on features that the sketch could not clear */
    bool is_current;      /* the scans are already those of the present point */
    double kkt;           /* of the features outside the working set */
    double least_factor;  /* the least positive l1_factor */
} sp_screen;

/* The last few solutions, latest first. */
typedef struct {
    int count;
    double lambda[SP_HISTORY];
    double weights[SP_HISTORY]; /* that extrapolate them to the present λ */
    double *residuals[SP_HISTORY];
    bool is_forecast_due;
} sp_history;

/* How the penalty minimizes a model: by the face's factor, by some other one, or by sweeps. */
typedef enum { SP_BY_FACTOR, SP_BY_DUAL_FACTOR, SP_BY_DESCENT } sp_method;

/* Bits in a mask of routes, in the order of `Penalty.choices` in Python. A penalty's own follow. */
enum {
    SP_START_EXTRAPOLATED,
    SP_START_FORECAST,
    SP_HESSIAN_BY_COLUMNS,
    SP_HESSIAN_BY_PAIRS,
    SP_RECHECK_COLUMNS,
    SP_RECHECK_ALL,
    SP_GAP_BY_KKT,
    SP_GAP_BY_PENALTY,
    SP_GAP_BY_CURVATURE,
    SP_LAMBDAS_SINGLY,
    SP_LAMBDAS_IN_LANES,
    SP_LANES_BY_ROWS,
    SP_LANES_BY_COLUMNS,
    SP_FIRST_PENALTY_ROUTE
};

struct sp_solver {
    sp_context *ctx;
    sp_problem problem;
    const sp_penalty_ops *ops;
    void *state;                /* the penalty's */
    sp_index n_rows, n_outputs; /* no rows if there is only a Gram matrix */
    sp_loss loss;
    bool is_quadratic, is_shift_invariant, is_sparse, has_unpenalized;
    sp_column_cache columns;
    sp_working_set set;
    sp_face face;
    sp_screen screen;
    sp_history past;

    double *eta, *residual, value; /* at the base point */
    double *row_scratch[2];        /* scratch by output and row, */
    sp_index *slots;               /* by slot, */
    double *block;                 /* and of any size */

    double lambda, l1, l2;         /* λ, λρ and λ(1 − ρ) */
    const double *ahead;           /* the grid from this λ on, */
    sp_index n_ahead;              /* of length 0 at a hidden λ */
    double first_lambda;           /* the least at which every penalized coefficient is zero */
    double null_value, free_value; /* the loss with intercepts alone, and with all unpenalized */
    bool has_deviance;             /* whether intercepts alone leave more than rounding */
    double sigma;                  /* the root mean square residual of the unpenalized fit */
    double mean_curvature;
    double ridge_scale;    /* the root mean square of βⱼ·√(its ridge) */
    sp_index n_free;       /* the unpenalized variables, which have the first slots */
    double free_inflation; /* their mean variance inflation factor; infinite if out of reach */
    double accuracy;       /* aimed for, relative to the certificate's scale; 0 is rounding level */
    bool separated;
    double work_per_lambda, work_so_far; /* a running mean, and the count when it was taken */
    double failed_budget;                /* the products within which the lanes last failed, or 0 */
    bool keeps_set;    /* the penalty holds solutions at the next λ by slot, so none may leave */
    bool is_refitting; /* the features outside the working set are no part of the problem */

    /* Under constraints Aβ = b: Aᵀν by output and feature at the last screen, or else NULL; and the
     * size of its terms on the support. */
    double *reactions, reaction_size;

    /* The Newton loop. */
    sp_method method;
    double sweeps_per_solve; /* on average, while the method was descent */
    int rounds;              /* that the minimizer has taken at this λ, if it counts them */
    sp_anderson anderson;
    bool keeps_weights; /* the next model has a concave penalty's tangent, and so is convex */
    bool hessian_is_fresh;
    double stale_hessian_work;
    double damping; /* added to the explicit Hessian's diagonal, as a share of the mean curvature */
    double hessian_damping; /* the most that any of its present rows got */
    uint32_t routes;
};

static inline bool sp_is_forced(const sp_solver *s, int route) {
    return s->problem.forced_routes >> route & 1;
}

static inline void sp_record_route(sp_solver *s, int route) { s->routes |= 1u << route; }

/* Whether to take `route` rather than `other`: as forced, or else if it is cheaper. Records it. */
static inline bool sp_takes_route(sp_solver *s, int route, int other, bool is_cheaper) {
    bool takes = sp_is_forced(s, route) || (is_cheaper && !sp_is_forced(s, other));
    sp_record_route(s, takes ? route : other);
    return takes;
}

/* A separable penalty that keeps its weights is a weighted ℓ1 norm. */
static inline bool sp_is_l1_norm(const sp_solver *s) {
    return s->ops->is_separable && !s->ops->reweight;
}

/* Of the block that starts at this slot. The test spares a loop a chain of dependent loads. */
static inline sp_index sp_block_size(const sp_solver *s, sp_index first) {
    if (s->ops->is_separable) return 1;
    return s->set.variables[first].block_size;
}

/* Of η, or of the residual. */
static inline sp_index sp_eta_size(const sp_solver *s) { return s->n_rows * s->n_outputs; }

/* The entries of weighted columns that may be held at once. They outgrow X if it is sparse, or if
 * there is one for each class. */
static inline sp_index sp_block_room(const sp_solver *s) {
    if (!s->is_sparse && s->n_outputs == 1) return MOST_BLOCK_ELEMENTS;
    double share = BLOCK_SHARE * sp_design_costs(&s->problem.design).pass;
    return (sp_index)sp_clip(share, LEAST_BLOCK_ELEMENTS, MOST_BLOCK_ELEMENTS);
}

static inline double *sp_residual_of(const sp_solver *s, sp_index output) {
    return s->residual + output * s->n_rows;
}

/* The size of the gradient of a feature at zero, or minus that if a bound keeps it there. */
static inline double sp_feasible_gradient(const sp_solver *s, sp_index feature, double gradient) {
    const sp_penalty *penalty = &s->problem.penalty;
    if (!penalty->lower) return fabs(gradient);
    const double *bound = gradient > 0 ? penalty->upper : penalty->lower;
    return bound[feature] == 0 ? -fabs(gradient) : fabs(gradient);
}

/* path.c and ladder.c */
void sp_set_lambda(sp_solver *s, double lambda);
void sp_move_to(sp_solver *s, double lambda, const sp_index *positions, const double *values,
                sp_index count, const double *intercepts);
bool sp_explains_enough(const sp_solver *s, double value, sp_limits limits);
void sp_path_extend(sp_solver *s, sp_path *path, sp_index n_lambdas, sp_limits limits);
void sp_descend_ladder(sp_solver *s, const double *lambdas, sp_index n_lambdas, sp_limits limits,
                       sp_path *path);

/* lanes.c */
bool sp_prefers_lanes(sp_solver *s, const double *lambdas, sp_index count, sp_limits limits);
void sp_follow_in_lanes(sp_solver *s, const double *lambdas, sp_index n_lambdas, sp_limits limits,
                        sp_path *path);

/* working_set.c */
sp_variable sp_variable_new(const sp_solver *s, sp_index feature, sp_index output);
void sp_set_admit(sp_solver *s, const sp_index *positions, sp_index count);
void sp_set_admit_intercepts(sp_solver *s);
void sp_set_evict(sp_solver *s, double slope, double level);
bool sp_set_has_moved(const sp_working_set *set); /* from the base point */
/* out += Z·coefficients for one output, and out[slot] += zᵀv, on rows [first, first + count). */
void sp_set_combine(sp_solver *s, sp_index output, sp_index first, sp_index count,
                    const double *coefficients, double *out);
void sp_set_dots(sp_solver *s, sp_index first, sp_index count, const double *v, double *out);
void sp_face_clear(sp_solver *s);
void sp_face_join(sp_solver *s, sp_index slot);
sp_index sp_face_compact(sp_solver *s);
void sp_face_drop_marked(sp_solver *s);

/* model.c and hessian.c */
void sp_evaluate(sp_solver *s);
double sp_residual_rms(const sp_solver *s);
void sp_model_renew(sp_solver *s);
void sp_model_gradient(sp_solver *s);
void sp_model_residual(sp_solver *s, double *out);
void sp_model_add_curvature(sp_solver *s, double a, sp_index output, const double *change,
                            double *out);
void sp_hessian_extend(sp_solver *s);
void sp_hessian_multiply(sp_solver *s, const double *x, double *out);
void sp_hessian_gradient(sp_solver *s);

/* screen.c */
void sp_screen_init(sp_solver *s);
void sp_screen_exact(sp_solver *s, sp_index output, const double *known_products);
bool sp_screen_recheck(sp_solver *s, sp_index output, sp_index count);
double sp_screen_largest_gradient(const sp_solver *s);
void sp_sort_candidates(sp_candidate *candidates, sp_index count);
void sp_screen_nominate(sp_solver *s, sp_index id, double key, bool violates);
bool sp_screen_check(sp_solver *s, double next_lambda);
void sp_screen_advance(sp_solver *s, double next_lambda);

/* forecast.c */
double sp_slope_to(const sp_solver *s, double lambda);
void sp_history_push(const sp_solver *s, double *past[SP_HISTORY], const double *latest);
void sp_history_release(sp_solver *s);
void sp_predict(sp_solver *s, double lambda);
void sp_forecast_apply(sp_solver *s);

/* newton.c */
void sp_solve_working_set(sp_solver *s, double accuracy);

/* certificate.c */
double sp_rounding_noise(const sp_solver *s);
double sp_rounding_floor(const sp_solver *s);
double sp_certificate_scale(const sp_solver *s, const sp_variable *v);
void sp_update_variable(const sp_solver *s, sp_variable *v, double noise);
void sp_update_variables(sp_solver *s);
void sp_path_record(sp_solver *s, sp_path *path);

/* gap.c */
typedef struct {
    double relative;                      /* (objective − minimum)/objective is at most this */
    bool rank_deficient, ill_conditioned; /* as in sp_point */
} sp_gap;

double sp_scrambled(sp_index position);
double sp_gap_tolerance(const sp_solver *s);
sp_gap sp_bound_gap(sp_solver *s, double kkt);
double sp_measure_free_inflation(sp_solver *s);
