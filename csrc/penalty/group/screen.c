/* The groups outside the working set, judged from the scans' estimates of their gradients g. One
 * stays at zero if ‖S(g/a)‖₂ ≤ λρ(1 − t), where S is the soft threshold at λρt. */
#include "penalty/group/groups.h"

static bool is_outside(const sp_solver *s, sp_index id) {
    const sp_groups *groups = &s->problem.penalty.groups;
    return s->screen.threshold[groups->members[groups->starts[id]]] < INFINITY;
}

/* ‖S(g/a)‖²: as estimated and at most for λρ = `l1`, and extrapolated for λρ = `level`. */
typedef struct {
    double now, bound, ahead;
} squared_norms;

static inline squared_norms norms_of(const sp_solver *s, sp_index id, double l1, double slope,
                                     double level) {
    const sp_groups *groups = &s->problem.penalty.groups;
    squared_norms sum = {0, 0, 0};
    double t = sp_group_l1_share(s, id);
    for (sp_index k = 0; k < s->n_outputs; k++) {
        const sp_scan *scan = &s->screen.scans[k];
        for (sp_index e = groups->starts[id]; e < groups->starts[id + 1]; e++) {
            sp_index j = groups->members[e];
            double g = scan->gradient[j], inverse = sp_grouped(s)->inverse_factor[j];
            double now = g * inverse;
            double bound = (fabs(g) + sp_scan_radius(scan, j)) * inverse;
            double ahead = (g + slope * (g - scan->previous[j])) * inverse;
            if (t > 0) {
                now = sp_soft_threshold(now, t * l1);
                bound = sp_soft_threshold(bound, t * l1);
                ahead = sp_soft_threshold(ahead, t * level);
            }
            sum.now += now * now;
            sum.bound += bound * bound;
            sum.ahead += ahead * ahead;
        }
    }
    return sum;
}

/* Whether `share` of what an ℓ1 term leaves of a group's gradient is beyond its tolerance. Raises
 * `kkt` to its length. */
static bool is_beyond_tolerance(const sp_solver *s, sp_index id, double lasso, double share,
                                double noise, double *kkt) {
    const sp_groups *groups = &s->problem.penalty.groups;
    double in_tolerances = 0, in_scales = 0;
    for (sp_index e = groups->starts[id]; e < groups->starts[id + 1]; e++) {
        sp_variable v = sp_variable_new(s, groups->members[e], 0);
        sp_update_variable(s, &v, noise);
        double scale = sp_certificate_scale(s, &v);
        for (sp_index k = 0; k < s->n_outputs; k++) {
            double gradient = s->screen.scans[k].gradient[v.feature];
            double size = share * sp_soft_threshold(gradient, lasso * v.l1_factor);
            if (size == 0) continue;
            in_tolerances += (size / v.tolerance) * (size / v.tolerance);
            in_scales += (size / scale) * (size / scale);
        }
    }
    *kkt = SP_MAX(*kkt, sqrt(in_scales));
    return sqrt(in_tolerances) > 1;
}

/* The λρ at which a group enters, or `l1` if that is more. ‖S(g/a)‖ − λρ(1 − t) is convex and falls
 * with λρ, so Newton's method rises to its root. */
static double entry_point(const sp_solver *s, sp_index id, double l1) {
    const sp_groups *groups = &s->problem.penalty.groups;
    double t = sp_group_l1_share(s, id);
    if (t == 0) return SP_MAX(sqrt(norms_of(s, id, 0, 0, 0).now), l1);
    for (int step = 0; step < MOST_SECULAR_STEPS; step++) {
        double squares = 0, sum = 0;
        for (sp_index e = groups->starts[id]; e < groups->starts[id + 1]; e++) {
            sp_index j = groups->members[e];
            for (sp_index k = 0; k < s->n_outputs; k++) {
                double size =
                    fabs(s->screen.scans[k].gradient[j]) * sp_grouped(s)->inverse_factor[j];
                double excess = sp_soft_threshold(size, t * l1);
                squares += excess * excess;
                sum += excess;
            }
        }
        double length = sqrt(squares);
        double next = l1 + (length - (1 - t) * l1) / (1 - t + t * sum / length);
        if (!(next > l1)) break;
        l1 = next;
    }
    return l1;
}

double sp_group_largest_lambda(sp_solver *s) {
    double largest = 0, kkt = 0, noise = sp_rounding_noise(s);
    for (sp_index id = 0; id < s->problem.penalty.groups.count; id++) {
        double size = is_outside(s, id) ? entry_point(s, id, largest) : 0;
        if (size > largest && is_beyond_tolerance(s, id, 0, 1, 4 * noise, &kkt)) largest = size;
    }
    return largest;
}

