/* When λ are solved in batches, the lanes' anchors, and how the driver receives them. */
#include "penalty/group/batch.h"

#define FOR_PENDING(b, lane) \
    for (sp_batch_lane *lane = (b)->lanes + (b)->first; lane < (b)->lanes + (b)->count; lane++)

static bool is_possible(const sp_solver *s) {
    bool suits_loss = s->is_quadratic && s->n_outputs == 1 && s->n_rows && !s->is_sparse;
    if (!suits_loss || s->problem.penalty.parameters || !(s->l1 > 0) || s->accuracy == 0)
        return false;
    SP_FOR_GROUPS(s, group) {
        if (!sp_group_is_small(s, group.size)) return false;
    }
    return s->set.size > 0;
}

/* The sweeps that cost one lane as much as the dual Newton method would. */
static double budget(const sp_solver *s) {
    if (sp_is_forced(s, GROUP_BATCHED_DESCENT)) return FORCED_BATCH_SWEEPS;
    double sweep = sp_batch_sweep_cost(s);
    SP_FOR_GROUPS(s, group) sweep += BATCH_GROUP_COST * (double)s->n_rows;
    return SP_MIN(sp_group_dual_cost(s) / sweep, MOST_BATCH_SWEEPS);
}

/* How many of the next λ are close enough to share a batch. */
static int count_lanes(const sp_solver *s) {
    int count = s->n_ahead > 0;
    while (count < SP_MIN(s->n_ahead, BATCH_LANES) &&
           s->ahead[count] >= WIDEST_BATCH_STEP * s->ahead[count - 1])
        count++;
    return count;
}

static bool is_due(const sp_solver *s) {
    const sp_batch *b = sp_batch_of(s);
    if (b && b->has_failed) return false;
    if (sp_is_forced(s, GROUP_BATCHED_DESCENT) || (b && b->is_running)) return true;
    for (int route = GROUP_BLOCK_DESCENT; route < GROUP_BATCHED_DESCENT; route++) {
        if (sp_is_forced(s, route)) return false;
    }
    if (sp_is_forced(s, GROUP_SWEEP_ROWS) || sp_is_forced(s, GROUP_SWEEP_HESSIAN)) return false;
    if (s->ctx->simd->lanes < LEAST_BATCH_SIMD || s->accuracy < FINEST_BATCH_ACCURACY) return false;
    sp_index n_groups = 0;
    SP_FOR_GROUPS(s, group) n_groups++;
    bool is_large = s->n_rows >= LEAST_BATCH_ROWS &&
                    (double)s->set.size >= LEAST_BATCH_SHARE * (double)s->n_rows;
    double mean_size = (double)s->set.size / (double)n_groups;
    bool suits_groups = mean_size >= LEAST_BATCH_GROUP && mean_size <= LARGEST_BATCH_GROUP;
    return is_large && suits_groups && count_lanes(s) == BATCH_LANES;
}

static void batch_new(sp_solver *s) {
    sp_batch *b = sp_grouped(s)->batch = SP_NEW(s->ctx, sp_batch, 1);
    if (!b) return;
    sp_index stride = sp_singles_stride(s->n_rows);
    b->bases = SP_NEW(s->ctx, float *, s->problem.penalty.groups.count + 1);
    b->change = (sp_singles){SP_NEW(s->ctx, float, (BATCH_LANES * stride)), BATCH_LANES, stride};
    for (int l = 0; l < BATCH_LANES; l++) {
        b->lanes[l].eta = SP_NEW(s->ctx, double, s->n_rows);
        b->lanes[l].residual = SP_NEW(s->ctx, double, s->n_rows);
        b->estimates[l].gradient = SP_NEW(s->ctx, double, s->problem.design.n_features);
    }
}

/* For good: the other routes take the rest of the path. */
static void give_up(sp_solver *s) {
    sp_batch *b = sp_batch_of(s);
    while (b->n_slabs) sp_free(s->ctx, b->slabs[--b->n_slabs]);
    if (b->has_solved) s->sweeps_per_solve = SP_MAX(s->sweeps_per_solve, b->sweeps);
    b->has_failed = true;
    b->is_running = s->keeps_set = false;
    b->first = b->count = 0;
}

/* Those of the lanes that are pending. Returns their number. */
static sp_index list_residuals(const sp_batch *b, const double *out[BATCH_LANES]) {
    for (int l = b->first; l < b->count; l++) out[l - b->first] = b->lanes[l].residual;
    return b->count - b->first;
}

/* Sets the anchors' gradients from this slot on. */
static void measure_gradients(sp_solver *s, sp_index first) {
    sp_batch *b = sp_batch_of(s);
    sp_index count = s->set.size - first;
    const double *residuals[BATCH_LANES] = {0};
    sp_index n_lanes = list_residuals(b, residuals);
    sp_columns_cross(s->ctx, s->set.column_at + first, count, s->n_rows, residuals, n_lanes,
                     b->scratch);
    for (sp_index l = 0; l < n_lanes; l++)
        sp_assign(b->lanes[b->first + l].gradient + first, b->scratch + l * count, count);
}

