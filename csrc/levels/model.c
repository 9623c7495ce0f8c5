/* Block descent on the quadratic model, with Anderson extrapolation.
 *
 * The intercept is profiled out, so a factor's own block is diag(m) − mmᵀ/m₀ for its masses m. That
 * is minimized exactly. Level by level, the shift that the intercept undoes would take hundreds of
 * sweeps. */
#include "levels/costs.h"
#include "levels/state.h"

/* A factor's slots [first, end), at one shift c of the intercept. */
typedef struct {
    double value, slope; /* φ(c) = m₀c + Σ m·step(c), and its slope toward the root */
    double reach;        /* the distance to the first kink that way */
} piece;

static double coefficient_at(const sp_levels *s, sp_index j, double c) {
    return s->shrink[j] * (SP_MIN(SP_MAX(c, s->low[j]), s->high[j]) - c);
}

static piece piece_at(const sp_levels *s, sp_index first, sp_index end, double c) {
    const sp_margin *m = s->own->of_slot;
    piece p = {.reach = INFINITY};
    for (sp_index j = first; j < end; j++)
        p.value += m[j].mass * (c + coefficient_at(s, j, c) - s->beta[j]);
    double way = p.value > 0 ? -1 : 1;
    const double *entry = p.value > 0 ? s->high : s->low, *exit = p.value > 0 ? s->low : s->high;
    for (sp_index j = first; j < end; j++) {
        double to_entry = way * (entry[j] - c), to_exit = way * (exit[j] - c);
        bool is_zero = (to_entry <= 0) & (to_exit > 0);
        p.slope += m[j].mass * (1 - s->shrink[j] * !is_zero);
        double ahead = to_entry > 0 ? to_entry : to_exit;
        p.reach = SP_MIN(p.reach, ahead > 0 ? ahead : INFINITY);
    }
    return p;
}

/* The root of φ, which is increasing and piecewise linear: by Newton's steps within a bracket. */
static double best_shift(const sp_levels *s, sp_index first, sp_index end, double c, double noise) {
    double low = -INFINITY, high = INFINITY, length = 0;
    for (int trial = 0; trial < MOST_SHIFT_TRIALS; trial++) {
        piece p = piece_at(s, first, end, c);
        if (!(fabs(p.value) > noise)) break;
        double way = p.value > 0 ? -1 : 1;
        *(p.value > 0 ? &high : &low) = c;
        double newton = p.slope > 0 ? fabs(p.value) / p.slope : INFINITY;
        if (newton <= p.reach) return isinf(newton) ? c : c + way * newton;
        length = p.slope > 0 ? newton : SP_MAX(p.reach * (1 + 1e-9), 4 * length);
        double next = c + way * length;
        if (next == c) next = nextafter(c, way * INFINITY);
        c = low < next && next < high ? next : (low + high) / 2;
    }
    return c;
}

/* What a sweep has found so far. */
typedef struct {
    double violation; /* the largest before a block's step, over its scale */
    double value;     /* of the model, less that at a step of zero */
} progress;

static bool is_held(const sp_level *v, bool holds_zero) {
    return isinf(v->l1_factor) || (holds_zero && v->l1_factor > 0);
}

/* Moves a slot to its new step. */
static void take(sp_levels *s, sp_index j, double step, double curvature, progress *p) {
    const sp_level *v = &s->levels[j];
    p->violation = SP_MAX(p->violation, fabs(step - s->step[j]) * (curvature + v->l2) / v->scale);
    p->value += sp_level_penalty_change(v, s->beta[j], step) + curvature * step * step / 2;
    s->step[j] = step;
}

static void solve_factor(sp_levels *s, sp_index first, sp_index end, bool holds_zero, progress *p) {
    const sp_margin *m = s->own->of_slot;
    double total = s->own->total.mass, moved = 0, size = 0;
    for (sp_index j = first; j < end; j++) {
        const sp_level *v = &s->levels[j];
        bool is_zero = is_held(v, holds_zero) || !(m[j].mass > 0);
        double inverse = 1 / m[j].mass, free = s->beta[j] + s->pull[j] * inverse;
        s->low[j] = is_zero ? -INFINITY : free - v->l1 * inverse;
        s->high[j] = is_zero ? INFINITY : free + v->l1 * inverse;
        s->shrink[j] = is_zero || v->l2 == 0 ? 1 : m[j].mass / (m[j].mass + v->l2);
        moved += m[j].mass * s->step[j];
        size += fabs(m[j].mass * s->beta[j]) + fabs(s->pull[j]);
    }
    double c = best_shift(s, first, end, -moved / total, SHIFT_NOISE * size);
    moved = 0;
    for (sp_index j = first; j < end; j++) {
        take(s, j, coefficient_at(s, j, c) - s->beta[j], m[j].mass, p);
        moved += m[j].mass * s->step[j];
    }
    p->value -= moved * moved / (2 * total);
}

