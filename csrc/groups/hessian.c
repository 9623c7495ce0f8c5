/* The model's explicit Hessian: the working set's own, or the one that several targets share. */
#include <string.h>

#include "groups/groups.h"

double *sp_group_hessian(const sp_solver *s) {
    return s->groups->tied > 1 ? s->groups->shared_hessian : s->set.hessian;
}

double sp_group_hessian_cost(const sp_solver *s) {
    if (!s->n_rows) return 0;
    double tied = (double)s->groups->tied, order = (double)s->set.size / tied;
    double known = (double)(tied > 1 ? s->groups->n_shared : s->set.n_hessian);
    double speed = s->problem.design.matrix->starts ? 1 : 3;
    return (order - known) * (s->set.pass_cost / tied * (order + known) / (2 * order * speed) +
                              2 * (double)(s->n_rows * s->n_outputs) / tied);
}

static void extend_shared(sp_solver *s) {
    sp_group_state *g = s->groups;
    sp_index n = s->n_rows, order = s->set.size / g->tied;
    const sp_column *columns = s->set.column_at; /* those of the first output come first */
    if (g->n_shared == order) return;
    SP_RESERVE(s->ctx, g->shared_hessian, sp_triangle_size(order));
    SP_RESERVE(s->ctx, s->block, SP_MAX_CROSS * (n + order));
    while (g->n_shared < order && !s->ctx->status) {
        sp_index first = g->n_shared, count = SP_MIN(order - first, SP_MAX_CROSS);
        const double *weighted[SP_MAX_CROSS];
        double *products = s->block + count * n;
        memset(s->block, 0, (size_t)(count * n) * sizeof *s->block);
        for (sp_index r = 0; r < count; r++) {
            sp_column_add_weighted(s->ctx, columns[first + r], 1, s->loss.diagonal,
                                   s->block + r * n);
            weighted[r] = s->block + r * n;
        }
        sp_columns_cross(s->ctx, columns, g->n_shared += count, n, weighted, count, products);
        for (sp_index r = 0; r < count; r++) {
            memcpy(sp_triangle_row(g->shared_hessian, first + r), products + r * g->n_shared,
                   (size_t)(first + r + 1) * sizeof *products);
        }
    }
}

void sp_group_extend_hessian(sp_solver *s) {
    SP_RESERVE(s->ctx, s->groups->product_memory, 2 * s->set.size);
    if (s->groups->tied > 1) {
        extend_shared(s);
    } else {
        sp_model_extend_hessian(s);
    }
}

/* out = Hessian·x */
void sp_group_multiply(sp_solver *s, const double *x, double *out) {
    sp_index tied = s->groups->tied, order = s->set.size / tied;
    double *own = s->groups->product_memory, *product = own + order;
    for (sp_index k = 0; k < tied; k++) {
        for (sp_index i = 0; i < order; i++) own[i] = x[i * tied + k], product[i] = 0;
        sp_symmetric_multiply(s->ctx, sp_group_hessian(s), 0, order, own, product);
        for (sp_index i = 0; i < order; i++) out[i * tied + k] = product[i];
    }
}

/* The model's gradient at the present point, afresh from the base point. */
void sp_group_gradient(sp_solver *s) {
    sp_working_set *set = &s->set;
    for (sp_index i = 0; i < set->size; i++) set->step[i] = set->base_beta[i] - set->beta[i];
    sp_group_multiply(s, set->step, set->gradient);
    for (sp_index i = 0; i < set->size; i++) set->gradient[i] += set->base_gradient[i];
}
