/* Newton's method in the space of the rows, for supports that are not much narrower than X is tall.
 *
 * At the optimum each group points along its gradient: γ = a·c/‖c‖ for c = Zᵀr, where Z is in the
 * units of γ. So the unknowns are a linear predictor η̂, whose residual is r, and one length a ≥ 0
 * per group. The equations are η̂ = offset + Zγ, and ‖c‖ = threshold + ridge·a wherever a > 0. With
 * an ℓ1 term, c is soft-thresholded first, and Z below has only the columns where it is not zero.
 *
 * Their Jacobian has two blocks: M = I + √D·Σ (a/‖c‖)·ZZᵀ·√D for the loss's curvature D, and its
 * Schur complement WᵀW, where M = LLᵀ and W has a column L⁻¹·√D·Zc/‖c‖ for each group. A group
 * enters M with weight zero, so both change slowly along the path and one factor serves many λ.
 *
 * Matrices are in single precision. They only ever multiply changes, from a point that was
 * evaluated in float64 to one that will be. */
#pragma once

#include "penalty/group/groups.h"

/* A ray: the slots that share one length. Without a threshold it is one slot, of either sign. */
typedef struct {
    sp_index first, size, key;
    double threshold, lasso, ridge, inverse_tolerance; /* in the units of γ */
    double norm;                                       /* ‖c‖ */
    bool has_column;
} sp_ray;

/* A column of W is a rows × outputs matrix of low rank: `scale` times a sum of terms. A term is a
 * vector over the rows, followed by one over the outputs. */
typedef struct {
    sp_index key, n_terms;
    double scale;
} sp_ray_column;

typedef struct {
    sp_singles inverse;       /* the rows of L⁻¹ */
    double *root;             /* √D */
    double weight, curvature; /* Σ a/‖c‖ and Σ D, when L was made */
    double saturation;        /* the mean of 1 − 1/Lᵢᵢ² */
    sp_cholesky schur;
    sp_ray_column *columns;
    sp_singles terms;
    float *scratch;
    double *shifts; /* by column */
    double stale_work;
} sp_jacobian;

typedef struct {
    double *past[SP_HISTORY];     /* η at the last few λ, latest first */
    double *eta, *beta;           /* their plain extrapolation; β is by feature and output */
    double *eta_miss, *beta_miss; /* the last solution, less its plain extrapolation */
    double trust;                 /* the share of that miss which is expected again */
    bool is_made;                 /* at the present λ */
} sp_dual_guess;

typedef struct sp_dual {
    sp_index n_rays, *ray_of; /* by key */
    sp_index *missing;        /* scratch: rays that need a column */
    sp_ray *rays;
    sp_index n_batches, *batches; /* the first ray of each, and the end */
    double *fit, *length;         /* η̂ and then the lengths: one point */
    double *gradient, *direction; /* c and c/‖c‖, by slot */
    double *eta, *residual;       /* offset + Zγ, and r */
    sp_singles columns;           /* of the working set, one per feature */
    sp_index *features;
    sp_singles vectors[2]; /* scratch, each with one vector per output */
    sp_jacobian jacobian;

    sp_dual_guess guess;
    bool is_new_lambda;   /* no solve has yet used the guess */
    bool has_solved;      /* the last solve was by this method, and left its η̂ */
    double descent_waste; /* the work that this method would have saved */
    double lost_work;     /* in solves that it had to give up */
    double gain;          /* the error of a gradient, per unit of mismatch between η and η̂ */
    bool is_chosen, is_reversed;
    double *memory;
    float *products;
} sp_dual;

static inline sp_dual *sp_dual_of(const sp_solver *s) { return sp_grouped(s)->dual; }

/* The scale that keeps changes of η and β within single precision. */
static inline double sp_dual_unit(const sp_solver *s) { return s->sigma / s->mean_curvature; }

static inline double sp_ray_weight(const sp_dual *d, sp_index r) {
    return d->rays[r].threshold > 0 && d->length[r] > 0 ? d->length[r] / d->rays[r].norm : 0;
}

/* How far ‖c‖ is above what the ray's length calls for. */
static inline double sp_ray_residual(const sp_dual *d, sp_index r) {
    return d->rays[r].norm - d->rays[r].threshold - d->rays[r].ridge * d->length[r];
}

/* With a ridge, ‖c‖ must move this many times as far as it is off. */
static inline double sp_ray_scale(const sp_dual *d, sp_index r) {
    const sp_ray *ray = &d->rays[r];
    if (!(ray->ridge > 0 && ray->threshold > 0)) return 1;
    return 1 + ray->ridge * d->length[r] / ray->threshold;
}

static inline double sp_sum_of_squares(const double *x, sp_index count) {
    double even = 0, odd = count % 2 ? x[count - 1] * x[count - 1] : 0;
    for (sp_index i = 0; i + 1 < count; i += 2) {
        even += x[i] * x[i];
        odd += x[i + 1] * x[i + 1];
    }
    return even + odd;
}

/* dual_guess.c */
void sp_dual_extrapolate(sp_solver *s, double *beta);

/* dual_pass.c */
void sp_rays_list(sp_solver *s);
void sp_rays_anchor(sp_solver *s);
void sp_rays_pass(sp_solver *s, const double *residual, const double *guess);

/* dual_factor.c */
double sp_jacobian_cost(const sp_solver *s, double n_rays);
bool sp_jacobian_renew(sp_solver *s);
double sp_jacobian_growth(const sp_solver *s);
void sp_jacobian_forward(sp_solver *s, sp_singles x, sp_singles out);
bool sp_jacobian_update(sp_solver *s, double gain);
void sp_jacobian_drop(sp_solver *s);

/* dual_step.c */
bool sp_rays_step(sp_solver *s, double *image, double *error);
