/* Minimizing the model over one group, in the eigenvectors of its block of the Hessian.
 *
 * A run is a matrix of `order` rows by `width` columns, and the block acts on each column. Where
 * the loss couples rows or outputs and there is no explicit Hessian, the block is an upper bound.
 */
#include <string.h>

#include "groups/groups.h"
#include "linalg/blas.h"

/* Keeps steps along a group's dependent columns finite, as a share of its largest eigenvalue. */
static const double LEAST_CURVATURE = 1e-12;

static sp_index width_of(const sp_solver *s, sp_run run) {
    return s->groups->by_hessian ? s->groups->tied : SP_MIN(s->n_outputs, run.size);
}

/* Row weights that bound the loss's Hessian. Between classes that takes twice the diagonal. */
static const double *bounding_weights(sp_solver *s) {
    if (s->n_outputs == s->groups->tied) return s->loss.diagonal;
    double *bound = memset(s->row_scratch[1], 0, (size_t)s->n_rows * sizeof *bound);
    for (sp_index k = 0; k < s->n_outputs; k++) {
        const double *own = s->loss.diagonal + k * s->n_rows;
        for (sp_index i = 0; i < s->n_rows; i++) bound[i] = SP_MAX(bound[i], 2 * own[i]);
    }
    return bound;
}

/* The lower triangle. `weighted` is zero before and after. */
static void block_from_rows(sp_solver *s, sp_run run, const double *weights, double *weighted,
                            double *block) {
    sp_index width = width_of(s, run), order = run.size / width;
    sp_column *columns = s->groups->columns;
    for (sp_index i = 0; i < order; i++) {
        sp_column z = columns[i] = s->set.variables[run.first + i * width].column;
        sp_column_add_weighted(s->ctx, z, 1, weights, weighted);
        memset(block + i * order, 0, (size_t)order * sizeof *block);
        sp_columns_dot(s->ctx, columns, i + 1, 0, s->n_rows, weighted, block + i * order);
        block[i * order + i] += s->damping * s->mean_curvature;
        for (sp_index e = 0; z.rows && e < z.count; e++) weighted[z.rows[e]] = 0;
        if (!z.rows) memset(weighted, 0, (size_t)z.count * sizeof *weighted);
    }
}

static void measure(sp_solver *s, sp_run run, const double *weights) {
    sp_group_state *g = s->groups;
    sp_index width = width_of(s, run), order = run.size / width, row = run.first / g->tied;
    const double *inverse = g->inverse_unit + run.first;
    SP_RESERVE(s->ctx, g->spectra[run.id], order * (order + 1));
    SP_RESERVE(s->ctx, g->block_memory, 4 * order * width + order);
    SP_RESERVE(s->ctx, g->block_pointers, order + 2 * width);
    if (s->ctx->status) return;
    double *values = g->spectra[run.id], *block = values + order;
    if (weights) block_from_rows(s, run, weights, s->row_scratch[0], block);
    for (sp_index i = 0; i < order; i++) {
        const double *from =
            weights ? block + i * order : sp_triangle_row(sp_group_hessian(s), row + i) + row;
        for (sp_index j = 0; j <= i; j++) {
            block[i * order + j] = from[j] * inverse[i * width] * inverse[j * width];
        }
    }
    sp_symmetric_eigen(s->ctx, order, block, values);
    double least = SP_MAX(LEAST_CURVATURE * values[order - 1], 1e-290);
    for (sp_index i = 0; i < order; i++) values[i] = SP_MAX(values[i], least);
}

void sp_group_measure_blocks(sp_solver *s) {
    sp_working_set *set = &s->set;
    if (set->n_curvatures == set->size) return;
    const double *weights = s->groups->by_hessian ? NULL : bounding_weights(s);
    if (weights) memset(s->row_scratch[0], 0, (size_t)s->n_rows * sizeof *weights);
    SP_FOR_RUNS(s, run) {
        if (run.first >= set->n_curvatures && !s->ctx->status) measure(s, run, weights);
    }
    set->n_curvatures = set->size;
}

/* The h > 0 with Σ squaresᵢ / ((valuesᵢ + ridge)·h + threshold)² = 1. The sum to the power −½ is
 * concave and nearly linear in h, so Newton's method is safe and takes a few steps. */
