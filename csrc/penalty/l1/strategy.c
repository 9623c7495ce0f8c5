/* Which method minimizes the model. The choice rests on counted work alone, so that the same input
 * always gives the same answer. */
#include "penalty/l1/l1.h"

static double support_size(const sp_solver *s) {
    sp_index count = 0;
    for (sp_index i = 0; i < s->set.size; i++)
        count += s->set.beta[i] != 0 || fabs(s->set.gradient[i]) > s->set.variables[i].l1;
    return (double)count;
}

static bool prefers_dual(const sp_solver *s, double support) {
    bool is_possible = s->n_rows && s->n_rows <= LARGEST_ORDER && s->l2 > 0 && !s->loss.add_product;
    if (!is_possible || sp_is_forced(s, L1_ACTIVE_SET)) return false;
    if (sp_is_forced(s, L1_DUAL_FORM)) return true;
    bool is_favoured = s->method == SP_BY_DUAL_FACTOR || s->set.size > LARGEST_ORDER;
    double crossover = is_favoured ? 1 : DUAL_CROSSOVER;
    if (support <= crossover * (double)s->n_rows + DUAL_MARGIN) return false;
    double condition = sp_dual_condition(s) * (s->has_unpenalized ? FREE_CONDITION : 1);
    return condition < (s->set.size <= 4 * SMALL_ORDER ? DUAL_CONDITION : LARGE_DUAL_CONDITION);
}

/* The better kind of factor, or descent if neither fits in memory. */
static sp_method factor_kind(const sp_solver *s, double support) {
    if (!s->n_rows) return SP_BY_FACTOR;
    /* No single coordinate can move under an equality. */
    if (s->reactions) return prefers_dual(s, support) ? SP_BY_DUAL_FACTOR : SP_BY_FACTOR;
    if (sp_is_forced(s, L1_COORDINATE_DESCENT)) return SP_BY_DESCENT;
    if (prefers_dual(s, support)) return SP_BY_DUAL_FACTOR;
    return s->set.size <= LARGEST_ORDER ? SP_BY_FACTOR : SP_BY_DESCENT;
}

static double building_cost(const sp_solver *s, sp_method kind, double support) {
    double n = (double)s->n_rows, size = (double)s->set.size;
    if (kind == SP_BY_DUAL_FACTOR) return n * n * (support / 2 + n / 6) / BLOCK_SPEED;
    double hessian = size * (s->set.pass_cost / 2 / BLOCK_SPEED + 2 * n * (double)s->n_outputs);
    return hessian + support * support * (support / 6 / BLOCK_SPEED + 4);
}

/* Whether the ridge changes so much from one λ to the next that no factor outlasts it. */
static bool is_long_step(const sp_solver *s) {
    return s->is_quadratic && s->l2 > 0 && s->past.count > 0 &&
           s->lambda < LONG_STEP * s->past.lambda[0];
}

/* Of one λ. */
static double factor_cost(const sp_solver *s, sp_method kind, double support) {
    double share = s->is_quadratic ? UPKEEP : UPKEEP_OF_GLM;
    if (is_long_step(s)) share = UPKEEP_OF_LONG_STEP;
    double upkeep = share * building_cost(s, kind, support);
    double rounds = ROUNDS_PER_LAMBDA * (s->is_quadratic ? 1 : 2);
    double n = (double)s->n_rows;
    if (kind == SP_BY_DUAL_FACTOR) return upkeep + rounds * (4 * s->set.pass_cost + 6 * n * n);
    return upkeep + rounds * support * support * (s->l2 > 0 ? RIDGE_ROUND_COST : ROUND_COST);
}

double sp_l1_renewal_cost(const sp_solver *s) {
    if (sp_l1(s)->has_class_factors) return INFINITY; /* products with H are always fresh there */
    if (sp_l1(s)->kernel) return building_cost(s, SP_BY_DUAL_FACTOR, 16); /* only rescaled */
    return s->method == SP_BY_DESCENT ? 0 : building_cost(s, s->method, (double)s->face.size);
}

static void switch_to(sp_solver *s, sp_method method) {
    if (method == s->method) return;
    sp_system_clear(s);
    if (method != SP_BY_FACTOR) {
        sp_free(s->ctx, s->set.hessian);
        s->set.hessian = NULL;
        s->set.n_hessian = 0;
        sp_free(s->ctx, s->block);
        s->block = NULL;
    }
    s->method = method;
    sp_l1(s)->descent_waste = 0;
}

/* Whether the factor outlasts this λ, so that descent can be tried without giving it up. */
static bool allows_trial(const sp_solver *s) {
    return s->method == SP_BY_FACTOR && s->is_quadratic && !is_long_step(s) && s->face.size > 0;
}

