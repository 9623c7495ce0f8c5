/* The preconditioner: a Cholesky factor of each class's block Zᵀdiag(w·pₖ(1 − pₖ))Z of H, for the
 * probabilities of some earlier point.
 *
 * The blocks miss that moving a feature in most classes at once changes little. class_shifts.c
 * makes up for that jointly. With too many features for it, each gets a term of rank one. */
#include "penalty/l1/classes.h"

static double renewal_cost(const sp_solver *s) {
    if (sp_classes_of(s)->shifts.is_used) return sp_class_shifts_renewal_cost(s);
    double squares = 0;
    for (sp_index k = 0; k < s->n_outputs; k++)
        squares += pow((double)sp_classes_of(s)->factors[k].factor.size, 2);
    double passes = 2 * (double)s->set.size + LOSS_COST * (double)s->n_outputs;
    return (double)s->n_rows * (squares / 2 / SP_CROSS_SPEEDUP + passes);
}

/* They serve for some multiple of the work that new ones take. */
bool sp_class_factors_are_due(const sp_solver *s) {
    double age = s->ctx->work - sp_classes_of(s)->work_at_renewal;
    return !sp_l1(s)->has_class_factors || age > CLASS_FACTOR_LIFE * renewal_cost(s);
}

/* Deletes the variables that are no longer free, and marks the others. */
static void delete_held(sp_solver *s, sp_index k) {
    sp_classes *c = sp_classes_of(s);
    sp_class_factor *f = &c->factors[k];
    for (sp_index m = f->factor.size - 1; m >= 0 && !s->ctx->status; m--) {
        sp_index slot = sp_class_slot(s, f->features[m], k);
        if (slot >= 0 && c->is_free[slot]) {
            c->is_factored[slot] = true;
            continue;
        }
        if (c->shifts.is_used) sp_class_shifts_leave(s, k, m);
        sp_cholesky_delete_many(s->ctx, &f->factor, &m, 1);
        for (sp_index later = m; later < f->factor.size; later++)
            f->features[later] = f->features[later + 1];
    }
}

/* The next `count` rows of the class's block, from `columns`, which are those of its features. */
static void rows_by_columns(sp_solver *s, sp_index k, const sp_column *columns, sp_index count,
                            double **rows) {
    sp_classes *c = sp_classes_of(s);
    sp_index n = s->n_rows, known = c->factors[k].factor.size, size = known + count;
    sp_index length = (n / 8 | 1) * 8 + 16; /* an odd number of cache lines */
    const double *weighted[SP_CHOLESKY_BLOCK];
    SP_RESERVE(s->ctx, s->block, count * (length + size));
    if (s->ctx->status) return;
    for (sp_index r = 0; r < count; r++) {
        double *v = s->block + r * length;
        sp_zero(v, n);
        sp_column_add_weighted(s->ctx, columns[known + r], 1, s->loss.diagonal + k * n, v);
        weighted[r] = v;
    }
    double *products = s->block + count * length;
    sp_columns_cross(s->ctx, columns, size, n, weighted, count, products);
    for (sp_index r = 0; r < count; r++) {
        sp_assign(rows[r], products + r * size, known + r + 1);
        rows[r][known + r] *= 1 + CLASS_DAMPING;
    }
}

static void rows_from_gram(sp_solver *s, sp_index k, sp_index count, double **rows) {
    const sp_class_factor *f = &sp_classes_of(s)->factors[k];
    for (sp_index r = 0; r < count; r++) {
        const double *row = sp_class_gram_row(s, k, f->features[f->factor.size + r]);
        for (sp_index m = 0; m <= f->factor.size + r; m++)
            rows[r][m] = row[f->features[m] - SP_INTERCEPT];
    }
}

/* Appends the next `count` of the class's features. */
static void append(sp_solver *s, sp_index k, const sp_column *columns, sp_index count) {
    sp_classes *c = sp_classes_of(s);
    sp_class_factor *f = &c->factors[k];
    double *rows[SP_CHOLESKY_BLOCK], pivots[SP_CHOLESKY_BLOCK];
    if (!sp_cholesky_stage(s->ctx, &f->factor, count, rows)) return;
    if (c->shifts.is_used) {
        rows_from_gram(s, k, count, rows);
    } else {
        rows_by_columns(s, k, columns, count, rows);
    }
    if (s->ctx->status) return;
    for (sp_index r = 0, m = f->factor.size; r < count; r++, m++)
        rows[r][m] += c->ridge * s->set.variables[sp_class_slot(s, f->features[m], k)].l2_factor;
    sp_cholesky_append(s->ctx, &f->factor, count, -INFINITY, CLASS_DAMPING, pivots);
    if (c->shifts.is_used) sp_class_shifts_join(s, k, count);
}

static void append_free(sp_solver *s, sp_index k, sp_column *columns) {
    sp_classes *c = sp_classes_of(s);
    const sp_working_set *set = &s->set;
    sp_class_factor *f = &c->factors[k];
    sp_index size = f->factor.size, first = set->output_start[k], end = set->output_start[k + 1];
    SP_RESERVE(s->ctx, f->features, end - first);
    if (s->ctx->status) return;
    for (sp_index place = first; place < end; place++) {
        sp_index slot = set->slot_at[place];
        if (c->is_free[slot] && !c->is_factored[slot])
            f->features[size++] = set->variables[slot].feature;
    }
    if (size == f->factor.size) return;
    for (sp_index m = 0; m < size; m++)
        columns[m] = set->variables[sp_class_slot(s, f->features[m], k)].column;
    sp_index most = SP_MIN(3 + sp_block_room(s) / s->n_rows, SP_CHOLESKY_BLOCK);
    while (f->factor.size < size && !s->ctx->status)
        append(s, k, columns, SP_MIN(size - f->factor.size, most));
}

