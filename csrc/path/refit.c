/* Unpenalized fits on one support after another. The working set holds every feature met so far,
 * and bounds of zero pin those outside the present support, so the Hessian and its factor carry
 * over from one fit to the next. */
#include "path/solver.h"

static void admit_missing(sp_solver *s, const sp_index *features, sp_index count) {
    sp_index n_new = 0, before = s->set.size;
    for (sp_index c = 0; c < count; c++) {
        for (sp_index k = 0; k < s->n_outputs && s->screen.threshold[features[c]] < INFINITY; k++)
            s->screen.flagged[n_new++] = features[c] * s->n_outputs + k;
    }
    sp_set_admit(s, s->screen.flagged, n_new);
    for (sp_index i = before; i < s->set.size; i++) {
        sp_variable *v = &s->set.variables[i];
        v->l1_factor = v->lower = v->upper = 0;
    }
}

/* Frees the features whose `last_use` is `point`, and pins the rest. Says whether any changed. */
static bool set_bounds(sp_solver *s, const sp_index *last_use, sp_index point, bool *moved) {
    bool changed = false;
    for (sp_index i = 0; i < s->set.size; i++) {
        sp_variable *v = &s->set.variables[i];
        sp_variable free = sp_variable_new(s, v->feature, v->output);
        if (v->feature != SP_INTERCEPT && last_use[v->feature] != point) {
            *moved |= s->set.beta[i] != 0;
            s->set.beta[i] = free.lower = free.upper = 0;
        }
        changed |= free.lower != v->lower || free.upper != v->upper;
        v->lower = free.lower;
        v->upper = free.upper;
    }
    return changed;
}

/* A fit that diverged is no start for the next. */
static void restart(sp_solver *s) {
    for (sp_index i = 0; i < s->set.size; i++) {
        const sp_variable *v = &s->set.variables[i];
        s->set.beta[i] = v->feature == SP_INTERCEPT ? s->problem.intercept[v->output] : 0;
    }
    s->separated = false;
    s->damping = 0;
    sp_evaluate(s);
    sp_model_renew(s);
}

sp_path sp_path_refit(sp_solver *s, const sp_index *starts, const sp_index *features,
                      sp_index n_supports) {
    sp_context *ctx = s->ctx;
    sp_path path = {.points = SP_NEW(ctx, sp_point, n_supports)};
    path.intercepts = SP_NEW(ctx, double, n_supports * s->n_outputs);
    sp_index *last_use = SP_NEW(ctx, sp_index, s->problem.design.n_features);
    s->lambda = s->l1 = s->l2 = s->screen.kkt = 0;
    s->is_refitting = true;
    for (sp_index l = 0; l < n_supports && !ctx->status; l++) {
        for (sp_index e = starts[l]; e < starts[l + 1]; e++) last_use[features[e]] = l + 1;
        admit_missing(s, features + starts[l], starts[l + 1] - starts[l]);
        bool moved = false;
        if (!ctx->status && set_bounds(s, last_use, l + 1, &moved)) {
            if (moved) sp_evaluate(s);
            /* Without one of two collinear features, the other can throw η far out. */
            bool is_lost = s->separated || (l > 0 && !path.points[l - 1].converged) ||
                           (moved && !(s->value <= s->null_value));
            if (is_lost && !s->is_quadratic) restart(s);
            s->sweeps_per_solve = UNPENALIZED_SWEEPS;
            sp_solve_working_set(s, 0);
        }
        if (!ctx->status) sp_path_record(s, &path);
    }
    path.routes = s->routes;
    return path;
}
