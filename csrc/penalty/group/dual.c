/* The dual iteration, and when to use it. It has no line search: it starts from the path's guess,
 * and where it does not close in, block descent takes over. */
#include "penalty/group/dual.h"

typedef struct {
    double *residual, *image, *error, *guess;
    double step_cost, renewal_cost;
    double inverse_tolerance; /* the largest */
} iterate;

static void start(sp_solver *s, iterate *it) {
    sp_dual *d = sp_dual_of(s);
    sp_group_read_tolerances(s, 0);
    sp_rays_list(s);
    sp_index size = sp_eta_size(s), slots = s->set.size;
    sp_index length = size + d->n_rays;
    SP_RESERVE(s->ctx, d->memory, 3 * (size + length + slots));
    SP_RESERVE(s->ctx, d->missing, d->n_rays);
    sp_anderson_reset(s->ctx, &sp_grouped(s)->anderson, length);
    if (s->ctx->status) return;
    d->eta = d->memory;
    d->residual = d->eta + size;
    it->residual = d->residual + size;
    it->image = it->residual + size;
    it->error = it->image + length;
    d->fit = it->error + length;
    d->length = d->fit + size;
    it->guess = d->fit + length;
    d->gradient = it->guess + slots;
    d->direction = d->gradient + slots;
    sp_assign(it->guess, s->set.beta, slots);
    sp_assign(d->fit, s->eta, size);
    if (d->is_new_lambda && s->past.count > 1) sp_dual_extrapolate(s, it->guess);
    sp_rays_anchor(s);
    it->inverse_tolerance = sp_grouped(s)->most_inverse_tolerance;
}

/* The length of √D·(η − η̂), in the least tolerance. */
static double mismatch(const sp_solver *s, const iterate *it, const double *eta) {
    const sp_dual *d = sp_dual_of(s);
    sp_index n = s->n_rows;
    for (sp_index at = 0; at < sp_eta_size(s); at += n) {
        for (sp_index i = 0; i < n; i++)
            it->error[at + i] =
                it->inverse_tolerance * d->jacobian.root[i] * (eta[at + i] - d->fit[at + i]);
    }
    return sqrt(s->ctx->simd->dot(n * s->n_outputs, it->error, it->error));
}

/* The worst violation in tolerances, as far as it can be told without the true gradient. */
static double expected_violation(const sp_solver *s, const iterate *it) {
    const sp_dual *d = sp_dual_of(s);
    double worst = 0;
    for (sp_index r = 0; r < d->n_rays; r++) {
        const sp_ray *ray = &d->rays[r];
        double residual = sp_ray_residual(d, r);
        if (d->length[r] != 0 || ray->threshold == 0) residual = fabs(residual);
        worst = SP_MAX(worst, residual * ray->inverse_tolerance);
    }
    return hypot(worst, d->gain * mismatch(s, it, d->eta));
}

/* Evaluates the loss at β in float64, and learns how much of a violation a mismatch makes. */
static bool is_optimal(sp_solver *s, const iterate *it) {
    sp_dual *d = sp_dual_of(s);
    double worst = 0, *error = s->set.step;
    sp_evaluate(s);
    for (sp_index i = 0; i < s->set.size; i++)
        error[i] = (s->set.gradient[i] - d->gradient[i]) * sp_grouped(s)->inverse_tolerance[i];
    SP_FOR_GROUPS(s, group) {
        double squares = sp_sum_of_squares(error + group.first, group.size);
        worst = SP_MAX(worst, squares);
    }
    double gain = sqrt(worst) / mismatch(s, it, s->eta);
    if (gain < INFINITY) d->gain = SP_MAX(gain, (d->gain + gain) / 2);
    return isfinite(s->value) && s->ops->worst_violation(s) <= 1;
}

static void advance(sp_solver *s, const iterate *it) {
    sp_dual *d = sp_dual_of(s);
    sp_anderson *anderson = &sp_grouped(s)->anderson;
    if (!sp_rays_step(s, it->image, it->error)) anderson->count = 0;
    if (s->ctx->status) return;
    sp_subtract(it->error, it->image, it->error, anderson->size);
    sp_anderson_record(s->ctx, anderson, it->error, it->image);
    if (!sp_anderson_extrapolate(s->ctx, anderson, d->fit))
        sp_assign(d->fit, it->image, anderson->size);
}

/* That a new factor needs at each λ. */
static int fresh_steps(const sp_solver *s) {
    if (!s->problem.penalty.parameters) return FRESH_STEPS;
    return s->n_outputs > 1 ? KINKED_OUTPUT_STEPS : KINKED_STEPS;
}

