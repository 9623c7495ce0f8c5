/* Solving on the working set: minimize the model, evaluate the loss there, repeat.
 *
 * For squared error the repeats only refine. For other losses this is a proximal Newton method that
 * keeps its Hessian, helped by Anderson extrapolation, until the extra passes would have paid for a
 * new one. A `violation` here is the worst on the working set, in tolerances. */
#include "path/solver.h"

static void scale_tolerances(sp_solver *s, double factor) {
    for (sp_index i = 0; i < s->set.size; i++) s->set.variables[i].tolerance *= factor;
}

static void solve_quadratic(sp_solver *s) {
    double best = INFINITY, aim = DESCENT_AIM;
    int stalls = 0;
    for (int iteration = 0; iteration < MOST_REFINEMENTS && stalls < MOST_STALLS; iteration++) {
        if (s->method == SP_BY_DESCENT) scale_tolerances(s, aim);
        s->ops->minimize(s);
        if (s->ctx->status) return;
        if (!s->n_rows || sp_set_has_moved(&s->set)) sp_evaluate(s);
        sp_update_variables(s);
        double violation = s->ops->worst_violation(s);
        if (violation <= 1) return;
        if (!(violation < best / 2)) {
            stalls++;
            aim /= 10;
        }
        best = SP_MIN(best, violation);
    }
}

/* The gradient can be at rounding level while an ill-conditioned least-squares fit is still far
 * off. Corrections from the real residual bring it to about the accuracy of a QR solve. */
static void refine_least_squares(sp_solver *s) {
    sp_working_set *set = &s->set;
    const sp_index size = s->face.size, *slots = s->face.slots;
    /* In a wide problem a tiny pivot is a true dependence, along which corrections are noise. */
    if (s->face.is_singular && s->n_rows <= s->problem.design.n_features) return;
    double last_square = INFINITY;
    for (int iteration = 0; iteration < MOST_REFINEMENTS && !s->ctx->status; iteration++) {
        for (sp_index f = 0; f < size; f++) set->step[f] = set->gradient[slots[f]];
        sp_cholesky_solve(s->ctx, &s->face.factor, set->step);
        double square = s->ctx->simd->dot(size, set->step, set->step);
        if (!(square < CONTRACTION * last_square)) return;
        last_square = square;
        for (sp_index f = 0; f < size; f++) {
            double beta = set->beta[slots[f]] + set->step[f];
            if (!sp_is_interior(&set->variables[slots[f]], beta)) return;
        }
        for (sp_index f = 0; f < size; f++) set->beta[slots[f]] += set->step[f];
        sp_evaluate(s);
    }
}

/* The start of a line search, and the far end of the line. */
typedef struct {
    double *beta, *gradient, *target, value;
} origin;

static void remember_base(const sp_solver *s, origin *from) {
    sp_assign(from->beta, s->set.base_beta, s->set.size);
    sp_assign(from->gradient, s->set.base_gradient, s->set.size);
    from->value = s->value;
}

/* Evaluates the loss at the present point, and says whether the objective has not risen. */
static bool evaluate_improves(sp_solver *s, const origin *from) {
    const sp_working_set *set = &s->set;
    sp_evaluate(s);
    double change = s->value - from->value;
    double penalty = s->ops->change(s, from->beta, set->beta);
    double trapezoid = 0, distance = 0, size = s->problem.response_size;
    for (sp_index i = 0; i < set->size; i++) {
        double step = set->beta[i] - from->beta[i];
        trapezoid -= step * (set->gradient[i] + from->gradient[i]) / 2;
        distance += fabs(step);
        penalty +=
            step * set->variables[i].reaction; /* The Lagrangian judges an infeasible start. */
    }
    if (!isfinite(change + trapezoid)) return false;
    /* A difference of values is noise near the optimum, where the gradients still tell. */
    if (fabs(change + penalty) > VALUE_NOISE * (fabs(from->value) + size * s->loss.eta_unit))
        return change + penalty < 0;
    return trapezoid + penalty <= distance * SP_MIN(sp_rounding_noise(s), SLOPE_NOISE * size);
}

static void return_to(sp_solver *s, const origin *from) {
    sp_assign(s->set.beta, from->beta, s->set.size);
    sp_evaluate(s);
}

/* A step that overflows can be too long by many orders, so the cuts deepen. */
static double cut(int trial) {
    if (trial < 4) return 2;
    return trial < 12 ? 8 : 1e6;
}

/* Returns the share of the step that lowers the objective, or 0. */
static double backtrack(sp_solver *s, const origin *from) {
    double length = 1;
    for (int trial = 0; trial < MOST_BACKTRACKS && !s->ctx->status; trial++) {
        length /= cut(trial);
        for (sp_index i = 0; i < s->set.size; i++) {
            const sp_variable *v = &s->set.variables[i];
            double beta = from->beta[i] + length * (from->target[i] - from->beta[i]);
            s->set.beta[i] = sp_clip(beta, v->lower, v->upper);
        }
        if (evaluate_improves(s, from)) return length;
    }
    return_to(s, from);
    return 0;
}

