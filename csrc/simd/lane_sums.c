/* The kernels of lanes.h that work in float64. */
#define ANY_LANES
#include "simd/vector.h"

enum { VECS = SP_WAYS / LANES }; /* the registers that hold one number for each lane */

void KERNEL(lane_values)(const sp_row_tile *tile, double *out) {
    sp_row_tile z = *tile;
    for (sp_index e = 0; e < z.n_entries; e++) {
        union {
            double value;
            int64_t bits;
        } exact = {z.values[e]};
        exact.bits += z.rests[e];
        out[e] = exact.value;
    }
}

void KERNEL(lane_gather)(const sp_row_tile *tile, const double *values, const double *x,
                         double *out) {
    sp_row_tile z = *tile;
    for (sp_index band = 0, e = 0; band < z.n_bands; band++, out += SP_BAND * SP_WAYS) {
        vec sum[SP_BAND][VECS];
        FOR_BAND(r, u, VECS) sum[r][u] = vec_load(x + z.n_columns * SP_WAYS + u * LANES);
        for (sp_index end = e + SP_BAND * z.lengths[band]; e < end; e += SP_BAND) {
            FOR_BAND(r, u, VECS) {
                vec from = vec_load(x + (sp_index)z.columns[e + r] * SP_WAYS + u * LANES);
                sum[r][u] = vec_fma(vec_all(values[e + r]), from, sum[r][u]);
            }
        }
        FOR_BAND(r, u, VECS) vec_store(out + r * SP_WAYS + u * LANES, sum[r][u]);
    }
}

INLINE void add_multiple(double *to, double factor, const vec x[VECS]) {
    for (int u = 0; u < VECS; u++)
        vec_store(to + u * LANES, vec_fma(vec_all(factor), x[u], vec_load(to + u * LANES)));
}

void KERNEL(lane_scatter)(const sp_row_tile *tile, const double *values, const double *v,
                          double *out) {
    sp_row_tile z = *tile;
    for (sp_index band = 0, e = 0; band < z.n_bands; band++, v += SP_BAND * SP_WAYS) {
        vec own[SP_BAND][VECS];
        FOR_BAND(r, u, VECS) own[r][u] = vec_load(v + r * SP_WAYS + u * LANES);
        for (int r = 0; r < SP_BAND; r++) add_multiple(out + z.n_columns * SP_WAYS, 1, own[r]);
        for (sp_index end = e + SP_BAND * z.lengths[band]; e < end; e += SP_BAND) {
            for (int r = 0; r < SP_BAND; r++)
                add_multiple(out + (sp_index)z.columns[e + r] * SP_WAYS, values[e + r], own[r]);
        }
    }
}

INLINE const double *at_row(const double *v, const int32_t *rows, sp_index e) {
    return v + (rows ? rows[e] : e) * SP_WAYS;
}

INLINE void column_dot(sp_index count, const int32_t *rows, const double *values, const double *v,
                       double *out, bool of_squares) {
    vec sum[2][VECS];
    for (int u = 0; u < VECS; u++) sum[0][u] = sum[1][u] = vec_all(0);
    for (sp_index e = 0; e < count; e++) {
        vec value = vec_all(of_squares ? values[e] * values[e] : values[e]);
        /* The two sums take turns, so that neither waits for itself. */
        for (int u = 0; u < VECS; u++) {
            vec next = vec_fma(value, vec_load(at_row(v, rows, e) + u * LANES), sum[0][u]);
            sum[0][u] = sum[1][u];
            sum[1][u] = next;
        }
    }
    for (int u = 0; u < VECS; u++) vec_store(out + u * LANES, vec_add(sum[0][u], sum[1][u]));
}

void KERNEL(lane_column_dot)(sp_index count, const int32_t *rows, const double *values,
                             const double *v, double *out, double *of_squares) {
    column_dot(count, rows, values, v, out, false);
    if (of_squares) column_dot(count, rows, values, v, of_squares, true);
}

void KERNEL(lane_column_add)(sp_index count, const int32_t *rows, const double *values,
                             const double *x, double *v) {
    vec own[VECS];
    for (int u = 0; u < VECS; u++) own[u] = vec_load(x + u * LANES);
    for (sp_index e = 0; e < count; e++)
        add_multiple(v + (rows ? rows[e] : e) * SP_WAYS, values[e], own);
}

INLINE void raise_to(double *most, vec x) { vec_store(most, vec_max(x, vec_load(most))); }

/* ±l1 on β's side of zero, or 0. Any other β overflows, or nearly does. */
INLINE vec signed_threshold(vec beta, vec l1) {
    vec far = vec_mul(vec_mul(beta, vec_all(1e308)), vec_all(1e308));
    return vec_max(vec_min(far, l1), vec_sub(vec_all(0), l1));
}

void KERNEL(lane_check)(sp_index count, const double *beta, const double *gradient,
                        sp_lane_check *check) {
    sp_lane_check k = *check;
    for (int l = 0; l < SP_WAYS; l += LANES) {
        vec zero = vec_all(0), norm = zero, penalty = zero;
        k.size = 0;
        for (sp_index c = 0; c < count; c++) {
            sp_index j = k.features[c];
            if (isinf(k.l1_factor[j])) continue;
            vec b = vec_load(beta + c * SP_WAYS + l), size = vec_abs(b);
            vec l1 = vec_mul(vec_load(k.l1 + l), vec_all(k.l1_factor[j]));
            vec l2 = vec_mul(vec_load(k.l2 + l), vec_all(k.l2_factor[j]));
            vec pull = vec_sub(vec_load(gradient + c * SP_WAYS + l), vec_mul(l2, b));
            vec held = signed_threshold(b, l1);
            vec violation = vec_sub(vec_abs(vec_sub(pull, held)), vec_sub(l1, vec_abs(held)));
            bool has_threshold = k.l1[SP_WAYS - 1] * k.l1_factor[j] > 0;
            vec scale = vec_all(k.spread[j] * k.sigma);
            if (has_threshold) scale = vec_min(l1, scale);
            raise_to(k.largest[has_threshold] + l, violation);
            raise_to(k.share[has_threshold] + l, vec_div(violation, scale));
            norm = vec_add(norm, vec_fma(zero, pull, size));
            penalty = vec_fma(size, vec_fma(l2, vec_mul(size, vec_all(0.5)), l1), penalty);
            k.size += !(vec_greater(zero, violation) >> (LANES - 1));
        }
        vec_store(k.norm + l, norm);
        vec_store(k.penalty + l, penalty);
    }
    *check = k;
}
