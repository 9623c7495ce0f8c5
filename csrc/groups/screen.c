/* The groups outside the working set: prove them optimal at zero, or admit them. */
#include "groups/groups.h"

void sp_group_init(sp_solver *s) {
    const sp_penalty *penalty = &s->problem.penalty;
    sp_index p = s->problem.design.n_features;
    sp_group_state *g = s->groups = SP_NEW(s->ctx, sp_group_state, 1);
    if (!g) return;
    g->tied = s->is_quadratic ? s->n_outputs : 1;
    g->spectra = SP_NEW(s->ctx, double *, penalty->groups.count + s->n_outputs);
    g->watched = SP_NEW(s->ctx, sp_index, penalty->groups.count);
    g->inverse_factor = SP_NEW(s->ctx, double, p);
    SP_RESERVE(s->ctx, s->screen.candidates, penalty->groups.count);
    for (sp_index j = 0; j < p && !s->ctx->status; j++)
        g->inverse_factor[j] = penalty->l1_factor[j] > 0 ? 1 / penalty->l1_factor[j] : 0;
}

static bool is_outside(const sp_solver *s, sp_index group) {
    const sp_groups *groups = &s->problem.penalty.groups;
    return s->screen.threshold[groups->members[groups->starts[group]]] < INFINITY;
}

/* Squared lengths of a group's gradient over its factors: as estimated, at most, and next. */
typedef struct {
    double now, bound, ahead;
} pulls;

static inline pulls pulls_of(const sp_solver *s, sp_index group, double slope) {
    const sp_groups *groups = &s->problem.penalty.groups;
    pulls sum = {0, 0, 0};
    for (sp_index k = 0; k < s->n_outputs; k++) {
        const sp_scan *scan = &s->screen.scans[k];
        for (sp_index e = groups->starts[group]; e < groups->starts[group + 1]; e++) {
            sp_index j = groups->members[e];
            double g = scan->gradient[j], inverse = s->groups->inverse_factor[j];
            double now = g * inverse, bound = (fabs(g) + sp_scan_radius(scan, j)) * inverse;
            double ahead = (g + slope * (g - scan->previous[j])) * inverse;
            sum.now += now * now, sum.bound += bound * bound, sum.ahead += ahead * ahead;
        }
    }
    return sum;
}

/* The length of `share` of a group's gradient, in slacks. Its part in the certificate is `kkt`. */
static double excess_of(const sp_solver *s, sp_index group, double share, double noise,
                        double *kkt) {
    const sp_groups *groups = &s->problem.penalty.groups;
    double in_slacks = 0, in_scales = 0;
    for (sp_index e = groups->starts[group]; e < groups->starts[group + 1]; e++) {
        sp_variable v = sp_variable_new(s, groups->members[e], 0);
        sp_variable_price(s, &v, noise);
        for (sp_index k = 0; k < s->n_outputs; k++) {
            double size = share * s->screen.scans[k].gradient[v.feature];
            if (size == 0) continue;
            double slacks = size / v.slack, scales = size / sp_certificate_scale(s, &v);
            in_slacks += slacks * slacks, in_scales += scales * scales;
        }
    }
    *kkt = sqrt(in_scales);
    return sqrt(in_slacks);
}

/* The scans must be exact. */
double sp_group_largest_lambda(sp_solver *s) {
    double largest = 0, noise = sp_rounding_noise(s), kkt;
    for (sp_index group = 0; group < s->problem.penalty.groups.count; group++) {
        double size = is_outside(s, group) ? sqrt(pulls_of(s, group, 0).now) : 0;
        if (size > largest && excess_of(s, group, 1, 4 * noise, &kkt) > 1) largest = size;
    }
    return largest;
}

/* Brings the estimates up to date. */
static void refresh(sp_solver *s) {
    sp_screen *screen = &s->screen;
    if (!s->n_rows) sp_screen_refresh(s, 0);
    if (!s->n_rows || screen->is_current) return;
    sp_index count = 0;
    for (sp_index j = 0; j < s->problem.design.n_features; j++)
        screen->flagged[count] = j, count += screen->threshold[j] < INFINITY;
    for (sp_index k = 0; k < s->n_outputs; k++)
        sp_scan_estimate_some(s->ctx, &screen->scans[k], s->residual + k * s->n_rows,
                              screen->flagged, count);
}

/* Lists the groups that may violate or enter. Afterwards the estimates of each are exact, or safely
 * below its threshold. */