static bool converge(sp_solver *s, const iterate *it) {
    sp_dual *d = sp_dual_of(s);
    double first = 0, best = INFINITY;
    int most_stalls = MOST_DUAL_STALLS + fresh_steps(s) - FRESH_STEPS;
    int stalls = 0, renewals = 0, checks = 0;
    for (int step = 0; step < MOST_DUAL_STEPS && !s->ctx->status; step++) {
        s->loss.evaluate(s->ctx, &s->loss, 0, s->n_rows, d->fit, it->residual);
        sp_rays_pass(s, it->residual, step == 0 ? it->guess : NULL);
        bool is_stale = step == 0 && d->jacobian.stale_work > it->renewal_cost / 2;
        if (!s->is_quadratic && (step == 0 || stalls == most_stalls)) sp_model_renew(s);
        if (is_stale || stalls == most_stalls) {
            if (renewals == MOST_RENEWALS || !sp_jacobian_renew(s)) return false;
            renewals++;
            sp_grouped(s)->anderson.count = stalls = 0;
        }
        double violation = expected_violation(s, it);
        if (violation <= 1 && is_optimal(s, it)) return true;
        checks += violation <= 1;
        if (!(violation < DIVERGENCE * best) || checks == MOST_CHECKS) return false;
        if (step == 0) first = violation;
        if (violation < first / CLOSER_GUESS) sp_assign(it->guess, s->set.beta, s->set.size);
        stalls = violation < best / 2 ? 0 : stalls + 1;
        best = SP_MIN(best, violation);
        if (step >= fresh_steps(s)) d->jacobian.stale_work += it->step_cost;
        advance(s, it);
        s->rounds++;
        if (violation > 1) continue;
        /* An evaluation has shown what single precision missed, so earlier steps mislead. */
        sp_rays_anchor(s);
        sp_grouped(s)->anderson.count = 0;
        best = INFINITY;
    }
    return false;
}

/* Back to the base point and the guess. */
static void retreat(sp_solver *s, const iterate *it) {
    sp_assign(s->set.beta, s->set.base_beta, s->set.size);
    sp_evaluate(s);
    if (!s->is_quadratic) sp_model_renew(s);
    sp_assign(s->set.beta, it->guess, s->set.size);
    sp_dual_of(s)->is_chosen = false;
    sp_dual_of(s)->descent_waste = 0;
}

/* Returns the number of rays. */
static double count_costs(const sp_solver *s, iterate *it) {
    double n = (double)s->n_rows, width = (double)s->n_outputs, size = (double)s->set.size;
    double n_rays = 0;
    SP_FOR_GROUPS(s, group) n_rays += group.threshold_factor > 0 ? 1 : (double)group.size;
    double n_terms = SP_MIN(size / width, n_rays * width);
    it->renewal_cost = sp_jacobian_cost(s, n_rays);
    it->step_cost = n * (size / width + n + 2 * n_terms) * SP_MAX(SINGLE_COST, width / 4) +
                    n_rays * n_rays + STEP_OVERHEAD * (size + n * width);
    return n_rays;
}

/* Of this method at one λ, with its share of a factor. */
double sp_group_dual_cost(const sp_solver *s) {
    iterate it;
    count_costs(s, &it);
    return (fresh_steps(s) + 1) * it.step_cost + it.renewal_cost / LAMBDAS_PER_FACTOR;
}

/* Descent goes on until what it has wasted would have paid for the factors, and for this method's
 * failures so far. */
static bool is_due(sp_solver *s, iterate *it) {
    sp_dual *d = sp_dual_of(s);
    double n = (double)s->n_rows, width = (double)s->n_outputs, size = (double)s->set.size;
    double n_rays = count_costs(s, it);
    if (sp_is_forced(s, GROUP_BLOCK_DESCENT) || sp_is_forced(s, GROUP_NEWTON)) return false;
    if (n_rays > MOST_RAYS || (n * size - s->set.pass_cost) / width > MOST_FILL) return false;
    if (d->is_chosen) return true;
    double descent = (s->sweeps_per_solve - 1) * SWEEP_SLOWDOWN * 2 * s->set.pass_cost;
    d->descent_waste = SP_MAX(d->descent_waste + descent - sp_group_dual_cost(s), 0);
    d->jacobian.stale_work = INFINITY;
    double price = it->renewal_cost / 2 + d->lost_work;
    d->is_chosen = d->descent_waste > price || sp_is_forced(s, GROUP_DUAL_NEWTON);
    return d->is_chosen;
}

/* Solves on the working set, or returns false and leaves a guess. */
bool sp_group_solve_dual(sp_solver *s) {
    sp_dual *d = sp_dual_of(s);
    iterate it = {0};
    if (d) d->has_solved = false;
    if (!d || !(s->l1 > 0) || s->separated || s->set.size == 0) return false;
    bool is_solved = false;
    if (is_due(s, &it)) {
        sp_record_route(s, GROUP_DUAL_NEWTON);
        double work_before = s->ctx->work;
        start(s, &it);
        is_solved = !s->ctx->status && converge(s, &it);
        if (!is_solved) d->lost_work += s->ctx->work - work_before;
        if (!is_solved && !s->ctx->status) retreat(s, &it);
    }
    d->is_new_lambda = false;
    d->has_solved = is_solved;
    return is_solved || s->ctx->status;
}