/* Whether descent should do the next solve, in place of a factor of this kind. */
static bool prefers_descent(sp_solver *s, sp_method kind, double support) {
    sp_l1_state *state = sp_l1(s);
    if (sp_is_forced(s, L1_ACTIVE_SET) || sp_is_forced(s, L1_DUAL_FORM)) return false;
    if (state->insists_on_factor || s->reactions) return false;
    double descent = s->sweeps_per_solve * 2 * s->set.pass_cost;
    double factor = factor_cost(s, kind, support);
    if (sp_classes_are_possible(s))
        return sp_prefers_classes(s, factor, building_cost(s, kind, support));
    /* Giving up a factor is costly to undo, and the number of sweeps is only a guess until then. */
    if (s->method != SP_BY_DESCENT)
        return factor > (is_long_step(s) || allows_trial(s) ? 1 : SWITCHING_MARGIN) * descent;
    /* Descent goes on until what it has wasted would have paid for building the factor. */
    state->descent_waste = SP_MAX(state->descent_waste + descent - factor, 0);
    return state->descent_waste < building_cost(s, kind, support);
}

bool sp_l1_choose_method(sp_solver *s) {
    sp_update_variables(s);
    double support = support_size(s);
    sp_method kind = factor_kind(s, support);
    bool is_small = (kind == SP_BY_DUAL_FACTOR ? (double)s->n_rows : support) <= SMALL_ORDER;
    if (sp_classes_are_possible(s) && s->set.pass_cost > SMALL_CLASS_PASS) is_small = false;
    if (s->l1 == 0 && s->l2 == 0 && support <= UNPENALIZED_ORDER) is_small = true;
    if (s->n_rows && kind != SP_BY_DESCENT && !is_small && prefers_descent(s, kind, support)) {
        sp_l1(s)->is_on_trial = kind == SP_BY_FACTOR && allows_trial(s);
        kind = SP_BY_DESCENT;
        if (sp_l1(s)->is_on_trial) s->method = kind;
    }
    switch_to(s, kind);
    return kind != SP_BY_DESCENT && (is_small || (kind == SP_BY_FACTOR && s->l2 == 0));
}

bool sp_l1_factorize(sp_solver *s, bool insists) {
    if (insists && s->set.size <= LARGEST_ORDER) switch_to(s, SP_BY_FACTOR);
    if (s->method != SP_BY_FACTOR) return false;
    /* A new factor leaves out the dependent columns that were forced into the old one. */
    if (s->face.is_singular) sp_system_clear(s);
    sp_active_set_resume(s);
    return true;
}

static bool descend(sp_solver *s, double budget) {
    if (sp_classes_are_possible(s)) {
        sp_record_route(s, L1_CLASSES);
        if (sp_classes_minimize(s, budget)) return true;
        sp_classes_give_up(s, factor_cost(s, SP_BY_FACTOR, support_size(s)));
        if (s->ctx->status || budget < INFINITY) return false;
    }
    sp_record_route(s, L1_SWEEPS);
    sp_l1(s)->has_class_factors = false;
    return sp_coordinate_minimize(s, budget);
}

/* Gives descent the work that a factor would take, and changes to that if it is not enough. */
static bool try_descent(sp_solver *s) {
    sp_l1_state *state = sp_l1(s);
    sp_record_route(s, L1_COORDINATE_DESCENT);
    state->has_expectations = false;
    double support = support_size(s);
    sp_method kind = factor_kind(s, support);
    double budget = kind == SP_BY_DESCENT ? INFINITY : factor_cost(s, kind, support);
    if (!state->is_on_trial) budget += building_cost(s, kind, support);
    bool has_won = descend(s, budget) || kind == SP_BY_DESCENT;
    if (!has_won) s->sweeps_per_solve = SP_MAX(s->sweeps_per_solve, budget / s->set.pass_cost);
    if (state->is_on_trial) s->method = SP_BY_FACTOR;
    state->is_on_trial = false;
    switch_to(s, has_won ? SP_BY_DESCENT : kind);
    return has_won;
}

void sp_l1_minimize(sp_solver *s) {
    if (s->method == SP_BY_DESCENT && try_descent(s)) return;
    if (s->ctx->status) return;
    if (sp_is_forced(s, L1_RESCUE)) {
        sp_system_prepare(s);
    } else if (sp_active_set_minimize(s)) {
        return;
    }
    if (s->ctx->status) return;
    /* The face was far off. Descent brings it close, and the factor gets a second chance. */
    sp_record_route(s, L1_RESCUE);
    double size = (double)s->set.size;
    sp_coordinate_minimize(s, RESCUE_PASSES * (s->n_rows ? s->set.pass_cost : 4 * size * size));
    sp_system_clear(s);
    if (s->method == SP_BY_DUAL_FACTOR && s->set.size <= LARGEST_ORDER / 4)
        switch_to(s, SP_BY_FACTOR);
    if (!s->ctx->status && !sp_active_set_minimize(s) && !s->ctx->status) sp_model_gradient(s);
}
