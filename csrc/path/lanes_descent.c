/* The model of each lane by cyclic coordinate descent, with Anderson extrapolation.
 *
 * With nearly as many columns as rows, it needs a fifth of the passes of conjugate gradients. */
#include "path/lanes.h"

static sp_index padded(sp_index count) { return (count + SP_BAND - 1) / SP_BAND * SP_BAND; }

/* Copies the columns side by side, in float32. */
void sp_lanes_pack(sp_lanes *w) {
    sp_context *ctx = w->s->ctx;
    sp_lane_descent *d = &w->columns.descent;
    SP_RESERVE(ctx, d->starts, w->p + 1);
    if (ctx->status) return;
    for (sp_index c = 0; c < w->p; c++)
        d->starts[c + 1] = d->starts[c] + padded(w->columns.z[c].count);
    SP_RESERVE(ctx, d->offsets, d->starts[w->p]);
    SP_RESERVE(ctx, d->values, d->starts[w->p]);
    SP_RESERVE(ctx, w->columns.moves, SP_LANE_MOVES * w->p * SP_WAYS);
    if (ctx->status) return;
    for (sp_index c = 0; c < w->p; c++) {
        sp_column z = w->columns.z[c];
        sp_index at = d->starts[c];
        for (sp_index e = 0; e < z.count; e++, at++) {
            d->offsets[at] = (int32_t)((z.rows ? z.rows[e] : e) * SP_LANE_ROW);
            d->values[at] = (float)z.values[e];
        }
        /* Padding is spread over the rows, so that its updates do not wait for one another. */
        for (; at < d->starts[c + 1]; at++) {
            d->offsets[at] = (int32_t)(at % d->n_rows * SP_LANE_ROW);
            d->values[at] = 0;
        }
    }
}

static void start_from_zero(sp_lanes *w) {
    sp_lane_descent *d = &w->columns.descent;
    for (sp_index i = 0; i < d->n_rows; i++) {
        float *row = d->rows + i * SP_LANE_ROW;
        memset(row, 0, SP_WAYS * sizeof *row);
        memcpy(row + SP_WAYS, w->weights + i * SP_WAYS, SP_WAYS * sizeof *row);
    }
    for (int l = 0; l < SP_WAYS; l++) {
        d->total[l] = (float)w->sums[w->p * SP_WAYS + l];
        d->shift[l] = 0;
    }
}

/* The multiples of the kept moves, and then of the last d, that lead to the extrapolated point.
 * That d came after the oldest move, and was followed as far as `length`. */
static void choose_shares(const sp_lanes *w, int oldest, const float *length, float *shares) {
    double overlaps[SP_LANE_MOVES][SP_LANE_MOVES][SP_WAYS] = {0};
    w->s->ctx->simd->lane_overlaps(&w->model, w->columns.moves, overlaps[0][0]);
    for (int l = 0; l < SP_WAYS; l++) {
        sp_anderson anderson = {.count = SP_LANE_MOVES};
        for (int a = 0; a < SP_LANE_MOVES; a++) {
            for (int b = 0; b <= a; b++)
                anderson.products[a][b] = anderson.products[b][a] = overlaps[a][b][l];
            anderson.products[a][a] *= 1 + OVERLAP_NOISE;
        }
        double weights[SP_LANE_MOVES], earlier = 0;
        if (!sp_anderson_weights(&anderson, weights)) sp_zero(weights, SP_LANE_MOVES);
        for (int age = 0; age < SP_LANE_MOVES; age++) {
            int a = (oldest + age) % SP_LANE_MOVES;
            shares[a * SP_WAYS + l] = (float)-earlier;
            earlier += weights[a];
        }
        shares[SP_LANE_MOVES * SP_WAYS + l] = (float)-weights[oldest] * length[l];
    }
}

/* Moves each lane to the minimum on the way to its extrapolated point. No sign changes there. */
static void extrapolate(sp_lanes *w, int oldest, float *length) {
    const sp_simd *simd = w->s->ctx->simd;
    sp_lane_model *m = &w->model;
    float shares[(SP_LANE_MOVES + 1) * SP_WAYS], gain[SP_WAYS];
    choose_shares(w, oldest, length, shares);
    simd->lane_mix(m, &w->columns.descent, w->columns.moves, shares);
    for (int l = 0; l < SP_WAYS; l++) length[l] = 1;
    simd->lane_gain(m, length, gain);
    for (int l = 0; l < SP_WAYS; l++) {
        float best = (gain[l] - m->slope[l]) / m->bend[l];
        length[l] = best > 0 ? SP_MIN(best, 1) : 0;
    }
    simd->lane_follow(m, &w->columns.descent, length);
}

/* Until no move of a sweep mends more than its lane's aim. False if the products run out first. */
bool sp_lanes_descend(sp_lanes *w, const float *aim) {
    sp_context *ctx = w->s->ctx;
    sp_lane_descent *d = &w->columns.descent;
    float length[SP_WAYS] = {0};
    start_from_zero(w);
    for (int k = 0; w->products_left > 0; k++) {
        float *moves = w->columns.moves + k % SP_LANE_MOVES * w->p * SP_WAYS;
        ctx->simd->lane_sweep(&w->model, d, moves);
        w->products_left--;
        w->n_products++;
        if (sp_poll(ctx, 4 * LANE_SWEEP_COST * (double)d->starts[w->p])) return false;
        bool is_solved = true;
        for (int l = 0; l < SP_WAYS; l++) {
            if (!isfinite(d->shift[l])) return false;
            is_solved &= w->model.worst[l] <= aim[l];
        }
        if (is_solved) return true;
        /* Extrapolations that shared no sweep took 1.5 to 2.7 times as many. */
        if (k > 0 && k % (SP_LANE_MOVES - 1) == 0) extrapolate(w, (k + 1) % SP_LANE_MOVES, length);
    }
    return false;
}
