/* The graphical lasso's passes over the rows of its matrices. */
#include "simd/vector.h"

INLINE vec vec_gather(const double *x, const sp_index *at) {
#if defined(SP_USE_AVX2)
    return _mm256_setr_pd(x[at[0]], x[at[1]], x[at[2]], x[at[3]]);
#else
    double lanes[LANES];
    for (int l = 0; l < LANES; l++) lanes[l] = x[at[l]];
    return vec_load(lanes);
#endif
}

/* Appends first + l for each lane l of the mask. */
INLINE sp_index append_lanes(int mask, sp_index first, sp_index lanes, sp_index *list,
                             sp_index count) {
    if (!mask) return count;
    for (int l = 0; l < lanes; l++) {
        list[count] = first + l;
        count += mask >> l & 1;
    }
    return count;
}

sp_index KERNEL(nonzeros)(sp_index n, const double *x, sp_index *list) {
    sp_index count = 0;
    FOR_LANES(i, lanes, n, {
        int mask = vec_greater(vec_abs(vec_get(x + i, lanes)), vec_all(0));
        count = append_lanes(mask, i, lanes, list, count);
    });
    return count;
}

sp_index KERNEL(outside)(sp_index n, const double *x, const double *centre, double scale,
                         const double *radius, sp_index *list) {
    sp_index count = 0;
    FOR_LANES(i, lanes, n, {
        vec distance = vec_abs(vec_sub(vec_get(x + i, lanes), vec_get(centre + i, lanes)));
        int mask = vec_greater(distance, vec_mul(vec_all(scale), vec_get(radius + i, lanes)));
        count = append_lanes(mask, i, lanes, list, count);
    });
    return count;
}

void KERNEL(symmetric_block)(sp_index n, sp_vectors rows, const sp_index *members, double *out) {
    for (sp_index r = 0; r < n; r += LANES) {
        for (sp_index c = 0; c <= r; c += LANES) {
            vec square[LANES];
            for (int l = 0; l < LANES; l++) {
                square[l] = vec_gather(rows[r + l], members + c);
                vec_store(out + (r + l) * n + c, square[l]);
            }
            vec_transpose(square);
            for (int l = 0; l < LANES; l++) vec_store(out + (c + l) * n + r, square[l]);
        }
    }
}

double KERNEL(relax)(sp_index n, const double *target, double excess, double noise,
                     const double *weight, double *x) {
    vec largest = vec_all(0);
    FOR_LANES(i, lanes, n, {
        vec goal = vec_get(target + i, lanes);
        vec step = vec_sub(goal, vec_get(x + i, lanes));
        vec_put(x + i, vec_fma(vec_all(excess), step, goal), lanes);
        vec real = vec_sub(vec_abs(step), vec_all(noise));
        largest = vec_max(largest, vec_mul(real, vec_get(weight + i, lanes)));
    });
    return vec_largest(largest);
}
