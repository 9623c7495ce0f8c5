/* The dual iteration, and when to use it. It has no line search: it starts from the path's guess,
 * and where it does not close in, block descent takes over. */
#include "groups/dual.h"

#include <string.h>

/* These bound the memory, and the time of one call of LAPACK. */
enum { MOST_ROWS = 4000, MOST_RAYS = 10000, MOST_FILL = 1 << 27 };

static const double DIVERGENCE = 1e3;
enum { MOST_STEPS = 50, MOST_STALLS = 3, MOST_RENEWALS = 3, MOST_CHECKS = 5 };

/* A new factor needs about this many steps at each λ. */
enum { FRESH_STEPS = 3 };

typedef struct {
    double *residual, *image, *error, *guess;
    double step_cost, renewal_cost;
    double inverse_slack; /* the largest */
} iterate;

/* Files the present η as the latest of the past. */
void sp_group_remember(sp_solver *s, const double weights[SP_HISTORY]) {
    sp_group_state *g = s->groups;
    if (!s->n_rows || s->n_rows > MOST_ROWS || s->loss.add_product) return;
    if (!g->dual && !(g->dual = SP_NEW(s->ctx, sp_dual, 1))) return;
    sp_dual *d = g->dual;
    if (!sp_history_push(s, d->past, s->eta)) return;
    memcpy(d->weights, weights, sizeof d->weights);
}

static void start(sp_solver *s, iterate *it) {
    sp_dual *d = s->groups->dual;
    sp_group_read_slacks(s, 0);
    sp_rays_list(s);
    sp_index size = s->n_rows * s->n_outputs, length = size + d->n_rays, slots = s->set.size;
    SP_RESERVE(s->ctx, d->memory, 3 * (size + length + slots));
    SP_RESERVE(s->ctx, d->missing, d->n_rays);
    sp_anderson_reset(s->ctx, &s->inner, length);
    if (s->ctx->status) return;
    d->eta = d->memory, d->residual = d->eta + size, it->residual = d->residual + size;
    it->image = it->residual + size, it->error = it->image + length, d->fit = it->error + length;
    d->length = d->fit + size, it->guess = d->fit + length;
    d->gradient = it->guess + slots, d->heading = d->gradient + slots;
    memcpy(it->guess, s->set.beta, (size_t)slots * sizeof *it->guess);
    memcpy(d->fit, s->eta, (size_t)size * sizeof *d->fit);
    if (d->weights[0] != 0 && s->n_past > 1) {
        memset(d->fit, 0, (size_t)size * sizeof *d->fit);
        s->ctx->simd->combine(size, (sp_vectors)d->past, s->n_past, d->weights, d->fit);
    }
    sp_rays_anchor(s);
    for (sp_index i = 0; i < slots; i++)
        it->inverse_slack = SP_MAX(it->inverse_slack, s->groups->inverse_slack[i]);
}

/* The length of √D·(η − η̂), in the least slack. */
static double mismatch(const sp_solver *s, const iterate *it, const double *eta) {
    const sp_dual *d = s->groups->dual;
    sp_index n = s->n_rows;
    for (sp_index k = 0; k < s->n_outputs; k++) {
        for (sp_index i = 0, at = k * n; i < n; i++, at++)
            it->error[at] = it->inverse_slack * d->jacobian.root[i] * (eta[at] - d->fit[at]);
    }
    return sqrt(s->ctx->simd->dot(n * s->n_outputs, it->error, it->error));
}

/* The worst violation in slacks, as far as it can be told without the true gradient. */
static double expected_excess(const sp_solver *s, const iterate *it) {
    const sp_dual *d = s->groups->dual;
    double worst = 0;
    for (sp_index r = 0; r < d->n_rays; r++) {
        const sp_ray *ray = &d->rays[r];
        double surplus = sp_ray_surplus(d, r);
        if (d->length[r] != 0 || ray->threshold == 0) surplus = fabs(surplus);
        worst = SP_MAX(worst, surplus * ray->inverse_slack);
    }
    return hypot(worst, d->gain * mismatch(s, it, d->eta));
}

/* Evaluates the loss at β in float64, and learns how much of a violation a mismatch makes. */
static bool is_optimal(sp_solver *s, const iterate *it) {
    sp_dual *d = s->groups->dual;
    double worst = 0, *error = s->set.step;
    sp_evaluate(s);
    for (sp_index i = 0; i < s->set.size; i++)
        error[i] = (s->set.gradient[i] - d->gradient[i]) * s->groups->inverse_slack[i];
    SP_FOR_RUNS(s, run) worst = SP_MAX(worst, sp_sum_of_squares(error + run.first, run.size));
    double gain = sqrt(worst) / mismatch(s, it, s->eta);
    if (gain < INFINITY) d->gain = SP_MAX(gain, (d->gain + gain) / 2);
    return isfinite(s->value) && sp_group_worst_excess(s) <= 1;
}

