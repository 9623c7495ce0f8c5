/* The path driver: predict, solve on the working set, certify on all features, record. */
#include <float.h>

#include "path/solver.h"

void sp_set_lambda(sp_solver *s, double lambda) {
    double ratio = s->problem.penalty.l1_ratio;
    s->lambda = lambda;
    s->l1 = isinf(lambda) ? 0 : lambda * ratio;
    s->l2 = isinf(lambda) ? 0 : lambda * (1 - ratio);
}

static sp_solver *solver_new(sp_context *ctx, const sp_problem *problem) {
    sp_solver *s = SP_NEW(ctx, sp_solver, 1);
    if (!s) return NULL;
    *s = (sp_solver){.ctx = ctx,
                     .problem = *problem,
                     .ops = &s->problem.penalty.ops,
                     .n_outputs = 1,
                     .is_quadratic = true,
                     .set.tied = 1,
                     .mean_curvature = 1,
                     .free_inflation = 1};
    if (problem->design.matrix) {
        s->n_rows = problem->response.n_rows;
        s->n_outputs = problem->response.n_outputs;
        s->is_quadratic = problem->response.family->is_quadratic;
        s->is_shift_invariant = problem->response.family->is_shift_invariant;
        s->is_sparse = sp_design_has_sparse_columns(&problem->design);
        s->loss = sp_loss_new(ctx, problem->response);
        s->columns = sp_column_cache_new(ctx, &s->problem.design);
        double **arrays[] = {&s->eta, &s->residual, &s->row_scratch[0], &s->row_scratch[1]};
        for (int a = 0; a < 4; a++) *arrays[a] = SP_NEW(ctx, double, sp_eta_size(s));
    }
    s->sweeps_per_solve = s->is_quadratic && s->is_sparse ? FIRST_SPARSE_SWEEPS : FIRST_SWEEPS;
    sp_screen_init(s);
    s->ops->begin(s);
    sp_set_admit_intercepts(s);
    s->n_free = s->set.size;
    return ctx->status ? NULL : s;
}

/* Returns whether there were any. */
static bool admit_unpenalized(sp_solver *s) {
    sp_index count = 0;
    for (sp_index j = 0; j < s->problem.design.n_features; j++) {
        if (s->problem.penalty.l1_factor[j] != 0) continue;
        for (sp_index k = 0; k < s->n_outputs; k++)
            s->screen.flagged[count++] = j * s->n_outputs + k;
    }
    sp_set_admit(s, s->screen.flagged, count);
    s->n_free = s->set.size;
    return count > 0;
}

/* Takes the residual as the scale of violations, unless nothing but rounding is left of it. */
static bool rescale(sp_solver *s) {
    double rms = sp_residual_rms(s);
    if (rms > sp_rounding_floor(s) / 4) s->sigma = rms;
    return rms > sp_rounding_noise(s);
}

sp_solver *sp_path_begin(sp_context *ctx, const sp_problem *problem, double *largest_lambda) {
    sp_solver *s = solver_new(ctx, problem);
    if (!s) return NULL;
    sp_set_lambda(s, INFINITY);
    sp_evaluate(s);
    if (s->n_rows) sp_model_renew(s);
    s->sigma = problem->response_size;
    rescale(s);
    if (s->set.size) sp_solve_working_set(s, 0);
    s->has_deviance = rescale(s) && s->value > problem->saturated_loss;
    s->null_value = s->free_value = s->value;

    s->has_unpenalized = admit_unpenalized(s);
    if (s->has_unpenalized && !ctx->status) sp_solve_working_set(s, 0);
    if (s->has_unpenalized && !ctx->status) {
        s->free_inflation = sp_measure_free_inflation(s);
        /* A fit that diverges has no residual to measure against. */
        if (!s->separated && rescale(s)) s->free_value = s->value;
    }
    for (sp_index k = 0; k < s->n_outputs && !ctx->status; k++)
        sp_screen_exact(s, k, s->has_unpenalized ? NULL : problem->null_products);
    if (ctx->status) return NULL;
    s->screen.is_current = true;
    *largest_lambda = s->ops->largest_lambda(s);
    /* With a ridge alone the path starts at infinity, and needs no hidden points. */
    if (problem->penalty.l1_ratio > 0)
        sp_set_lambda(s, SP_MIN(*largest_lambda / problem->penalty.l1_ratio, DBL_MAX));
    s->first_lambda = s->lambda;
    return s;
}

