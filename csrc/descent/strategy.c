/* Which method minimizes the model. The choice rests on counted work alone, so that the same input
 * always gives the same answer. */
#include "descent/solver.h"
#include "groups/groups.h"

/* Up to this order a factor is always affordable. Beyond the other it would need over 2 GB. */
enum { SMALL_ORDER = 256, LARGEST_ORDER = 12000 };

/* Without a penalty only a factor proves a fit close. Up to this order it takes about 10 ms. */
enum { UNPENALIZED_ORDER = 1000 };

/* A block product runs about this much faster than a pass that is bound by memory. */
static const double BLOCK_SPEED = 3;

static double support_size(const sp_solver *s) {
    sp_index count = 0;
    for (sp_index i = 0; i < s->set.size; i++) {
        count += s->set.beta[i] != 0 || fabs(s->set.gradient[i]) > s->set.variables[i].l1;
    }
    return (double)count;
}

/* The better kind of factor, or descent if neither fits in memory. */
static sp_method factor_kind(const sp_solver *s, double support) {
    if (!s->n_rows) return SP_BY_FACTOR;
    double n = (double)s->n_rows;
    bool has_dual = s->l2 > 0 && !s->loss.add_product && n <= LARGEST_ORDER;
    /* The dual factor is smaller, but every change of the support makes it stale. */
    double crossover = s->method == SP_BY_DUAL_FACTOR || s->set.size > LARGEST_ORDER ? 1.0 : 1.6;
    if (has_dual && support > crossover * n + 16) {
        /* The dual form loses digits to its condition number, and more to unpenalized features. */
        double condition = sp_dual_condition(s) * (s->has_unpenalized ? 1e3 : 1);
        if (condition < (s->set.size <= 4 * SMALL_ORDER ? 1e7 : 1e11)) return SP_BY_DUAL_FACTOR;
    }
    return s->set.size <= LARGEST_ORDER ? SP_BY_FACTOR : SP_BY_DESCENT;
}

static double building_cost(const sp_solver *s, sp_method kind, double support) {
    double n = (double)s->n_rows, size = (double)s->set.size;
    if (kind == SP_BY_DUAL_FACTOR) return n * n * (support / 2 + n / 6) / BLOCK_SPEED;
    return size * (s->set.pass_cost / 2 / BLOCK_SPEED + 2 * n * (double)s->n_outputs) +
           support * support * (support / 6 / BLOCK_SPEED + 4);
}

/* Whether the ridge changes so much from one λ to the next that no factor outlasts it. */
static bool is_striding(const sp_solver *s) {
    return s->is_quadratic && s->l2 > 0 && s->n_past > 0 && s->lambda < 0.82 * s->past_lambda[0];
}

/* Of one λ. On a usual grid a twentieth of the support is new. */
static double factor_cost(const sp_solver *s, sp_method kind, double support) {
    double n = (double)s->n_rows,
           upkeep = building_cost(s, kind, support) * (is_striding(s)    ? 0.7
                                                       : s->is_quadratic ? 0.1
                                                                         : 0.4);
    double rounds = s->is_quadratic ? 3 : 6;
    if (kind == SP_BY_DUAL_FACTOR) return upkeep + rounds * (4 * s->set.pass_cost + 6 * n * n);
    return upkeep + rounds * support * support * (s->l2 > 0 ? 3.5 : 1.5);
}

double sp_renewal_cost(const sp_solver *s) {
    if (s->groups) return sp_group_renewal_cost(s);
    if (s->face.kernel) return building_cost(s, SP_BY_DUAL_FACTOR, 16); /* only rescaled */
    return s->method == SP_BY_DESCENT ? 0 : building_cost(s, s->method, (double)s->face.size);
}

static void switch_to(sp_solver *s, sp_method method) {
    if (method == s->method) return;
    sp_face_clear(s);
    if (method != SP_BY_FACTOR) {
        sp_free(s->ctx, s->set.hessian);
        s->set.hessian = NULL, s->set.n_hessian = 0;
    }
    s->method = method, s->descent_excess = 0;
}

/* Whether the factor outlasts this λ, so that descent can be tried without giving it up. */
static bool allows_trial(const sp_solver *s) {
    return s->method == SP_BY_FACTOR && s->is_quadratic && !is_striding(s) && s->face.size > 0;
}

