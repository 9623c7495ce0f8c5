/* The state that the parts of the path solver share.
 *
 * At each λ: `screen` picks a working set; `newton` solves on it, by minimizing quadratic models
 * with `active_set` or `coordinate`; `screen` then checks every other feature. */
#ifndef SP_DESCENT_SOLVER_H
#define SP_DESCENT_SOLVER_H

#include "descent/path.h"
#include "descent/variable.h"
#include "design/scan.h"
#include "linalg/anderson.h"
#include "linalg/cholesky.h"

/* Vectors over the working set are indexed by slot, in order of admission. */
typedef struct {
    sp_index size;
    sp_variable *variables;
    double *beta, *gradient;           /* the present point, and the model's gradient there */
    double *base_beta, *base_gradient; /* the point where the loss was last evaluated */
    double *violation;                 /* signed, as the certificate last read them */
    double *step, *scratch;
    /* The slots by output: output k has places [output_start[k], output_start[k + 1]). */
    sp_index *slot_at, *output_start;
    sp_column *column_at;
    double pass_cost; /* of one product with all its columns */
    double *hessian;  /* a packed triangle, known for the first n_hessian slots */
    sp_index n_hessian, n_curvatures;
} sp_working_set;

/* The variables that are free to move, and the means to solve their linear system. */
typedef struct {
    sp_index size, *slots;
    sp_cholesky factor;
    double ridge;       /* the λ(1 − ρ) that the factor was made for */
    double stale_work;  /* spent because the factor is out of date */
    bool is_singular;   /* a pivot has been floored */
    double *kernel;     /* rows × rows, for the dual form */
    double free_factor; /* stands in for the ridge factor of an unpenalized variable there */
    bool kernel_changed;
    double *vectors;
} sp_face;

typedef struct {
    double urgency;
    sp_index position; /* feature·n_outputs + output */
    sp_index slot;
} sp_candidate;

typedef struct {
    sp_scan *scans;    /* one per output */
    double *threshold; /* by output and feature: l1_factor, or infinity in the working set */
    sp_index *flagged;
    sp_candidate *candidates;
    sp_index n_expected; /* candidates that are expected to enter at the next λ */
    double *doubt_work;  /* by output: spent on features that the sketch could not clear */
    bool is_current;     /* the scans are already those of the present point */
    double kkt;          /* of the features outside the working set */
    double least_factor; /* the least positive l1_factor */
} sp_screen;

typedef struct {
    double *residuals[SP_HISTORY]; /* at the last few λ, latest first */
    double weights[SP_HISTORY];    /* that extrapolate them to this one */
    bool is_due;
} sp_forecast;

/* Memory that one sweep's plan after another reuses. */
typedef struct {
    struct sp_visit *visits;
    sp_index *output_start;
    int32_t *rows;
    double *values, *weighted;
} sp_sweep_storage;

typedef enum { SP_BY_FACTOR, SP_BY_DUAL_FACTOR, SP_BY_DESCENT } sp_method;

struct sp_solver {
    sp_context *ctx;
    sp_problem problem;
    sp_index n_rows, n_outputs; /* no rows if there is only a Gram matrix */
    sp_loss loss;
    bool is_quadratic, has_unpenalized;
    sp_column_cache columns;
    sp_working_set set;
    sp_face face;
    sp_screen screen;
    struct sp_group_state *groups; /* NULL unless the penalty is on groups */
    sp_forecast forecast;

    double *eta, *residual, value; /* at the base point */
    double *row_scratch[2], *block;
    sp_candidate *candidates;
    sp_index *slots;
    sp_anderson outer, inner;
    sp_sweep_storage sweep_storage;

