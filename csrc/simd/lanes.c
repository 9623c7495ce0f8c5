/* The kernels of lanes.h that conjugate gradients take, in float32. */
#include "simd/wide.h"

enum { WIDES = SP_WAYS / WIDE }; /* the registers that hold one number for each lane */

INLINE void add_single_multiple(float *to, wide factor, const wide x[WIDES]) {
    for (int u = 0; u < WIDES; u++)
        wide_store(to + u * WIDE, wide_fma(factor, x[u], wide_load(to + u * WIDE)));
}

void KERNEL(lane_product)(const sp_row_tile *tile, const float *w, const float *x, float *out) {
    sp_row_tile z = *tile;
    for (sp_index band = 0, first = 0; band < z.n_bands; band++, w += SP_BAND * SP_WAYS) {
        sp_index end = first + SP_BAND * z.lengths[band];
        wide sum[SP_BAND][WIDES], values[SP_BAND];
        FOR_BAND(r, u, WIDES) sum[r][u] = wide_load(x + z.n_columns * SP_WAYS + u * WIDE);
        for (sp_index e = first; e < end; e += SP_BAND) {
            wide_four_alls(z.values + e, values);
            FOR_BAND(r, u, WIDES) {
                wide from = wide_load(x + (sp_index)z.columns[e + r] * SP_WAYS + u * WIDE);
                sum[r][u] = wide_fma(values[r], from, sum[r][u]);
            }
        }
        FOR_BAND(r, u, WIDES)
        sum[r][u] = wide_mul(sum[r][u], wide_load(w + r * SP_WAYS + u * WIDE));
        for (sp_index e = first; e < end; e += SP_BAND) {
            wide_four_alls(z.values + e, values);
            for (int r = 0; r < SP_BAND; r++) {
                float *to = out + (sp_index)z.columns[e + r] * SP_WAYS;
                add_single_multiple(to, values[r], sum[r]);
            }
        }
        first = end;
    }
}

/* The step from δ that would make a coefficient zero. */
INLINE wide to_zero(const sp_lane_model *m, sp_index at) {
    return wide_sub(wide_all(0), wide_add(wide_load(m->beta + at), wide_load(m->step + at)));
}

void KERNEL(lane_advance)(sp_lane_model *model, const float *length) {
    const sp_lane_model m = *model;
    for (int l = 0; l < SP_WAYS; l += WIDE) {
        wide t = wide_load(length + l);
        wide squares = wide_all(0), overlap = squares, worst = squares;
        for (sp_index at = l; at < m.n_columns * SP_WAYS; at += SP_WAYS) {
            wide step = wide_fma(t, wide_load(m.direction + at), wide_load(m.step + at));
            wide change = wide_mul(t, wide_load(m.product + at));
            wide rise = wide_sub(wide_load(m.rise + at), change);
            wide fall = wide_sub(wide_load(m.fall + at), change);
            wide_store(m.step + at, step);
            wide_store(m.rise + at, rise);
            wide_store(m.fall + at, fall);

            wide inverse = wide_load(m.inverse + at);
            wide z = wide_max(to_zero(&m, at), wide_mul(rise, inverse));
            z = wide_min(z, wide_mul(fall, inverse));
            wide pull = wide_mul(z, wide_load(m.diagonal + at));
            squares = wide_fma(pull, z, squares);
            overlap = wide_fma(pull, wide_load(m.proximal + at), overlap);
            worst = wide_max(worst, wide_mul(wide_abs(pull), wide_load(m.urgency + at)));
            wide_store(m.proximal + at, z);
        }
        wide_store(model->squares + l, squares);
        wide_store(model->overlap + l, overlap);
        wide_store(model->worst + l, worst);
    }
}

void KERNEL(lane_conjugate)(sp_lane_model *model, const float *memory) {
    const sp_lane_model m = *model;
    for (int l = 0; l < SP_WAYS; l += WIDE) {
        wide share = wide_load(memory + l);
        wide slope = wide_all(0), shift = slope;
        for (sp_index at = l; at < m.n_columns * SP_WAYS; at += SP_WAYS) {
            wide z = wide_load(m.proximal + at);
            wide last = wide_if_unequal(z, to_zero(&m, at), wide_load(m.direction + at));
            wide d = wide_fma(share, last, z);
            wide_store(m.direction + at, d);
            slope = wide_fma(wide_mul(z, wide_load(m.diagonal + at)), d, slope);
            shift = wide_fma(wide_load(m.mean + at), d, shift);
        }
        wide_store(m.direction + m.n_columns * SP_WAYS + l, wide_sub(wide_all(0), shift));
        wide_store(model->slope + l, slope);
    }
}

void KERNEL(lane_bend)(sp_lane_model *model) {
    const sp_lane_model m = *model;
    for (int l = 0; l < SP_WAYS; l += WIDE) {
        wide bend = wide_all(0);
        for (sp_index at = l; at < m.n_columns * SP_WAYS; at += SP_WAYS) {
            wide d = wide_load(m.direction + at);
            wide product = wide_fma(wide_load(m.ridge + at), d, wide_load(m.product + at));
            wide_store(m.product + at, product);
            bend = wide_fma(d, product, bend);
        }
        wide_store(model->bend + l, bend);
    }
}

void KERNEL(lane_gain)(const sp_lane_model *m, const float *length, float *out) {
    for (int l = 0; l < SP_WAYS; l += WIDE) {
        wide t = wide_load(length + l), gain = wide_all(0);
        for (sp_index at = l; at < m->n_columns * SP_WAYS; at += SP_WAYS) {
            /* The parts of the move that lie on either side of zero. */
            wide move = wide_mul(t, wide_load(m->direction + at)), kink = to_zero(m, at);
            wide above = wide_sub(wide_max(move, kink), wide_max(wide_all(0), kink));
            wide below = wide_sub(wide_min(move, kink), wide_min(wide_all(0), kink));
            wide own = wide_mul(above, wide_load(m->rise + at));
            gain = wide_add(gain, wide_fma(below, wide_load(m->fall + at), own));
        }
        wide_store(out + l, gain);
    }
}
