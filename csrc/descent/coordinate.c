/* Cyclic coordinate descent on the model, with Anderson extrapolation. It always makes progress and
 * needs no matrix, so it serves supports too large to factor, and takes over if a factor fails. */
#include <float.h>
#include <string.h>

#include "descent/sweep.h"

enum { SWEEPS_PER_EXTRAPOLATION = 4, MOST_SWEEPS = 20000 };

/* A Hessian that is not diagonal is bounded by its diagonal within one output, and the residual is
 * put right between outputs. The change in η is read from that of the residual, which saves a pass. */
static bool sweep_coupled(sp_solver *s, const sp_sweep *sweep, double *r) {
    size_t row_bytes = (size_t)s->n_rows * sizeof *r;
    bool unsettled = false;
    for (sp_index k = 0; k < s->n_outputs; k++) {
        double *rows = memcpy(s->row_scratch[0], r + k * s->n_rows, row_bytes);
        unsettled |= sp_sweep_run(s, sweep, k, rows);
        const double *before = r + k * s->n_rows, *d = s->loss.diagonal + k * s->n_rows;
        for (sp_index i = 0; i < s->n_rows; i++) rows[i] = (before[i] - rows[i]) / (d[i] + DBL_MIN);
        sp_model_add_output_curvature(s, -1, k, rows, r);
    }
    return unsettled;
}

/* Moves to the extrapolated point if the model is lower there. */
static void extrapolate(sp_solver *s, const sp_sweep *sweep, double *r, double *guess) {
    sp_working_set *set = &s->set;
    if (!sp_anderson_extrapolate(s->ctx, &s->inner, guess)) return;
    sp_index length = s->n_rows * s->n_outputs;
    double change = 0, *r_change = memset(s->row_scratch[1], 0, (size_t)length * sizeof *r);
    for (sp_index i = 0; i < set->size; i++) {
        guess[i] = sp_confine(&set->variables[i], set->beta[i], guess[i]);
        set->step[i] = guess[i] - set->beta[i];
        change += sp_penalty_change(&set->variables[i], set->beta[i], guess[i]);
    }
    for (sp_index k = 0; k < s->n_outputs; k++) {
        double *eta_change = s->row_scratch[0] + k * s->n_rows;
        sp_sweep_multiply(s, sweep, k, set->step, eta_change);
        sp_model_add_output_curvature(s, 1, k, eta_change, r_change);
    }
    change += s->ctx->simd->dot(length, s->row_scratch[0], r_change) / 2 -
              s->ctx->simd->dot(length, s->row_scratch[0], r);
    sp_poll(s->ctx, sweep->cost / 2);
    if (!(change < 0)) return;
    memcpy(set->beta, guess, (size_t)set->size * sizeof *guess);
    for (sp_index i = 0; i < length; i++) r[i] -= r_change[i];
}

static bool descend_on_rows(sp_solver *s, double work_limit) {

    sp_working_set *set = &s->set;
    sp_index length = s->n_rows * s->n_outputs;
    sp_sweep plan = sp_sweep_plan(s);
    sp_anderson_reset(s->ctx, &s->inner, set->size);
    SP_RESERVE(s->ctx, s->block, length + set->size);
    if (s->ctx->status) return false;
    double *r = memcpy(s->block, s->residual, (size_t)length * sizeof *r), *before = r + length;
    for (sp_index i = 0; i < set->size; i++) set->step[i] = set->beta[i] - set->base_beta[i];
    sp_model_add_curvature(s, -1, set->step, r);

    for (int sweep = 1; sweep <= MOST_SWEEPS && s->ctx->work < work_limit; sweep++) {
        memcpy(before, set->beta, (size_t)set->size * sizeof *before);
        bool unsettled =
            s->loss.add_product ? sweep_coupled(s, &plan, r) : sp_sweep_run(s, &plan, 0, r);
        if (sp_poll(s->ctx, plan.cost)) return false;
        if (!unsettled) return true;
        sp_anderson_record(s->ctx, &s->inner, before, set->beta);
        if (sweep % SWEEPS_PER_EXTRAPOLATION == 0) extrapolate(s, &plan, r, before);
    }
    return false;
}

static bool descend_on_hessian(sp_solver *s, double work_limit) {
    sp_working_set *set = &s->set;
    for (int sweep = 0; sweep < MOST_SWEEPS && s->ctx->work < work_limit; sweep++) {
        sp_model_gradient(s);
        if (sp_worst_excess(s) <= 1) return true;
        for (sp_index i = 0; i < set->size; i++) {
            double beta = set->beta[i], curvature = sp_symmetric_entry(set->hessian, i, i);
            const sp_variable *v = &set->variables[i];
            set->beta[i] = sp_shrink(set->gradient[i] + curvature * beta, v->l1,
                                     1 / (curvature + v->l2), v->lower, v->upper);
            for (sp_index j = i + 1; j < set->size && set->beta[i] != beta; j++) {
                set->gradient[j] -= (set->beta[i] - beta) * sp_symmetric_entry(set->hessian, j, i);
            }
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
