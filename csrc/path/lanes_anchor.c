/* The loss, its gradient and the certificate of each lane, formed afresh in float64. */
#include "design/rounding.h"
#include "path/lanes.h"

/* Where row i is within its tile. */
static inline sp_index place_of(const sp_lanes *w, sp_index i) {
    return (w->by_columns ? i % SP_TILE_ROWS : w->z.place[i]) * SP_WAYS;
}

/* Turns one lane's η on some rows into its residual. The solver's own vectors are the scratch. */
static void evaluate_lane(sp_lanes *w, int l, sp_index first, sp_index count, double *own) {
    sp_solver *s = w->s;
    const double *offset = s->problem.response.offset;
    sp_assign(s->eta + first, own, count);
    for (sp_index i = first; offset && i < first + count; i++) s->eta[i] += offset[i];
    w->lane[l].loss += s->loss.evaluate(s->ctx, &s->loss, first, count, s->eta, s->residual);
    sp_assign(own, s->residual + first, count);
}

/* Replaces a tile's η by its residual. */
static void evaluate_tile(sp_lanes *w, double *tile, sp_index first, bool renews_weights) {
    sp_solver *s = w->s;
    const sp_simd *simd = s->ctx->simd;
    sp_index count = SP_MIN(SP_TILE_ROWS, s->n_rows - first);
    double *panel = w->panels, *residuals[SP_WAYS], *curvatures[SP_WAYS];
    for (int l = 0; l < SP_WAYS; l++) {
        residuals[l] = panel + (SP_WAYS + l) * SP_PANEL_ROWS;
        curvatures[l] = residuals[l] + SP_WAYS * SP_PANEL_ROWS;
    }
    for (sp_index i = 0; i < count; i++)
        sp_assign(panel + i * SP_WAYS, tile + place_of(w, first + i), SP_WAYS);
    simd->deinterleave(panel, residuals, 0, count);
    for (int l = 0; l < SP_WAYS; l++) {
        evaluate_lane(w, l, first, count, residuals[l]);
        if (renews_weights) sp_assign(curvatures[l], s->loss.latest + first, count);
    }
    simd->interleave((sp_vectors)residuals, 0, count, panel, SP_WAYS);
    for (sp_index i = 0; i < count; i++)
        sp_assign(tile + place_of(w, first + i), panel + i * SP_WAYS, SP_WAYS);
    if (!renews_weights) return;
    simd->interleave((sp_vectors)curvatures, 0, count, panel, SP_WAYS);
    double unit = 1 / s->mean_curvature;
    for (sp_index i = 0; i < count; i++) {
        float *weights = w->weights + first * SP_WAYS + place_of(w, first + i);
        for (int l = 0; l < SP_WAYS; l++) weights[l] = (float)(panel[i * SP_WAYS + l] * unit);
    }
}

/* Adds a tile's part of Zᵀw and, if it is asked for, of (Z∘Z)ᵀw. That spoils its values. */
static void add_moments(sp_lanes *w, sp_index t, sp_renewal renewal) {
    const sp_simd *simd = w->s->ctx->simd;
    const sp_row_tile *z = &w->z.tiles[t];
    const float *weights = w->weights + t * SP_TILE_ROWS * SP_WAYS;
    for (sp_index at = 0; at < z->n_bands * SP_BAND * SP_WAYS; at++) w->tile[at] = weights[at];
    simd->lane_scatter(z, w->values, w->tile, w->sums);
    if (renewal != SP_NEW_DIAGONAL) return;
    for (sp_index e = 0; e < z->n_entries; e++) w->values[e] *= w->values[e];
    simd->lane_scatter(z, w->values, w->tile, w->squares);
}

/* Turns the sums over the stored columns into those over Z's. */
static void add_offsets(sp_lanes *w, sp_renewal renewal) {
    for (const sp_column_offset *o = w->z.offsets; o < w->z.offsets + w->z.n_offsets; o++) {
        for (int l = 0; l < SP_WAYS; l++) {
            sp_index at = o->column * SP_WAYS + l, ones = w->p * SP_WAYS + l;
            double added = o->value * w->sums[ones];
            w->gradient[at] += o->value * w->gradient[ones];
            if (renewal == SP_NEW_DIAGONAL) w->squares[at] += o->value * (2 * w->sums[at] + added);
            if (renewal != SP_OLD_WEIGHTS) w->sums[at] += added;
        }
    }
}

