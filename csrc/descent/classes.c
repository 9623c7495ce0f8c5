/* The multinomial loss ignores a shift that is common to a feature's classes. The solver works at
 * whichever shift keeps its system regular; the recorded solution is centred on the median, and
 * certified as it is recorded. */
#include <stdlib.h>
#include <string.h>

#include "descent/solver.h"

/* Rounding must not make the model concave along a common shift. Where no penalty holds that shift
 * in place, it gets a slight curvature of its own, which leaves the rest of a step as it was. */
void sp_stiffen_common_shift(const sp_solver *s, sp_index slot, double *hessian_row) {
    const sp_variable *variables = s->set.variables, *v = &variables[slot];
    hessian_row[slot] *= 1 + 1e-13;
    if (v->feature == SP_INTERCEPT || v->l1_factor > 0) return;
    for (sp_index i = 0; i <= slot; i++) {
        if (variables[i].feature == v->feature) hessian_row[i] += 1e-6 * s->mean_curvature;
    }
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The median, or 0 if taking it out would raise the objective or cross a bound. */
static double free_shift(const sp_solver *s, const sp_variable *v, const double *beta,
                         sp_index count, double *sorted) {
    if (v->l2 > 0 || s->is_quadratic || (v->is_grouped && v->l1 > 0)) return 0;
    qsort(memcpy(sorted, beta, (size_t)count * sizeof *beta), (size_t)count, sizeof *beta,
          ascending);
    double median = (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
    return sorted[0] - median >= v->lower && sorted[count - 1] - median <= v->upper ? median : 0;
}

static void certify_class(sp_solver *s, const sp_variable *v, sp_index k, double beta,
                          double rounding_floor, sp_kkt *kkt) {
    double gradient = sp_column_dot(s->ctx, v->column, s->residual + k * s->n_rows);
    double violation = sp_signed_violation(v, beta, gradient);
    sp_kkt_add(s, kkt, v, &violation, 1, rounding_floor);
}

void sp_record_classes(sp_solver *s, sp_path *path, sp_index *end, sp_kkt *kkt) {
    const sp_working_set *set = &s->set;
    sp_index n_classes = s->n_outputs, n_used = 0, *row_of = s->screen.flagged;
    double rounding_floor = sp_rounding_floor(s);
    for (sp_index i = 0; i < set->size; i++) {
        if (set->variables[i].feature != SP_INTERCEPT) row_of[set->variables[i].feature] = -1;
    }
    for (sp_index i = 0; i < set->size; i++) {
        sp_index feature = set->variables[i].feature;
        if (feature != SP_INTERCEPT && set->beta[i] != 0 && row_of[feature] < 0)
            s->slots[row_of[feature] = n_used++] = i;
    }
    double *table = SP_NEW(s->ctx, double, (n_used + 1) * n_classes);
    SP_RESERVE(s->ctx, path->positions, *end + n_used * n_classes);
    SP_RESERVE(s->ctx, path->values, *end + n_used * n_classes);
    if (s->ctx->status) return;
    for (sp_index i = 0; i < set->size; i++) {
        const sp_variable *v = &set->variables[i];
        if (v->feature != SP_INTERCEPT && set->beta[i] != 0)
            table[row_of[v->feature] * n_classes + v->output] = set->beta[i];
    }

    /* The last class's intercept is pinned, but has an optimality condition all the same. */
    if (s->problem.intercept && !s->is_quadratic)
        certify_class(s, set->variables, n_classes - 1, 0, rounding_floor, kkt);
    for (sp_index row = 0; row < n_used; row++) {
        const sp_variable *v = &set->variables[s->slots[row]];
        const double *beta = table + row * n_classes;
        double shift = free_shift(s, v, beta, n_classes, table + n_used * n_classes);
        for (sp_index k = 0; k < n_classes; k++) {
            if (shift != 0) certify_class(s, v, k, beta[k] - shift, rounding_floor, kkt);
            if (beta[k] == shift) continue;
            path->positions[*end] = v->feature * n_classes + k;
            path->values[(*end)++] = beta[k] - shift;
        }
    }
    sp_free(s->ctx, table);
}
