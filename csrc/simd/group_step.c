/* With a diagonal block, a group's exact step is the same few operations at every λ. */
#define ANY_LANES
#include <float.h>

#include "simd/vector.h"

/* Newton's method on the equation of sp_group_length, from the last lengths. */
INLINE vec find_length(const sp_group_ways *ways, const sp_group_block *g, int w, vec ridge,
                       vec threshold, vec length) {
    for (int iteration = 0; iteration < ways->most_steps; iteration++) {
        vec sum = vec_all(0);
        vec slope = vec_all(DBL_MIN);
        for (sp_index e = 0; e < g->order; e++) {
            vec curvature = vec_add(vec_all(g->values[e]), ridge);
            vec inverse = vec_div(vec_all(1), vec_fma(curvature, length, threshold));
            vec share = vec_mul(vec_load(ways->scratch[e] + w), inverse);
            vec square = vec_mul(share, share);
            sum = vec_add(sum, square);
            slope = vec_fma(square, vec_mul(inverse, curvature), slope);
        }
        vec excess = vec_sub(vec_sqrt(sum), vec_all(1));
        vec next = vec_max(vec_fma(excess, vec_div(sum, slope), length), vec_all(0));
        vec step = vec_abs(vec_sub(next, length));
        length = next;
        if (!vec_greater(step, vec_mul(vec_all(ways->tolerance), length))) break;
    }
    return length;
}

/* Leaves the gradient at γ = 0 in the scratch, and returns ‖γ‖. */
INLINE vec pull_at_zero(const sp_group_ways *ways, const sp_group_block *g, int w) {
    vec squares = vec_all(0);
    for (sp_index e = 0; e < g->order; e++) {
        double products[LANES];
        for (int l = 0; l < LANES; l++) products[l] = ways->products[e * SP_GROUP_WAYS + w + l];
        vec gamma = vec_load(g->gamma[e] + w);
        vec pull = vec_fma(vec_all(g->values[e]), gamma, vec_load(g->pull[e] + w));
        pull = vec_fma(vec_all(ways->sigma * g->roots[e]), vec_load(products), pull);
        vec_store(ways->scratch[e] + w, pull);
        squares = vec_fma(gamma, gamma, squares);
    }
    return vec_sqrt(squares);
}

/* The ways from w on that fill one vector. */
INLINE bool step_some(sp_group_ways *ways, const sp_group_block *g, int w) {
    vec ridge = vec_mul(vec_load(ways->share + w), vec_all(g->ridge));
    vec threshold = vec_mul(vec_load(ways->share + w), vec_all(g->threshold));
    vec length = pull_at_zero(ways, g, w);
    length = g->threshold > 0 ? find_length(ways, g, w, ridge, threshold, length) : vec_all(1);
    double shrink = -1 / ways->sigma;
    vec squares = vec_all(0);
    for (sp_index e = 0; e < g->order; e++) {
        vec curvature = vec_add(vec_all(g->values[e]), ridge);
        vec gain = vec_div(length, vec_fma(curvature, length, threshold));
        vec best = vec_mul(vec_load(ways->scratch[e] + w), gain);
        vec change = vec_sub(best, vec_load(g->gamma[e] + w));
        vec_store(g->gamma[e] + w, best);
        vec size = vec_mul(change, vec_all(g->values[e] * g->strictness));
        squares = vec_fma(size, size, squares);
        double weights[LANES];
        vec_store(weights, vec_mul(change, vec_all(g->roots[e] * shrink)));
        for (int l = 0; l < LANES; l++) ways->weights[(w + l) * g->order + e] = (float)weights[l];
    }
    vec_store(ways->movement + w, vec_max(vec_load(ways->movement + w), squares));
    return vec_greater(squares, vec_all(0));
}

bool KERNEL(group_step)(sp_group_ways *ways, const sp_group_block *block) {
    bool moves = false;
    for (int w = 0; w < SP_GROUP_WAYS; w += LANES) moves |= step_some(ways, block, w);
    return moves;
}
