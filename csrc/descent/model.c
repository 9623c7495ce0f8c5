/* The loss on the working set, and its quadratic model about the base point. The model's Hessian
 * is ZᵀHZ for the H that was last frozen; for squared error the model is the loss itself. */
#include <string.h>

#include "descent/solver.h"

static void clear(double *v, sp_index count) { memset(v, 0, (size_t)count * sizeof *v); }

/* Rows go in blocks that stay in cache between Zβ and Zᵀr. */
static sp_index block_depth(const sp_solver *s) {
    enum { CACHED_ELEMENTS = 1 << 20, LEAST_DEPTH = 4096 };
    if (!s->loss.by_rows || s->problem.design.matrix->starts) return s->n_rows;
    return SP_MAX(CACHED_ELEMENTS / (s->set.size + 1) / 8 * 8, LEAST_DEPTH);
}

static void evaluate_from_gram(sp_solver *s) {
    const sp_working_set *set = &s->set;
    sp_index p = s->problem.design.n_features;
    double explained = s->ctx->simd->dot(set->size, set->beta, set->base_gradient) +
                       s->ctx->simd->dot(set->size, set->beta, set->gradient);
    s->value = (sp_gram_row(&s->problem.design, p)[p] - explained) / 2;
}

static void start_from_offset(sp_solver *s, sp_index first, sp_index count) {
    const double *offset = s->problem.response.offset;
    for (sp_index at = first; at < s->n_rows * s->n_outputs; at += s->n_rows) {
        for (sp_index i = at; i < at + count; i++) s->eta[i] = offset ? offset[i] : 0;
    }
}

static void evaluate_by_rows(sp_solver *s) {
    sp_working_set *set = &s->set;
    sp_index n = s->n_rows, depth = block_depth(s);
    clear(set->gradient, set->size);
    s->value = 0;
    for (sp_index first = 0; first < n; first += depth) {
        sp_index count = SP_MIN(depth, n - first);
        start_from_offset(s, first, count);
        for (sp_index k = 0; k < s->n_outputs; k++)
            sp_set_combine(s, k, first, count, set->beta, s->eta + k * n);
        s->value += s->loss.evaluate(s->ctx, &s->loss, first, count, s->eta, s->residual);
        sp_set_dots(s, first, count, s->residual, set->gradient);
    }
}

/* Targets all have the same columns, so a few at a time serve them all while in cache. */
static void evaluate_targets(sp_solver *s) {
    enum { BATCH = 4 };
    sp_working_set *set = &s->set;
    sp_index n = s->n_rows, width = s->n_outputs, n_columns = set->size / width;
    start_from_offset(s, 0, n);
    for (sp_index first = 0; first < n_columns && !s->ctx->status; first += BATCH) {
        sp_index count = SP_MIN(BATCH, n_columns - first);
        for (sp_index k = 0; k < width; k++) {
            double beta[BATCH];
            for (sp_index c = 0; c < count; c++) beta[c] = set->beta[(first + c) * width + k];
            sp_columns_combine(s->ctx, set->column_at + first, count, 0, n, beta, s->eta + k * n);
        }
    }
    s->value = s->loss.evaluate(s->ctx, &s->loss, 0, n, s->eta, s->residual);
    for (sp_index first = 0; first < width && !s->ctx->status; first += SP_MAX_CROSS) {
        const double *residuals[SP_MAX_CROSS];
        sp_index count = SP_MIN(SP_MAX_CROSS, width - first);
        for (sp_index k = 0; k < count; k++) residuals[k] = s->residual + (first + k) * n;
        sp_columns_cross(s->ctx, set->column_at, n_columns, n, residuals, count, set->scratch);
        for (sp_index k = 0; k < count; k++) {
            for (sp_index c = 0; c < n_columns; c++)
                set->gradient[c * width + first + k] = set->scratch[k * n_columns + c];
        }
    }
}

/* Makes the present point the base point, with the real residual and gradient. With only a Gram
 * matrix the base point stays at zero, so the model's gradient Zᵀy − ZᵀZβ is the real one. */
void sp_evaluate(sp_solver *s) {
    sp_working_set *set = &s->set;
    if (!s->n_rows) {
        evaluate_from_gram(s);
        return;
    }
    if (s->groups && s->is_quadratic && s->n_outputs > 1) {
        evaluate_targets(s);
    } else {
        evaluate_by_rows(s);
    }
    memcpy(set->base_beta, set->beta, (size_t)set->size * sizeof *set->beta);
    memcpy(set->base_gradient, set->gradient, (size_t)set->size * sizeof *set->beta);
    s->hessian_is_fresh = s->is_quadratic;
    sp_poll(s->ctx, 16.0 * (double)(s->n_rows * s->n_outputs));
}