/* Gives the lanes the slots that are new in the working set, at zero. */
static bool extend(sp_solver *s) {
    sp_batch *b = sp_batch_of(s);
    sp_index size = s->set.size, n = s->n_rows;
    if (size == b->n_slots) return true;
    SP_RESERVE(s->ctx, b->scratch, (BATCH_LANES + 1) * size);
    SP_RESERVE(s->ctx, b->products, BATCH_LANES * size);
    SP_RESERVE(s->ctx, b->weights, BATCH_LANES * size);
    SP_RESERVE(s->ctx, b->awake, size + 1);
    SP_RESERVE(s->ctx, b->gammas, size);
    SP_RESERVE(s->ctx, b->pulls, size);
    SP_RESERVE(s->ctx, b->values, size);
    SP_RESERVE(s->ctx, b->roots, size);
    SP_RESERVE(s->ctx, b->idle, size);
    FOR_PENDING(b, lane) {
        SP_RESERVE(s->ctx, lane->beta, size);
        SP_RESERVE(s->ctx, lane->gradient, size);
        SP_RESERVE(s->ctx, lane->pull, size);
        SP_RESERVE(s->ctx, lane->point, n + size);
        SP_RESERVE(s->ctx, lane->before, n + size);
        if (!s->ctx->status) sp_zero(lane->beta + b->n_slots, size - b->n_slots);
    }
    b->n_slots = size;
    return !s->ctx->status;
}

/* Readies every group of the working set for the sweeps. */
static bool add_bases(sp_solver *s) {
    if (!is_possible(s)) return false; /* A group that has just entered may be too large. */
    sp_group_read_tolerances(s, 0);
    SP_RESERVE(s->ctx, sp_grouped(s)->columns, s->set.size);
    if (!s->ctx->status) sp_group_measure_blocks(s);
    SP_FOR_GROUPS(s, group) {
        if (!s->ctx->status) sp_batch_add_basis(s, group);
    }
    return !s->ctx->status;
}

/* Evaluates the loss at each lane's point in float64. A few columns at a time stay in cache. */
static void evaluate(sp_solver *s) {
    enum { COLUMNS = 4 };
    sp_batch *b = sp_batch_of(s);
    sp_index n = s->n_rows, size = s->set.size;
    b->has_estimates = false;
    FOR_PENDING(b, lane) {
        sp_batch_leave(s, lane);
        sp_zero(lane->eta, n);
        if (s->problem.response.offset) sp_assign(lane->eta, s->problem.response.offset, n);
    }
    for (sp_index i = 0; i < size && !s->ctx->status; i += COLUMNS) {
        FOR_PENDING(b, lane) {
            sp_columns_combine(s->ctx, s->set.column_at + i, SP_MIN(COLUMNS, size - i), 0, n,
                               lane->beta + i, lane->eta);
        }
    }
    FOR_PENDING(b, lane) {
        lane->value = s->loss.evaluate(s->ctx, &s->loss, 0, n, lane->eta, lane->residual);
    }
}

/* Admits the groups whose gradients at this residual are over `share` of the present threshold. */
static void admit(sp_solver *s, const double *residual, double share) {
    sp_index count = sp_group_list_outside(s);
    sp_scan_estimate_some(s->ctx, s->screen.scans, residual, s->screen.flagged, count);
    s->screen.is_current = false;
    if (!s->ctx->status) sp_group_admit_above(s, share * s->l1);
    if (!s->ctx->status) sp_update_variables(s);
}

/* A rough solution in every lane, along the line from the base point through the driver's guess. It
 * shows which groups will enter. */
static bool start(sp_solver *s) {
    sp_batch *b = sp_batch_of(s);
    const sp_working_set *set = &s->set;
    double last = s->past.count ? s->past.lambda[0] : s->lambda;
    b->first = 0;
    /* A short batch wastes lanes, so it comes first, while the working set is smallest. */
    b->count = (int)SP_MIN(count_lanes(s), (s->n_ahead - 1) % BATCH_LANES + 1);
    b->n_slots = 0;
    if (sp_grouped(s)->by_hessian) s->set.n_curvatures = 0;
    sp_grouped(s)->by_hessian = false;
    b->is_running = true;
    double margin = 1 - (1 - FIRST_BATCH_MARGIN) * b->count / BATCH_LANES;
    admit(s, s->residual, margin * last / s->lambda);
    if (s->ctx->status || !extend(s) || !add_bases(s)) return false;
    FOR_PENDING(b, lane) {
        lane->lambda = s->ahead[lane - b->lanes];
        double steps = last > s->lambda ? (last - lane->lambda) / (last - s->lambda) : 1;
        steps = SP_MIN(steps, BATCH_LANES);
        for (sp_index i = 0; i < set->size; i++)
            lane->beta[i] = set->base_beta[i] + steps * (set->beta[i] - set->base_beta[i]);
        sp_assign(lane->gradient, set->base_gradient, set->size);
        sp_batch_enter(s, lane);
    }
    sp_batch_shift(s, set->base_beta);
    sp_batch_wake(s, 0);
    b->sweeps = 0;
    if (!sp_batch_descend(s, ROUGH_BATCH_ACCURACY / s->accuracy, ROUGH_BATCH_SHARE * budget(s)))
        return false;
    evaluate(s);
    for (int l = b->count - 1; l >= 0 && !s->ctx->status; l -= BATCH_LANES / 2)
        admit(s, b->lanes[l].residual, BATCH_MARGIN * b->lanes[l].lambda / s->lambda);
    if (s->ctx->status || !extend(s)) return false;
    measure_gradients(s, 0);
    return true;
}