static void accelerate(sp_solver *s, const origin *from) {
    sp_working_set *set = &s->set;
    /* Old steps say little about a model whose support has changed. */
    for (sp_index i = 0; i < set->size; i++) {
        if ((set->beta[i] == 0) != (from->beta[i] == 0)) s->anderson.count = 0;
    }
    sp_anderson_record(s->ctx, &s->anderson, from->beta, set->beta);
    if (!sp_anderson_extrapolate(s->ctx, &s->anderson, set->step)) return;
    for (sp_index i = 0; i < set->size; i++)
        set->beta[i] = sp_confine(&set->variables[i], set->beta[i], set->step[i]);
}

/* The model is worth solving only about as well as it matches the loss. */
static double forcing_term(const sp_solver *s) {
    if (!s->hessian_is_fresh && s->l2 > 0) return FORCING_WHEN_STALE;
    if (s->method == SP_BY_DESCENT) return FORCING_BY_DESCENT;
    return s->accuracy > 0 ? FORCING_BY_FACTOR : 0;
}

/* One step from the base point; false if no step helps. */
static bool newton_step(sp_solver *s, origin *from, double violation, double strictness) {
    bool was_fresh = s->hessian_is_fresh;
    remember_base(s, from);
    scale_tolerances(s, SP_MAX(violation * forcing_term(s), LEAST_FORCING) * strictness);
    s->ops->minimize(s);
    if (s->ctx->status) return false;
    sp_assign(from->target, s->set.beta, s->set.size);
    if (was_fresh) s->anderson.count = 0;
    accelerate(s, from);
    bool was_convex = !s->ops->reweight || s->l1 == 0 || s->keeps_weights;
    s->keeps_weights = false;

    if (evaluate_improves(s, from)) {
        if (was_fresh) s->damping = s->damping > LEAST_DAMPING ? s->damping / 4 : 0;
        return true;
    }
    if (!was_convex) {
        /* No part of this step need help. Some part of the one for the tangent does. */
        return_to(s, from);
        sp_model_renew(s);
        s->keeps_weights = true;
        return true;
    }
    /* A new Hessian that misleads badly is nearly singular, and a ridge on the step tames it. */
    double length = backtrack(s, from);
    if (was_fresh && length < SHORT_STEP) s->damping = 100 * SP_MAX(s->damping, LEAST_DAMPING);
    sp_model_renew(s);
    return s->damping < MOST_DAMPING;
}

static bool should_renew(sp_solver *s, int iteration, double violation, double last) {
    double size = (double)s->set.size;
    double pass = 2 * s->set.pass_cost + LOSS_COST * (double)sp_eta_size(s) + 2 * size * size;
    if (s->l1 > 0) pass += LASSO_STEP_COST;
    double renewal = s->ops->renewal_cost(s);
    if (iteration < 2) return s->stale_hessian_work + pass > renewal;
    s->stale_hessian_work += pass;
    double passes_left = violation < last ? log(violation) / log(last / violation) : STALLED_PASSES;
    return s->stale_hessian_work > renewal + 2 * pass || (passes_left - 2) * pass > renewal;
}

/* Without a penalty there may be no minimum. Near one, a Newton step leaves almost none of the
 * slope along it. Along a direction that separates the data the loss fades like exp(−t), so every
 * step leaves 1/e of the slope. Returns the count of such steps, brought up to date. */
static int count_diverging_steps(const sp_solver *s, const origin *from, int count) {
    double before = 0, after = 0, distance = 0;
    for (sp_index i = 0; i < s->set.size; i++) {
        double step = s->set.beta[i] - from->beta[i];
        before += step * from->gradient[i];
        after += step * s->set.gradient[i];
        distance += fabs(step);
    }
    /* A Hessian that is only a bound leaves some slope too, but then the steps shrink. */
    if (distance < VANISHING_STEP * s->loss.eta_unit) return 0;
    if (fabs(after) < CONVERGING_SLOPE * before) return 0;
    return count + (after > 0 && after < DIVERGING_SLOPE * before);
}

