/* The penalty λρ·Σ ((1 − t)·‖a∘β‖₂ + t·‖a∘β‖₁), where each norm is over a group's features and all
 * outputs. The parameters are each feature's t, which is its group's. Without them t is 0. The sum
 * is at least ‖a∘β‖₂, as gap.c and the eviction of idle groups assume.
 *
 * bⱼ/aⱼ² is the same throughout a group, and there are no bounds. An unpenalized feature is a group
 * of its own, and one that is left out is in none. A group enters and leaves the working set whole,
 * as a block of slots: feature after feature, each with all its outputs. */
#pragma once

#include "path/solver.h"
#include "penalty/group/costs.h"

/* In the order of `Grouped.choices` in Python. */
enum {
    GROUP_BLOCK_DESCENT = SP_FIRST_PENALTY_ROUTE,
    GROUP_NEWTON,
    GROUP_DUAL_NEWTON,
    GROUP_BATCHED_DESCENT,
    GROUP_SWEEP_ROWS,
    GROUP_SWEEP_HESSIAN
};

/* A group's slots, or an intercept's. Its penalty is threshold·‖γ‖ + lasso·‖γ‖₁ + ridge·‖γ‖²/2, for
 * γ = unit∘β. */
typedef struct {
    sp_index first, size, id; /* size 0 is past the end */
    double threshold_factor, lasso_factor, ridge_factor;
} sp_group;

typedef struct {
    sp_cholesky factor;
    sp_index *slots; /* of its rows */
} sp_output_factor;

typedef struct {
    sp_group *groups;                                /* of the working set */
    double *unit, *inverse_unit, *inverse_tolerance; /* by slot, and compact for the sweeps' sake */
    double *inverse_factor;                          /* by feature */
    double most_inverse_tolerance;
    sp_index *watched;

    bool by_hessian; /* whether sweeps use the explicit Hessian, or else the rows */
    /* By group, then by intercept: its block's eigenvalues and eigenvectors or, for coordinate
     * descent, its diagonal and any block that is formed. */
    double **spectra;
    double *bound; /* row weights that bound the loss's Hessian, for sweeps on the rows */
    double credit; /* work of slow sweeps that has not yet been spent on Newton steps */
    sp_anderson anderson;
    struct sp_dual *dual;      /* NULL where the dual form is out of reach */
    struct sp_batch *batch;    /* NULL until λ are solved in batches */
    sp_output_factor *outputs; /* NULL until they are needed */
    sp_index n_slots;          /* that the working set had at its last change */

    double *sweep_memory, *newton_memory, *block_memory;
    const double **pointers, **block_pointers;
    sp_column *columns;
} sp_group_state;

static inline sp_group_state *sp_grouped(const sp_solver *s) { return s->state; }

#define SP_FOR_GROUPS(s, group) \
    for (sp_group *next_ = sp_grouped(s)->groups, group = *next_; group.size; group = *++next_)

static inline double sp_group_threshold(const sp_solver *s, sp_group group) {
    return s->l1 * group.threshold_factor;
}

static inline double sp_group_lasso(const sp_solver *s, sp_group group) {
    return s->l1 * group.lasso_factor;
}

/* The t of a penalized group. */
static inline double sp_group_l1_share(const sp_solver *s, sp_index id) {
    const sp_penalty *penalty = &s->problem.penalty;
    if (!penalty->parameters) return 0;
    return penalty->parameters[penalty->groups.members[penalty->groups.starts[id]]];
}

static inline double sp_soft_threshold(double x, double level) {
    return x - sp_clip(x, -level, level);
}

/* How many of the group's slots share a row of its block of the Hessian. */
static inline sp_index sp_group_width(const sp_solver *s, sp_group group) {
    return sp_grouped(s)->by_hessian ? s->set.tied : SP_MIN(s->n_outputs, group.size);
}

static inline bool sp_group_is_small(const sp_solver *s, sp_index order) {
    return order <= (s->is_sparse ? LARGEST_SPARSE_SPECTRUM : LARGEST_SPECTRUM);
}

/* Whether a block of this order is formed. If not, its products come from the group's columns. */
static inline bool sp_group_is_formed(const sp_solver *s, sp_index order) {
    return sp_grouped(s)->by_hessian || sp_group_is_small(s, order);
}

/* ‖γ‖ at the present point. */
static inline double sp_group_norm(const sp_solver *s, sp_group group) {
    const double *unit = sp_grouped(s)->unit, *beta = s->set.beta;
    double sum = 0;
    for (sp_index i = group.first; i < group.first + group.size; i++)
        sum += (unit[i] * beta[i]) * (unit[i] * beta[i]);
    return sqrt(sum);
}

/* penalty.c. Here and below, `gradient` starts at the group's first slot, and `norm` is its ‖γ‖. */
void sp_group_read_tolerances(const sp_solver *s, double least);
double sp_group_violation(const sp_solver *s, sp_group group, const double *gradient, double norm);
bool sp_group_is_stuck(sp_solver *s, double violation, double last);

/* screen.c */
double sp_group_largest_lambda(sp_solver *s);
sp_index sp_group_list_outside(sp_solver *s);
void sp_group_nominate(sp_solver *s, double slope, double level);
void sp_group_admit(sp_solver *s, sp_index count, sp_index support);
void sp_group_admit_above(sp_solver *s, double level);

/* descent.c, block.c and coordinate.c */
bool sp_group_choose_method(sp_solver *s);
double sp_group_renewal_cost(const sp_solver *s);
void sp_group_minimize(sp_solver *s);
void sp_group_measure_blocks(sp_solver *s);
void sp_group_block_step(sp_solver *s, sp_group group, const double *gradient, double norm,
                         double *change);
void sp_group_coordinate_step(sp_solver *s, sp_group group, const double *gradient, double norm,
                              double *change);
double sp_group_length(sp_index order, const double *values, const double *squares, double ridge,
                       double threshold, double length);

/* newton.c */
void sp_group_trim_face(sp_solver *s);
double sp_group_newton_cost(const sp_solver *s);
bool sp_group_factorize(sp_solver *s, bool insists);
void sp_group_newton(sp_solver *s);

/* outputs.c */
void sp_outputs_clear(sp_solver *s);
void sp_outputs_update(sp_solver *s, const double *moves, const double *diagonal);
double sp_outputs_order(const sp_solver *s);

/* dual.c and dual_guess.c */
void sp_group_remember(sp_solver *s);
double sp_group_dual_cost(const sp_solver *s);
bool sp_group_solve_dual(sp_solver *s);

/* batch.c */
void sp_batch_advance(sp_solver *s);
bool sp_batch_estimate(sp_solver *s, sp_index n_outside);
bool sp_batch_is_running(const sp_solver *s);
bool sp_group_solve_batch(sp_solver *s);
