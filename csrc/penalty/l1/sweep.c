/* One sweep of coordinate descent over the rows, for the diagonal D of the loss's Hessian.
 *
 * Sparse columns are short, so a sweep is bound by mispredicted loop ends and scattered reads. Here
 * they are copied side by side, padded to whole fours and sorted by length. */
#include "penalty/l1/l1.h"

enum { UNROLL = 4, LENGTH_CLASSES = 64 };

struct sp_visit {
    sp_column column;
    const double *weighted; /* of a sparse column: its values times D */
    sp_index slot;
    double l1, lower, upper, tolerance;
    double overlap, mean;      /* zᵀD1, and that over 1ᵀD1 if there is an intercept */
    double curvature, inverse; /* of the centred column, and 1/(that + l2) */
};

/* Sets each variable's `curvature` and `overlap`, where they are missing. */
void sp_measure_curvatures(sp_solver *s) {
    const sp_simd *simd = s->ctx->simd;
    sp_working_set *set = &s->set;
    if (set->n_curvatures == set->size) return;
    double *weighted = SP_NEW(s->ctx, double, s->n_rows);
    for (; weighted && set->n_curvatures < set->size; set->n_curvatures++) {
        sp_variable *v = &set->variables[set->n_curvatures];
        const sp_column z = v->column;
        const double *d = s->loss.diagonal + v->output * s->n_rows;
        double squares = 0, sum = 0;
        if (!z.rows) {
            sp_zero(weighted, z.count);
            squares = simd->add_weighted_and_dot(z.count, 1, d, z.values, weighted, z.values);
            sum = simd->dot(z.count, d, z.values);
        }
        for (sp_index e = 0; z.rows && e < z.count; e++) {
            double term = d[z.rows[e]] * z.values[e];
            sum += term;
            squares += term * z.values[e];
        }
        v->curvature = squares;
        v->overlap = sum;
    }
    sp_free(s->ctx, weighted);
    sp_poll(s->ctx, set->pass_cost);
}

static const sp_variable *intercept_of(const sp_solver *s, sp_index output) {
    const sp_working_set *set = &s->set;
    if (set->output_start[output] == set->output_start[output + 1]) return NULL;
    const sp_variable *first = &set->variables[set->slot_at[set->output_start[output]]];
    return first->feature == SP_INTERCEPT && first->curvature > 0 ? first : NULL;
}

/* The caller's next check of the real gradient wakes the others if need be. */
static bool is_worth_visiting(const sp_working_set *set, sp_index slot) {
    const sp_variable *v = &set->variables[slot];
    if (v->feature == SP_INTERCEPT || !(v->curvature + v->l2 > 0)) return false;
    return set->beta[slot] != 0 || fabs(set->gradient[slot]) >= NEAR_THRESHOLD * v->l1;
}

static sp_index padded_length(sp_column z) {
    return z.rows ? (z.count + UNROLL - 1) / UNROLL * UNROLL : 0;
}

/* Longest first, and otherwise in order of admission. */
static sp_index length_class(sp_column z) {
    return z.rows ? SP_MAX(LENGTH_CLASSES - 1 - padded_length(z) / UNROLL, 0) : 0;
}

/* Lists one output's variables in s->slots from `count` on, and returns the new count. */
static sp_index list_output(sp_solver *s, sp_index output, sp_index count) {
    const sp_working_set *set = &s->set;
    sp_index first = set->output_start[output], end = set->output_start[output + 1];
    sp_index start[LENGTH_CLASSES + 1] = {count};
    for (int pass = 0; pass < 2; pass++) {
        for (sp_index place = first; place < end; place++) {
            if (!is_worth_visiting(set, set->slot_at[place])) continue;
            sp_index bucket = length_class(set->column_at[place]);
            if (pass == 0) start[bucket + 1]++;
            if (pass == 1) s->slots[start[bucket]++] = set->slot_at[place];
        }
        for (int bucket = 0; pass == 0 && bucket < LENGTH_CLASSES; bucket++)
            start[bucket + 1] += start[bucket];
    }
    return start[LENGTH_CLASSES];
}

static struct sp_visit describe(const sp_solver *s, sp_index slot) {
    const sp_variable *v = &s->set.variables[slot], *intercept = intercept_of(s, v->output);
    double mean = intercept ? v->overlap / intercept->curvature : 0;
    double curvature = SP_MAX(v->curvature - mean * v->overlap, LEAST_CURVATURE * v->curvature);
    return (struct sp_visit){.column = v->column,
                             .slot = slot,
                             .l1 = v->l1,
                             .lower = v->lower,
                             .upper = v->upper,
                             .tolerance = v->tolerance,
                             .overlap = v->overlap,
                             .mean = mean,
                             .curvature = curvature,
                             .inverse = 1 / (curvature + v->l2)};
}

