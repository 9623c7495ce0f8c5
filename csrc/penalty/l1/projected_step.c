/* Moving along a face's Newton step d. A variable that reaches the end of its interval stops there,
 * and the rest go on for as long as the model falls. That is the whole step if nothing stops, and
 * the classical step to the first sign change if the face is nearly singular.
 *
 * The search costs no pass over the Hessian A: A·d is the face's residual, and each stop corrects
 * that by one column. */
#include <stdlib.h>

#include "penalty/l1/l1.h"

static double end_ahead(const sp_variable *v, double step) {
    return step < 0 ? sp_low_end(v, v->sign) : sp_high_end(v, v->sign);
}

static int by_time(const void *left, const void *right) {
    const sp_candidate *a = left, *b = right;
    if (a->key != b->key) return a->key < b->key ? -1 : 1;
    return (a->id < b->id) - (a->id > b->id);
}

/* The stops within the whole step, in order. The key of each is its time, and
 * the id its place in the face. */
static sp_index find_stops(sp_solver *s, sp_candidate *stops) {
    const sp_working_set *set = &s->set;
    sp_index count = 0;
    for (sp_index f = 0; f < s->face.size; f++) {
        sp_index slot = s->face.slots[f];
        const sp_variable *v = &set->variables[slot];
        double step = set->step[f];
        if (sp_is_well_inside(v, v->sign, set->beta[slot] + step)) continue;
        double room = end_ahead(v, step) - set->beta[slot];
        if (step != 0 && fabs(room) <= fabs(step))
            stops[count++] = (sp_candidate){room / step, f, slot};
    }
    if (count > 1) qsort(stops, (size_t)count, sizeof *stops, by_time);
    return count;
}

/* For the variable j of stop c: Aⱼⱼ, and Σ Aⱼᵢdᵢ and Σ Aⱼᵢdᵢtᵢ over the earlier stops i. */
typedef struct {
    double own, plain, timed;
} coupling;

static coupling couple_by_hessian(const sp_solver *s, const sp_candidate *stops, sp_index c) {
    coupling sums = {sp_symmetric_entry(s->set.hessian, stops[c].slot, stops[c].slot), 0, 0};
    for (sp_index i = 0; i < c; i++) {
        double term = sp_symmetric_entry(s->set.hessian, stops[c].slot, stops[i].slot) *
                      s->set.step[stops[i].id];
        sums.plain += term;
        sums.timed += term * stops[i].key;
    }
    return sums;
}

/* Without an explicit Hessian, the two sums are kept as vectors over the rows. */
static coupling couple_by_rows(sp_solver *s, const sp_candidate *stops, sp_index c) {
    const sp_variable *v = &s->set.variables[stops[c].slot];
    double *plain = s->row_scratch[0], *timed = s->row_scratch[1];
    double step = s->set.step[stops[c].id];
    if (c == 0) {
        sp_zero(plain, s->n_rows);
        sp_zero(timed, s->n_rows);
        sp_measure_curvatures(s);
    }
    coupling sums = {v->curvature, sp_column_dot(s->ctx, v->column, plain),
                     sp_column_dot(s->ctx, v->column, timed)};
    sp_column_add_weighted(s->ctx, v->column, step, s->loss.diagonal, plain);
    sp_column_add_weighted(s->ctx, v->column, step * stops[c].key, s->loss.diagonal, timed);
    return sums;
}

/* The time of the model's first minimum along the bent path. */
static double search(sp_solver *s, const sp_candidate *stops, sp_index n_stops) {
    const sp_working_set *set = &s->set;
    double curvature = 0, time = 0;
    for (sp_index f = 0; f < s->face.size; f++)
        curvature += set->step[f] * sp_face_residual(set, s->face.slots[f]);
    double slope = -curvature, largest_curvature = curvature;
    for (sp_index c = 0; c <= n_stops; c++) {
        double next = c < n_stops ? stops[c].key : 1;
        if (next > time) {
            bool falls = slope < 0 && curvature > CANCELLED_CURVATURE * largest_curvature;
            if (c > 0 && !falls) return time;
            if (c > 0 && slope + curvature * (next - time) > 0) return time - slope / curvature;
            slope += curvature * (next - time);
            time = next;
        }
        if (c == n_stops) break;
        sp_index slot = stops[c].slot;
        coupling a = s->method == SP_BY_FACTOR ? couple_by_hessian(s, stops, c)
                                               : couple_by_rows(s, stops, c);
        double step = set->step[stops[c].id];
        double residual = sp_face_residual(set, slot);
        slope += step * (residual * (1 - time) + time * a.plain - a.timed);
        curvature += step * ((a.own + set->variables[slot].l2) * step - 2 * (residual - a.plain));
        largest_curvature = SP_MAX(largest_curvature, curvature);
    }
    return time;
}

/* Whether to follow so many moves with sp_track_gradient. That must be cheaper than a fresh
 * gradient, and the factor exact enough for it to be of use. */
bool sp_tracks_gradient(sp_solver *s, sp_index n_moves) {
    if (s->method != SP_BY_FACTOR || s->l2 != 0 || s->face.is_singular) return false;
    bool is_cheaper = TRACKING_COST * (n_moves + 2) < s->set.size;
    return sp_takes_route(s, L1_TRACKED_GRADIENT, L1_RECOMPUTED_GRADIENT, is_cheaper);
}

/* Updates the model's gradient for a change in one variable. */
void sp_track_gradient(sp_solver *s, sp_index slot, double change) {
    sp_working_set *set = &s->set;
    const double *row = sp_triangle_row(set->hessian, slot), weight = -change;
    s->ctx->simd->combine(slot, &row, 1, &weight, set->gradient);
    for (sp_index i = slot; i < set->size; i++)
        set->gradient[i] += weight * sp_triangle_row(set->hessian, i)[slot];
    sp_poll(s->ctx, 4.0 * (double)set->size);
}

/* The gradient on the face after the move: the straight step's, less what the stops left out. */
static void track_step(sp_solver *s, const sp_candidate *stops, sp_index n_stops, double time) {
    sp_working_set *set = &s->set;
    for (sp_index f = 0; f < s->face.size; f++)
        set->gradient[s->face.slots[f]] -= time * sp_face_residual(set, s->face.slots[f]);
    for (sp_index c = 0; c < n_stops; c++)
        sp_track_gradient(s, stops[c].slot, (stops[c].key - time) * set->step[stops[c].id]);
}

/* Moves along `step`, which is in face order, and returns how many variables left. If any did, and
 * sp_tracks_gradient, the gradient on the face follows. */
sp_index sp_take_projected_step(sp_solver *s) {
    sp_working_set *set = &s->set;
    sp_candidate *stops = sp_l1(s)->candidates;
    sp_index n_stops = find_stops(s, stops);
    sp_index n_dropped = 0;
    double time = n_stops ? search(s, stops, n_stops) : 1;
    for (sp_index f = 0; f < s->face.size; f++) set->beta[s->face.slots[f]] += time * set->step[f];
    for (; n_dropped < n_stops && stops[n_dropped].key <= time * (1 + 1e-12); n_dropped++) {
        sp_variable *v = &set->variables[stops[n_dropped].slot];
        set->beta[stops[n_dropped].slot] = end_ahead(v, set->step[stops[n_dropped].id]);
        v->in_face = false;
    }
    if (n_dropped && sp_tracks_gradient(s, n_dropped)) track_step(s, stops, n_dropped, time);
    if (n_dropped) sp_system_drop_marked(s);
    return n_dropped;
}