/* As sp_path_jump, but it keeps the Hessian. */
void sp_move_to(sp_solver *s, double lambda, const sp_index *positions, const double *values,
                sp_index count, const double *intercepts) {
    sp_working_set *set = &s->set;
    sp_index p = s->problem.design.n_features, n_outputs = s->n_outputs, n_new = 0;
    double *beta = SP_NEW(s->ctx, double, (p * n_outputs));
    if (!beta) return;
    for (sp_index c = 0; c < count; c++) {
        beta[positions[c]] = values[c];
        sp_index at = positions[c] % n_outputs * p + positions[c] / n_outputs;
        if (s->screen.threshold[at] < INFINITY) s->screen.flagged[n_new++] = positions[c];
    }
    sp_set_lambda(s, lambda);
    sp_set_admit(s, s->screen.flagged, n_new);
    if (!s->n_rows) sp_hessian_extend(s);
    if (s->ctx->status) return;
    for (sp_index i = 0; i < set->size; i++) {
        const sp_variable *v = &set->variables[i];
        const double *values_of =
            v->feature == SP_INTERCEPT ? intercepts : beta + v->feature * n_outputs;
        set->beta[i] = sp_clip(values_of[v->output], v->lower, v->upper);
    }
    if (!s->n_rows) sp_model_gradient(s);
    sp_evaluate(s);
    s->screen.is_current = false;
    sp_free(s->ctx, beta);
}

void sp_path_jump(sp_solver *s, double lambda, const sp_index *positions, const double *values,
                  sp_index count, const double *intercepts) {
    sp_move_to(s, lambda, positions, values, count, intercepts);
    if (!s->is_quadratic && !s->ctx->status) sp_model_renew(s);
}

/* False if the working set outgrew `largest_set` first. */
static bool solve_at(sp_solver *s, double lambda, double next_lambda, double accuracy,
                     sp_index largest_set) {
    if (s->ops->leave_lambda) s->ops->leave_lambda(s);
    if (!s->ctx->status) sp_screen_advance(s, lambda);
    if (s->ctx->status) return true;
    sp_predict(s, lambda);
    sp_set_lambda(s, lambda);
    s->rounds = 0;
    do {
        if (s->set.size > largest_set) return false;
        sp_solve_working_set(s, accuracy);
    } while (!s->ctx->status && !sp_screen_check(s, next_lambda));
    return true;
}

static double slight_ridge(const sp_solver *s) {
    double trace = 0;
    for (sp_index j = 0; j < s->problem.design.n_features; j++) {
        if (s->problem.penalty.l2_factor[j] > 0) trace += 1 / s->problem.penalty.l2_factor[j];
    }
    return SLIGHT_RIDGE * trace;
}

/* The next λ to solve at on the way from `lambda` to `target`, by hidden steps of this ratio. */
static double next_stop(const sp_solver *s, double lambda, double target, double ratio,
                        double lowest) {
    if (target == 0 && !s->is_quadratic) lowest *= SEPARATION_HEADROOM;
    /* At λ = 0 only a wide problem needs the path, to end at the fit with the least penalty. */
    bool is_wide = s->n_rows && s->n_rows <= s->problem.design.n_features;
    if (target == 0 && !is_wide) return 0;
    if (s->problem.penalty.l1_ratio == 0) {
        double slight = target == 0 && s->is_quadratic ? slight_ridge(s) : 0;
        return lambda > slight ? SP_MAX(slight, target) : target;
    }
    bool is_small = !s->n_rows && s->problem.design.n_features <= SMALL_GRAM;
    if (is_small && sp_is_l1_norm(s) && !s->reactions) return target;
    bool is_last_step = target >= lambda * ratio * WIDEST_STEP;
    if (is_last_step && s->ops->needs_short_steps && target < SPLIT_MARGIN * lambda * ratio)
        return sqrt(lambda) * sqrt(target);
    return !is_last_step && lambda > lowest ? lambda * ratio : target;
}

static sp_index count_features(sp_solver *s) {
    sp_index count = 0, *seen = s->screen.flagged;
    for (int pass = 0; pass < 2; pass++) {
        for (sp_index i = 0; i < s->set.size; i++) {
            sp_index feature = s->set.variables[i].feature;
            if (feature == SP_INTERCEPT || s->set.beta[i] == 0) continue;
            count += pass && !seen[feature];
            seen[feature] = pass;
        }
    }
    return count;
}

