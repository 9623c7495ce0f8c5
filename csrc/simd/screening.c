/* The one-byte copy of X, and the tests that run over every feature at every λ. */
#define ANY_LANES
#include "simd/hits.h"

INLINE void quantize_group(sp_vectors rows, const sp_index depth, sp_index width, const double *low,
                           const double *gain, uint8_t *group, sp_index stride,
                           double *squared_error) {
    /* Adding 2^52 rounds to an integer and leaves it in the lowest bits. */
    const vec rounder = vec_all(0x1p52 + 256 - SP_TOP_LEVEL / 2);
    FOR_LANES(j, lanes, width, {
        vec origin = vec_get(low + j, lanes);
        vec factor = vec_get(gain + j, lanes);
        vec error = vec_get(squared_error + j, lanes);
        vec bytes = vec_all(0);
        for (sp_index i = depth - 1; i >= 0; i--) {
            prefetch(rows[i] + j + width); /* the next tile, if X is read in place */
            vec exact = vec_mul(vec_sub(vec_get(rows[i] + j, lanes), origin), factor);
            vec level = vec_add(exact, rounder);
            vec miss = vec_sub(exact, vec_sub(level, rounder));
            error = vec_fma(miss, miss, error);
            bytes = bits_or(bits_left(bytes, 8), bits_and(level, bits_all(0xFF)));
        }
        vec_put(squared_error + j, error, lanes);
        double words[LANES];
        vec_store(words, bytes);
        for (int l = 0; l < lanes; l++) memcpy(group + (j + l) * stride, words + l, sizeof *words);
    });
}

void KERNEL(tile_quantize)(sp_tile tile, const double *low, const double *gain, uint8_t *group,
                           sp_index stride, double *squared_error) {
    if (tile.depth == SP_GROUP_DEPTH) {
        quantize_group(tile.rows, SP_GROUP_DEPTH, tile.width, low, gain, group, stride,
                       squared_error);
    } else {
        quantize_group(tile.rows, tile.depth, tile.width, low, gain, group, stride, squared_error);
    }
}

/* Bit l is set if coordinate `first` + l is flagged. */
INLINE int64_t flag_block(sp_index first, sp_index n, const sp_estimates e, const sp_flag_rule r) {
    int64_t hits = 0;
    FOR_LANES(l, lanes, n, {
        sp_index j = first + l;
        vec g = vec_mul(vec_all(e.share[0]), vec_get(e.part[0] + j, lanes));
        g = vec_fma(vec_all(e.share[1]), vec_get(e.part[1] + j, lanes), g);
        vec_put(e.gradient + j, g, lanes);
        vec weight = vec_get(r.weight + j, lanes);
        vec radius = vec_fma(vec_all(e.a), vec_get(e.error + j, lanes), vec_all(e.b));
        vec ahead = vec_fma(vec_all(r.slope), vec_sub(g, vec_get(e.previous + j, lanes)), g);
        int64_t bits = vec_greater(vec_add(vec_abs(g), radius), vec_mul(vec_all(r.now), weight)) |
                       vec_greater(vec_abs(ahead), vec_mul(vec_all(r.next), weight));
        hits |= (bits & ((1 << lanes) - 1)) << l;
    });
    return hits;
}

sp_index KERNEL(flag)(sp_index n, const sp_estimates *estimates, const sp_flag_rule *rule,
                      sp_index *flagged) {
    const sp_estimates e = *estimates;
    const sp_flag_rule r = *rule;
    sp_index count = 0;
    for (sp_index j = 0; j < n; j += HIT_BLOCK) {
        int64_t hits =
            j + HIT_BLOCK <= n ? flag_block(j, HIT_BLOCK, e, r) : flag_block(j, n - j, e, r);
        count = append_hits(hits, j, flagged, count);
    }
    return count;
}
