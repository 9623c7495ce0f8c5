/* The features outside the working set: prove them optimal at zero, or admit them. */
#include "descent/solver.h"
#include "groups/groups.h"

void sp_screen_init(sp_solver *s) {
    sp_screen *screen = &s->screen;
    sp_index p = s->problem.design.n_features;
    screen->scans = SP_NEW(s->ctx, sp_scan, s->n_outputs);
    screen->threshold = SP_NEW(s->ctx, double, p * s->n_outputs);
    screen->flagged = SP_NEW(s->ctx, sp_index, p * s->n_outputs);
    screen->doubt_work = SP_NEW(s->ctx, double, s->n_outputs);
    screen->least_factor = INFINITY;
    for (sp_index j = 0; j < p; j++) {
        double factor = s->problem.penalty.l1_factor[j];
        if (factor > 0) screen->least_factor = SP_MIN(screen->least_factor, factor);
    }
    for (sp_index k = 0; k < s->n_outputs && !s->ctx->status; k++) {
        screen->scans[k] = sp_scan_new(s->ctx, &s->problem.design, s->problem.response.weights);
        screen->scans[k].lender = screen->scans;
        for (sp_index j = 0; j < p; j++)
            screen->threshold[k * p + j] = s->problem.penalty.l1_factor[j];
    }
}

/* The size of a gradient, if the bounds let the feature follow it. */
static double pull(const sp_solver *s, sp_index feature, double gradient) {
    const sp_penalty *penalty = &s->problem.penalty;
    if (penalty->lower && (gradient > 0 ? penalty->upper : penalty->lower)[feature] == 0)
        return -fabs(gradient);
    return fabs(gradient);
}

static void scan_gram(sp_solver *s) {
    sp_working_set *set = &s->set;
    sp_index count = 0;
    for (sp_index i = 0; i < set->size; i++) {
        if (set->beta[i] != 0)
            s->slots[count] = set->variables[i].feature, set->step[count++] = set->beta[i];
    }
    sp_scan_gram(s->ctx, s->screen.scans, s->slots, set->step, count, s->screen.threshold);
    for (sp_index i = 0; i < set->size; i++)
        s->screen.scans->gradient[set->variables[i].feature] = set->gradient[i];
}

double sp_screen_largest_lambda(sp_solver *s, const double *known_products) {
    sp_index p = s->problem.design.n_features;
    double largest = 0, noise = sp_rounding_noise(s);
    for (sp_index k = 0; k < s->n_outputs && !s->ctx->status; k++) {
        sp_scan *scan = &s->screen.scans[k];
        if (s->n_rows) {
            sp_scan_exact(s->ctx, scan, s->residual + k * s->n_rows, known_products);
        } else {
            scan_gram(s);
        }
        for (sp_index j = 0; j < p; j++) {
            double factor = s->screen.threshold[k * p + j], size = pull(s, j, scan->gradient[j]);
            if (size > largest * factor && size > 4 * noise && factor > 0) largest = size / factor;
        }
    }
    s->screen.is_current = true;
    return s->groups ? sp_group_largest_lambda(s) : largest;
}

/* The largest gradient that the bounds would let a feature follow, as far as the scans can tell. */
double sp_screen_largest_pull(const sp_solver *s) {
    sp_index p = s->problem.design.n_features;
    double largest = 0;
    for (sp_index k = 0; k < s->n_outputs; k++) {
        const sp_scan *scan = &s->screen.scans[k];
        for (sp_index j = 0; j < p; j++) {
            if (isinf(s->screen.threshold[k * p + j])) continue;
            largest = SP_MAX(largest, pull(s, j, scan->gradient[j]) - sp_scan_radius(scan, j));
        }
    }
    for (sp_index i = s->n_free; i < s->set.size; i++) {
        sp_variable unpenalized = s->set.variables[i];
        unpenalized.l1 = unpenalized.l2 = 0;
        double size = sp_signed_violation(&unpenalized, s->set.beta[i], s->set.gradient[i]);
        largest = SP_MAX(largest, size);
    }
    return largest;
}

/* Moves the flagged features that are in doubt to the front, and returns how many they are. */
static sp_index gather_doubts(sp_solver *s, const sp_scan *scan, const double *threshold,
                              sp_index count) {
    sp_index *flagged = s->screen.flagged, n_doubts = 0;
    for (sp_index c = 0; c < count; c++) {
        sp_index j = flagged[c];
        double excess = pull(s, j, scan->gradient[j]) - s->l1 * threshold[j],
               radius = sp_scan_radius(scan, j);
        if (excess + radius > 0 && radius > 0)
            flagged[c] = flagged[n_doubts], flagged[n_doubts++] = j;
    }
    return n_doubts;
}

/* Replaces the estimates in doubt with float64 products, unless a pass over X is now the better
 * buy. */
