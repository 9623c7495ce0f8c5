/* Several targets that share one Gram matrix, each solved by a solver of its own. */
#include "path/solver.h"

static void append(sp_context *ctx, sp_path *all, const sp_path *one) {
    sp_index start = all->n_points ? all->points[all->n_points - 1].end : 0;
    sp_point point = one->points[0];
    SP_RESERVE(ctx, all->positions, start + point.end);
    SP_RESERVE(ctx, all->values, start + point.end);
    if (ctx->status) return;
    for (sp_index c = 0; c < point.end; c++) {
        all->positions[start + c] = one->positions[c];
        all->values[start + c] = one->values[c];
    }
    point.end += start;
    all->points[all->n_points++] = point;
    all->routes |= one->routes;
}

/* Its memory is in a list of its own, so that it can all be freed before the next target. */
static void solve_one(sp_context *ctx, const sp_problem *problem, double lambda, sp_path *all) {
    const sp_limits none = {INT64_MAX, INT64_MAX, INFINITY, 0};
    sp_context own = *ctx;
    own.blocks = NULL;
    double largest_lambda;
    sp_solver *s = sp_path_begin(&own, problem, &largest_lambda);
    sp_path one = {0};
    if (s) one = sp_path_solve(s, &lambda, 1, none);
    if (!own.status) append(ctx, all, &one);
    sp_free_all(&own);
    own.blocks = ctx->blocks;
    if (ctx->status) own.status = ctx->status;
    *ctx = own;
}

sp_path sp_path_solve_targets(sp_solver *s, double lambda, const double *last_rows,
                              sp_index count) {
    sp_context *ctx = s->ctx;
    sp_problem problem = s->problem;
    sp_index p = problem.design.n_features, order = p + 1;
    sp_path all = {.points = SP_NEW(ctx, sp_point, count)};
    all.intercepts = SP_NEW(ctx, double, count);
    double *gram = SP_NEW(ctx, double, (order * order));
    if (ctx->status) return all;
    sp_assign(gram, problem.design.gram, order * order);
    problem.design.gram = gram;
    for (sp_index k = 0; k < count && !ctx->status; k++) {
        const double *row = last_rows + k * order;
        for (sp_index j = 0; j < order; j++) gram[p * order + j] = gram[j * order + p] = row[j];
        problem.response_size = sqrt(row[p]);
        solve_one(ctx, &problem, lambda, &all);
    }
    sp_free(ctx, gram);
    return all;
}