/* Whether a point with this loss explains enough to end the path, if it has enough features. */
bool sp_explains_enough(const sp_solver *s, double value, sp_limits limits) {
    double explained = (s->free_value - value) / (s->free_value - s->problem.saturated_loss);
    return s->has_deviance && SP_MIN(explained, 1) >= limits.deviance_ratio;
}

static bool is_saturated(sp_solver *s, sp_limits limits) {
    return sp_explains_enough(s, s->value, limits) &&
           count_features(s) >= limits.saturating_nonzero;
}

/* Records the present point as far as the limits allow, and says if they end the path. */
void sp_path_extend(sp_solver *s, sp_path *path, sp_index n_lambdas, sp_limits limits) {
    if (path->n_points > 0 && s->set.size > limits.nonzero && count_features(s) > limits.nonzero) {
        path->stop = SP_TOO_MANY_NONZERO;
        return;
    }
    sp_path_record(s, path);
    if (sp_report_progress(s->ctx)) return;
    if (path->n_points < n_lambdas && is_saturated(s, limits)) path->stop = SP_DEVIANCE_EXPLAINED;
}

sp_path sp_path_solve(sp_solver *s, const double *lambdas, sp_index n_lambdas, sp_limits limits) {
    sp_context *ctx = s->ctx;
    sp_path path = {.points = SP_NEW(ctx, sp_point, n_lambdas)};
    path.intercepts = SP_NEW(ctx, double, n_lambdas * s->n_outputs);
    if (ctx->status) return path;
    if (s->ops->reweight && s->problem.penalty.l1_ratio > 0) {
        sp_descend_ladder(s, lambdas, n_lambdas, limits, &path);
        path.routes = s->routes;
        return path;
    }
    double lowest = LOWEST_HIDDEN * s->lambda;
    double quiet = QUIET_SHARE * s->lambda;
    double accuracy = n_lambdas <= MOST_POLISHED_LAMBDAS ? 0 : s->problem.tol * AIMED_SHARE;
    /* The violation of the pinned intercept is the sum of the others'. */
    if (s->is_shift_invariant) accuracy /= (double)SP_MAX(s->n_outputs - 1, 1);

    double ratio = WIDEST_STEP;
    double stop = next_stop(s, s->lambda, lambdas[0], ratio, lowest);
    s->accuracy = accuracy;
    if (!isinf(s->lambda)) sp_screen_check(s, SP_MIN(stop, s->lambda));
    s->screen.is_current = false;
    while (path.n_points < n_lambdas && path.stop == SP_GRID_SOLVED && !ctx->status) {
        sp_index l = path.n_points;
        bool is_hidden = stop != lambdas[l];
        if (is_hidden && stop < quiet) {
            ratio = s->rounds <= EASY_ROUNDS ? ratio * WIDEST_STEP : sqrt(ratio);
            ratio = sp_clip(ratio, WIDEST_QUIET_STEP, WIDEST_STEP);
        }
        double target = lambdas[is_hidden ? l : SP_MIN(l + 1, n_lambdas - 1)];
        double next = next_stop(s, stop, target, ratio, lowest);
        double aim = is_hidden && lambdas[l] > 0 ? SP_MAX(HIDDEN_ACCURACY, accuracy) : accuracy;
        s->ahead = lambdas + l;
        s->n_ahead = is_hidden ? 0 : n_lambdas - l;
        if (!solve_at(s, stop, next, aim, limits.working_set)) path.stop = SP_SET_OUTGROWN;
        s->n_ahead = 0;
        stop = next;
        if (!is_hidden && !path.stop && !ctx->status) sp_path_extend(s, &path, n_lambdas, limits);
        if (is_hidden || path.stop) continue;
        if (!sp_prefers_lanes(s, lambdas + l + 1, n_lambdas - l - 1, limits)) continue;
        sp_follow_in_lanes(s, lambdas, n_lambdas, limits, &path);
        if (path.n_points < n_lambdas)
            stop = next_stop(s, s->lambda, lambdas[path.n_points], ratio, lowest);
    }
    path.routes = s->routes;
    return path;
}

sp_remainder sp_path_remainder(const sp_solver *s) {
    return (sp_remainder){
        .null_loss = s->has_deviance ? s->null_value - s->problem.saturated_loss : 0,
        .residual_rms = sp_residual_rms(s),
        .mean_curvature = s->mean_curvature,
        .largest_gradient = sp_screen_largest_gradient(s),
    };
}

double sp_path_free_fit(const sp_solver *s, double *trace) {
    *trace = s->separated ? INFINITY : s->free_inflation * (double)s->n_free / s->mean_curvature;
    return s->free_value;
}