static double best_length(sp_index order, const double *values, const double *squares, double ridge,
                          double threshold, double length) {
    for (int iteration = 0; iteration < 100; iteration++) {
        double sum = 0, slope = 0;
        for (sp_index i = 0; i < order; i++) {
            double inverse = 1 / ((values[i] + ridge) * length + threshold);
            double term = squares[i] * inverse * inverse;
            sum += term, slope += term * inverse * (values[i] + ridge);
        }
        double step = (sqrt(sum) - 1) * sum / slope;
        length = SP_MAX(length + step, 0);
        if (!(fabs(step) > 1e-4 * length) || fabs(sum - 1) < 1e-15) break;
    }
    return length;
}

/* A single feature's block is a number, so its step is a soft threshold. */
static void shrink_together(const sp_solver *s, sp_run run, const double *gradient,
                            double *change) {
    const double *beta = s->set.beta + run.first;
    double unit = s->groups->unit[run.first], inverse = s->groups->inverse_unit[run.first];
    double curvature = *s->groups->spectra[run.id], threshold = sp_group_threshold(s, run);
    double ridge = s->l2 * run.ridge_factor, total = 0;
    for (sp_index k = 0; k < run.size; k++) {
        double pull = gradient[k] * inverse + curvature * unit * beta[k];
        total += pull * pull;
    }
    double excess = sqrt(total) - threshold;
    if (threshold > 0) ridge += threshold * (curvature + ridge) / excess;
    double share = 1 / (curvature + ridge), gain = share * inverse * inverse, loss = share * ridge;
    if (threshold > 0 && !(excess > 0)) gain = 0, loss = 1;
    for (sp_index k = 0; k < run.size; k++) change[k] = gain * gradient[k] - loss * beta[k];
}

/* The change that takes the run's coefficients, whose norm is given, to their best values. */
void sp_group_block_step(sp_solver *s, sp_run run, const double *gradient, double norm,
                         double *change) {
    const sp_group_state *g = s->groups;
    sp_index width = width_of(s, run), order = run.size / width;
    if (order == 1) {
        shrink_together(s, run, gradient, change);
        return;
    }
    const double *beta = s->set.beta + run.first, *values = g->spectra[run.id];
    const double *unit = g->unit + run.first, *inverse = g->inverse_unit + run.first;
    /* For each column, its gradient and then its coefficients: as they are, and rotated. */
    double *plain = g->block_memory, *rotated = plain + 2 * run.size,
           *squares = rotated + 2 * run.size;
    const double **vectors = g->block_pointers, **columns = vectors + order;
    for (sp_index i = 0; i < order; i++) vectors[i] = values + (i + 1) * order;
    for (sp_index k = 0; k < width; k++) {
        double *pull = plain + 2 * k * order, *place = pull + order;
        columns[2 * k] = pull, columns[2 * k + 1] = place;
        for (sp_index j = 0, e = k; j < order; j++, e += width)
            pull[j] = gradient[e] * inverse[e], place[j] = beta[e] * unit[e];
    }
    memset(rotated, 0, (size_t)(2 * run.size + order) * sizeof *rotated);
    s->ctx->simd->cross(order, vectors, order, columns, 2 * width, rotated, order);

    double threshold = sp_group_threshold(s, run), ridge = s->l2 * run.ridge_factor, total = 0;
    for (const double *pull = rotated; pull < squares; pull += 2 * order) {
        for (sp_index i = 0; i < order; i++) {
            double at_zero = pull[i] + values[i] * pull[order + i];
            squares[i] += at_zero * at_zero, total += at_zero * at_zero;
        }
    }
    if (threshold > 0) {
        bool is_zero = total <= threshold * threshold;
        double length = is_zero ? 0 : best_length(order, values, squares, ridge, threshold, norm);
        if (!(length > 0)) {
            for (sp_index e = 0; e < run.size; e++) change[e] = -beta[e];
            return;
        }
        ridge += threshold / length;
    }
    for (sp_index k = 0; k < width; k++) {
        double *step = rotated + 2 * k * order,
               *sum = memset(plain, 0, (size_t)order * sizeof *sum);
        for (sp_index i = 0; i < order; i++)
            step[i] = (step[i] - ridge * step[order + i]) / (values[i] + ridge);
        s->ctx->simd->combine(order, vectors, order, step, sum);
        for (sp_index j = 0, e = k; j < order; j++, e += width) change[e] = sum[j] * inverse[e];
    }
}
