/* Moving along a face's Newton step d. A variable that reaches the end of its interval stops there,
 * and the rest go on for as long as the model falls. That is the whole step if nothing stops, and
 * the classical step to the first sign change if the face is nearly singular.
 *
 * The search costs no pass over the Hessian A: A·d is the face's residual, and each stop corrects
 * that by one column. */
#include <stdlib.h>
#include <string.h>

#include "descent/solver.h"

static double end_ahead(const sp_variable *v, double step) {
    return step < 0 ? sp_low_end(v, v->sign) : sp_high_end(v, v->sign);
}

static int by_time(const void *left, const void *right) {
    const sp_candidate *a = left, *b = right;
    if (a->urgency != b->urgency) return a->urgency < b->urgency ? -1 : 1;
    return (a->position < b->position) - (a->position > b->position);
}

/* The stops within the whole step, in order. Each has its time and its place in the face. */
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
                      s->set.step[stops[i].position];
        sums.plain += term, sums.timed += term * stops[i].urgency;
    }
    return sums;
}

/* Without an explicit Hessian, the two sums are kept as vectors over the rows. */
static coupling couple_by_rows(sp_solver *s, const sp_candidate *stops, sp_index c) {
    const sp_variable *v = &s->set.variables[stops[c].slot];
    double *plain = s->row_scratch[0], *timed = s->row_scratch[1],
           step = s->set.step[stops[c].position];
    if (c == 0) {
        memset(plain, 0, (size_t)s->n_rows * sizeof *plain);
        memset(timed, 0, (size_t)s->n_rows * sizeof *timed);
        sp_model_measure_curvatures(s);
    }
    coupling sums = {v->curvature, sp_column_dot(s->ctx, v->column, plain),
                     sp_column_dot(s->ctx, v->column, timed)};
    sp_column_add_weighted(s->ctx, v->column, step, s->loss.diagonal, plain);
    sp_column_add_weighted(s->ctx, v->column, step * stops[c].urgency, s->loss.diagonal, timed);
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
        double next = c < n_stops ? stops[c].urgency : 1;
        if (next > time) {
            if (c > 0 && !(slope < 0 && curvature > 1e-9 * largest_curvature)) return time;
            if (c > 0 && slope + curvature * (next - time) > 0) return time - slope / curvature;
            slope += curvature * (next - time), time = next;
        }
        if (c == n_stops) break;
        sp_index slot = stops[c].slot;
        coupling a = s->method == SP_BY_FACTOR ? couple_by_hessian(s, stops, c)
                                               : couple_by_rows(s, stops, c);
        double step = set->step[stops[c].position], residual = sp_face_residual(set, slot);
        slope += step * (residual * (1 - time) + time * a.plain - a.timed);
        curvature += step * ((a.own + set->variables[slot].l2) * step - 2 * (residual - a.plain));
        largest_curvature = SP_MAX(largest_curvature, curvature);
    }
    return time;
}

/* The gradient on the face after the move: that of the straight step, less what the stops left out.
 */
static void track_gradient(sp_solver *s, const sp_candidate *stops, sp_index n_stops, double time) {
    sp_working_set *set = &s->set;
    for (sp_index f = 0; f < s->face.size; f++)
        set->gradient[s->face.slots[f]] -= time * sp_face_residual(set, s->face.slots[f]);
    for (sp_index c = 0; c < n_stops; c++)
        sp_model_track(s, stops[c].slot, (stops[c].urgency - time) * set->step[stops[c].position]);
}

sp_index sp_take_projected_step(sp_solver *s) {
    sp_working_set *set = &s->set;
    sp_candidate *stops = s->candidates;
    sp_index n_stops = find_stops(s, stops), n_dropped = 0;
    double time = n_stops ? search(s, stops, n_stops) : 1;
    for (sp_index f = 0; f < s->face.size; f++) set->beta[s->face.slots[f]] += time * set->step[f];
    for (; n_dropped < n_stops && stops[n_dropped].urgency <= time * (1 + 1e-12); n_dropped++) {
        sp_variable *v = &set->variables[stops[n_dropped].slot];
        set->beta[stops[n_dropped].slot] = end_ahead(v, set->step[stops[n_dropped].position]);
        v->in_face = false;
    }
    if (n_dropped && sp_model_can_track(s, n_dropped)) track_gradient(s, stops, n_dropped, time);
    if (n_dropped) sp_face_drop_marked(s);
    return n_dropped;
}
