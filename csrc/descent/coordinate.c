/* Cyclic coordinate descent on the model, with Anderson extrapolation. It always makes progress and
 * needs no matrix, so it serves supports too large to factor, and takes over if a factor fails. */
#include <string.h>

#include "descent/solver.h"

enum { SWEEPS_PER_EXTRAPOLATION = 3, MOST_SWEEPS = 20000 };

/* The minimizer along one coordinate. */
static double best_value(const sp_variable *v, double beta, double gradient, double curvature) {
    double pull = gradient + curvature * beta, excess = fabs(pull) - v->l1;
    if (!(curvature + v->l2 > 0)) return beta;
    double free = excess > 0 ? copysign(excess, pull) / (curvature + v->l2) : 0;
    return SP_MIN(SP_MAX(free, v->lower), v->upper);
}

/* One sweep over an output's variables; r is its model residual. Each step also moves the intercept
 * to its best value, which centres the column at the price of one scalar. Returns whether any
 * variable was further from optimal than its slack. */
static bool sweep_output(sp_solver *s, sp_index output, double *r) {
    sp_working_set *set = &s->set;
    const double *d = s->loss.diagonal + output * s->n_rows;
    sp_index place = set->output_start[output], end = set->output_start[output + 1];
    const sp_variable *first = place < end ? &set->variables[set->slot_at[place]] : NULL;
    bool centred = first && first->feature == SP_INTERCEPT && first->curvature > 0,
         unsettled = false;
    double shift = 0, inverse_total = centred ? 1 / first->curvature : 0;
    if (centred) {
        double gradient = sp_column_dot(s->ctx, first->column, r);
        unsettled = fabs(gradient) > first->slack;
        shift = gradient * inverse_total, place++;
    }
    for (; place < end; place++) {
        sp_index slot = set->slot_at[place];
        const sp_variable *v = &set->variables[slot];
        if (v->blocked) continue;
        double beta = set->beta[slot],
               gradient = sp_column_dot(s->ctx, v->column, r) - shift * v->overlap;
        double violation = fabs(sp_violation(v, beta, gradient)), mean = v->overlap * inverse_total;
        unsettled |= violation > v->slack;
        if (violation == 0 || (beta == 0 && violation <= v->slack)) continue;
        double curvature = SP_MAX(v->curvature - mean * v->overlap, 1e-12 * v->curvature);
        double change = (set->beta[slot] = best_value(v, beta, gradient, curvature)) - beta;
        sp_column_add_weighted(s->ctx, v->column, -change, d, r);
        shift -= change * mean;
    }
    if (centred) {
        set->beta[first - set->variables] += shift;
        sp_column_add_weighted(s->ctx, first->column, -shift, d, r);
    }
    return unsettled;
}

/* A Hessian that is not diagonal is bounded by its diagonal within one output, and the residual is
 * put right between outputs. `before` is β at the start of the sweep. */
static bool sweep_coupled(sp_solver *s, const double *before, double *r) {
    sp_working_set *set = &s->set;
    size_t row_bytes = (size_t)s->n_rows * sizeof *r;
    bool unsettled = false;
    for (sp_index k = 0; k < s->n_outputs; k++) {
        double *rows = memcpy(s->row_scratch[0], r + k * s->n_rows, row_bytes);
        unsettled |= sweep_output(s, k, rows);
        for (sp_index place = set->output_start[k]; place < set->output_start[k + 1]; place++) {
            sp_index slot = set->slot_at[place];
            set->step[slot] = set->beta[slot] - before[slot];
        }
        sp_set_combine(s, k, 0, s->n_rows, set->step, memset(rows, 0, row_bytes));
        sp_model_add_output_curvature(s, -1, k, rows, r);
    }
    return unsettled;
}

/* Moves to the extrapolated point if the model is lower there. */
static void extrapolate(sp_solver *s, double *r, double *guess) {
    sp_working_set *set = &s->set;
    if (!sp_anderson_extrapolate(s->ctx, &s->inner, guess)) return;
    sp_index length = s->n_rows * s->n_outputs;
    double change = 0, *r_change = memset(s->row_scratch[1], 0, (size_t)length * sizeof *r);
    for (sp_index i = 0; i < set->size; i++) {
        guess[i] = sp_confine(&set->variables[i], set->beta[i], guess[i]);
        set->step[i] = guess[i] - set->beta[i];
        change += sp_penalty_change(&set->variables[i], set->beta[i], guess[i]);
    }
    sp_model_add_curvature(s, 1, set->step, r_change);
    const double *eta_change = s->row_scratch[0];
    change += s->ctx->simd->dot(length, eta_change, r_change) / 2 -
              s->ctx->simd->dot(length, eta_change, r);
    if (!(change < 0)) return;
    memcpy(set->beta, guess, (size_t)set->size * sizeof *guess);
    for (sp_index i = 0; i < length; i++) r[i] -= r_change[i];
}

static bool descend_on_rows(sp_solver *s, double work_limit) {
    const double NEAR_THRESHOLD = 0.9;
    sp_working_set *set = &s->set;
    sp_index length = s->n_rows * s->n_outputs;
    sp_model_measure_curvatures(s);
    sp_anderson_reset(s->ctx, &s->inner, set->size);
    SP_RESERVE(s->ctx, s->block, length + set->size);
    if (s->ctx->status) return false;
    double *r = memcpy(s->block, s->residual, (size_t)length * sizeof *r), *before = r + length;
    for (sp_index i = 0; i < set->size; i++) {
        sp_variable *v = &set->variables[i];
        /* The caller's next check of the real gradient wakes these if need be. */
        v->blocked = set->beta[i] == 0 && fabs(set->gradient[i]) < NEAR_THRESHOLD * v->l1;
        set->step[i] = set->beta[i] - set->base_beta[i];
    }
    sp_model_add_curvature(s, -1, set->step, r);

    for (int sweep = 1; sweep <= MOST_SWEEPS && s->ctx->work < work_limit; sweep++) {
        memcpy(before, set->beta, (size_t)set->size * sizeof *before);
        bool unsettled = s->loss.add_product ? sweep_coupled(s, before, r) : sweep_output(s, 0, r);
        if (sp_poll(s->ctx, 2 * set->pass_cost)) return false;
        if (!unsettled) return true;
        sp_anderson_record(s->ctx, &s->inner, before, set->beta);
        if (sweep % SWEEPS_PER_EXTRAPOLATION == 0) extrapolate(s, r, before);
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
            set->beta[i] = best_value(&set->variables[i], beta, set->gradient[i], curvature);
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