bool sp_screen_settle_doubts(sp_solver *s, sp_index output, sp_index count) {
    enum { BATCH = 64, GATHER_COST = 16 };
    sp_screen *screen = &s->screen;
    double work = 0;
    for (sp_index c = 0; c < count; c++) {
        work +=
            (double)s->n_rows * (sp_columns_has(&s->columns, screen->flagged[c]) ? 1 : GATHER_COST);
    }
    screen->doubt_work[output] += work;
    if (screen->doubt_work[output] >
        sp_scan_exact_cost(&s->problem.design) + GATHER_COST * s->set.pass_cost / 4)
        return false;
    for (sp_index first = 0; first < count; first += BATCH) {
        sp_column columns[BATCH];
        double products[BATCH] = {0};
        sp_index size = SP_MIN(BATCH, count - first);
        sp_columns_fetch(s->ctx, &s->columns, screen->flagged + first, size, columns);
        if (s->ctx->status) break;
        sp_columns_dot(s->ctx, columns, size, 0, s->n_rows, s->residual + output * s->n_rows,
                       products);
        for (sp_index c = 0; c < size; c++)
            screen->scans[output].gradient[screen->flagged[first + c]] = products[c];
    }
    return true;
}

/* Brings one output's estimates up to date. */
void sp_screen_refresh(sp_solver *s, sp_index output) {
    if (s->screen.is_current) return;
    if (s->n_rows) {
        sp_scan_estimate(s->ctx, &s->screen.scans[output], s->residual + output * s->n_rows);
    } else {
        scan_gram(s);
    }
}

/* Flags one output's features. Afterwards each flagged estimate is exact or safely below its
 * threshold. */
static sp_index flag_output(sp_solver *s, sp_index output, sp_flag_rule rule) {
    sp_screen *screen = &s->screen;
    sp_scan *scan = &screen->scans[output];
    const double *r = s->n_rows ? s->residual + output * s->n_rows : NULL;
    bool is_lazy = r && !screen->is_current;
    if (!is_lazy) sp_screen_refresh(s, output);
    sp_index count = is_lazy ? sp_scan_screen(s->ctx, scan, r, rule, screen->flagged)
                             : sp_scan_flag(s->ctx, scan, rule, screen->flagged);
    sp_index n_doubts = gather_doubts(s, scan, rule.weight, count);
    if (n_doubts == 0 || sp_screen_settle_doubts(s, output, n_doubts)) return count;
    screen->doubt_work[output] = 0;
    sp_scan_exact(s->ctx, scan, r, NULL);
    return sp_scan_flag(s->ctx, scan, rule, screen->flagged);
}

static void admit_best(sp_solver *s, sp_index count) {
    sp_screen *screen = &s->screen;
    sp_index support = 0;
    for (sp_index i = 0; i < s->set.size; i++) support += s->set.beta[i] != 0;
    /* Where thresholds are zero all will enter; elsewhere most violators are cured by the worst. */
    sp_index most = s->l1 == 0 && (s->l2 > 0 || !s->n_rows) ? count : SP_MAX(32, support);
    sp_sort_candidates(screen->candidates, count);
    count = SP_MIN(count, most);
    for (sp_index c = 0; c < count; c++) screen->flagged[c] = screen->candidates[c].position;
    sp_set_admit(s, screen->flagged, count);
}

/* Admits the violators and returns false or, if there are none, notes who is expected to enter at
 * `next_lambda`. */
bool sp_screen_check(sp_solver *s, double next_lambda) {
    if (s->groups) return sp_group_check(s, next_lambda);
    sp_screen *screen = &s->screen;
    sp_index p = s->problem.design.n_features, count = 0, n_violators = 0;
    double noise = sp_rounding_noise(s);
    sp_flag_rule rule = {.now = s->l1, .next = sp_watch_level(s, next_lambda, 1. / 3)};
    rule.slope = sp_slope_to(s, next_lambda);
    screen->kkt = 0;
    for (sp_index k = 0; k < s->n_outputs && !s->ctx->status; k++) {
        const sp_scan *scan = &screen->scans[k];
        rule.weight = screen->threshold + k * p;
        sp_index n_flagged = flag_output(s, k, rule);
        SP_RESERVE(s->ctx, screen->candidates, count + n_flagged);
        for (sp_index c = 0; c < n_flagged && !s->ctx->status; c++) {
            sp_index j = screen->flagged[c];
            double g = scan->gradient[j], size = pull(s, j, g);
            bool violates = false;
            if (size > s->l1 * rule.weight[j]) {
                sp_variable v = sp_variable_new(s, j, k);
                sp_variable_price(s, &v, noise);
                violates = size - v.l1 > v.slack;
                screen->kkt = SP_MAX(screen->kkt, (size - v.l1) / sp_certificate_scale(s, &v));
            }
            if (!violates) size = pull(s, j, g + rule.slope * (g - scan->previous[j]));
            if (!violates && !(size > rule.next * rule.weight[j] + noise)) continue;
            double urgency = rule.weight[j] > 0 ? size / rule.weight[j] : INFINITY;
            screen->candidates[count] = screen->candidates[violates ? n_violators : count];
            screen->candidates[violates ? n_violators++ : count] =
                (sp_candidate){urgency, j * s->n_outputs + k, 0};
            count++;
        }
    }
    screen->is_current = false;
    screen->n_expected = n_violators ? 0 : count;
    if (n_violators && !s->ctx->status) admit_best(s, n_violators);
    return n_violators == 0;
}

/* Readies the working set for the next λ. */
void sp_screen_advance(sp_solver *s, double next_lambda) {
    if (s->groups) {
        sp_group_advance(s, next_lambda);
    } else {
        sp_set_evict(s, next_lambda);
        admit_best(s, s->screen.n_expected);
    }
    s->screen.n_expected = 0;
    for (sp_index k = 0; k < s->n_outputs; k++) sp_scan_advance(&s->screen.scans[k]);
}
