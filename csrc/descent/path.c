/* The path driver: predict, solve on the working set, certify on all features, record. */
#include <float.h>
#include <string.h>

#include "descent/solver.h"
#include "groups/groups.h"

/* Hidden points bridge any gap in the grid wider than this ratio. They need little accuracy. */
static const double WIDEST_GAP = 0.8, HIDDEN_ACCURACY = 1e-2, LOWEST_HIDDEN = 1e-12;

/* Below this share of the first λ few features are left to enter, so hidden points may spread out.
 * Above it, one long stride would let in hundreds that then have to leave. */
static const double QUIET_SHARE = 1e-2;

static void set_lambda(sp_solver *s, double lambda) {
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
                     .n_outputs = 1,
                     .is_quadratic = true,
                     .mean_curvature = 1,
                     .free_inflation = 1,
                     .sweeps_per_solve = 25};
    if (problem->design.matrix) {
        s->n_rows = problem->response.n_rows, s->n_outputs = problem->response.n_outputs;
        s->is_quadratic = problem->response.family == SP_GAUSSIAN;
        /* Sparse columns overlap little, so descent usually needs few sweeps. */
        if (s->is_quadratic && problem->design.matrix->starts) s->sweeps_per_solve = 12;
        s->loss = sp_loss_new(ctx, problem->response);
        s->columns = sp_column_cache_new(ctx, &s->problem.design);
        double **arrays[] = {&s->eta, &s->residual, &s->row_scratch[0], &s->row_scratch[1]};
        for (int a = 0; a < 4; a++) *arrays[a] = SP_NEW(ctx, double, s->n_rows * s->n_outputs);
    }
    sp_screen_init(s);
    if (problem->penalty.groups.of_feature) sp_group_init(s);
    sp_set_admit_intercepts(s);
    s->n_free = s->set.size;
    return ctx->status ? NULL : s;
}

/* Returns whether there were any. */
static bool admit_unpenalized(sp_solver *s) {
    sp_index count = 0;
    for (sp_index position = 0; position < s->problem.design.n_features * s->n_outputs;
         position++) {
        sp_index feature = s->n_outputs == 1 ? position : position / s->n_outputs;
        if (s->problem.penalty.l1_factor[feature] == 0) s->screen.flagged[count++] = position;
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
    set_lambda(s, INFINITY);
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
        /* A fit that runs away has no residual to measure against. */
        if (!s->separated && rescale(s)) s->free_value = s->value;
    }
    if (ctx->status) return NULL;
    *largest_lambda =
        sp_screen_largest_lambda(s, s->has_unpenalized ? NULL : problem->null_products);
    /* With no ℓ1 term the path starts at infinity, and needs no hidden points. */
    if (problem->penalty.l1_ratio > 0)
        set_lambda(s, SP_MIN(*largest_lambda / problem->penalty.l1_ratio, DBL_MAX));
    return ctx->status ? NULL : s;
}

void sp_path_jump(sp_solver *s, double lambda, const sp_index *positions, const double *values,
                  sp_index count, const double *intercepts) {
    sp_working_set *set = &s->set;
    sp_index p = s->problem.design.n_features, n_outputs = s->n_outputs, n_new = 0;
    double *beta = SP_NEW(s->ctx, double, p *n_outputs);
    if (!beta) return;
    for (sp_index c = 0; c < count; c++) {
        beta[positions[c]] = values[c];
        sp_index at = positions[c] % n_outputs * p + positions[c] / n_outputs;
        if (s->screen.threshold[at] < INFINITY) s->screen.flagged[n_new++] = positions[c];
    }
    set_lambda(s, lambda);
    sp_set_admit(s, s->screen.flagged, n_new);
    if (!s->n_rows) sp_model_extend_hessian(s);
    if (s->ctx->status) return;
    for (sp_index i = 0; i < set->size; i++) {
        const sp_variable *v = &set->variables[i];
        double value = v->feature == SP_INTERCEPT ? intercepts[v->output]
                                                  : beta[v->feature * n_outputs + v->output];
        set->beta[i] = SP_MIN(SP_MAX(value, v->lower), v->upper);
    }
    if (!s->n_rows) sp_model_gradient(s);
    sp_evaluate(s);
    if (!s->is_quadratic) sp_model_renew(s);
    s->screen.is_current = false;
    sp_free(s->ctx, beta);
}

