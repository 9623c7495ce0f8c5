/* One sweep of block coordinate ascent on the graphical lasso's dual. */
#include "graphical/sweep.h"

#include <math.h>
#include <string.h>

#include "design/rounding.h"
#include "path/path.h"
#include "penalty/tables.h"

typedef struct {
    sp_problem problem;
    sp_index *positions;
    double *values, *column;
    const double **rows;
} column_lasso;

/* Replaces β with the solution, and sets `column` to W·β. */
static void solve_column(sp_context *ctx, const column_lasso *lasso, double lambda, double *beta) {
    const sp_design *design = &lasso->problem.design;
    sp_index p = design->n_features;
    sp_index count = 0;
    double largest_lambda;
    sp_solver *solver = sp_path_begin(ctx, &lasso->problem, &largest_lambda);
    if (!solver) return;
    for (sp_index i = 0; i < p; i++) {
        if (beta[i] != 0) {
            lasso->positions[count] = i;
            lasso->values[count++] = beta[i];
        }
        beta[i] = 0;
        lasso->column[i] = 0;
    }
    if (largest_lambda <= lambda) return;
    if (count) sp_path_jump(solver, lambda, lasso->positions, lasso->values, count, NULL);
    sp_path path = sp_path_solve(solver, &lambda, 1, (sp_limits){p, INT64_MAX, INFINITY, 0});
    if (ctx->status) return;
    for (sp_index c = 0; c < path.points->end; c++) {
        beta[path.positions[c]] = path.values[c];
        lasso->rows[c] = sp_gram_row(design, path.positions[c]);
    }
    ctx->simd->combine(p, lasso->rows, path.points->end, path.values, lasso->column);
}

double sp_graphical_sweep(sp_context *ctx, sp_index p, const double *correlation, const double *u,
                          double *gram, double *coef) {
    double *ones = SP_NEW(ctx, double, p);
    double *factor = SP_NEW(ctx, double, p);
    column_lasso lasso = {
        .problem = {.design = {.n_features = p, .gain = ones, .gram = gram},
                    .penalty = {.ops = sp_l1_penalty(),
                                .l1_ratio = 1,
                                .l1_factor = factor,
                                .l2_factor = ones,
                                .spread = ones},
                    .response_size = 1,
                    .tol = 1e-10,
                    .is_inner = true},
        .positions = SP_NEW(ctx, sp_index, p),
        .values = SP_NEW(ctx, double, p),
        .column = SP_NEW(ctx, double, p),
        .rows = SP_NEW(ctx, const double *, p),
    };
    if (ctx->status) return 0;
    for (sp_index i = 0; i < p; i++) ones[i] = 1;
    memcpy(factor, u, (size_t)p * sizeof *u);
    gram[p * (p + 1) + p] = 1;
    double largest = 0;
    for (sp_index j = 0; j < p && !sp_poll(ctx, 100.0 * (double)p); j++) {
        memcpy(gram + p * (p + 1), correlation + j * p, (size_t)p * sizeof *gram);
        /* Each lasso's memory goes as soon as it is solved. */
        struct sp_block *kept = ctx->blocks;
        ctx->blocks = NULL;
        factor[j] = INFINITY;
        solve_column(ctx, &lasso, u[j], coef + j * p);
        sp_free_all(ctx);
        ctx->blocks = kept;
        factor[j] = u[j];

        double *row = gram + j * (p + 1);
        double size = 1;
        for (sp_index i = 0; i < p; i++) size += fabs(coef[j * p + i]);
        double noise = 4 * sp_gradient_noise(size);
        for (sp_index i = 0; i < p; i++) {
            if (i == j) continue;
            double change = (fabs(lasso.column[i] - row[i]) - noise) / (u[i] * u[j]);
            largest = SP_MAX(largest, change);
            row[i] = lasso.column[i];
            gram[i * (p + 1) + j] = lasso.column[i];
        }
    }
    return largest;
}
