/* Solving on the working set: minimize the model, evaluate the loss there, repeat.
 *
 * For squared error the repeats only refine. For other losses this is a proximal Newton method that
 * keeps its Hessian, helped by Anderson extrapolation, until the extra passes would have paid for a
 * new one. */
#include <string.h>

#include "descent/solver.h"
#include "groups/groups.h"

enum { MOST_ITERATIONS = 200, MOST_NEWTON_STEPS = 500, MOST_STALLS = 3, MOST_HALVINGS = 30 };

/* Separation is declared when so many steps run away and the gradient has all but vanished. */
enum { RUNAWAY_STEPS = 4 };
static const double FLAT = 1e-11;

static const double CHEAP_PASS = 2e4, LEAST_DAMPING = 1e-13, MOST_DAMPING = 1e3;

static void solve_quadratic(sp_solver *s) {
    double best = INFINITY, aim = 0.7;
    for (int iteration = 0, stalls = 0; iteration < MOST_ITERATIONS && stalls < MOST_STALLS;
         iteration++) {
        /* Descent stops by the violations met during a sweep, so it aims a little lower. */
        for (sp_index i = 0; s->method == SP_BY_DESCENT && i < s->set.size; i++)
            s->set.variables[i].slack *= aim;
        sp_minimize_model(s);
        if (s->ctx->status) return;
        if (!s->n_rows || sp_has_moved(&s->set)) sp_evaluate(s);
        sp_set_price(s);
        double excess = sp_worst_excess(s);
        if (excess <= 1) return;
        if (!(excess < best / 2)) stalls++, aim /= 10;
        best = SP_MIN(best, excess);
    }
}

/* The gradient can be at rounding level while an ill-conditioned least-squares fit is still far
 * off. Corrections from the real residual bring it to about the accuracy of a QR solve. */
static void refine_least_squares(sp_solver *s) {
    sp_working_set *set = &s->set;
    /* In a wide problem a tiny pivot is a true dependence, along which corrections are noise. */
    if (s->face.is_singular && s->n_rows <= s->problem.design.n_features) return;
    double last_square = INFINITY;
    for (int iteration = 0; iteration < MOST_ITERATIONS && !s->ctx->status; iteration++) {
        for (sp_index f = 0; f < s->face.size; f++) set->step[f] = set->gradient[s->face.slots[f]];
        sp_cholesky_solve(s->ctx, &s->face.factor, set->step);
        double square = s->ctx->simd->dot(s->face.size, set->step, set->step);
        if (!(square < 0.9 * last_square)) return;
        last_square = square;
        for (sp_index f = 0; f < s->face.size; f++) {
            double *beta = &set->beta[s->face.slots[f]];
            if (!sp_is_interior(&set->variables[s->face.slots[f]], *beta + set->step[f])) return;
        }
        for (sp_index f = 0; f < s->face.size; f++) set->beta[s->face.slots[f]] += set->step[f];
        sp_evaluate(s);
    }
}

/* A point that the search can return to. */
typedef struct {
    double *beta, *gradient, *target, value;
} origin;

static void remember_base(const sp_solver *s, origin *from) {
    memcpy(from->beta, s->set.base_beta, (size_t)s->set.size * sizeof(double));
    memcpy(from->gradient, s->set.base_gradient, (size_t)s->set.size * sizeof(double));
    from->value = s->value;
}

/* Evaluates the loss at the present point, and says whether the objective has not risen. */
static bool evaluate_improves(sp_solver *s, const origin *from) {
    const sp_working_set *set = &s->set;
    sp_evaluate(s);
    double penalty = 0, trapezoid = 0, distance = 0, change = s->value - from->value;
    for (sp_index i = 0; i < set->size; i++) {
        double step = set->beta[i] - from->beta[i];
        if (!s->groups)
            penalty += sp_penalty_change(&set->variables[i], from->beta[i], set->beta[i]);
        trapezoid -= step * (set->gradient[i] + from->gradient[i]) / 2;
        distance += fabs(step);
    }
    if (s->groups) penalty = sp_group_penalty_change(s, from->beta, set->beta);
    if (!isfinite(change + trapezoid)) return false;
    /* A difference of values is noise near the optimum, where the gradients still tell. */
    if (fabs(change + penalty) > 1e-11 * (fabs(from->value) + s->problem.response_size))
        return change + penalty < 0;
    return trapezoid + penalty <=
           distance * SP_MIN(sp_rounding_noise(s), 1e-10 * s->problem.response_size);
}

