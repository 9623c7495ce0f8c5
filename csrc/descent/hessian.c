/* The explicit Hessian of the model on the working set, computed row by row as variables arrive. */
#include <string.h>

#include "descent/solver.h"

static void hessian_rows_from_gram(sp_solver *s, sp_index first, sp_index count) {
    const sp_variable *variables = s->set.variables;
    for (sp_index i = 0; i < first + count; i++) s->slots[i] = variables[i].feature;
    for (sp_index i = first; i < first + count; i++) {
        double *row = sp_triangle_row(s->set.hessian, i);
        for (sp_index j = 0; j <= i; j++)
            row[j] = sp_gram_entry(&s->problem.design, s->slots[i], s->slots[j]);
        sp_poll(s->ctx, 4.0 * (double)i);
    }
}

static void hessian_rows(sp_solver *s, sp_index first, sp_index count) {
    sp_working_set *set = &s->set;
    sp_index n = s->n_rows, length = (n * s->n_outputs / 8 | 1) * 8 + 16;
    SP_RESERVE(s->ctx, s->block, count * (length + set->size));
    if (s->ctx->status) return;
    double *products = s->block + count * length, one = 1;
    memset(s->block, 0, (size_t)(count * length) * sizeof *s->block);
    for (sp_index r = 0; r < count; r++) {
        const sp_variable *v = &set->variables[first + r];
        const double *dense = v->column.values;
        if (v->column.rows) {
            memset(s->row_scratch[0], 0, (size_t)n * sizeof *dense);
            sp_columns_combine(s->ctx, &v->column, 1, 0, n, &one, s->row_scratch[0]);
            dense = s->row_scratch[0];
        }
        sp_model_add_output_curvature(s, 1, v->output, dense, s->block + r * length);
    }
    for (sp_index k = 0; k < s->n_outputs; k++) {
        const sp_index start = set->output_start[k], *slots = set->slot_at + start;
        sp_index size = 0;
        while (start + size < set->output_start[k + 1] && slots[size] < first + count) size++;
        const double *weighted[SP_MAX_CROSS];
        for (sp_index r = 0; r < count; r++) weighted[r] = s->block + r * length + k * n;
        sp_columns_cross(s->ctx, set->column_at + start, size, n, weighted, count, products);
        for (sp_index r = 0; r < count; r++) {
            double *row = sp_triangle_row(set->hessian, first + r);
            for (sp_index c = 0; c < size && slots[c] <= first + r; c++)
                row[slots[c]] = products[r * size + c];
        }
    }
    for (sp_index i = first; i < first + count; i++) {
        double *row = sp_triangle_row(set->hessian, i);
        row[i] += s->damping * s->mean_curvature;
        if (s->n_outputs > 1) sp_stiffen_common_shift(s, i, row);
    }
}

/* Whether pairing up the entries of each row beats making each missing column dense in turn. */
static bool is_cheaper_by_pairs(const sp_solver *s) {
    const sp_working_set *set = &s->set;
    if (!s->n_rows || !s->problem.design.matrix->starts || s->n_outputs > 1 || s->loss.add_product)
        return false;
    double n = (double)s->n_rows, size = (double)set->size, known = (double)set->n_hessian,
           entries = 0;
    for (sp_index i = 0; i < set->size; i++) entries += (double)set->column_at[i].count;
    double by_columns = (size - known) * (4 * n + entries * (size + known) / size / 2);
    return entries * (40 + 3 * entries / n) + 4 * size * size < by_columns;
}

/* Computes the rows of the explicit Hessian that are missing. */
void sp_model_extend_hessian(sp_solver *s) {
    enum { MOST_BLOCK_ELEMENTS = 1 << 23 };
    sp_working_set *set = &s->set;
    SP_RESERVE(s->ctx, set->hessian, sp_triangle_size(set->size));
    if (set->n_hessian == 0) s->hessian_damping = 0;
    if (set->n_hessian < set->size) s->hessian_damping = SP_MAX(s->hessian_damping, s->damping);
    if (set->n_hessian < set->size && !s->ctx->status && is_cheaper_by_pairs(s)) {
        sp_columns_square(s->ctx, set->column_at, set->size, s->n_rows, s->loss.diagonal,
                          set->hessian);
        for (sp_index i = 0; i < set->size; i++)
            sp_triangle_row(set->hessian, i)[i] += s->damping * s->mean_curvature;
        set->n_hessian = set->size;
    }
    while (set->n_hessian < set->size && !s->ctx->status) {
        sp_index count = set->size - set->n_hessian;
        if (s->n_rows) {
            sp_index fitting = 3 + MOST_BLOCK_ELEMENTS / (s->n_rows * s->n_outputs);
            count = SP_MIN(count, SP_MIN(fitting, SP_MAX_CROSS));
            hessian_rows(s, set->n_hessian, count);
        } else {
            hessian_rows_from_gram(s, set->n_hessian, count);
        }
        set->n_hessian += count;
    }
}

/* Whether so many calls of sp_model_track are cheaper than a fresh gradient, and the factor exact
 * enough for them to be of use. A column of the packed Hessian costs a cache line per entry. */
bool sp_model_can_track(const sp_solver *s, sp_index n_moves) {
    return s->method == SP_BY_FACTOR && s->l2 == 0 && !s->face.is_singular &&
           32 * (n_moves + 2) < s->set.size;
}

/* Updates the model's gradient for a change in one variable. */
void sp_model_track(sp_solver *s, sp_index slot, double change) {
    sp_working_set *set = &s->set;
    const double *row = sp_triangle_row(set->hessian, slot), weight = -change;
    s->ctx->simd->combine(slot, &row, 1, &weight, set->gradient);
    for (sp_index i = slot; i < set->size; i++)
        set->gradient[i] += weight * sp_triangle_row(set->hessian, i)[slot];
    sp_poll(s->ctx, 4.0 * (double)set->size);
}