/* Evaluates the guess for a new λ, after improving it where a pass costs more than the model. */
static void start_from_guess(sp_solver *s, origin *from) {
    sp_working_set *set = &s->set;
    bool can_forecast = s->past.is_forecast_due && s->method == SP_BY_FACTOR && s->face.size > 0;
    bool is_cheaper = set->pass_cost > (double)(set->size * set->size);
    s->past.is_forecast_due = false;
    if (!sp_set_has_moved(set)) return;
    remember_base(s, from);
    if (can_forecast && sp_takes_route(s, SP_START_FORECAST, SP_START_EXTRAPOLATED, is_cheaper)) {
        sp_forecast_apply(s);
        scale_tolerances(s, FORECAST_LOOSENING);
        s->ops->minimize(s);
    }
    if (!s->ctx->status && !evaluate_improves(s, from)) return_to(s, from);
}

static void solve_smooth(sp_solver *s, bool may_diverge) {
    sp_index size = s->set.size;
    double *memory = SP_NEW(s->ctx, double, 3 * size);
    sp_anderson_reset(s->ctx, &s->anderson, size);
    if (s->ctx->status) return;
    origin from = {memory, memory + size, memory + 2 * size, 0};
    start_from_guess(s, &from);

    s->damping = SP_MIN(s->damping, CARRIED_DAMPING);
    double last = INFINITY, best = INFINITY, strictness = 1, y_size = s->problem.response_size;
    int n_diverging = 0, stalls = 0;
    int most_stalls = s->accuracy > 0 ? 4 * MOST_STALLS : MOST_STALLS;
    for (int iteration = 0; !s->ctx->status; iteration++) {
        sp_update_variables(s);
        double violation = s->ops->worst_violation(s);
        stalls = violation < best ? 0 : stalls + (violation < STALL_RANGE);
        best = SP_MIN(best, violation);
        if (violation <= 1 || stalls == most_stalls || iteration == MOST_NEWTON_STEPS) break;
        bool is_flat = violation * sp_rounding_noise(s) < FLAT_GRADIENT * y_size;
        if (n_diverging >= DIVERGING_STEPS && is_flat) break;
        /* Telling divergence takes fresh Hessians, but a fit that closes in fast has none. */
        bool is_suspect = may_diverge && (n_diverging > 0 || violation > last / 10);
        if (!s->hessian_is_fresh && (is_suspect || should_renew(s, iteration, violation, last)))
            sp_model_renew(s);
        /* Descent judges by the violations met during a sweep, which can understate those after. */
        if (s->method == SP_BY_DESCENT && violation > last / 2 && violation < STRICTNESS_RANGE)
            strictness = SP_MAX(strictness / 4, LEAST_STRICTNESS);
        if (!newton_step(s, &from, violation, strictness)) break;
        if (may_diverge && violation > TELLING_VIOLATION)
            n_diverging = count_diverging_steps(s, &from, n_diverging);
        last = violation;
    }
    bool has_faded =
        s->lambda == 0 && s->mean_curvature * s->loss.eta_unit < FLAT_CURVATURE * y_size;
    s->separated |= may_diverge && (n_diverging >= DIVERGING_STEPS || has_faded);
    sp_free(s->ctx, memory);
}

/* Solves to `accuracy` or, where that is affordable and `accuracy` is the tolerance, to rounding
 * level. Along a GLM's path, where a threshold leaves TIE_MARGIN anyway, so do the free variables.
 * The present point is the starting guess. */
void sp_solve_working_set(sp_solver *s, double accuracy) {
    s->accuracy = accuracy;
    bool is_affordable = s->ops->choose_method(s);
    /* Each further digit of a GLM costs a pass over the rows. */
    bool is_cheap = s->is_quadratic || (!s->separated && s->set.pass_cost <= CHEAP_PASS);
    /* Without a penalty, a weak direction shows only in the last digits of the gradient. */
    bool may_diverge = (s->lambda == 0 || isinf(s->lambda)) && !s->separated;
    if (accuracy <= s->problem.tol && (may_diverge || (is_affordable && is_cheap))) {
        bool is_glm_lasso = !s->is_quadratic && sp_is_l1_norm(s) && !s->reactions && s->l1 > 0;
        s->accuracy = is_glm_lasso && accuracy > TIE_MARGIN ? TIE_MARGIN : 0;
    } else if (accuracy == 0 && !is_affordable) {
        s->accuracy = s->problem.tol / (double)(s->n_outputs + 1);
    }
    sp_update_variables(s);

    if (s->ops->solve && s->ops->solve(s)) return;
    double work_before = s->ctx->work;
    if (s->is_quadratic) {
        solve_quadratic(s);
        bool is_least_squares = s->lambda == 0 && s->n_rows && !s->reactions;
        if (is_least_squares && s->method == SP_BY_FACTOR) refine_least_squares(s);
    } else {
        solve_smooth(s, may_diverge);
    }
    if (s->method == SP_BY_DESCENT) {
        double sweeps = (s->ctx->work - work_before) / (2 * s->set.pass_cost);
        s->sweeps_per_solve += (sweeps - s->sweeps_per_solve) / SWEEP_MEMORY;
    }
}