    double lambda, l1, l2; /* λ, λρ and λ(1 − ρ) */
    double past_lambda[SP_HISTORY];
    int n_past;
    bool has_expectations;         /* the variables' expected gradients are yet to be used */
    double null_value, free_value; /* the loss with intercepts alone, and with all unpenalized */
    bool has_deviance;             /* whether intercepts alone leave more than rounding */
    double sigma;                  /* the root mean square residual of the unpenalized fit */
    double mean_curvature;
    double ridge_pull;     /* the root mean square of βⱼ·√(its ridge) */
    sp_index n_free;       /* the unpenalized variables, which have the first slots */
    double free_inflation; /* their mean variance inflation factor; infinite if out of reach */
    double accuracy;       /* aimed for, relative to the certificate's scale; 0 is rounding level */

    sp_method method;
    double sweeps_per_solve, descent_excess;
    bool is_on_trial; /* descent is the method, but the factor is kept until descent has won */
    bool hessian_is_fresh;
    double stale_hessian_work;
    double damping; /* added to the explicit Hessian's diagonal, as a share of the mean curvature */
    double hessian_damping;  /* the most that any of its present rows got */
    int rounds, last_rounds; /* of the active-set method, at this λ and the one before */
    bool separated;
    bool is_refitting; /* the features outside the working set are no part of the problem */
};

/* The step to `lambda` as a multiple of the last step, for linear extrapolation. */
static inline double sp_slope_to(const sp_solver *s, double lambda) {
    double last_step = s->n_past ? s->past_lambda[0] - s->lambda : 0;
    return last_step > 0 ? SP_MIN((s->lambda - lambda) / last_step, 2) : 0;
}

/* The λρ that an extrapolated gradient is held against. Extrapolation errs in proportion to the
 * step, so the level lies below that of `lambda` by some share of the step. */
static inline double sp_watch_level(const sp_solver *s, double lambda, double share) {
    double step = s->lambda > lambda ? SP_MIN(1 - lambda / s->lambda, 0.1) : 0;
    return s->problem.penalty.l1_ratio * lambda * (1 - share * SP_MAX(step, 0.02));
}

/* The largest relative violation, and the largest of those that rounding does not explain. */
typedef struct {
    double all, beyond_rounding;
} sp_kkt;

/* Whether a proof took some columns to be exactly dependent, and whether there is a sign that β is
 * far off all the same. */
typedef enum { SP_UNDOUBTED, SP_PRESUMED, SP_DOUBTED } sp_doubt;

typedef struct {
    double relative; /* the objective's distance from its minimum, over the objective */
    sp_doubt doubt;
} sp_gap;

/* path.c */
void sp_path_record(sp_solver *s, sp_path *path);

/* working_set.c */
void sp_set_admit(sp_solver *s, const sp_index *positions, sp_index count);
void sp_set_admit_intercepts(sp_solver *s);
bool sp_set_release(sp_solver *s, const sp_index *idle, sp_index n_idle, sp_index n_kept);
void sp_set_evict(sp_solver *s, double next_lambda);
/* Outputs × rows: out += Z·coefficients, or out[slot] += zᵀv, on rows [first, first + count). */
void sp_set_combine(sp_solver *s, sp_index output, sp_index first, sp_index count,
                    const double *coefficients, double *out);
void sp_set_dots(sp_solver *s, sp_index first, sp_index count, const double *v, double *out);

/* certificate.c */
double sp_rounding_noise(const sp_solver *s);
void sp_variable_price(const sp_solver *s, sp_variable *v, double noise);
void sp_set_price(sp_solver *s);
double sp_certificate_scale(const sp_solver *s, const sp_variable *v);
sp_variable sp_variable_new(const sp_solver *s, sp_index feature, sp_index output);
double sp_worst_excess(const sp_solver *s);
double sp_rounding_floor(const sp_solver *s);
void sp_read_violations(sp_solver *s);
sp_kkt sp_measure_kkt(sp_solver *s);
void sp_kkt_add(const sp_solver *s, sp_kkt *kkt, const sp_variable *variables,
                const double *violations, sp_index count, double rounding_floor);
sp_point sp_certify(sp_solver *s, sp_kkt kkt);
void sp_sort_candidates(sp_candidate *candidates, sp_index count);

/* gap.c */
double sp_gap_tolerance(const sp_solver *s);
sp_gap sp_bound_gap(sp_solver *s, double kkt);
double sp_measure_free_inflation(sp_solver *s);

