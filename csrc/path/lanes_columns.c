/* The working set of the lanes by columns: its products in float64, and the screen of the rest. */
#include "path/lanes.h"

enum { LENGTH_CLASSES = 64, SCREENED_AT_ONCE = 1 << 15 };

/* tile = Zβ */
void sp_lanes_multiply_columns(sp_lanes *w) {
    sp_context *ctx = w->s->ctx;
    for (sp_index i = 0; i < w->s->n_rows; i++)
        sp_assign(w->tile + i * SP_WAYS, w->beta + w->p * SP_WAYS, SP_WAYS);
    for (sp_index c = 0; c < w->p; c++) {
        sp_column z = w->columns.z[c];
        ctx->simd->lane_column_add(z.count, z.rows, z.values, w->beta + c * SP_WAYS, w->tile);
    }
}

static void widen_weights(sp_lanes *w) {
    for (sp_index at = 0; at < w->s->n_rows * SP_WAYS; at++)
        w->columns.weights[at] = w->weights[at];
}

static void sum_column(sp_lanes *w, sp_index c, bool with_moments) {
    const sp_simd *simd = w->s->ctx->simd;
    sp_column z = w->columns.z[c];
    sp_index at = c * SP_WAYS;
    simd->lane_column_dot(z.count, z.rows, z.values, w->tile, w->gradient + at, NULL);
    if (!with_moments) return;
    const double *weights = w->columns.weights;
    simd->lane_column_dot(z.count, z.rows, z.values, weights, w->sums + at, w->squares + at);
}

static void sum_rows(const double *v, sp_index n, double *out) {
    double total[SP_WAYS] = {0};
    for (sp_index i = 0; i < n; i++) {
        for (int l = 0; l < SP_WAYS; l++) total[l] += v[i * SP_WAYS + l];
    }
    sp_assign(out, total, SP_WAYS);
}

/* The gradient from the residual in `tile`, and perhaps the moments of the weights. */
void sp_lanes_sum_columns(sp_lanes *w, bool with_moments) {
    if (with_moments) widen_weights(w);
    for (sp_index c = 0; c < w->p; c++) sum_column(w, c, with_moments);
    sum_rows(w->tile, w->s->n_rows, w->gradient + w->p * SP_WAYS);
    if (with_moments) sum_rows(w->columns.weights, w->s->n_rows, w->sums + w->p * SP_WAYS);
    sp_poll(w->s->ctx, 16 * (double)w->columns.descent.starts[w->p]);
}

static sp_index length_class(sp_column z) {
    return SP_MAX(LENGTH_CLASSES - 1 - (z.count + SP_BAND - 1) / SP_BAND, 0);
}

/* Lists the wanted features, longest first, so that the processor foresees where each ends. */
static void list_wanted(sp_lanes *w) {
    sp_solver *s = w->s;
    sp_index count = 0, *wanted = s->screen.flagged, start[LENGTH_CLASSES + 1] = {0};
    for (sp_index j = 0; j < s->problem.design.n_features; j++) {
        wanted[count] = j;
        count += w->columns.is_wanted[j];
    }
    sp_column *z = SP_NEW(s->ctx, sp_column, count);
    sp_lanes_resize(w, count);
    SP_RESERVE(s->ctx, w->columns.z, count);
    if (!s->ctx->status) sp_columns_fetch(s->ctx, &s->columns, wanted, count, z);
    if (s->ctx->status) return;
    for (sp_index c = 0; c < count; c++) start[length_class(z[c]) + 1]++;
    for (int k = 0; k < LENGTH_CLASSES; k++) start[k + 1] += start[k];
    for (sp_index c = 0; c < count; c++) {
        sp_index place = start[length_class(z[c])]++;
        w->features[place] = wanted[c];
        w->columns.z[place] = z[c];
    }
    sp_free(s->ctx, z);
}

