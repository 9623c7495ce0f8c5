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
    const sp_variable *variables = s->set.variables + run.first;
    SP_RESERVE(s->ctx, g->spectra[run.id], order * (order + 1));
    SP_RESERVE(s->ctx, g->block_memory, 3 * run.size);
    if (s->ctx->status) return;
    double *values = g->spectra[run.id], *block = values + order;
    if (weights) block_from_rows(s, run, weights, s->row_scratch[0], block);
    for (sp_index i = 0; i < order; i++) {
        const double *from =
            weights ? block + i * order : sp_triangle_row(sp_group_hessian(s), row + i) + row;
        for (sp_index j = 0; j <= i; j++) {
            block[i * order + j] = from[j] / sp_group_unit(variables + i * width) /
                                   sp_group_unit(variables + j * width);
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
    while (set->n_curvatures < set->size && !s->ctx->status) {
        sp_run run = sp_run_at(s, set->n_curvatures);
        measure(s, run, weights);
        set->n_curvatures += run.size;
    }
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
        if (!(fabs(step) > 1e-8 * length) || fabs(sum - 1) < 1e-15) break;
    }
    return length;
}

/* The change in the run's coefficients that takes them to their best values. */
void sp_group_block_step(sp_solver *s, sp_run run, const double *gradient, double *change) {
    sp_index width = width_of(s, run), order = run.size / width;
    const sp_variable *variables = s->set.variables + run.first;
    const double *beta = s->set.beta + run.first;
    const double *values = s->groups->spectra[run.id], *vectors = values + order;
    double *pull = s->groups->block_memory, *place = pull + run.size, *squares = place + run.size;
    double threshold = sp_group_threshold(s, run), total = 0;
    double ridge = variables->l2 / sp_group_unit(variables) / sp_group_unit(variables);

    memset(squares, 0, (size_t)order * sizeof *squares);
    for (sp_index k = 0; k < width; k++) {
        double *own = s->set.scratch, *scaled = change;
        for (sp_index j = 0; j < order; j++) {
            double unit = sp_group_unit(variables + j * width);
            own[j] = gradient[j * width + k] / unit, scaled[j] = beta[j * width + k] * unit;
        }
        for (sp_index i = 0; i < order; i++) {
            double p = 0, c = 0;
            for (sp_index j = 0; j < order; j++)
                p += vectors[i * order + j] * own[j], c += vectors[i * order + j] * scaled[j];
            pull[k * order + i] = p, place[k * order + i] = c;
            squares[i] += (p + values[i] * c) * (p + values[i] * c);
        }
    }
    for (sp_index i = 0; i < order; i++) total += squares[i];
    if (threshold > 0) {
        double norm = sp_group_norm(s, run, s->set.beta);
        bool is_zero = total <= threshold * threshold;
        double length = is_zero ? 0 : best_length(order, values, squares, ridge, threshold, norm);
        if (!(length > 0)) {
            for (sp_index e = 0; e < run.size; e++) change[e] = -beta[e];
            return;
        }
        ridge += threshold / length;
    }
    for (sp_index k = 0; k < width; k++) {
        double *sum = memset(squares, 0, (size_t)order * sizeof *sum);
        for (sp_index i = 0; i < order; i++) {
            double step =
                (pull[k * order + i] - ridge * place[k * order + i]) / (values[i] + ridge);
            for (sp_index j = 0; j < order; j++) sum[j] += step * vectors[i * order + j];
        }
        for (sp_index j = 0; j < order; j++)
            change[j * width + k] = sum[j] / sp_group_unit(variables + j * width);
    }
}