static void move_to(sp_solver *s, const origin *from, double length) {
    for (sp_index i = 0; i < s->set.size; i++) {
        const sp_variable *v = &s->set.variables[i];
        double beta = from->beta[i] + length * (from->target[i] - from->beta[i]);
        s->set.beta[i] = SP_MIN(SP_MAX(beta, v->lower), v->upper);
    }
}

static void return_to(sp_solver *s, const origin *from) {
    memcpy(s->set.beta, from->beta, (size_t)s->set.size * sizeof(double));
    sp_evaluate(s);
}

/* Returns the share of the step that lowers the objective, or 0. */
static double backtrack(sp_solver *s, const origin *from) {
    double length = 1;
    for (int halving = 0; halving < MOST_HALVINGS && !s->ctx->status; halving++) {
        move_to(s, from, length /= halving < 4 ? 2 : halving < 12 ? 8 : 1e6);
        if (evaluate_improves(s, from)) return length;
    }
    return_to(s, from);
    return 0;
}

/* Old steps say little about a model whose support has changed. */
static void accelerate(sp_solver *s, const origin *from) {
    sp_working_set *set = &s->set;
    bool same_support = true;
    for (sp_index i = 0; i < set->size; i++)
        same_support &= (set->beta[i] == 0) == (from->beta[i] == 0);
    if (!same_support) s->outer.count = 0;
    sp_anderson_record(s->ctx, &s->outer, from->beta, set->beta);
    if (!sp_anderson_extrapolate(s->ctx, &s->outer, set->step)) return;
    for (sp_index i = 0; i < set->size; i++)
        set->beta[i] = sp_confine(&set->variables[i], set->beta[i], set->step[i]);
}

/* One step from the base point; false if no step helps. */
static bool newton_step(sp_solver *s, origin *from, double excess, double strictness) {
    sp_working_set *set = &s->set;
    bool was_fresh = s->hessian_is_fresh;
    remember_base(s, from);
    /* The model is worth solving only about as well as it matches the loss. */
    double share = s->method == SP_BY_DESCENT ? 0.004 : s->accuracy > 0 ? 1e-3 : 0;
    if (!was_fresh && s->l2 > 0) share = 0.02;
    double loosening = SP_MAX(excess * share, 0.5) * strictness;
    for (sp_index i = 0; i < set->size; i++) set->variables[i].slack *= loosening;
    sp_minimize_model(s);
    if (s->ctx->status) return false;
    memcpy(from->target, set->beta, (size_t)set->size * sizeof(double));
    if (was_fresh) s->outer.count = 0;
    accelerate(s, from);

    if (evaluate_improves(s, from)) {
        if (was_fresh) s->damping = s->damping > LEAST_DAMPING ? s->damping / 4 : 0;
        return true;
    }
    /* A new Hessian that misleads badly is nearly singular, and a ridge on the step tames it. */
    double length = backtrack(s, from);
    if (was_fresh && length < 0.05) s->damping = 100 * SP_MAX(s->damping, LEAST_DAMPING);
    sp_model_renew(s);
    return s->damping < MOST_DAMPING;
}

static bool should_renew(sp_solver *s, int iteration, double excess, double last_excess) {
    double size = (double)s->set.size;
    double pass =
        2 * s->set.pass_cost + 16.0 * (double)(s->n_rows * s->n_outputs) + 2 * size * size;
    double renewal = sp_renewal_cost(s);
    if (iteration < 2) return s->stale_hessian_work + pass > renewal;
    s->stale_hessian_work += pass;
    double passes_left = excess < last_excess ? log(excess) / log(last_excess / excess) : 10;
    return s->stale_hessian_work > renewal + 2 * pass || (passes_left - 2) * pass > renewal;
}

/* Without a penalty there may be no minimum. Near one, a Newton step leaves almost none of the
 * slope along it. Along a direction that separates the data the loss fades like exp(−t), so every
 * step leaves 1/e of the slope. Returns the count of such steps, brought up to date. */
static int count_runaway_steps(const sp_solver *s, const origin *from, int count) {
    const sp_working_set *set = &s->set;
    double before = 0, after = 0;
    for (sp_index i = 0; i < set->size; i++) {
        double step = set->beta[i] - from->beta[i];
        before += step * from->gradient[i], after += step * set->gradient[i];
    }
    return fabs(after) < 0.1 * before ? 0 : count + (after > 0 && after < 0.7 * before);
}