/* At the base point, under the rows' weights. */
double sp_residual_rms(const sp_solver *s) {
    if (!s->n_rows) return sqrt(2 * SP_MAX(s->value, 0));
    const double *weights = s->problem.response.weights;
    double sum = 0;
    for (sp_index k = 0; k < s->n_outputs; k++) {
        const double *r = s->residual + k * s->n_rows;
        for (sp_index i = 0; i < s->n_rows; i++) sum += r[i] * (r[i] / weights[i]);
    }
    return sqrt(sum / (double)s->n_outputs);
}

/* Freezes the Hessian at the base point, and forgets all that came from the old one. */
void sp_model_renew(sp_solver *s) {
    if (s->face.kernel)
        memcpy(s->row_scratch[0], s->loss.diagonal, (size_t)s->n_rows * sizeof(double));
    s->loss.freeze(&s->loss);
    double total = 0;
    for (sp_index i = 0; i < s->n_rows * s->n_outputs; i++) total += s->loss.diagonal[i];
    s->mean_curvature = total / (double)s->n_outputs;
    s->set.n_hessian = s->set.n_curvatures = 0;
    s->hessian_is_fresh = true, s->stale_hessian_work = 0;
    if (!s->face.kernel || !sp_dual_reweigh(s, s->row_scratch[0])) sp_face_clear(s);
}

/* out += a·H·change, for a change in one output's η. */
void sp_model_add_output_curvature(sp_solver *s, double a, sp_index output, const double *change,
                                   double *out) {
    if (s->loss.add_product) {
        s->loss.add_product(&s->loss, a, output, change, out);
    } else {
        s->ctx->simd->add_weighted(s->n_rows, a, s->loss.diagonal, change,
                                   out + output * s->n_rows);
    }
}

/* out += a·H·Z·change. It leaves Z·change in the first row scratch. */
void sp_model_add_curvature(sp_solver *s, double a, const double *change, double *out) {
    for (sp_index k = 0; k < s->n_outputs; k++) {
        double *eta_change = s->row_scratch[0] + k * s->n_rows;
        clear(eta_change, s->n_rows);
        sp_set_combine(s, k, 0, s->n_rows, change, eta_change);
        sp_model_add_output_curvature(s, a, k, eta_change, out);
    }
}

/* Computes the diagonal of the Hessian where it is missing, for methods that hold no more of it. */
void sp_model_measure_curvatures(sp_solver *s) {
    sp_working_set *set = &s->set;
    if (set->n_curvatures == set->size) return;
    double *weighted = SP_NEW(s->ctx, double, s->n_rows);
    for (; weighted && set->n_curvatures < set->size; set->n_curvatures++) {
        sp_variable *v = &set->variables[set->n_curvatures];
        const sp_column z = v->column;
        const double *d = s->loss.diagonal + v->output * s->n_rows;
        double squares = 0, sum = 0;
        if (!z.rows) {
            clear(weighted, z.count);
            squares =
                s->ctx->simd->add_weighted_and_dot(z.count, 1, d, z.values, weighted, z.values);
            sum = s->ctx->simd->dot(z.count, d, z.values);
        }
        for (sp_index e = 0; z.rows && e < z.count; e++) {
            double term = d[z.rows[e]] * z.values[e];
            sum += term, squares += term * z.values[e];
        }
        v->curvature = squares, v->overlap = sum;
    }
    sp_free(s->ctx, weighted);
    sp_poll(s->ctx, set->pass_cost);
}

/* The model's gradient at the present point, always afresh from the base point. */
void sp_model_gradient(sp_solver *s) {
    sp_working_set *set = &s->set;
    double rows_cost = 2 * set->pass_cost + 4.0 * (double)(s->n_rows * s->n_outputs);
    bool by_rows = s->n_rows && (set->n_hessian < set->size ||
                                 2.5 * rows_cost < (double)(set->size * set->size));
    bool moved = sp_has_moved(set);
    if (moved && by_rows && s->is_quadratic) {
        sp_evaluate(s);
        return;
    }
    for (sp_index i = 0; i < set->size; i++) set->step[i] = set->base_beta[i] - set->beta[i];
    clear(set->gradient, set->size);
    if (moved && by_rows) {
        clear(s->row_scratch[1], s->n_rows * s->n_outputs);
        sp_model_add_curvature(s, 1, set->step, s->row_scratch[1]);
        sp_set_dots(s, 0, s->n_rows, s->row_scratch[1], set->gradient);
    } else if (moved) {
        sp_symmetric_multiply(s->ctx, set->hessian, 0, set->size, set->step, set->gradient);
    }
    for (sp_index i = 0; i < set->size; i++) set->gradient[i] += set->base_gradient[i];
}