/* Makes the wanted features the columns, at the same anchor. */
void sp_lanes_choose_columns(sp_lanes *w) {
    sp_context *ctx = w->s->ctx;
    sp_index old_p = w->p;
    double *old_block = w->beta;
    const double *old[] = {w->beta, w->gradient, w->sums, w->squares};
    list_wanted(w);
    if (ctx->status) return;
    double *own[] = {w->beta, w->gradient, w->sums, w->squares};
    widen_weights(w);
    for (sp_index c = 0; c <= w->p; c++) {
        sp_index from = c < w->p ? w->column_of[w->features[c]] : old_p;
        if (from < 0) sum_column(w, c, true);
        for (int a = 0; from >= 0 && a < 4; a++)
            sp_assign(own[a] + c * SP_WAYS, old[a] + from * SP_WAYS, SP_WAYS);
    }
    sp_free(ctx, old_block);
    for (sp_index j = 0; j < w->s->problem.design.n_features; j++) w->column_of[j] = -1;
    for (sp_index c = 0; c < w->p; c++) w->column_of[w->features[c]] = (int32_t)c;
    sp_lanes_pack(w);
}

/* Also wants the columns that are nonzero in a lane from `first` on. */
static void want_nonzero(sp_lanes *w, int first) {
    for (sp_index c = 0; c < w->p; c++) {
        bool is_nonzero = false;
        for (int l = first; l < SP_WAYS; l++) is_nonzero |= w->beta[c * SP_WAYS + l] != 0;
        w->columns.is_wanted[w->features[c]] |= is_nonzero;
    }
}

/* Wants those of some features that are near a lane's threshold. Returns whether any is beyond it
 * and has no column. */
static bool judge(sp_lanes *w, sp_selection features, const double *gradients) {
    double inverse[SP_WAYS];
    bool violates = false;
    for (int l = 0; l < SP_WAYS; l++) inverse[l] = 1 / w->lane[l].l1;
    for (sp_index c = 0; c < features.count; c++) {
        sp_index j = sp_selected(features, c);
        double largest = 0, factor = w->s->problem.penalty.l1_factor[j];
        for (int l = 0; l < SP_WAYS; l++) {
            double share = fabs(gradients[l * features.count + c]) * inverse[l];
            largest = SP_MAX(largest, share);
        }
        w->columns.is_wanted[j] = largest >= NEAR_LANE_THRESHOLD * factor;
        violates |= (largest > factor) & (w->column_of[j] < 0);
        w->columns.outlook[2 * j] = gradients[(SP_LAST_LANE - 1) * features.count + c];
        w->columns.outlook[2 * j + 1] = gradients[SP_LAST_LANE * features.count + c];
    }
    return violates;
}

/* Reads all features at the anchor, and says which are wanted there. Returns whether any that has
 * no column would leave zero. */
bool sp_lanes_screen(sp_lanes *w) {
    sp_solver *s = w->s;
    sp_index n = s->n_rows, p = s->problem.design.n_features;
    double *gradients = SP_NEW(s->ctx, double, SP_MIN(p, SCREENED_AT_ONCE) * SP_WAYS);
    const double *residuals[SP_WAYS];
    for (int l = 0; l < SP_WAYS; l++) {
        double *own = w->columns.weights + l * n;
        for (sp_index i = 0; i < n; i++) own[i] = w->tile[i * SP_WAYS + l];
        residuals[l] = own;
    }
    sp_view z = sp_design_view(&s->problem.design, &s->columns.workspace);
    bool violates = false;
    for (sp_index first = 0; first < p && !s->ctx->status; first += SCREENED_AT_ONCE) {
        sp_selection some = sp_part(sp_range(0, p), first, SCREENED_AT_ONCE);
        z.matrix->ops->products(s->ctx, z, some, residuals, SP_WAYS, gradients);
        violates |= judge(w, some, gradients);
    }
    sp_free(s->ctx, gradients);
    want_nonzero(w, 0);
    return violates;
}

/* Chooses the columns for a threshold that is so many of the last lane's steps ahead. */
void sp_lanes_look_ahead(sp_lanes *w, double steps, double l1) {
    const sp_problem *problem = &w->s->problem;
    for (sp_index j = 0; j < problem->design.n_features; j++) {
        const double *last = w->columns.outlook + 2 * j;
        double expected = fabs(last[1] + steps * (last[1] - last[0]));
        double threshold = l1 * problem->penalty.l1_factor[j];
        w->columns.is_wanted[j] = expected >= NEAR_LANE_THRESHOLD * threshold;
    }
    want_nonzero(w, w->s->is_quadratic ? SP_LAST_LANE - 1 : 0);
    sp_lanes_choose_columns(w);
}
