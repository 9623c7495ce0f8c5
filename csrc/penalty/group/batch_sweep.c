/* The sweeps of a batch. In a group's eigenvectors its block of the Hessian is diagonal, so the
 * exact step is the same few operations in every lane. */
#include "penalty/group/batch.h"

static const double *eigenvalues(const sp_solver *s, sp_group group) {
    return sp_grouped(s)->spectra[group.id];
}

static const double *eigenvector(const sp_solver *s, sp_group group, sp_index e) {
    return eigenvalues(s, group) + (e + 1) * group.size;
}

static sp_singles basis_of(const sp_solver *s, sp_group group) {
    return (sp_singles){sp_batch_of(s)->bases[group.id], group.size, sp_batch_of(s)->change.stride};
}

/* Room for a basis. The bases follow one another in the order of the sweeps, which the prefetcher
 * and the page tables both repay. */
static float *claim(sp_solver *s, sp_index count) {
    sp_batch *b = sp_batch_of(s);
    sp_index stride = b->change.stride;
    if (b->room.count < count) {
        sp_index to_come = s->problem.design.n_features + 1 - b->n_bases;
        sp_index size = SP_MAX(count, SP_MIN(BASIS_SLAB / stride, to_come));
        SP_RESERVE(s->ctx, b->slabs, b->n_slabs + 1);
        float *slab = SP_NEW(s->ctx, float, (size * stride));
        if (!slab) return NULL;
        b->slabs[b->n_slabs++] = slab;
        b->room = (sp_singles){slab, size, stride};
    }
    float *basis = b->room.values;
    b->room = sp_singles_part(b->room, count, b->room.count);
    b->n_bases += count;
    return basis;
}

void sp_batch_add_basis(sp_solver *s, sp_group group) {
    sp_batch *b = sp_batch_of(s);
    sp_index n = s->n_rows;
    if (b->bases[group.id]) return;
    b->bases[group.id] = claim(s, group.size);
    double *weights = b->scratch, *sum = s->row_scratch[0], *roots = s->row_scratch[1];
    const double *inverse = sp_grouped(s)->inverse_unit + group.first;
    for (sp_index i = 0; i < n; i++) roots[i] = sqrt(s->loss.diagonal[i]);
    for (sp_index e = 0; e < group.size && !s->ctx->status; e++) {
        double scale = 1 / sqrt(eigenvalues(s, group)[e]);
        for (sp_index j = 0; j < group.size; j++)
            weights[j] = scale * eigenvector(s, group, e)[j] * inverse[j];
        sp_zero(sum, n);
        sp_columns_combine(s->ctx, s->set.column_at + group.first, group.size, 0, n, weights, sum);
        float *column = sp_singles_at(basis_of(s, group), e);
        for (sp_index i = 0; i < n; i++) column[i] = (float)(roots[i] * sum[i]);
    }
}

/* out = Vᵀ(scale∘x) in each group. */
static void rotate(const sp_solver *s, const double *scale, const double *x, double *out) {
    SP_FOR_GROUPS(s, group) {
        for (sp_index e = 0; e < group.size; e++) {
            const double *vector = eigenvector(s, group, e);
            double sum = 0;
            for (sp_index j = 0, i = group.first; j < group.size; j++, i++)
                sum += vector[j] * (scale[i] * x[i]);
            out[group.first + e] = sum;
        }
    }
}

/* Puts a lane's point at its anchor. */
void sp_batch_enter(sp_solver *s, sp_batch_lane *lane) {
    sp_zero(lane->point, s->n_rows);
    rotate(s, sp_grouped(s)->unit, lane->beta, lane->point + s->n_rows);
    rotate(s, sp_grouped(s)->inverse_unit, lane->gradient, lane->pull);
}

