/* The group penalty λρ·Σ ‖a∘β‖₂ in the path solver, where a is `l1_factor`.
 *
 * The driver, the Newton loop and the losses are the lasso's. A group enters and leaves the working
 * set whole, as a run of slots: feature after feature, each with all its outputs. These functions
 * stand in for those of the lasso that look at one coefficient at a time. Wide supports have a
 * solver of their own, in dual.h. */
#ifndef SP_GROUPS_GROUPS_H
#define SP_GROUPS_GROUPS_H

#include "descent/solver.h"

/* A group's slots, or an intercept's. Its penalty is threshold·‖γ‖ + ridge·‖γ‖²/2 for γ = unit∘β.
 */
typedef struct {
    sp_index first, size, id; /* size 0 is past the end */
    double threshold_factor, ridge_factor;
} sp_run;

typedef struct sp_group_state {
    sp_run *runs;
    double *unit, *inverse_unit, *inverse_slack; /* by slot, and compact for the sweeps' sake */

    /* Targets of squared error all have one Hessian, so only every `tied`-th slot has a row. */
    sp_index tied;
    double *shared_hessian;
    sp_index n_shared;

    bool by_hessian;  /* whether sweeps use the explicit Hessian, or else the rows */
    double **spectra; /* by group, then by intercept: its block's eigenvalues and eigenvectors */
    double regret;    /* work of slow sweeps that has not yet been spent on Newton steps */

    struct sp_dual *dual; /* NULL where the dual form is out of reach */

    double *inverse_factor;
    sp_index *watched;
    double *sweep_memory, *newton_memory, *block_memory, *product_memory;
    const double **pointers, **block_pointers;
    sp_column *columns;
} sp_group_state;

#define SP_FOR_RUNS(s, run) \
    for (sp_run *next_ = (s)->groups->runs, run = *next_; run.size; run = *++next_)

static inline double sp_group_threshold(const sp_solver *s, sp_run run) {
    return s->l1 * run.threshold_factor;
}

static inline double sp_group_norm(const sp_solver *s, sp_run run, const double *beta) {
    const double *unit = s->groups->unit;
    double sum = 0;
    for (sp_index i = run.first; i < run.first + run.size; i++)
        sum += (unit[i] * beta[i]) * (unit[i] * beta[i]);
    return sqrt(sum);
}

/* penalty.c. Here and below, `gradient` starts at the run's first slot. */
void sp_group_index(sp_solver *s); /* after each change of the working set */
void sp_group_read_slacks(const sp_solver *s, double least);
double sp_group_excess(const sp_solver *s, sp_run run, const double *gradient, double norm);
double sp_group_worst_excess_of(const sp_solver *s, const double *gradient); /* of all slots */
double sp_group_worst_excess(const sp_solver *s);
double sp_group_penalty_change(const sp_solver *s, const double *from, const double *to);
void sp_group_read_violations(sp_solver *s);

/* hessian.c */
double *sp_group_hessian(const sp_solver *s);
double sp_group_hessian_cost(const sp_solver *s); /* of the rows that are missing */
void sp_group_extend_hessian(sp_solver *s);
void sp_group_multiply(sp_solver *s, const double *x, double *out);
void sp_group_gradient(sp_solver *s);

/* block.c */
void sp_group_measure_blocks(sp_solver *s);
void sp_group_block_step(sp_solver *s, sp_run run, const double *gradient, double norm,
                         double *change);

/* newton.c */
void sp_group_trim_face(sp_solver *s);
double sp_group_factor_cost(const sp_solver *s); /* to bring the factor up to date */
void sp_group_factorize(sp_solver *s);           /* afresh, at the present point */
void sp_group_newton(sp_solver *s);

/* descent.c */
bool sp_group_choose_method(sp_solver *s);
double sp_group_renewal_cost(const sp_solver *s);
void sp_group_minimize(sp_solver *s);

/* dual.c */
void sp_group_remember(sp_solver *s, const double weights[SP_HISTORY]);
bool sp_group_solve_dual(sp_solver *s);

/* screen.c */
void sp_group_init(sp_solver *s);
double sp_group_largest_lambda(sp_solver *s);
bool sp_group_check(sp_solver *s, double next_lambda);
void sp_group_advance(sp_solver *s, double next_lambda);

#endif
