/* The variables that the solver is looking at, and products with their columns. */
#include <string.h>

#include "descent/solver.h"
#include "groups/groups.h"

static void reserve(sp_solver *s, sp_index size) {
    sp_context *ctx = s->ctx;
    sp_working_set *set = &s->set;
    SP_RESERVE(ctx, set->variables, size);
    SP_RESERVE(ctx, set->beta, size), SP_RESERVE(ctx, set->gradient, size);
    SP_RESERVE(ctx, set->base_beta, size), SP_RESERVE(ctx, set->base_gradient, size);
    SP_RESERVE(ctx, set->violation, size);
    SP_RESERVE(ctx, set->step, size), SP_RESERVE(ctx, set->scratch, size);
    SP_RESERVE(ctx, set->slot_at, size), SP_RESERVE(ctx, set->column_at, size);
    SP_RESERVE(ctx, set->output_start, s->n_outputs + 2);
    SP_RESERVE(ctx, s->candidates, size), SP_RESERVE(ctx, s->slots, size);
    SP_RESERVE(ctx, s->face.slots, size);
}

static void group_by_output(sp_solver *s) {
    sp_working_set *set = &s->set;
    sp_index *start = memset(set->output_start, 0, (size_t)(s->n_outputs + 2) * sizeof *start);
    for (sp_index i = 0; i < set->size; i++) start[set->variables[i].output + 2]++;
    for (sp_index k = 2; k <= s->n_outputs; k++) start[k] += start[k - 1];
    set->pass_cost = 0;
    for (sp_index i = 0; i < set->size; i++) {
        const sp_variable *v = &set->variables[i];
        sp_index place = start[v->output + 1]++;
        set->slot_at[place] = i, set->column_at[place] = v->column;
        set->pass_cost += sp_column_cost(v->column);
    }
    if (s->groups) sp_group_index(s);
}

static void append(sp_solver *s, sp_variable v, double beta, double gradient, double noise) {
    sp_working_set *set = &s->set;
    sp_index i = set->size++;
    sp_variable_price(s, &v, noise);
    set->variables[i] = v;
    set->beta[i] = set->base_beta[i] = beta;
    set->gradient[i] = set->base_gradient[i] = gradient;
}

void sp_set_admit_intercepts(sp_solver *s) {
    sp_index n = s->n_rows, count = s->is_quadratic ? s->n_outputs : SP_MAX(s->n_outputs - 1, 1);
    if (!s->problem.intercept) count = 0;
    sp_column ones = {SP_NEW(s->ctx, double, n), NULL, n};
    reserve(s, count);
    if (s->ctx->status) return;
    for (sp_index i = 0; i < n; i++) ones.values[i] = 1;
    for (sp_index k = 0; k < count; k++) {
        sp_variable v = sp_variable_new(s, SP_INTERCEPT, k);
        v.column = ones;
        append(s, v, s->problem.intercept[k], 0, 0);
    }
    group_by_output(s);
}

/* Admits variables at zero, with their gradient at the base point. */
void sp_set_admit(sp_solver *s, const sp_index *positions, sp_index count) {
    sp_working_set *set = &s->set;
    const sp_design *design = &s->problem.design;
    if (count == 0) return;
    reserve(s, set->size + count);
    if (s->ctx->status) return;
    sp_index *features = set->slot_at;
    for (sp_index c = 0; c < count; c++) features[c] = positions[c] / s->n_outputs;
    if (s->n_rows) sp_columns_fetch(s->ctx, &s->columns, features, count, set->column_at);
    if (s->ctx->status) return;

    double noise = sp_rounding_noise(s);
    for (sp_index c = 0; c < count; c++) {
        sp_variable v = sp_variable_new(s, features[c], positions[c] % s->n_outputs);
        s->screen.threshold[v.output * design->n_features + v.feature] = INFINITY;
        v.past_gradient = s->screen.scans[v.output].previous[v.feature];
        if (s->n_rows) {
            v.column = set->column_at[c];
            append(s, v, 0, sp_column_dot(s->ctx, v.column, s->residual + v.output * s->n_rows),
                   noise);
        } else {
            append(s, v, 0, sp_gram_target(design, v.feature), noise);
            set->gradient[set->size - 1] = s->screen.scans[0].gradient[v.feature];
        }
    }
    group_by_output(s);
}

