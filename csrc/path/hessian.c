/* The explicit Hessian ZᵀHZ of the model, computed row by row as variables arrive. Row i belongs to
 * the slots from i·tied on. */
#include "path/solver.h"

static void rows_from_gram(sp_solver *s) {
    sp_working_set *set = &s->set;
    for (sp_index i = 0; i < set->size; i++) s->slots[i] = set->variables[i].feature;
    for (sp_index i = set->n_hessian; i < set->size; i++) {
        double *row = sp_triangle_row(set->hessian, i);
        for (sp_index j = 0; j <= i; j++)
            row[j] = sp_gram_entry(&s->problem.design, s->slots[i], s->slots[j]);
        sp_poll(s->ctx, 4.0 * (double)i);
    }
    set->n_hessian = set->size;
}

/* out += H·z */
static void add_weighted_column(sp_solver *s, const sp_variable *v, double *out) {
    const double *dense = v->column.values, one = 1;
    if (v->column.rows) {
        sp_zero(s->row_scratch[0], s->n_rows);
        sp_columns_combine(s->ctx, &v->column, 1, 0, s->n_rows, &one, s->row_scratch[0]);
        dense = s->row_scratch[0];
    }
    sp_model_add_curvature(s, 1, v->output, dense, out);
}

/* Appends up to SP_MAX_CROSS rows. */
static void rows_by_columns(sp_solver *s) {
    sp_working_set *set = &s->set;
    sp_index n = s->n_rows, tied = set->tied, first = set->n_hessian;
    sp_index n_outputs = s->n_outputs / tied;
    sp_index length = (n * n_outputs / 8 | 1) * 8 + 16; /* an odd number of cache lines */
    sp_index fitting = SP_MIN(3 + sp_block_room(s) / (n * n_outputs), SP_MAX_CROSS);
    sp_index count = SP_MIN(set->size / tied - first, fitting);
    SP_RESERVE(s->ctx, s->block, count * (length + set->size));
    if (s->ctx->status) return;
    double *products = s->block + count * length;
    sp_zero(s->block, count * length);
    for (sp_index r = 0; r < count; r++)
        add_weighted_column(s, &set->variables[(first + r) * tied], s->block + r * length);
    set->n_hessian += count;
    for (sp_index k = 0; k < n_outputs; k++) {
        sp_index start = set->output_start[k], end = set->output_start[k + 1], size = 0;
        const sp_index *slots = set->slot_at + start;
        while (start + size < end && slots[size] < set->n_hessian * tied) size++;
        const double *weighted[SP_MAX_CROSS];
        for (sp_index r = 0; r < count; r++) weighted[r] = s->block + r * length + k * n;
        sp_columns_cross(s->ctx, set->column_at + start, size, n, weighted, count, products);
        for (sp_index r = 0; r < count; r++) {
            double *row = sp_triangle_row(set->hessian, first + r);
            for (sp_index c = 0; c < size && slots[c] <= (first + r) * tied; c++)
                row[tied > 1 ? c : slots[c]] = products[r * size + c];
        }
    }
}

/* Whether to pair up the entries of each row, rather than make each missing column dense. */
static bool goes_by_pairs(sp_solver *s) {
    const sp_working_set *set = &s->set;
    if (!s->is_sparse || s->n_outputs > 1 || s->loss.add_product) return false;
    double n = (double)s->n_rows, size = (double)set->size, known = (double)set->n_hessian;
    double entries = 0;
    for (sp_index i = 0; i < set->size; i++) entries += (double)set->column_at[i].count;
    double by_columns = (size - known) * (4 * n + entries * (size + known) / size / 2);
    double by_pairs = entries * (PAIRED_ENTRY_COST + PAIR_COST * entries / n) + 4 * size * size;
    return sp_takes_route(s, SP_HESSIAN_BY_PAIRS, SP_HESSIAN_BY_COLUMNS, by_pairs < by_columns);
}

/* Rounding must not make the model concave along the common shift of a feature's outputs. Where no
 * penalty holds it, that shift gets a slight curvature, which leaves the rest of a step alone. */
static void damp(const sp_solver *s, sp_index i) {
    const sp_variable *variables = s->set.variables, *v = &variables[i];
    double *row = sp_triangle_row(s->set.hessian, i);
    row[i] += s->damping * s->mean_curvature;
    if (!s->is_shift_invariant) return;
    row[i] *= 1 + SHIFT_DAMPING;
    if (v->feature == SP_INTERCEPT || v->l1_factor > 0) return;
    for (sp_index j = 0; j <= i; j++) {
        if (variables[j].feature == v->feature) row[j] += SHIFT_CURVATURE * s->mean_curvature;
    }
}

/* Computes the rows that are missing. */
void sp_hessian_extend(sp_solver *s) {
    sp_working_set *set = &s->set;
    sp_index order = set->size / set->tied, first = set->n_hessian;
    SP_RESERVE(s->ctx, set->hessian, sp_triangle_size(order));
    if (set->tied > 1) SP_RESERVE(s->ctx, s->block, 2 * order); /* for products with it */
    if (first == 0) s->hessian_damping = 0;
    if (first == order || s->ctx->status) return;
    s->hessian_damping = SP_MAX(s->hessian_damping, s->damping);
    if (!s->n_rows) {
        rows_from_gram(s);
    } else if (goes_by_pairs(s)) {
        sp_columns_square(s->ctx, set->column_at, order, s->n_rows, s->loss.diagonal, set->hessian);
        set->n_hessian = order;
        first = 0;
    }
    while (set->n_hessian < order && !s->ctx->status) rows_by_columns(s);
    for (sp_index i = first; i < set->n_hessian; i++) damp(s, i);
}

/* out = Hessian·x */
void sp_hessian_multiply(sp_solver *s, const double *x, double *out) {
    sp_index tied = s->set.tied, order = s->set.size / tied;
    if (tied == 1) {
        sp_symmetric_multiply(s->ctx, s->set.hessian, 0, order, x, out);
        return;
    }
    double *own = s->block, *product = own + order;
    for (sp_index k = 0; k < tied; k++) {
        for (sp_index i = 0; i < order; i++) own[i] = x[i * tied + k];
        sp_symmetric_multiply(s->ctx, s->set.hessian, 0, order, own, product);
        for (sp_index i = 0; i < order; i++) out[i * tied + k] = product[i];
    }
}

/* As sp_model_gradient, for a Hessian that is complete. */
void sp_hessian_gradient(sp_solver *s) {
    sp_working_set *set = &s->set;
    sp_subtract(set->step, set->base_beta, set->beta, set->size);
    sp_hessian_multiply(s, set->step, set->gradient);
    for (sp_index i = 0; i < set->size; i++) set->gradient[i] += set->base_gradient[i];
}