/* If the free classes of a feature have a share q of the curvature, their common shift has only
 * about 1 − q of the curvature that the blocks give it. */
static void measure_shifts(sp_solver *s) {
    sp_classes *c = sp_classes_of(s);
    for (sp_index column = 0; column < c->n_packed; column++) {
        const sp_index *slots = c->slot_of + column * s->n_outputs;
        double of_free = 0, of_held = 0, ridge = 0;
        sp_index count = 0;
        for (sp_index k = 0; k < s->n_outputs; k++) {
            bool is_free = slots[k] >= 0 && c->is_free[slots[k]];
            *(is_free ? &of_free : &of_held) += c->factors[k].curvature;
            if (is_free) ridge += s->set.variables[slots[k]].l2;
            count += is_free;
        }
        double along_shift = of_free * of_held / (of_free + of_held) + ridge;
        bool matters = count > 1 && along_shift > 0;
        c->shift_gain[column] = matters ? 1 / along_shift - 1 / (of_free + ridge) : 0;
    }
}

/* Makes the factors those of the free variables. */
void sp_class_factors_update(sp_solver *s) {
    sp_classes *c = sp_classes_of(s);
    sp_column *columns = SP_NEW(s->ctx, sp_column, c->n_packed);
    SP_RESERVE(s->ctx, c->is_factored, s->set.size);
    SP_RESERVE(s->ctx, c->shift_gain, c->n_packed);
    SP_RESERVE(s->ctx, c->scratch, c->n_packed);
    if (s->ctx->status) return;
    memset(c->is_factored, 0, (size_t)s->set.size * sizeof *c->is_factored);
    for (sp_index k = 0; k < s->n_outputs && !s->ctx->status; k++) {
        delete_held(s, k);
        append_free(s, k, columns);
    }
    sp_free(s->ctx, columns);
    if (s->ctx->status) return;
    (c->shifts.is_used ? sp_class_shifts_factorize : measure_shifts)(s);
}

/* The same from nothing, with the Hessian at the base point. */
void sp_class_factors_renew(sp_solver *s) {
    sp_classes *c = sp_classes_of(s);
    double work_before = s->ctx->work;
    if (!c->factors) c->factors = SP_NEW(s->ctx, sp_class_factor, s->n_outputs);
    if (s->ctx->status) return;
    if (!s->hessian_is_fresh) sp_model_renew(s);
    sp_l1(s)->has_class_factors = true;
    c->ridge = s->l2;
    for (sp_index k = 0; k < s->n_outputs; k++) {
        const double *d = s->loss.diagonal + k * s->n_rows;
        double curvature = 0;
        for (sp_index i = 0; i < s->n_rows; i++) curvature += d[i];
        c->factors[k].curvature = curvature;
        c->factors[k].factor.size = 0;
    }
    bool is_cheap = sp_class_shifts_are_cheap(s);
    c->shifts.is_used = sp_takes_route(s, L1_JOINT_SHIFTS, L1_SEPARATE_SHIFTS, is_cheap);
    if (c->shifts.is_used) sp_class_shifts_renew(s);
    sp_class_factors_update(s);
    c->work_at_renewal = s->ctx->work;
    sp_l1(s)->class_account.work += s->ctx->work - work_before;
}

/* out += D⁻¹x for one class, where x is in the order of its factor and is overwritten with D⁻¹x. */
static void add_solution(sp_solver *s, sp_index k, double *x, double *out) {
    const sp_class_factor *f = &sp_classes_of(s)->factors[k];
    sp_cholesky_solve(s->ctx, &f->factor, x);
    for (sp_index m = 0; m < f->factor.size; m++) out[sp_class_slot(s, f->features[m], k)] += x[m];
}

static void add_separate_shifts(sp_solver *s, const double *residual, double *out) {
    sp_classes *c = sp_classes_of(s);
    const sp_working_set *set = &s->set;
    double *sums = c->scratch;
    sp_zero(sums, c->n_packed);
    for (sp_index place = 0; place < set->size; place++)
        sums[c->out.offsets[place] / SP_CLASS_TILE] += residual[set->slot_at[place]];
    for (sp_index place = 0; place < set->size; place++) {
        sp_index column = c->out.offsets[place] / SP_CLASS_TILE, slot = set->slot_at[place];
        if (c->is_free[slot]) out[slot] += c->shift_gain[column] * sums[column];
    }
}

/* out ≈ H⁻¹·residual on the free variables. Both are zero on the others. */
void sp_class_factors_solve(sp_solver *s, const double *residual, double *out) {
    sp_classes *c = sp_classes_of(s);
    double *x = s->set.scratch, *shift = c->shifts.panel;
    sp_zero(out, s->set.size);
    if (c->shifts.is_used) sp_zero(shift, c->shifts.factor.size);
    for (sp_index k = 0; k < s->n_outputs; k++) {
        const sp_class_factor *f = &c->factors[k];
        for (sp_index m = 0; m < f->factor.size; m++)
            x[m] = residual[sp_class_slot(s, f->features[m], k)];
        add_solution(s, k, x, out);
        if (c->shifts.is_used) sp_class_shifts_combine(s, k, f->factor.size, x, shift);
    }
    if (!c->shifts.is_used) {
        add_separate_shifts(s, residual, out);
        return;
    }
    sp_cholesky_solve(s->ctx, &c->shifts.factor, shift);
    for (sp_index k = 0; k < s->n_outputs; k++) {
        sp_class_shifts_dots(s, k, shift, x);
        add_solution(s, k, x, out);
    }
}