static void keep_slots(sp_solver *s, const sp_index *kept, sp_index count) {
    sp_working_set *set = &s->set;
    sp_index *new_slot = set->slot_at, n_hessian = 0, n_curvatures = 0;
    for (sp_index i = 0; i < count; i++) {
        sp_index old = kept[i];
        new_slot[old] = i;
        set->variables[i] = set->variables[old];
        set->beta[i] = set->beta[old], set->base_beta[i] = set->base_beta[old];
        set->gradient[i] = set->gradient[old], set->base_gradient[i] = set->base_gradient[old];
        n_hessian += old < set->n_hessian, n_curvatures += old < set->n_curvatures;
    }
    for (sp_index f = 0; f < s->face.size; f++) s->face.slots[f] = new_slot[s->face.slots[f]];
    sp_symmetric_keep(set->hessian, kept, n_hessian);
    set->size = count, set->n_hessian = n_hessian, set->n_curvatures = n_curvatures;
    group_by_output(s);
}

/* Lets the idle slots go if there are enough of them to pay for repacking, and says whether it did.
 * The others are listed in `s->slots`. */
bool sp_set_release(sp_solver *s, const sp_index *idle, sp_index n_idle, sp_index n_kept) {
    sp_working_set *set = &s->set;
    for (sp_index i = 0; i < set->size && s->n_rows; i++) {
        sp_index feature = set->variables[i].feature;
        if (feature != SP_INTERCEPT) sp_columns_touch(&s->columns, feature);
    }
    if (s->n_rows) sp_columns_trim(s->ctx, &s->columns);
    if (n_idle < 8 + set->size / 8) return false;
    for (sp_index c = 0; c < n_idle; c++) {
        const sp_variable *v = &set->variables[idle[c]];
        s->screen.threshold[v->output * s->problem.design.n_features + v->feature] = v->l1_factor;
    }
    keep_slots(s, s->slots, n_kept);
    return true;
}

void sp_set_evict(sp_solver *s, double next_lambda) {
    sp_working_set *set = &s->set;
    double slope = sp_slope_to(s, next_lambda), level = sp_watch_level(s, next_lambda, 1);
    sp_index n_kept = 0, n_idle = 0, *idle = s->screen.flagged;
    for (sp_index i = 0; i < set->size; i++) {
        const sp_variable *v = &set->variables[i];
        double expected = set->gradient[i] + slope * (set->gradient[i] - v->past_gradient);
        if (set->beta[i] == 0 && !v->in_face && fabs(expected) < level * v->l1_factor) {
            idle[n_idle++] = i;
        } else {
            s->slots[n_kept++] = i;
        }
    }
    sp_set_release(s, idle, n_idle, n_kept);
}

void sp_set_combine(sp_solver *s, sp_index output, sp_index first, sp_index count,
                    const double *coefficients, double *out) {
    sp_working_set *set = &s->set;
    sp_index start = set->output_start[output], size = set->output_start[output + 1] - start;
    if (s->n_outputs > 1) {
        for (sp_index c = 0; c < size; c++) set->scratch[c] = coefficients[set->slot_at[start + c]];
        coefficients = set->scratch;
    }
    sp_columns_combine(s->ctx, set->column_at + start, size, first, count, coefficients, out);
}

void sp_set_dots(sp_solver *s, sp_index first, sp_index count, const double *v, double *out) {
    sp_working_set *set = &s->set;
    memset(set->scratch, 0, (size_t)set->size * sizeof *set->scratch);
    for (sp_index k = 0; k < s->n_outputs; k++) {
        sp_index start = set->output_start[k];
        sp_columns_dot(s->ctx, set->column_at + start, set->output_start[k + 1] - start, first,
                       count, v + k * s->n_rows, set->scratch + start);
    }
    for (sp_index place = 0; place < set->size; place++)
        out[set->slot_at[place]] += set->scratch[place];
}
