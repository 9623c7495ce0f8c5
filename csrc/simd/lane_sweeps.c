/* The kernels of lanes.h that coordinate descent takes, in float32. */
#include "simd/wide.h"

/* An extrapolation may multiply a coefficient by so much. The bound only spares a branch. */
static const float MOST_GROWTH = 1e3f;

INLINE wide weighted_dot(const sp_lane_descent *z, sp_index c, const float *rows) {
    wide sum[SP_BAND];
    for (int r = 0; r < SP_BAND; r++) sum[r] = wide_all(0);
    for (sp_index e = z->starts[c], end = z->starts[c + 1]; e < end; e += SP_BAND) {
        wide values[SP_BAND];
        wide_four_alls(z->values + e, values);
        for (int r = 0; r < SP_BAND; r++) {
            const float *row = rows + z->offsets[e + r];
            wide term = wide_mul(wide_load(row), wide_load(row + SP_WAYS));
            sum[r] = wide_fma(values[r], term, sum[r]);
        }
    }
    return wide_add(wide_add(sum[0], sum[1]), wide_add(sum[2], sum[3]));
}

/* `rows` has 2^halvings times fewer numbers for each row than the offsets allow for. */
INLINE void add_column(const sp_lane_descent *z, sp_index c, wide move, float *rows, int halvings) {
    for (sp_index e = z->starts[c], end = z->starts[c + 1]; e < end; e += SP_BAND) {
        wide values[SP_BAND];
        wide_four_alls(z->values + e, values);
        for (int r = 0; r < SP_BAND; r++) {
            float *row = rows + (z->offsets[e + r] >> halvings);
            wide_store(row, wide_fma(values[r], move, wide_load(row)));
        }
    }
}

void KERNEL(lane_sweep)(sp_lane_model *model, sp_lane_descent *descent, float *moves) {
    const sp_lane_model m = *model;
    const sp_lane_descent z = *descent;
    for (int l = 0; l < SP_WAYS; l += WIDE) {
        wide shift = wide_load(z.shift + l), total = wide_load(z.total + l), worst = wide_all(0);
        for (sp_index c = 0, at = l; c < m.n_columns; c++, at += SP_WAYS) {
            wide step = wide_load(m.step + at), mean = wide_load(m.mean + at);
            wide others = wide_sub(wide_mul(wide_load(m.ridge + at), step), wide_mul(mean, shift));
            wide product = wide_add(weighted_dot(&z, c, z.rows + l), others);
            wide inverse = wide_load(m.inverse + at);
            wide above = wide_fma(wide_sub(wide_load(m.rise + at), product), inverse, step);
            wide below = wide_fma(wide_sub(wide_load(m.fall + at), product), inverse, step);
            wide kink = wide_sub(wide_all(0), wide_load(m.beta + at));
            wide best = wide_min(wide_max(kink, above), below), move = wide_sub(best, step);
            wide_store(m.step + at, best);
            wide_store(moves + at, move);
            wide weight = wide_mul(wide_load(m.diagonal + at), wide_load(m.urgency + at));
            worst = wide_max(worst, wide_mul(wide_abs(move), weight));
            shift = wide_fma(wide_mul(mean, total), move, shift);
            add_column(&z, c, move, z.rows + l, 0);
        }
        wide_store(descent->shift + l, shift);
        wide_store(model->worst + l, worst);
    }
}

#define FOR_PAIRS(a, b)                     \
    for (int a = 0; a < SP_LANE_MOVES; a++) \
        for (int b = 0; b <= a; b++)

/* Moves are nearly parallel, so float32 sums only a short run of them. */
enum { OVERLAP_RUN = 64 * SP_WAYS };