/* Evaluates the guess for a new λ, after improving it where a pass costs more than the model. */
static void start_from_guess(sp_solver *s, origin *from) {
    sp_working_set *set = &s->set;
    bool is_forecast_due = s->forecast.is_due;
    s->forecast.is_due = false;
    if (!memcmp(set->beta, set->base_beta, (size_t)set->size * sizeof(double))) return;
    remember_base(s, from);
    if (is_forecast_due && s->method == SP_BY_FACTOR && s->face.size > 0 &&
        set->pass_cost > (double)(set->size * set->size)) {
        sp_forecast_apply(s);
        for (sp_index i = 0; i < set->size; i++) set->variables[i].slack *= 10;
        sp_minimize_model(s);
    }
    if (!s->ctx->status && !evaluate_improves(s, from)) return_to(s, from);
}

static void solve_smooth(sp_solver *s, bool may_diverge) {
    sp_working_set *set = &s->set;
    double *memory = SP_NEW(s->ctx, double, 3 * set->size);
    sp_anderson_reset(s->ctx, &s->outer, set->size);
    if (s->ctx->status) return;
    origin from = {memory, memory + set->size, memory + 2 * set->size, 0};
    start_from_guess(s, &from);

    s->damping = SP_MIN(s->damping, 1e-9);
    double last_excess = INFINITY, best = INFINITY, strictness = 1;
    int runaway_steps = 0, most_stalls = s->accuracy > 0 ? 4 * MOST_STALLS : MOST_STALLS;
    for (int iteration = 0, stalls = 0; !s->ctx->status; iteration++) {
        sp_set_price(s);
        double excess = sp_worst_excess(s);
        stalls = excess < best ? 0 : stalls + (excess < 16);
        best = SP_MIN(best, excess);
        if (excess <= 1 || stalls == most_stalls || iteration == MOST_NEWTON_STEPS) break;
        bool is_flat = excess * sp_rounding_noise(s) < FLAT * s->problem.response_size;
        if (runaway_steps >= RUNAWAY_STEPS && is_flat) break;
        /* Telling a runaway takes fresh Hessians, but a fit that closes in fast is none. */
        bool is_suspect = may_diverge && (runaway_steps > 0 || excess > last_excess / 10);
        if (!s->hessian_is_fresh && (is_suspect || should_renew(s, iteration, excess, last_excess)))
            sp_model_renew(s);
        /* Descent judges by the violations met during a sweep, which can understate those after. */
        if (s->method == SP_BY_DESCENT && excess > last_excess / 2 && excess < 1e3)
            strictness = SP_MAX(strictness / 4, 1e-3);
        if (!newton_step(s, &from, excess, strictness)) break;
        /* Closer to the end, the slopes are rounding noise. */
        if (may_diverge && excess > 100)
            runaway_steps = count_runaway_steps(s, &from, runaway_steps);
        last_excess = excess;
    }
    bool has_faded = s->lambda == 0 && s->mean_curvature < 1e-10 * s->problem.response_size;
    s->separated |= may_diverge && (runaway_steps >= RUNAWAY_STEPS || has_faded);
    sp_free(s->ctx, memory);
}

/* Solves to `accuracy` or, where that is affordable and `accuracy` is the tolerance, to rounding
 * level. The present point is the starting guess. */
void sp_solve_working_set(sp_solver *s, double accuracy) {
    s->accuracy = accuracy;
    if (!s->groups) sp_set_price(s); /* Their choice of method needs no prices. */
    bool is_affordable = sp_choose_method(s), is_unpenalized = s->lambda == 0 || isinf(s->lambda);
    /* Each further digit of a GLM costs a pass over the rows. */
    bool is_cheap =
        s->is_quadratic || (!s->separated && (is_unpenalized || s->set.pass_cost <= CHEAP_PASS));
    if (is_affordable && is_cheap && accuracy <= s->problem.tol) s->accuracy = 0;
    /* Without a penalty, a weak direction shows only in the last digits of the gradient. */
    bool needs_all_digits = is_unpenalized && !s->separated;
    if (!is_affordable && accuracy == 0) s->accuracy = s->problem.tol / (double)(s->n_outputs + 1);
    if (needs_all_digits && accuracy <= s->problem.tol) s->accuracy = 0;
    sp_set_price(s);

    if (s->groups && sp_group_solve_dual(s)) return;
    double work_before = s->ctx->work;
    if (s->is_quadratic) {
        solve_quadratic(s);
        if (s->lambda == 0 && s->n_rows && s->method == SP_BY_FACTOR) refine_least_squares(s);
    } else {
        solve_smooth(s, is_unpenalized && !s->separated);
    }
    if (s->method == SP_BY_DESCENT) {
        double sweeps = (s->ctx->work - work_before) / (2 * s->set.pass_cost);
        s->sweeps_per_solve += (sweeps - s->sweeps_per_solve) / 3;
    }
}
