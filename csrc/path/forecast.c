/* Extrapolation along the path: a guess at the next solution, and a model of the loss there.
 *
 * The gradient is a smooth function of β even where the path has a kink. So extrapolating the last
 * solutions and their gradients with the same weights gives a point and, very nearly, the gradient
 * there. The minimum of the model about that point has most of the coming kinks right. */
#include "path/solver.h"

/* The step to `lambda` as a multiple of the last step, for linear extrapolation. */
double sp_slope_to(const sp_solver *s, double lambda) {
    double last_step = s->past.count ? s->past.lambda[0] - s->lambda : 0;
    return last_step > 0 ? SP_MIN((s->lambda - lambda) / last_step, LONGEST_GRADIENT_STEP) : 0;
}

/* Puts a vector over the rows first in `past`, in the oldest one's memory. */
void sp_history_push(const sp_solver *s, double *past[SP_HISTORY], const double *latest) {
    double *oldest = past[SP_HISTORY - 1];
    if (!oldest) oldest = SP_NEW(s->ctx, double, sp_eta_size(s));
    if (!oldest) return;
    memmove(past + 1, past, (SP_HISTORY - 1) * sizeof oldest);
    past[0] = oldest;
    sp_assign(oldest, latest, sp_eta_size(s));
}

/* Gives back the memory that only a forecast by a factor needs. */
void sp_history_release(sp_solver *s) {
    for (int a = 0; a < SP_HISTORY; a++) {
        sp_free(s->ctx, s->past.residuals[a]);
        s->past.residuals[a] = NULL;
    }
    s->past.is_forecast_due = false;
}

static inline void push(double past[SP_HISTORY], double latest) {
    for (int a = SP_HISTORY - 1; a > 0; a--) past[a] = past[a - 1];
    past[0] = latest;
}

/* Lagrange weights. The lasso is linear in λ between kinks; other paths are smoother in log λ. */
static void set_weights(sp_solver *s, double lambda) {
    sp_history *past = &s->past;
    bool has_ridge = lambda * (1 - s->problem.penalty.l1_ratio) != 0;
    bool is_linear = s->is_quadratic && !has_ridge && s->ops->is_separable;
    int count = SP_MIN(past->count, is_linear ? 2 : SP_HISTORY);
    double at[SP_HISTORY], x = is_linear ? lambda : log(lambda);
    for (int a = 0; a < count; a++) {
        at[a] = is_linear ? past->lambda[a] : log(past->lambda[a]);
        if (a == 0) continue;
        double step = at[a] - at[a - 1];
        if (!(step > 0 && fabs(at[0] - x) <= LONGEST_BETA_STEP * step)) count = a;
    }
    for (int a = 0; a < SP_HISTORY; a++) {
        past->weights[a] = a < SP_MAX(count, 1);
        for (int b = 0; b < count && a < count; b++)
            past->weights[a] *= a == b ? 1 : (x - at[b]) / (at[a] - at[b]);
    }
}

/* Files the present solution as the latest of the past, and guesses the one at `lambda`. */
void sp_predict(sp_solver *s, double lambda) {
    sp_working_set *set = &s->set;
    sp_history *past = &s->past;
    double slope = sp_slope_to(s, lambda);
    push(past->lambda, s->lambda);
    past->count = isinf(s->lambda) ? 0 : SP_MIN(past->count + 1, SP_HISTORY);
    set_weights(s, lambda);
    for (sp_index i = 0; i < set->size; i++) {
        sp_variable *v = &set->variables[i];
        v->expected_gradient = set->gradient[i] + slope * (set->gradient[i] - v->last_gradient);
        v->last_gradient = set->gradient[i];
        push(v->past, set->beta[i]);
        double guess = 0;
        for (int a = SP_HISTORY - 1; a >= 0; a--) guess += past->weights[a] * v->past[a];
        if (!s->separated) set->beta[i] = sp_confine(v, set->beta[i], guess);
    }
    if (s->is_quadratic) return;
    if (s->method == SP_BY_FACTOR) {
        sp_history_push(s, past->residuals, s->residual);
    } else {
        sp_history_release(s);
    }
    bool is_known = past->count > 1 && past->residuals[past->count - 1];
    past->is_forecast_due = is_known && !s->separated && !s->ctx->status;
    for (sp_index i = 0; i < set->size; i++) {
        sp_variable *v = &set->variables[i];
        push(v->past_gradients, set->base_gradient[i]);
        v->n_gradients = SP_MIN(v->n_gradients + 1, SP_HISTORY);
    }
}

/* Moves the base point to the forecast. Only an evaluation makes it a real one again. */
void sp_forecast_apply(sp_solver *s) {
    const sp_history *past = &s->past;
    sp_working_set *set = &s->set;
    sp_zero(s->residual, sp_eta_size(s));
    s->ctx->simd->combine(sp_eta_size(s), (sp_vectors)past->residuals, past->count, past->weights,
                          s->residual);
    for (sp_index i = 0; i < set->size; i++) {
        const sp_variable *v = &set->variables[i];
        set->base_beta[i] = set->base_gradient[i] = 0;
        for (int a = 0; a < SP_HISTORY; a++) {
            set->base_beta[i] += past->weights[a] * v->past[a];
            set->base_gradient[i] += past->weights[a] * v->past_gradients[a];
        }
        if (v->n_gradients < past->count)
            set->base_gradient[i] = sp_column_dot(s->ctx, v->column, sp_residual_of(s, v->output));
    }
}