void KERNEL(lane_overlaps)(const sp_lane_model *m, const float *moves, double *out) {
    sp_index size = m->n_columns * SP_WAYS;
    for (sp_index first = 0; first < size; first += OVERLAP_RUN) {
        float run[SP_LANE_MOVES][SP_LANE_MOVES][SP_WAYS];
        for (int l = 0; l < SP_WAYS; l += WIDE) {
            wide sum[SP_LANE_MOVES][SP_LANE_MOVES];
            FOR_PAIRS(a, b) sum[a][b] = wide_all(0);
            for (sp_index at = first + l; at < SP_MIN(first + OVERLAP_RUN, size); at += SP_WAYS) {
                wide own[SP_LANE_MOVES], h = wide_load(m->diagonal + at);
                for (int a = 0; a < SP_LANE_MOVES; a++) own[a] = wide_load(moves + a * size + at);
                FOR_PAIRS(a, b) sum[a][b] = wide_fma(wide_mul(h, own[a]), own[b], sum[a][b]);
            }
            FOR_PAIRS(a, b) wide_store(run[a][b] + l, sum[a][b]);
        }
        FOR_PAIRS(a, b) {
            double *own = out + (a * SP_LANE_MOVES + b) * SP_WAYS;
            for (int l = 0; l < SP_WAYS; l++) own[l] += run[a][b][l];
        }
    }
}

void KERNEL(lane_mix)(sp_lane_model *model, sp_lane_descent *descent, const float *moves,
                      const float *shares) {
    const sp_lane_model m = *model;
    const sp_lane_descent z = *descent;
    sp_index size = m.n_columns * SP_WAYS;
    memset(z.change, 0, (size_t)(z.n_rows * SP_WAYS) * sizeof(float));
    for (int l = 0; l < SP_WAYS; l += WIDE) {
        wide zero = wide_all(0), mean = zero, slope = zero, bend = zero, share[SP_LANE_MOVES + 1];
        for (int k = 0; k <= SP_LANE_MOVES; k++) share[k] = wide_load(shares + k * SP_WAYS + l);
        for (sp_index c = 0, at = l; c < m.n_columns; c++, at += SP_WAYS) {
            wide step = wide_load(m.step + at);
            wide d = wide_mul(share[SP_LANE_MOVES], wide_load(m.direction + at));
            for (int k = 0; k < SP_LANE_MOVES; k++)
                d = wide_fma(share[k], wide_load(moves + k * size + at), d);
            wide reached = wide_add(wide_load(m.beta + at), step), kink = wide_sub(zero, reached);
            wide far = wide_mul(reached, wide_all(MOST_GROWTH));
            d = wide_min(wide_max(d, wide_min(kink, far)), wide_max(kink, far));
            wide_store(m.direction + at, d);
            wide pull = wide_mul(wide_load(m.ridge + at), d);
            slope = wide_fma(pull, step, slope);
            bend = wide_fma(pull, d, bend);
            mean = wide_fma(wide_load(m.mean + at), d, mean);
            add_column(&z, c, d, z.change + l, 1);
        }
        for (sp_index i = 0; i < z.n_rows; i++) {
            const float *row = z.rows + i * SP_LANE_ROW + l;
            wide centred = wide_sub(wide_load(z.change + i * SP_WAYS + l), mean);
            wide pull = wide_mul(centred, wide_load(row + SP_WAYS));
            slope = wide_fma(pull, wide_load(row), slope);
            bend = wide_fma(pull, centred, bend);
        }
        wide_store(descent->of_mix + l, wide_mul(mean, wide_load(z.total + l)));
        wide_store(model->slope + l, slope);
        wide_store(model->bend + l, bend);
    }
}

INLINE void add_scaled(float *to, wide t, const float *x) {
    wide_store(to, wide_fma(t, wide_load(x), wide_load(to)));
}

void KERNEL(lane_follow)(sp_lane_model *model, sp_lane_descent *descent, const float *length) {
    const sp_lane_model m = *model;
    const sp_lane_descent z = *descent;
    for (int l = 0; l < SP_WAYS; l += WIDE) {
        wide t = wide_load(length + l);
        for (sp_index at = l; at < m.n_columns * SP_WAYS; at += SP_WAYS)
            add_scaled(m.step + at, t, m.direction + at);
        for (sp_index i = 0; i < z.n_rows; i++)
            add_scaled(z.rows + i * SP_LANE_ROW + l, t, z.change + i * SP_WAYS + l);
        add_scaled(descent->shift + l, t, z.of_mix + l);
    }
}
