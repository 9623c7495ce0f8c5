/* Cyclic coordinate descent on the model, with Anderson extrapolation. It always makes progress and
 * needs no matrix, so it serves supports too large to factor, and takes over if a factor fails. */
#include <float.h>

#include "penalty/l1/l1.h"

/* Returns whether any variable was beyond its tolerance. A Hessian that is not diagonal is bounded
 * by its diagonal within one output, and the residual r is put right between outputs. */
static bool sweep(sp_solver *s, double *r) {
    sp_index n = s->n_rows;
    bool unsettled = false;
    for (sp_index k = 0; k < s->n_outputs; k++) {
        if (!s->loss.add_product) {
            unsettled |= sp_sweep_run(s, k, r + k * n);
            continue;
        }
        double *rows = s->row_scratch[0];
        const double *before = r + k * n, *d = s->loss.diagonal + k * n;
        sp_assign(rows, before, n);
        unsettled |= sp_sweep_run(s, k, rows);
        /* The change in η is read from that of the residual, which saves a pass. */
        for (sp_index i = 0; i < n; i++) rows[i] = (before[i] - rows[i]) / (d[i] + DBL_MIN);
        sp_model_add_curvature(s, -1, k, rows, r);
    }
    return unsettled;
}

/* Moves to the extrapolated point if the model is lower there. */
static void extrapolate(sp_solver *s, double *r, double *guess) {
    sp_working_set *set = &s->set;
    if (!sp_anderson_extrapolate(s->ctx, &sp_l1(s)->anderson, guess)) return;
    sp_index length = sp_eta_size(s);
    double *eta_change = s->row_scratch[0], *r_change = s->row_scratch[1];
    for (sp_index i = 0; i < set->size; i++)
        guess[i] = sp_confine(&set->variables[i], set->beta[i], guess[i]);
    sp_subtract(set->step, guess, set->beta, set->size);
    sp_zero(r_change, length);
    for (sp_index k = 0; k < s->n_outputs; k++) {
        sp_sweep_multiply(s, k, set->step, eta_change + k * s->n_rows);
        sp_model_add_curvature(s, 1, k, eta_change + k * s->n_rows, r_change);
    }
    double change = s->ctx->simd->dot(length, eta_change, r_change) / 2 -
                    s->ctx->simd->dot(length, eta_change, r);
    sp_poll(s->ctx, sp_l1(s)->sweep.cost / 2);
    if (!(change + s->ops->change(s, set->beta, guess) < 0)) return;
    sp_assign(set->beta, guess, set->size);
    sp_subtract(r, r, r_change, length);
}

static bool descend_on_rows(sp_solver *s, double work_limit) {
    sp_working_set *set = &s->set;
    sp_l1_state *state = sp_l1(s);
    sp_sweep_plan(s);
    sp_anderson_reset(s->ctx, &state->anderson, set->size);
    SP_RESERVE(s->ctx, s->block, sp_eta_size(s) + set->size);
    if (s->ctx->status) return false;
    double *r = s->block, *before = r + sp_eta_size(s);
    sp_model_residual(s, r);
    for (int count = 1; count <= MOST_SWEEPS && s->ctx->work < work_limit; count++) {
        sp_assign(before, set->beta, set->size);
        bool unsettled = sweep(s, r);
        if (sp_poll(s->ctx, state->sweep.cost)) return false;
        if (!unsettled) return true;
        sp_anderson_record(s->ctx, &state->anderson, before, set->beta);
        if (count % SWEEPS_PER_EXTRAPOLATION == 0) extrapolate(s, r, before);
    }
    return false;
}

static bool descend_on_hessian(sp_solver *s, double work_limit) {
    sp_working_set *set = &s->set;
    for (int count = 0; count < MOST_SWEEPS && s->ctx->work < work_limit; count++) {
        sp_model_gradient(s);
        if (s->ops->worst_violation(s) <= 1) return true;
        for (sp_index i = 0; i < set->size; i++) {
            const sp_variable *v = &set->variables[i];
            double beta = set->beta[i], curvature = sp_symmetric_entry(set->hessian, i, i);
            double z = set->gradient[i] + curvature * beta;
            set->beta[i] = sp_shrink(z, v->l1, 1 / (curvature + v->l2), v->lower, v->upper);
            for (sp_index j = i + 1; j < set->size && set->beta[i] != beta; j++)
                set->gradient[j] -= (set->beta[i] - beta) * sp_symmetric_entry(set->hessian, j, i);
            if (sp_poll(s->ctx, 4.0 * (double)set->size)) return false;
        }
    }
    sp_model_gradient(s);
    return false;
}

bool sp_coordinate_minimize(sp_solver *s, double budget) {
    double work_limit = s->ctx->work + budget;
    return s->n_rows ? descend_on_rows(s, work_limit) : descend_on_hessian(s, work_limit);
}
