/* A model of the loss at the next λ, without a pass over the rows.
 *
 * The gradient is a smooth function of β even where the path has a kink. So extrapolating the last
 * solutions and their gradients with the same weights gives a point and, very nearly, the gradient
 * there. The minimum of the model about that point has most of the coming kinks right. */
#include <string.h>

#include "descent/solver.h"

bool sp_history_push(const sp_solver *s, double *past[SP_HISTORY], const double *latest) {
    sp_index length = s->n_rows * s->n_outputs;
    double *oldest = past[SP_HISTORY - 1];
    if (!oldest && !(oldest = SP_NEW(s->ctx, double, length))) return false;
    memmove(past + 1, past, (SP_HISTORY - 1) * sizeof oldest);
    past[0] = memcpy(oldest, latest, (size_t)length * sizeof *oldest);
    return true;
}

/* Files the present solution's residual and gradient as the latest of the past. */
void sp_forecast_remember(sp_solver *s, const double weights[SP_HISTORY]) {
    sp_forecast *forecast = &s->forecast;
    const sp_working_set *set = &s->set;
    if (!sp_history_push(s, forecast->residuals, s->residual)) return;
    memcpy(forecast->weights, weights, sizeof forecast->weights);
    forecast->is_due = s->n_past > 1 && !s->separated;
    for (sp_index i = 0; i < set->size; i++) {
        sp_variable *v = &set->variables[i];
        for (int a = SP_HISTORY - 1; a > 0; a--) v->pull[a] = v->pull[a - 1];
        v->pull[0] = set->base_gradient[i];
        v->n_pulls = SP_MIN(v->n_pulls + 1, SP_HISTORY);
    }
}

/* Moves the base point to the forecast. Only an evaluation makes it a real one again. */
void sp_forecast_apply(sp_solver *s) {
    const sp_forecast *forecast = &s->forecast;
    sp_working_set *set = &s->set;
    sp_index length = s->n_rows * s->n_outputs;
    memset(s->residual, 0, (size_t)length * sizeof *s->residual);
    s->ctx->simd->combine(length, (sp_vectors)forecast->residuals, s->n_past, forecast->weights,
                          s->residual);
    for (sp_index i = 0; i < set->size; i++) {
        const sp_variable *v = &set->variables[i];
        double beta = 0, gradient = 0;
        for (int a = 0; a < SP_HISTORY; a++) {
            beta += forecast->weights[a] * v->past[a];
            gradient += forecast->weights[a] * v->pull[a];
        }
        if (v->n_pulls < s->n_past)
            gradient = sp_column_dot(s->ctx, v->column, s->residual + v->output * s->n_rows);
        set->base_beta[i] = beta, set->base_gradient[i] = gradient;
    }
}