/* Sets a lane's β from its point. */
void sp_batch_leave(sp_solver *s, sp_batch_lane *lane) {
    sp_zero(lane->beta, s->set.size);
    SP_FOR_GROUPS(s, group) {
        const double *gamma = lane->point + s->n_rows + group.first;
        double *beta = lane->beta + group.first;
        for (sp_index e = 0; e < group.size; e++) {
            const double *vector = eigenvector(s, group, e);
            for (sp_index j = 0; j < group.size; j++) beta[j] += vector[j] * gamma[e];
        }
        for (sp_index j = 0; j < group.size; j++)
            beta[j] *= sp_grouped(s)->inverse_unit[group.first + j];
    }
}

static sp_singles changes_from(const sp_batch *b, int first) {
    return sp_singles_part(b->change, first, b->count - first);
}

/* Adds a basis to the changes, with the weights. */
static void add_basis(sp_solver *s, sp_singles basis, sp_singles next, int first) {
    sp_batch *b = sp_batch_of(s);
    s->ctx->simd->single_combine_before(sp_singles_length(s->n_rows), basis,
                                        b->weights + first * basis.count, basis.count,
                                        changes_from(b, first), next);
}

static void store_changes(sp_solver *s, int first) {
    sp_batch *b = sp_batch_of(s);
    for (int l = first; l < b->count; l++) {
        const float *change = sp_singles_at(b->change, l);
        for (sp_index i = 0; i < s->n_rows; i++) b->lanes[l].point[i] = change[i];
    }
}

/* Makes `origin` the anchor of lanes that entered elsewhere, with the gradient at `origin`. */
void sp_batch_shift(sp_solver *s, const double *origin) {
    sp_batch *b = sp_batch_of(s);
    double *gamma = s->set.step;
    rotate(s, sp_grouped(s)->unit, origin, gamma);
    sp_singles_clear(b->change);
    for (const sp_group *group = sp_grouped(s)->groups; group->size; group++) {
        for (sp_index e = 0, i = group->first; e < group->size; e++, i++) {
            double scale = sqrt(eigenvalues(s, *group)[e]) / s->sigma;
            for (int l = 0; l < b->count; l++) {
                double change = b->lanes[l].point[s->n_rows + i] - gamma[i];
                b->weights[l * group->size + e] = (float)(-scale * change);
            }
        }
        sp_singles next = group[1].size ? basis_of(s, group[1]) : (sp_singles){0};
        add_basis(s, basis_of(s, *group), next, 0);
    }
    store_changes(s, 0);
}

static void sweep(sp_solver *s, int first) {
    sp_batch *b = sp_batch_of(s);
    const sp_simd *simd = s->ctx->simd;
    sp_index n = s->n_rows, size = s->set.size, widest = 0;
    sp_group_ways ways = {.sigma = s->sigma,
                          .tolerance = SECULAR_TOLERANCE,
                          .most_steps = MOST_SECULAR_STEPS,
                          .products = b->products,
                          .weights = b->weights,
                          .scratch = (sp_by_way *)b->scratch};
    double *gammas[BATCH_LANES];
    const double *pulls[BATCH_LANES];
    for (int l = 0; l < BATCH_LANES; l++) {
        pulls[l] = gammas[l] = b->idle;
        ways.share[l] = 1;
    }
    for (int l = first; l < b->count; l++) {
        sp_batch_lane *lane = &b->lanes[l];
        float *change = sp_singles_at(b->change, l);
        for (sp_index i = 0; i < n; i++) change[i] = (float)lane->point[i];
        sp_assign(lane->before + n, lane->point + n, size);
        gammas[l] = lane->point + n;
        pulls[l] = lane->pull;
        ways.share[l] = lane->lambda / s->lambda;
    }
    simd->interleave((sp_vectors)gammas, 0, size, *b->gammas, BATCH_LANES);
    simd->interleave(pulls, 0, size, *b->pulls, BATCH_LANES);
    for (const sp_batch_visit *v = b->awake; v->block.order; v++)
        widest = SP_MAX(widest, v->block.order);
    memset(b->products, 0, (size_t)(BATCH_LANES * widest) * sizeof *b->products);
    for (const sp_batch_visit *v = b->awake; v->block.order; v++) {
        simd->single_cross(sp_singles_length(n), changes_from(b, first), v->basis,
                           b->products + first, BATCH_LANES);
        if (simd->group_step(&ways, &v->block)) add_basis(s, v->basis, v[1].basis, first);
    }
    simd->deinterleave(*b->gammas, gammas, 0, size);
    store_changes(s, first);
    for (int l = first; l < b->count; l++)
        b->lanes[l].movement = sqrt(ways.movement[l]) / ways.share[l];
    sp_poll(s->ctx, sp_batch_sweep_cost(s) * (b->count - first));
}