static void solve_number(sp_levels *s, sp_index j, bool holds_zero, progress *p) {
    const sp_level *v = &s->levels[j];
    double mass = s->own->of_slot[j].mass;
    double curvature = s->own->squares[j] - mass * mass / s->own->total.mass;
    double z = curvature * s->beta[j] + s->pull[j], end = 0;
    if (!is_held(v, holds_zero) && fabs(z) > v->l1 && curvature > 0)
        end = (z - copysign(v->l1, z)) / (curvature + v->l2);
    take(s, j, end - s->beta[j], curvature, p);
}

static progress sweep(sp_levels *s, bool holds_zero) {
    const sp_cross_table *t = &s->table;
    const sp_simd *simd = s->ctx->simd;
    double *earlier = s->scaled[0], *weights = s->low;
    progress p = {0};
    /* Each slot's slope, less what the steps of the later parts take from it */
    sp_assign(s->pull, s->slope, t->size);
    for (sp_index f = 1; f < t->n_parts; f++) {
        sp_index count = 0;
        for (sp_index j = t->start[f]; j < t->start[f + 1]; j++) {
            s->rows[count] = t->cross[j];
            weights[count] = -s->step[j];
            count += s->step[j] != 0;
        }
        simd->combine(t->start[f], s->rows, count, weights, s->pull);
    }
    for (sp_index f = 0; f < t->n_parts; f++) {
        sp_index first = t->start[f], end = t->start[f + 1];
        simd->dots(first, (sp_vectors)t->cross + first, end - first, s->step, earlier + first);
        for (sp_index j = first; j < end; j++) s->pull[j] -= earlier[j];
        if (f < t->n_factors) {
            solve_factor(s, first, end, holds_zero, &p);
        } else {
            solve_number(s, first, holds_zero, &p);
        }
        for (sp_index j = first; j < end; j++) p.value += s->step[j] * (earlier[j] - s->slope[j]);
        sp_poll(s->ctx, (double)((end - first) * (2 * first + 100)));
    }
    s->spare_sweeps--;
    return p;
}

/* Anderson's method measures steps on standardized columns. */
static void scale_step(const sp_levels *s, double *out) {
    for (sp_index j = 0; j < s->table.size; j++) out[j] = s->step[j] * s->levels[j].sd;
}

static void extrapolate(sp_levels *s, const double *before) {
    double *after = s->scaled[0];
    scale_step(s, after);
    sp_anderson_record(s->ctx, &s->anderson, before, after);
    if (!sp_anderson_extrapolate(s->ctx, &s->anderson, after)) return;
    for (sp_index j = 0; j < s->table.size; j++) s->step[j] = after[j] / s->levels[j].sd;
}

bool sp_levels_minimize(sp_levels *s, double goal, sp_index most_sweeps, bool holds_zero) {
    sp_index size = s->table.size;
    const sp_margin *m = s->own->of_slot;
    double shift = s->margins.total.gradient / s->own->total.mass;
    for (sp_index j = 0; j < size; j++)
        s->slope[j] = s->margins.of_slot[j].gradient - m[j].mass * shift;
    sp_anderson_reset(s->ctx, &s->anderson, size);

    double *before = s->scaled[1], *best = s->scaled[2], least = INFINITY;
    bool is_solved = false;
    sp_assign(best, s->step, size);
    for (sp_index k = 0; k < most_sweeps && !is_solved && !s->ctx->status; k++) {
        if (s->spare_sweeps < 0) break;
        scale_step(s, before);
        progress p = sweep(s, holds_zero);
        is_solved = p.violation <= goal;
        if (!is_solved && s->anderson.count > 1 && !(p.value <= least)) {
            sp_assign(s->step, best, size);
            sp_anderson_reset(s->ctx, &s->anderson, size);
            continue;
        }
        least = p.value;
        sp_assign(best, s->step, size);
        if (!is_solved && k > 0) extrapolate(s, before);
    }
    sp_assign(s->step, best, size);
    s->intercept_step = shift;
    for (sp_index j = 0; j < size; j++)
        s->intercept_step -= m[j].mass * s->step[j] / s->own->total.mass;
    return is_solved;
}