/* Whether descent should do the next solve, in place of a factor of this kind. */
static bool prefers_descent(sp_solver *s, sp_method kind, double support) {
    double descent = s->sweeps_per_solve * 2 * s->set.pass_cost;
    double factor = factor_cost(s, kind, support);
    /* Giving up a factor is costly to undo, and the number of sweeps is only a guess until then. */
    if (s->method != SP_BY_DESCENT)
        return factor > (is_striding(s) || allows_trial(s) ? 1 : 3) * descent;
    /* Descent goes on until what it has wasted would have paid for building the factor. */
    s->descent_excess = SP_MAX(s->descent_excess + descent - factor, 0);
    return s->descent_excess < building_cost(s, kind, support);
}

/* Sets the method for one solve, and says whether it is cheap enough to run to rounding level. */
bool sp_choose_method(sp_solver *s) {
    if (s->groups) return sp_group_choose_method(s);
    double support = support_size(s);
    sp_method kind = factor_kind(s, support);
    bool is_small = (kind == SP_BY_DUAL_FACTOR ? (double)s->n_rows : support) <= SMALL_ORDER;
    if (s->l1 == 0 && s->l2 == 0 && support <= UNPENALIZED_ORDER) is_small = true;
    if (s->n_rows && kind != SP_BY_DESCENT && !is_small && prefers_descent(s, kind, support)) {
        s->is_on_trial = kind == SP_BY_FACTOR && allows_trial(s);
        kind = SP_BY_DESCENT;
        if (s->is_on_trial) s->method = kind;
    }
    switch_to(s, kind);
    return kind != SP_BY_DESCENT && (is_small || (kind == SP_BY_FACTOR && s->l2 == 0));
}

/* Whether the present method keeps a Cholesky factor on the face, or can make one cheaply. */
bool sp_has_factor(const sp_solver *s) {
    if (!s->groups) return s->method == SP_BY_FACTOR;
    return s->face.size > 0 || s->set.size / s->groups->tied <= UNPENALIZED_ORDER;
}

/* Brings that factor up to the present point. False if there is none. */
bool sp_complete_factor(sp_solver *s) {
    if (!sp_has_factor(s)) return false;
    if (s->groups) {
        sp_group_factorize(s);
    } else {
        /* A new factor leaves out the dependent columns that were forced into the old one. */
        if (s->face.is_singular) sp_face_clear(s);
        sp_active_set_resume(s);
    }
    return !s->ctx->status;
}

/* Changes to a method that keeps one. False if it would not fit in memory. */
bool sp_adopt_factor(sp_solver *s) {
    if (s->set.size / (s->groups ? s->groups->tied : 1) > LARGEST_ORDER) return false;
    if (s->groups) {
        sp_group_factorize(s);
    } else {
        switch_to(s, SP_BY_FACTOR);
    }
    return true;
}

static bool try_descent(sp_solver *s) {
    s->has_expectations = false;
    double support = support_size(s);
    sp_method kind = factor_kind(s, support);
    double budget = kind == SP_BY_DESCENT
                        ? INFINITY
                        : factor_cost(s, kind, support) +
                              (s->is_on_trial ? 0 : building_cost(s, kind, support));
    bool has_won = sp_coordinate_minimize(s, budget) || kind == SP_BY_DESCENT;
    if (!has_won) s->sweeps_per_solve = SP_MAX(s->sweeps_per_solve, budget / s->set.pass_cost);
    if (s->is_on_trial) s->method = SP_BY_FACTOR, s->is_on_trial = false;
    switch_to(s, has_won ? SP_BY_DESCENT : kind);
    return has_won;
}

void sp_minimize_model(sp_solver *s) {
    if (s->groups) {
        sp_group_minimize(s);
        return;
    }
    if (s->method == SP_BY_DESCENT && try_descent(s)) return;
    if (s->ctx->status || sp_active_set_minimize(s) || s->ctx->status) return;
    /* The face was far off. Descent brings it close, and the factor gets a second chance. */
    double size = (double)s->set.size;
    sp_coordinate_minimize(s, 400 * (s->n_rows ? s->set.pass_cost : 4 * size * size));
    sp_face_clear(s);
    if (s->method == SP_BY_DUAL_FACTOR && s->set.size <= LARGEST_ORDER / 4)
        switch_to(s, SP_BY_FACTOR);
    if (!s->ctx->status && !sp_active_set_minimize(s) && !s->ctx->status) sp_model_gradient(s);
}
