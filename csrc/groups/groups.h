/* The group penalty λρ·Σ ‖a∘β‖₂ in the path solver, where a is `l1_factor`.
 *
 * The driver, the Newton loop and the losses are the lasso's. A group enters and leaves the working
 * set whole, as a run of slots: feature after feature, each with all its outputs. These functions
 * stand in for those of the lasso that look at one coefficient at a time. */
#ifndef SP_GROUPS_GROUPS_H
#define SP_GROUPS_GROUPS_H

#include "descent/solver.h"

typedef struct sp_group_state {
    /* Targets of squared error all have one Hessian, so only every `tied`-th slot has a row. */
    sp_index tied;
    double *shared_hessian;
    sp_index n_shared;

    bool by_hessian;  /* whether sweeps use the explicit Hessian, or else the rows */
    double **spectra; /* by group, then by intercept: its block's eigenvalues and eigenvectors */
    double regret;    /* work of slow sweeps that has not yet been spent on Newton steps */

    double *inverse_factor;
    sp_index *watched;
    double *sweep_memory, *newton_memory, *block_memory, *product_memory;
    const double **pointers;
    sp_column *columns;
} sp_group_state;

typedef struct {
    sp_index first, size, id; /* size 0 is past the end */
} sp_run;

/* The run of slots that starts at `first`. */
static inline sp_run sp_run_at(const sp_solver *s, sp_index first) {
    const sp_groups *groups = &s->problem.penalty.groups;
    if (first >= s->set.size) return (sp_run){first, 0, 0};
    sp_index feature = s->set.variables[first].feature;
    if (feature == SP_INTERCEPT) return (sp_run){first, s->groups->tied, groups->count + first};
    sp_index id = groups->of_feature[feature];
    return (sp_run){first, (groups->starts[id + 1] - groups->starts[id]) * s->n_outputs, id};
}

#define SP_FOR_RUNS(s, run) \
    for (sp_run run = sp_run_at(s, 0); run.size; run = sp_run_at(s, run.first + run.size))

/* A run's penalty is a multiple of the length of its coefficients times these. */
static inline double sp_group_unit(const sp_variable *v) {
    return v->l1_factor > 0 ? v->l1_factor : 1;
}

static inline double sp_group_threshold(const sp_solver *s, sp_run run) {
    return s->set.variables[run.first].l1_factor > 0 ? s->l1 : 0;
}

/* penalty.c. Here and below, `gradient` starts at the run's first slot. */
double sp_group_norm(const sp_solver *s, sp_run run, const double *beta);
double sp_group_excess(const sp_solver *s, sp_run run, const double *gradient, double noise);
double sp_group_worst_excess(const sp_solver *s);
double sp_group_penalty_change(const sp_solver *s, const double *from, const double *to);
void sp_group_certify(const sp_solver *s, double noise, sp_point *point);

/* hessian.c */
double *sp_group_hessian(const sp_solver *s);
double sp_group_hessian_cost(const sp_solver *s); /* of the rows that are missing */
void sp_group_extend_hessian(sp_solver *s);
void sp_group_multiply(sp_solver *s, const double *x, double *out);
void sp_group_gradient(sp_solver *s);

/* block.c */
void sp_group_measure_blocks(sp_solver *s);
void sp_group_block_step(sp_solver *s, sp_run run, const double *gradient, double *change);

/* newton.c */
void sp_group_trim_face(sp_solver *s);
double sp_group_factor_cost(const sp_solver *s); /* to bring the factor up to date */
void sp_group_newton(sp_solver *s);

/* descent.c */
bool sp_group_choose_method(sp_solver *s);
double sp_group_renewal_cost(const sp_solver *s);
void sp_group_minimize(sp_solver *s);

/* screen.c */
void sp_group_init(sp_solver *s);
double sp_group_largest_lambda(sp_solver *s);
bool sp_group_check(sp_solver *s, double next_lambda);
void sp_group_advance(sp_solver *s, double next_lambda);

#endif