static sp_batch_visit visit_to(sp_solver *s, sp_group group) {
    sp_batch *b = sp_batch_of(s);
    const sp_group_state *g = sp_grouped(s);
    sp_group_block block = {.order = group.size,
                            .values = b->values + group.first,
                            .roots = b->roots + group.first,
                            .threshold = sp_group_threshold(s, group),
                            .ridge = s->l2 * group.ridge_factor,
                            .gamma = b->gammas + group.first,
                            .pull = b->pulls + group.first};
    for (sp_index e = 0, i = group.first; e < group.size; e++, i++) {
        b->values[i] = eigenvalues(s, group)[e];
        b->roots[i] = sqrt(b->values[i]);
        block.strictness = SP_MAX(block.strictness, g->unit[i] * g->inverse_tolerance[i]);
    }
    return (sp_batch_visit){block, basis_of(s, group)};
}

/* Lists the groups that are nonzero in some lane, or above `share` of its threshold at the anchor.
 */
void sp_batch_wake(sp_solver *s, double share) {
    sp_batch *b = sp_batch_of(s);
    sp_batch_visit *end = b->awake;
    SP_FOR_GROUPS(s, group) {
        bool is_awake = false;
        for (int l = b->first; l < b->count && !is_awake; l++) {
            const sp_batch_lane *lane = &b->lanes[l];
            double level = share * sp_group_threshold(s, group) * lane->lambda / s->lambda;
            double squares = 0;
            for (sp_index i = group.first; i < group.first + group.size; i++) {
                is_awake |= lane->point[s->n_rows + i] != 0;
                squares += lane->pull[i] * lane->pull[i];
            }
            is_awake |= squares >= level * level;
        }
        if (is_awake) *end++ = visit_to(s, group);
    }
    *end = (sp_batch_visit){0};
}

/* Sweeps until no lane moves by more than `aim`. False as soon as their rate shows that the batch
 * would take over `most_sweeps`. */
bool sp_batch_descend(sp_solver *s, double aim, double most_sweeps) {
    sp_batch *b = sp_batch_of(s);
    int first = b->first;
    for (int l = first; l < b->count; l++) {
        sp_anderson_reset(s->ctx, &b->lanes[l].anderson, s->n_rows + s->set.size);
        b->lanes[l].anderson.n_carried = s->n_rows; /* Only γ counts in the weights. */
    }
    double start = 0, least = INFINITY;
    for (int done = 0; b->sweeps < most_sweeps && !s->ctx->status; done++) {
        sweep(s, first);
        b->sweeps += (double)(b->count - first) / b->count;
        /* The first lanes start closest, and are done soonest. */
        while (first < b->count && b->lanes[first].movement <= aim) first++;
        if (first == b->count) return true;
        least = SP_MIN(least, b->lanes[b->count - 1].movement);
        if (done == 0) start = least;
        bool is_telling = done >= TELLING_BATCH_SWEEPS && least > aim;
        double left = is_telling ? done * log(least / aim) / log(start / least) : 0;
        if (!(b->sweeps + left <= most_sweeps)) return false;
        for (sp_batch_lane *lane = b->lanes + first; lane < b->lanes + b->count; lane++) {
            if (lane->movement <= aim) continue;
            sp_anderson_record(s->ctx, &lane->anderson, lane->before, lane->point);
            sp_anderson_extrapolate(s->ctx, &lane->anderson, lane->point);
        }
    }
    return false;
}