/* Lists the features outside the working set in `screen.flagged`, and returns their number. */
sp_index sp_group_list_outside(sp_solver *s) {
    sp_index count = 0;
    for (sp_index j = 0; j < s->problem.design.n_features; j++) {
        s->screen.flagged[count] = j;
        count += s->screen.threshold[j] < INFINITY;
    }
    return count;
}

/* Brings the estimates up to date. */
static void refresh(sp_solver *s) {
    sp_screen *screen = &s->screen;
    if (!s->n_rows) {
        sp_screen_exact(s, 0, NULL);
        return;
    }
    sp_index count = sp_group_list_outside(s);
    if (sp_batch_estimate(s, count)) return;
    for (sp_index k = 0; k < s->n_outputs; k++)
        sp_scan_estimate_some(s->ctx, &screen->scans[k], sp_residual_of(s, k), screen->flagged,
                              count);
}

/* Lists the groups that may violate or enter. Afterwards the estimates of each are exact, or safely
 * below its threshold. */
static sp_index watch(sp_solver *s, double slope, double level) {
    const sp_groups *groups = &s->problem.penalty.groups;
    sp_index count = 0, n_uncertain = 0;
    for (sp_index id = 0; id < groups->count; id++) {
        if (!is_outside(s, id)) continue;
        squared_norms norms = norms_of(s, id, s->l1, slope, level);
        double share = 1 - sp_group_l1_share(s, id);
        bool may_violate = norms.bound > (share * s->l1) * (share * s->l1);
        bool may_enter = norms.ahead > (share * level) * (share * level);
        if (may_violate || may_enter) sp_grouped(s)->watched[count++] = id;
        if (!may_violate || norms.bound == norms.now) continue;
        for (sp_index e = groups->starts[id]; e < groups->starts[id + 1]; e++)
            s->screen.flagged[n_uncertain++] = groups->members[e];
    }
    /* A group's radius comes from all outputs, so they take their exact passes together. */
    bool is_exact = true;
    for (sp_index k = 0; k < s->n_outputs && n_uncertain && is_exact; k++)
        is_exact = sp_screen_recheck(s, k, n_uncertain);
    for (sp_index k = 0; k < s->n_outputs && !is_exact && !s->ctx->status; k++)
        sp_screen_exact(s, k, NULL);
    return count;
}

void sp_group_nominate(sp_solver *s, double slope, double level) {
    if (!s->screen.is_current) refresh(s);
    sp_index n_watched = watch(s, slope, level);
    double noise = sp_rounding_noise(s);
    for (sp_index c = 0; c < n_watched && !s->ctx->status; c++) {
        sp_index id = sp_grouped(s)->watched[c];
        squared_norms norms = norms_of(s, id, s->l1, slope, level);
        double now = sqrt(norms.now), ahead = sqrt(norms.ahead);
        double t = sp_group_l1_share(s, id), lasso = t * s->l1, threshold = (1 - t) * s->l1;
        if (now > threshold &&
            is_beyond_tolerance(s, id, lasso, 1 - threshold / now, noise, &s->screen.kkt)) {
            sp_screen_nominate(s, id, now + lasso, true);
        } else if (ahead > (1 - t) * level) {
            sp_screen_nominate(s, id, ahead + t * level, false);
        }
    }
}

void sp_group_admit(sp_solver *s, sp_index count, sp_index support) {
    const sp_groups *groups = &s->problem.penalty.groups;
    sp_index n_positions = 0;
    if (s->l1 > 0) count = SP_MIN(count, SP_MAX(LEAST_ADMISSION, support));
    for (sp_index c = 0; c < count; c++) {
        sp_index id = s->screen.candidates[c].id;
        for (sp_index e = groups->starts[id]; e < groups->starts[id + 1]; e++) {
            for (sp_index k = 0; k < s->n_outputs; k++)
                s->screen.flagged[n_positions++] = groups->members[e] * s->n_outputs + k;
        }
    }
    sp_set_admit(s, s->screen.flagged, n_positions);
}

/* Admits every group for which the estimate of ‖g/a‖ is above `level`. */
void sp_group_admit_above(sp_solver *s, double level) {
    s->screen.n_candidates = 0;
    s->screen.has_violators = false;
    for (sp_index id = 0; id < s->problem.penalty.groups.count; id++) {
        if (is_outside(s, id) && norms_of(s, id, 0, 0, 0).now > level * level)
            sp_screen_nominate(s, id, 0, false);
    }
    sp_index count = s->screen.n_candidates;
    if (count && !s->ctx->status) sp_group_admit(s, count, count);
    s->screen.n_candidates = 0;
}