static void advance(sp_solver *s, const iterate *it) {
    sp_dual *d = s->groups->dual;
    sp_index length = s->inner.size;
    if (!sp_rays_step(s, it->image, it->error)) s->inner.count = 0;
    if (s->ctx->status) return;
    for (sp_index i = 0; i < length; i++) it->error[i] = it->image[i] - it->error[i];
    sp_anderson_record(s->ctx, &s->inner, it->error, it->image);
    if (!sp_anderson_extrapolate(s->ctx, &s->inner, d->fit))
        memcpy(d->fit, it->image, (size_t)length * sizeof *d->fit);
}

static bool converge(sp_solver *s, const iterate *it) {
    sp_dual *d = s->groups->dual;
    double first = 0, best = INFINITY;
    int stalls = 0, renewals = 0, checks = 0;
    for (int step = 0; step < MOST_STEPS && !s->ctx->status; step++, s->rounds++) {
        s->loss.evaluate(s->ctx, &s->loss, 0, s->n_rows, d->fit, it->residual);
        sp_rays_pass(s, it->residual, step == 0 ? it->guess : NULL);
        bool is_worn = step == 0 && d->jacobian.stale_work > it->renewal_cost / 2;
        if (!s->is_quadratic && (step == 0 || stalls == MOST_STALLS)) sp_model_renew(s);
        if (is_worn || stalls == MOST_STALLS) {
            if (renewals++ == MOST_RENEWALS || !sp_jacobian_renew(s)) return false;
            s->inner.count = stalls = 0;
        }
        double excess = expected_excess(s, it);
        if (excess <= 1 && is_optimal(s, it)) return true;
        if (!(excess < DIVERGENCE * best) || (excess <= 1 && ++checks == MOST_CHECKS)) return false;
        /* A point that is much closer is the better guess, should descent have to finish. */
        if (step == 0) first = excess;
        if (excess < first / 1e4)
            memcpy(it->guess, s->set.beta, (size_t)s->set.size * sizeof *it->guess);
        stalls = excess < best / 2 ? 0 : stalls + 1, best = SP_MIN(best, excess);
        if (step >= FRESH_STEPS) d->jacobian.stale_work += it->step_cost;
        advance(s, it);
        /* An evaluation has shown what single precision missed, so earlier steps mislead. */
        if (excess <= 1) sp_rays_anchor(s), s->inner.count = 0, best = INFINITY;
    }
    return false;
}

/* Back to the base point and the guess. */
static void retreat(sp_solver *s, const iterate *it) {
    size_t bytes = (size_t)s->set.size * sizeof *it->guess;
    memcpy(s->set.beta, s->set.base_beta, bytes);
    sp_evaluate(s);
    if (!s->is_quadratic) sp_model_renew(s);
    memcpy(s->set.beta, it->guess, bytes);
    s->groups->dual->is_chosen = false, s->descent_excess = 0;
}

/* Counts the costs. Descent goes on until what it has wasted would have paid for the factors. */
static bool is_due(sp_solver *s, iterate *it) {
    sp_dual *d = s->groups->dual;
    double n = (double)s->n_rows, width = (double)s->n_outputs, size = (double)s->set.size;
    double n_rays = 0;
    SP_FOR_RUNS(s, run) n_rays += run.threshold_factor > 0 ? 1 : (double)run.size;
    double n_terms = SP_MIN(size / width, n_rays * width);
    it->renewal_cost = sp_jacobian_cost(s, n_rays);
    it->step_cost = n * (size / width + n + 2 * n_terms) * SP_MAX(0.6, width / 4) +
                    n_rays * n_rays + 20 * (size + n * width);
    /* Sparse columns are copied in full. */
    if (n_rays > MOST_RAYS || (n * size - s->set.pass_cost) / width > MOST_FILL) return false;
    if (d->is_chosen) return true;
    /* Sweeps take about twice as long as the products that they count. */
    double descent = (s->sweeps_per_solve - 1) * 4 * s->set.pass_cost;
    double dual = (FRESH_STEPS + 1) * it->step_cost + it->renewal_cost / 8;
    s->descent_excess = SP_MAX(s->descent_excess + descent - dual, 0);
    d->jacobian.stale_work = INFINITY;
    return d->is_chosen = s->descent_excess > it->renewal_cost / 2;
}

/* Solves on the working set, or returns false and leaves a guess. */
bool sp_group_solve_dual(sp_solver *s) {
    sp_dual *d = s->groups->dual;
    iterate it = {0};
    if (!d || !(s->l1 > 0) || s->separated || s->set.size == 0) return false;
    bool is_tried = is_due(s, &it);
    if (is_tried) start(s, &it);
    bool is_over = is_tried && (s->ctx->status || converge(s, &it) || s->ctx->status);
    if (is_tried && !is_over) retreat(s, &it);
    d->weights[0] = 0;
    return is_over;
}