static void evaluate_by_rows(sp_lanes *w, sp_renewal renewal) {
    sp_context *ctx = w->s->ctx;
    sp_index n = w->s->n_rows, size = (w->p + 1) * SP_WAYS;
    sp_zero(w->gradient, size);
    if (renewal != SP_OLD_WEIGHTS) sp_zero(w->sums, size);
    if (renewal == SP_NEW_DIAGONAL) sp_zero(w->squares, size);
    double intercept[SP_WAYS], *of_ones = w->beta + w->p * SP_WAYS;
    sp_assign(intercept, of_ones, SP_WAYS);
    for (const sp_column_offset *o = w->z.offsets; o < w->z.offsets + w->z.n_offsets; o++) {
        for (int l = 0; l < SP_WAYS; l++) of_ones[l] += o->value * w->beta[o->column * SP_WAYS + l];
    }
    double work = 16 * (double)w->z.n_entries + SP_WAYS * LOSS_COST * (double)n;
    for (sp_index t = 0; t < w->z.n_tiles && !sp_poll(ctx, work / (double)w->z.n_tiles); t++) {
        const sp_row_tile *z = &w->z.tiles[t];
        sp_index first = t * SP_TILE_ROWS, count = SP_MIN(SP_TILE_ROWS, n - first);
        ctx->simd->lane_values(z, w->values);
        ctx->simd->lane_gather(z, w->values, w->beta, w->tile);
        evaluate_tile(w, w->tile, first, renewal != SP_OLD_WEIGHTS);
        sp_zero(w->tile + count * SP_WAYS, (SP_TILE_ROWS - count) * SP_WAYS);
        ctx->simd->lane_scatter(z, w->values, w->tile, w->gradient);
        if (renewal != SP_OLD_WEIGHTS) add_moments(w, t, renewal);
    }
    sp_assign(of_ones, intercept, SP_WAYS);
    add_offsets(w, renewal);
}

static void evaluate_by_columns(sp_lanes *w, bool renews_weights) {
    sp_lanes_multiply_columns(w);
    for (sp_index first = 0; first < w->s->n_rows; first += SP_TILE_ROWS) {
        if (sp_poll(w->s->ctx, SP_WAYS * LOSS_COST * SP_TILE_ROWS)) return;
        evaluate_tile(w, w->tile + first * SP_WAYS, first, renews_weights);
    }
    sp_lanes_sum_columns(w, renews_weights);
}

void sp_lanes_evaluate(sp_lanes *w, sp_renewal renewal) {
    for (int l = 0; l < SP_WAYS; l++) w->lane[l].loss = 0;
    if (w->by_columns) {
        evaluate_by_columns(w, renewal != SP_OLD_WEIGHTS);
    } else {
        evaluate_by_rows(w, renewal);
    }
}

/* The thresholds hold the penalized variables, and the curvature the others, as in gap.c. */
static void certify_lane(sp_lanes *w, const sp_lane_check *check, int l) {
    const sp_solver *s = w->s;
    sp_lane own = w->lane[l];
    sp_index last = w->p * SP_WAYS + l;
    double of_intercept = s->problem.intercept ? fabs(w->gradient[last]) : 0;
    double of_free = SP_MAX(of_intercept, check->largest[0][l]), of_penalized = check->share[1][l];
    double norm = fabs(w->beta[last]) + check->norm[l];
    own.penalty = check->penalty[l];
    own.kkt = SP_MAX(of_intercept / s->sigma, SP_MAX(check->share[0][l], of_penalized));
    own.largest = SP_MAX(check->largest[1][l], of_free);
    double tol = s->problem.tol, curvature = s->mean_curvature * w->sums[w->p * SP_WAYS + l];
    double noise = sp_gradient_noise(s->problem.response_size + curvature * norm);
    own.worst = SP_MAX(of_penalized / (AIMED_SHARE * tol), of_free / (own.free_tolerance + noise));

    double loss = SP_MAX(own.loss - s->problem.saturated_loss, 0);
    double kappa = of_penalized + noise / (own.l1 * s->screen.least_factor);
    double trace = s->free_inflation * (double)s->n_free / curvature;
    double gap = kappa * (kappa * loss + 2 * own.penalty);
    gap += trace * (double)s->n_free * (of_free + noise) * (of_free + noise) / 2;
    own.is_proved = own.worst <= 1 && own.kkt <= tol && isfinite(own.loss) &&
                    gap <= sp_gap_tolerance(s) * (loss + own.penalty);
    w->lane[l] = own;
}

void sp_lanes_certify(sp_lanes *w) {
    const sp_solver *s = w->s;
    const sp_penalty *penalty = &s->problem.penalty;
    sp_lane_check check = {.features = w->features,
                           .l1_factor = penalty->l1_factor,
                           .l2_factor = penalty->l2_factor,
                           .spread = penalty->spread,
                           .sigma = s->sigma};
    for (int l = 0; l < SP_WAYS; l++) {
        check.l1[l] = w->lane[l].l1;
        check.l2[l] = w->lane[l].l2;
    }
    s->ctx->simd->lane_check(w->p, w->beta, w->gradient, &check);
    w->size = check.size;
    for (int l = 0; l < SP_WAYS; l++) certify_lane(w, &check, l);
}