/* Lagrange weights that extrapolate the last solutions to `lambda`. The lasso is linear in λ
 * between kinks; other paths are smoother in log λ. */
static void extrapolation_weights(const sp_solver *s, double lambda, double weights[SP_HISTORY]) {
    bool linear = s->is_quadratic && s->l2 == 0 && !s->groups;
    int count = SP_MIN(s->n_past, linear ? 2 : SP_HISTORY);
    double at[SP_HISTORY], x = linear ? lambda : log(lambda);
    for (int a = 0; a < count; a++) {
        at[a] = linear ? s->past_lambda[a] : log(s->past_lambda[a]);
        if (a > 0 && !(at[a] > at[a - 1] && fabs(at[0] - x) <= 2.5 * (at[a] - at[a - 1])))
            count = a;
    }
    for (int a = 0; a < SP_HISTORY; a++) {
        weights[a] = a < SP_MAX(count, 1);
        for (int b = 0; b < count && a < count; b++)
            weights[a] *= a == b ? 1 : (x - at[b]) / (at[a] - at[b]);
    }
}

/* Files the present solution as the latest of the past, and guesses the next. */
static void predict(sp_solver *s, double lambda) {
    double slope = sp_slope_to(s, lambda);
    s->has_expectations = true;
    memmove(s->past_lambda + 1, s->past_lambda, (SP_HISTORY - 1) * sizeof(double));
    s->past_lambda[0] = s->lambda,
    s->n_past = isinf(s->lambda) ? 0 : SP_MIN(s->n_past + 1, SP_HISTORY);
    set_lambda(s, lambda);
    double weights[SP_HISTORY];
    extrapolation_weights(s, lambda, weights);
    if (!s->is_quadratic) sp_forecast_remember(s, weights);
    if (s->groups) sp_group_remember(s, weights);
    for (sp_index i = 0; i < s->set.size; i++) {
        sp_variable *v = &s->set.variables[i];
        v->expected_gradient = s->set.gradient[i] + slope * (s->set.gradient[i] - v->past_gradient);
        v->past_gradient = s->set.gradient[i];

        double guess = 0;
        for (int a = SP_HISTORY - 1; a >= 0; a--)
            guess += weights[a] * (v->past[a] = a ? v->past[a - 1] : s->set.beta[i]);
        if (!s->separated) s->set.beta[i] = sp_confine(v, s->set.beta[i], guess);
    }
}

/* False if the working set outgrew `largest_set` first. */
static bool solve_at(sp_solver *s, double lambda, double next_lambda, double accuracy,
                     sp_index largest_set) {
    sp_screen_advance(s, lambda);
    if (s->ctx->status) return true;
    predict(s, lambda);
    s->last_rounds = s->rounds, s->rounds = 0;
    do {
        if (s->set.size > largest_set) return false;
        sp_solve_working_set(s, accuracy);
    } while (!s->ctx->status && !sp_screen_check(s, next_lambda));
    return true;
}

/* A ridge that is tiny beside the columns, yet far above rounding. */
static double slight_ridge(const sp_solver *s) {
    double trace = 0;
    for (sp_index j = 0; j < s->problem.design.n_features; j++) {
        if (s->problem.penalty.l2_factor[j] > 0) trace += 1 / s->problem.penalty.l2_factor[j];
    }
    return 1e-10 * trace;
}