/* Lists the variables that are worth visiting. */
void sp_sweep_plan(sp_solver *s) {
    sp_sweep *sweep = &sp_l1(s)->sweep;
    sp_measure_curvatures(s);
    SP_RESERVE(s->ctx, sweep->output_start, s->n_outputs + 1);
    if (s->ctx->status) return;
    sp_index count = 0, n_entries = 0;
    for (sp_index k = 0; k < s->n_outputs; k++)
        count = sweep->output_start[k + 1] = list_output(s, k, count);
    for (sp_index c = 0; c < count; c++)
        n_entries += padded_length(s->set.variables[s->slots[c]].column);
    SP_RESERVE(s->ctx, sweep->visits, count);
    SP_RESERVE(s->ctx, sweep->rows, n_entries);
    SP_RESERVE(s->ctx, sweep->values, n_entries);
    SP_RESERVE(s->ctx, sweep->weighted, n_entries);
    if (s->ctx->status) return;

    sweep->cost = 0;
    for (sp_index c = 0, at = 0; c < count; c++) {
        struct sp_visit *visit = &sweep->visits[c];
        *visit = describe(s, s->slots[c]);
        const sp_column z = visit->column;
        const double *d = s->loss.diagonal + s->set.variables[visit->slot].output * s->n_rows;
        sweep->cost += sp_column_cost(z) * (z.rows ? 1 : 2);
        if (!z.rows) continue;
        visit->column = (sp_column){sweep->values + at, sweep->rows + at, padded_length(z)};
        visit->weighted = sweep->weighted + at;
        for (sp_index e = 0; e < visit->column.count; e++, at++) {
            /* Padding is spread over the rows, so that its updates do not wait for one another. */
            sweep->rows[at] = e < z.count ? z.rows[e] : (int32_t)(at % s->n_rows);
            sweep->values[at] = e < z.count ? z.values[e] : 0;
            sweep->weighted[at] = sweep->values[at] * d[sweep->rows[at]];
        }
    }
    sp_poll(s->ctx, sweep->cost);
}

static inline void scatter(const int32_t *rows, const double *values, sp_index count, double a,
                           double *v) {
    for (sp_index e = 0; e < count; e += UNROLL) {
        for (int u = 0; u < UNROLL; u++) v[rows[e + u]] += a * values[e + u];
    }
}

/* Visits one output's variables, where r is its model residual. Returns whether any was beyond its
 * tolerance. Each step also moves the intercept to its best value, which centres the column at the
 * price of one scalar, `shift`. */
bool sp_sweep_run(sp_solver *s, sp_index output, double *r) {
    const sp_sweep *sweep = &sp_l1(s)->sweep;
    const sp_variable *intercept = intercept_of(s, output);
    const double *d = s->loss.diagonal + output * s->n_rows;
    double *beta = s->set.beta, shift = 0;
    bool unsettled = false;
    if (intercept) {
        double gradient = sp_column_dot(s->ctx, intercept->column, r);
        unsettled = fabs(gradient) > intercept->tolerance;
        shift = gradient / intercept->curvature;
    }
    /* A dense column's update of r also takes the product with the next one, if that is dense. */
    bool is_known = false;
    double product = 0;
    sp_index end = sweep->output_start[output + 1];
    for (sp_index c = sweep->output_start[output]; c < end; c++) {
        const struct sp_visit *v = &sweep->visits[c];
        if (!is_known) product = sp_column_dot(s->ctx, v->column, r);
        is_known = false;
        double old = beta[v->slot];
        double z = product - shift * v->overlap + v->curvature * old;
        double best = sp_shrink(z, v->l1, v->inverse, v->lower, v->upper);
        double change = best - old;
        bool is_large = fabs(change) > v->tolerance * v->inverse;
        unsettled |= is_large;
        if (old == 0 && !is_large) continue;
        beta[v->slot] = best;
        shift -= change * v->mean;
        if (v->column.rows) {
            scatter(v->column.rows, v->weighted, v->column.count, -change, r);
        } else if (c + 1 < end && !v[1].column.rows) {
            is_known = true;
            product = s->ctx->simd->add_weighted_and_dot(s->n_rows, -change, d, v->column.values, r,
                                                         v[1].column.values);
        } else {
            s->ctx->simd->add_weighted(s->n_rows, -change, d, v->column.values, r);
        }
    }
    if (intercept) {
        beta[intercept - s->set.variables] += shift;
        sp_column_add_weighted(s->ctx, intercept->column, -shift, d, r);
    }
    return unsettled;
}

/* out = Z·change for one output, where only visited variables and the intercept change. */
void sp_sweep_multiply(sp_solver *s, sp_index output, const double *change, double *out) {
    const sp_sweep *sweep = &sp_l1(s)->sweep;
    const sp_variable *intercept = intercept_of(s, output);
    double constant = intercept ? change[intercept - s->set.variables] : 0;
    for (sp_index i = 0; i < s->n_rows; i++) out[i] = constant;
    for (sp_index c = sweep->output_start[output]; c < sweep->output_start[output + 1]; c++) {
        const struct sp_visit *v = &sweep->visits[c];
        const double *values = v->column.values;
        if (v->weighted) {
            scatter(v->column.rows, values, v->column.count, change[v->slot], out);
        } else if (change[v->slot] != 0) {
            s->ctx->simd->combine(s->n_rows, &values, 1, change + v->slot, out);
        }
    }
}
