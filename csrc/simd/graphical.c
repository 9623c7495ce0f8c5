/* The graphical lasso's passes over the rows of its matrices. */
#define ANY_LANES
#include "simd/hits.h"

/* Without a centre, it tests for xᵢ ≠ 0. */
INLINE int64_t outside_block(sp_index first, sp_index n, const double *x, const bool has_centre,
                             const double *centre, double scale, const double *radius) {
    int64_t hits = 0;
    FOR_LANES(l, lanes, n, {
        vec offset = vec_get(x + first + l, lanes);
        vec limit = vec_all(0);
        if (has_centre) {
            offset = vec_sub(offset, vec_get(centre + first + l, lanes));
            limit = vec_mul(vec_all(scale), vec_get(radius + first + l, lanes));
        }
        hits |= (int64_t)vec_greater(vec_abs(offset), limit) << l;
    });
    return hits;
}

INLINE sp_index list_outside(sp_index n, const double *x, const bool has_centre,
                             const double *centre, double scale, const double *radius,
                             sp_index *list) {
    sp_index count = 0;
    sp_index i = 0;
    for (; i + HIT_BLOCK <= n; i += HIT_BLOCK) {
        int64_t hits = outside_block(i, HIT_BLOCK, x, has_centre, centre, scale, radius);
        count = append_hits(hits, i, list, count);
    }
    int64_t hits = outside_block(i, n - i, x, has_centre, centre, scale, radius);
    return append_hits(hits, i, list, count);
}

sp_index KERNEL(nonzeros)(sp_index n, const double *x, sp_index *list) {
    return list_outside(n, x, false, NULL, 0, NULL, list);
}

sp_index KERNEL(outside)(sp_index n, const double *x, const double *centre, double scale,
                         const double *radius, sp_index *list) {
    return list_outside(n, x, true, centre, scale, radius, list);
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