/* The next λ to solve at on the way from `lambda` to `target`. */
static double next_stop(const sp_solver *s, double lambda, double target, double gap,
                        double lowest) {
    /* Separation shows in the steps towards λ = 0, so some must be left to take. */
    if (target == 0 && !s->is_quadratic) lowest *= 1e9;
    /* At λ = 0 only a wide problem needs the path, to end at the fit with the least penalty. */
    bool is_wide = s->n_rows && s->n_rows <= s->problem.design.n_features;
    if (target == 0 && !is_wide) return 0;
    if (s->problem.penalty.l1_ratio == 0) {
        double slight = target == 0 && s->is_quadratic ? slight_ridge(s) : 0;
        return lambda > slight ? SP_MAX(slight, target) : target;
    }
    /* Newton's method on groups needs a close guess, so a long last stride is split. */
    if (s->groups && target < 0.99 * lambda * gap && target >= lambda * gap * WIDEST_GAP)
        return sqrt(lambda) * sqrt(target);
    return lambda * gap * WIDEST_GAP > target && lambda > lowest ? lambda * gap : target;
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

void sp_path_record(sp_solver *s, sp_path *path) {
    const sp_working_set *set = &s->set;
    sp_kkt kkt = s->problem.is_inner ? (sp_kkt){0} : sp_measure_kkt(s);
    sp_index end = path->n_points ? path->points[path->n_points - 1].end : 0;
    SP_RESERVE(s->ctx, path->positions, end + set->size);
    SP_RESERVE(s->ctx, path->values, end + set->size);
    if (s->ctx->status) return;
    for (sp_index i = 0; i < set->size; i++) {
        const sp_variable *v = &set->variables[i];
        if (v->feature == SP_INTERCEPT) {
            path->intercepts[path->n_points * s->n_outputs + v->output] = set->beta[i];
        } else if (set->beta[i] != 0 && s->n_outputs == 1) {
            path->positions[end] = v->feature;
            path->values[end++] = set->beta[i];
        }
    }
    if (s->n_outputs > 1) sp_record_classes(s, path, &end, &kkt);
    if (s->ctx->status) return;
    if (!s->problem.is_inner) path->points[path->n_points] = sp_certify(s, kkt);
    path->points[path->n_points++].end = end;
}

static bool is_saturated(sp_solver *s, sp_limits limits) {
    double explained = (s->free_value - s->value) / (s->free_value - s->problem.saturated_loss);
    return s->has_deviance && SP_MIN(explained, 1) >= limits.deviance_ratio &&
           count_features(s) >= limits.saturating_nonzero;
}

sp_path sp_path_solve(sp_solver *s, const double *lambdas, sp_index n_lambdas, sp_limits limits) {
    sp_context *ctx = s->ctx;
    sp_path path = {.points = SP_NEW(ctx, sp_point, n_lambdas)};
    path.intercepts = SP_NEW(ctx, double, n_lambdas * s->n_outputs);
    if (ctx->status) return path;
    double gap = WIDEST_GAP, lowest = LOWEST_HIDDEN * s->lambda, quiet = QUIET_SHARE * s->lambda;
    /* A call with one or two λ can afford to polish them. */
    double accuracy =
        n_lambdas <= 2
            ? 0
            : s->problem.tol * 0.9 / (double)(s->is_quadratic ? 1 : SP_MAX(s->n_outputs - 1, 1));

    double stop = next_stop(s, s->lambda, lambdas[0], gap, lowest);
    s->accuracy = accuracy;
    if (!isinf(s->lambda)) sp_screen_check(s, SP_MIN(stop, s->lambda));
    s->screen.is_current = false;
    while (path.n_points < n_lambdas && !ctx->status) {
        sp_index l = path.n_points;
        bool hidden = stop != lambdas[l];
        if (hidden && stop < quiet)
            gap = s->rounds <= 4 ? SP_MAX(gap * WIDEST_GAP, 0.2) : SP_MIN(sqrt(gap), WIDEST_GAP);
        double next =
            next_stop(s, stop, lambdas[hidden ? l : SP_MIN(l + 1, n_lambdas - 1)], gap, lowest);
        double aim = hidden && lambdas[l] > 0 ? SP_MAX(HIDDEN_ACCURACY, accuracy) : accuracy;
        if (!solve_at(s, stop, next, aim, limits.working_set)) {
            path.stop = SP_SET_OUTGROWN;
            break;
        }
        stop = next;
        if (hidden || ctx->status) continue;
        if (l > 0 && s->set.size > limits.nonzero && count_features(s) > limits.nonzero) {
            path.stop = SP_TOO_MANY_NONZERO;
            break;
        }
        sp_path_record(s, &path);
        if (sp_report_progress(ctx)) break;
        if (l + 1 < n_lambdas && is_saturated(s, limits)) {
            path.stop = SP_DEVIANCE_EXPLAINED;
            break;
        }
    }
    return path;
}

sp_remainder sp_path_remainder(const sp_solver *s) {
    return (sp_remainder){
        .null_loss = s->has_deviance ? s->null_value - s->problem.saturated_loss : 0,
        .residual_rms = sp_residual_rms(s),
        .mean_curvature = s->mean_curvature,
        .largest_pull = sp_screen_largest_pull(s),
    };
}