static sp_index watch(sp_solver *s, double slope, double level) {
    const sp_groups *groups = &s->problem.penalty.groups;
    sp_screen *screen = &s->screen;
    sp_index count = 0, n_doubts = 0;
    refresh(s);
    for (sp_index group = 0; group < groups->count; group++) {
        if (!is_outside(s, group)) continue;
        pulls pull = pulls_of(s, group, slope);
        bool may_violate = pull.bound > s->l1 * s->l1;
        if (may_violate || pull.ahead > level * level) s->groups->watched[count++] = group;
        if (!may_violate || pull.bound == pull.now) continue;
        for (sp_index e = groups->starts[group]; e < groups->starts[group + 1]; e++)
            screen->flagged[n_doubts++] = groups->members[e];
    }
    /* A group's radius comes from all outputs, so they take their exact passes together. */
    bool is_settled = true;
    for (sp_index k = 0; k < s->n_outputs && n_doubts && is_settled; k++)
        is_settled = sp_screen_settle_doubts(s, k, n_doubts);
    for (sp_index k = 0; k < s->n_outputs && !is_settled && !s->ctx->status; k++) {
        screen->doubt_work[k] = 0;
        sp_scan_exact(s->ctx, &screen->scans[k], s->residual + k * s->n_rows, NULL);
    }
    return count;
}

static void admit_best(sp_solver *s, sp_index count) {
    const sp_groups *groups = &s->problem.penalty.groups;
    sp_index support = 0, n_positions = 0;
    SP_FOR_RUNS(s, run) support += s->set.beta[run.first] != 0;
    sp_sort_candidates(s->screen.candidates, count);
    if (s->l1 > 0) count = SP_MIN(count, SP_MAX(16, support));
    for (sp_index c = 0; c < count; c++) {
        sp_index group = s->screen.candidates[c].position;
        for (sp_index e = groups->starts[group]; e < groups->starts[group + 1]; e++) {
            for (sp_index k = 0; k < s->n_outputs; k++)
                s->screen.flagged[n_positions++] = groups->members[e] * s->n_outputs + k;
        }
    }
    sp_set_admit(s, s->screen.flagged, n_positions);
}

/* As sp_screen_check. */
bool sp_group_check(sp_solver *s, double next_lambda) {
    sp_screen *screen = &s->screen;
    double slope = sp_slope_to(s, next_lambda), level = sp_watch_level(s, next_lambda, 1. / 5);
    double noise = sp_rounding_noise(s);
    sp_index n_watched = watch(s, slope, level), count = 0, n_violators = 0;
    screen->kkt = 0;
    for (sp_index c = 0; c < n_watched && !s->ctx->status; c++) {
        sp_index group = s->groups->watched[c];
        pulls pull = pulls_of(s, group, slope);
        double now = sqrt(pull.now), ahead = sqrt(pull.ahead), kkt = 0;
        bool violates = now > s->l1 && excess_of(s, group, 1 - s->l1 / now, noise, &kkt) > 1;
        screen->kkt = SP_MAX(screen->kkt, kkt);
        if (!violates && !(ahead > level)) continue;
        screen->candidates[count] = screen->candidates[violates ? n_violators : count];
        screen->candidates[violates ? n_violators++ : count] =
            (sp_candidate){violates ? now : ahead, group, 0};
        count++;
    }
    screen->is_current = false;
    screen->n_expected = n_violators ? 0 : count;
    if (n_violators && !s->ctx->status) admit_best(s, n_violators);
    return n_violators == 0;
}

static bool is_idle(const sp_solver *s, sp_run run, double slope, double level) {
    const sp_working_set *set = &s->set;
    if (sp_group_threshold(s, run) == 0 || sp_group_norm(s, run, set->beta) > 0) return false;
    double sum = 0;
    for (sp_index i = run.first; i < run.first + run.size; i++) {
        const sp_variable *v = &set->variables[i];
        double expected = set->gradient[i] + slope * (set->gradient[i] - v->past_gradient);
        sum += (expected / v->l1_factor) * (expected / v->l1_factor);
    }
    return sum < level * level;
}

static void evict(sp_solver *s, double next_lambda) {
    sp_group_state *g = s->groups;
    double slope = sp_slope_to(s, next_lambda), level = sp_watch_level(s, next_lambda, 0.5);
    sp_index n_kept = 0, n_idle = 0, *idle = s->screen.flagged;
    sp_group_trim_face(s);
    SP_FOR_RUNS(s, run) {
        bool leaves = is_idle(s, run, slope, level);
        for (sp_index i = run.first; i < run.first + run.size; i++)
            *(leaves ? &idle[n_idle++] : &s->slots[n_kept++]) = i;
    }
    /* The scans may have skipped them, and the next forecast starts from here. */
    for (sp_index c = 0; c < n_idle; c++) {
        const sp_variable *v = &s->set.variables[idle[c]];
        s->screen.scans[v->output].gradient[v->feature] = s->set.gradient[idle[c]];
    }
    if (!sp_set_release(s, idle, n_idle, n_kept) || g->tied == 1) return;
    sp_index n_rows = 0;
    for (; n_rows * g->tied < n_kept && s->slots[n_rows * g->tied] < g->n_shared * g->tied;
         n_rows++)
        idle[n_rows] = s->slots[n_rows * g->tied] / g->tied;
    sp_symmetric_keep(g->shared_hessian, idle, g->n_shared = n_rows);
}

/* Lets the idle groups go, and admits those that are expected to enter. */
void sp_group_advance(sp_solver *s, double next_lambda) {
    evict(s, next_lambda);
    admit_best(s, s->screen.n_expected);
}