/* classes.c */
void sp_stiffen_common_shift(const sp_solver *s, sp_index slot, double *hessian_row);
void sp_record_classes(sp_solver *s, sp_path *path, sp_index *end, sp_kkt *kkt);

/* model.c */
void sp_evaluate(sp_solver *s);
double sp_residual_rms(const sp_solver *s);
void sp_model_renew(sp_solver *s);
void sp_model_measure_curvatures(sp_solver *s);
void sp_model_gradient(sp_solver *s);
void sp_model_add_curvature(sp_solver *s, double a, const double *change, double *out);
void sp_model_add_output_curvature(sp_solver *s, double a, sp_index output, const double *change,
                                   double *out);

/* hessian.c */
void sp_model_extend_hessian(sp_solver *s);
bool sp_model_can_track(const sp_solver *s, sp_index n_moves);
void sp_model_track(sp_solver *s, sp_index slot, double change);

/* face.c and dual_face.c */
void sp_face_clear(sp_solver *s);
bool sp_face_is_worn(const sp_solver *s);
void sp_face_prepare(sp_solver *s);
sp_index sp_face_add(sp_solver *s, const sp_index *slots, sp_index count, bool force);
void sp_face_drop_marked(sp_solver *s);
void sp_face_solve(sp_solver *s, double *x, double tolerance);
void sp_face_iterate(sp_solver *s, double *x, double tolerance);
double sp_dual_condition(const sp_solver *s); /* a bound on its condition number */
void sp_dual_update(sp_solver *s, const sp_index *slots, sp_index count, double direction);
bool sp_dual_reweigh(sp_solver *s, double *old_diagonal);
void sp_dual_solve(sp_solver *s, double *x, double tolerance);

static inline bool sp_has_moved(const sp_working_set *set) {
    for (sp_index i = 0; i < set->size; i++) {
        if (set->beta[i] != set->base_beta[i]) return true;
    }
    return false;
}

/* Minus the derivative of the model in a variable of the face. */
static inline double sp_face_residual(const sp_working_set *set, sp_index slot) {
    const sp_variable *v = &set->variables[slot];
    return set->gradient[slot] - v->l2 * set->beta[slot] - v->sign * v->l1;
}

/* projected_step.c: moves along `step`, which is in face order, and returns how many left.
 * If any did, and sp_model_can_track, the gradient on the face follows. */
sp_index sp_take_projected_step(sp_solver *s);

/* active_set.c: brings the face and its factor in line with a point that something else moved. */
void sp_active_set_resume(sp_solver *s);

/* Each minimizes the model until no violation exceeds its slack, or returns false. */
bool sp_active_set_minimize(sp_solver *s);
bool sp_coordinate_minimize(sp_solver *s, double budget);

/* strategy.c */
bool sp_choose_method(sp_solver *s);
void sp_minimize_model(sp_solver *s);
double sp_renewal_cost(const sp_solver *s);
bool sp_has_factor(const sp_solver *s);
bool sp_complete_factor(sp_solver *s);
bool sp_adopt_factor(sp_solver *s);

/* forecast.c */
/* Puts a vector over the rows first in `past`, in the oldest one's memory. False on failure. */
bool sp_history_push(const sp_solver *s, double *past[SP_HISTORY], const double *latest);
void sp_forecast_remember(sp_solver *s, const double weights[SP_HISTORY]);
void sp_forecast_apply(sp_solver *s);

/* newton.c */
void sp_solve_working_set(sp_solver *s, double accuracy);

/* screen.c */
void sp_screen_init(sp_solver *s);
double sp_screen_largest_lambda(sp_solver *s, const double *known_products);
double sp_screen_largest_pull(const sp_solver *s);
void sp_screen_refresh(sp_solver *s, sp_index output);
bool sp_screen_settle_doubts(sp_solver *s, sp_index output, sp_index count);
bool sp_screen_check(sp_solver *s, double next_lambda);
void sp_screen_advance(sp_solver *s, double next_lambda);

#endif