/* From the anchors to better ones. */
static bool refine(sp_solver *s, double aim) {
    sp_batch *b = sp_batch_of(s);
    if (!add_bases(s)) return false;
    FOR_PENDING(b, lane) sp_batch_enter(s, lane);
    sp_batch_wake(s, WAKING_MARGIN);
    double overrun = b->has_solved ? BATCH_OVERRUN : FIRST_BATCH_SHARE;
    if (!sp_batch_descend(s, aim, overrun * budget(s))) return false;
    evaluate(s);
    measure_gradients(s, 0);
    return !s->ctx->status;
}

/* Makes the first lane's anchor the driver's base point, and says whether it is optimal. */
static bool hand_over(sp_solver *s) {
    const sp_batch_lane *lane = &sp_batch_of(s)->lanes[sp_batch_of(s)->first];
    sp_working_set *set = &s->set;
    sp_assign(set->beta, lane->beta, set->size);
    sp_assign(set->base_beta, lane->beta, set->size);
    sp_assign(set->gradient, lane->gradient, set->size);
    sp_assign(set->base_gradient, lane->gradient, set->size);
    sp_assign(s->eta, lane->eta, s->n_rows);
    sp_assign(s->residual, lane->residual, s->n_rows);
    s->value = lane->value;
    sp_update_variables(s);
    return isfinite(s->value) && s->ops->worst_violation(s) <= 1;
}

static bool solve(sp_solver *s) {
    sp_batch *b = sp_batch_of(s);
    sp_index known = b->n_slots;
    if (b->first == b->count) {
        bool is_too_slow = BATCH_GROWTH * b->sweeps > budget(s) && s->n_ahead >= BATCH_LANES / 2;
        if (is_too_slow || !start(s) || !refine(s, BATCH_AIM)) return false;
    } else if (known < s->set.size) {
        if (!extend(s)) return false;
        measure_gradients(s, known);
    }
    s->keeps_set = true;
    for (int check = 1; check <= MOST_CHECKS && !s->ctx->status; check++) {
        if (hand_over(s)) {
            b->has_solved |= b->count >= BATCH_LANES / 2;
            return true;
        }
        if (!refine(s, BATCH_AIM / (1 << check))) return false;
    }
    return false;
}

/* Drops the lane of the λ that the driver has left. */
void sp_batch_advance(sp_solver *s) {
    sp_batch *b = sp_batch_of(s);
    if (!b || b->first == b->count) return;
    b->first++;
    if (s->n_ahead == 0 || (b->first < b->count && b->lanes[b->first].lambda != s->ahead[0]))
        b->first = b->count;
    s->keeps_set = b->first < b->count;
}

/* Gives the scan its estimates of the listed features, if the base point is a lane's anchor. Those
 * of all lanes are made together, and last, since no feature leaves the working set meanwhile. */
bool sp_batch_estimate(sp_solver *s, sp_index n_outside) {
    sp_batch *b = sp_batch_of(s);
    if (!b || b->first == b->count) return false;
    if (memcmp(s->residual, b->lanes[b->first].residual, (size_t)s->n_rows * sizeof(double)))
        return false;
    sp_scan *scan = s->screen.scans;
    sp_scan_result *own = b->estimates + b->first;
    const sp_index *outside = s->screen.flagged;
    if (!b->has_estimates) {
        const double *residuals[BATCH_LANES] = {0};
        sp_index n_lanes = list_residuals(b, residuals);
        b->has_estimates = sp_scan_estimate_many(s->ctx, scan, residuals, n_lanes,
                                                 (sp_selection){outside, 0, n_outside}, own);
    }
    if (!b->has_estimates) return false;
    for (sp_index c = 0; c < n_outside; c++) scan->gradient[outside[c]] = own->gradient[outside[c]];
    scan->a = own->a;
    scan->b = own->b;
    return true;
}

bool sp_batch_is_running(const sp_solver *s) {
    return sp_batch_of(s) && sp_batch_of(s)->is_running;
}

/* Solves on the working set, which it may enlarge, or returns false and leaves a guess. */
bool sp_group_solve_batch(sp_solver *s) {
    bool is_ready = s->n_ahead > 0 && is_possible(s);
    if (!is_ready && sp_batch_is_running(s)) give_up(s);
    if (!is_ready || !is_due(s)) return false;
    if (!sp_batch_of(s)) batch_new(s);
    if (s->ctx->status) return true;
    sp_record_route(s, GROUP_BATCHED_DESCENT);
    if (solve(s) || s->ctx->status) return true;
    give_up(s);
    sp_group_choose_method(s);
    return false;
}
