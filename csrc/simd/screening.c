/* The one-byte copy of X, and the tests that run over every feature at every λ. */
#include "simd/vector.h"

INLINE void quantize_group(sp_vectors rows, const sp_index depth, sp_index width, const double *low,
                           const double *gain, uint8_t *group, sp_index panel_bytes,
                           double *squared_error) {
    /* Adding 2^52 rounds to an integer and leaves it in the lowest bits. */
    const vec rounder = vec_all(4503599627370496.0);
    FOR_LANES(j, lanes, width, {
        vec origin = vec_get(low + j, lanes), factor = vec_get(gain + j, lanes);
        vec error = vec_get(squared_error + j, lanes), bytes = vec_all(0);
        for (sp_index i = depth - 1; i >= 0; i--) {
            vec exact = vec_mul(vec_sub(vec_get(rows[i] + j, lanes), origin), factor);
            vec level = vec_add(exact, rounder), miss = vec_sub(exact, vec_sub(level, rounder));
            error = vec_fma(miss, miss, error);
            bytes = bits_or(bits_left(bytes, 8), bits_and(level, bits_all(0xFF)));
        }
        vec_put(squared_error + j, error, lanes);
        uint8_t *panel = group + (sp_index)((size_t)j / SP_PANEL_WIDTH) * panel_bytes;
        vec_store((double *)panel + (size_t)j % SP_PANEL_WIDTH, bytes);
    });
}

void KERNEL(tile_quantize)(sp_tile tile, const double *low, const double *gain, uint8_t *group,
                           sp_index panel_bytes, double *squared_error) {
    if (tile.depth == SP_GROUP_DEPTH) {
        quantize_group(tile.rows, SP_GROUP_DEPTH, tile.width, low, gain, group, panel_bytes,
                       squared_error);
    } else {
        quantize_group(tile.rows, tile.depth, tile.width, low, gain, group, panel_bytes,
                       squared_error);
    }
}

/* A 32-bit sum takes 4 rows of each group, and 256 · 254 · 32767 is just below 2^31. */
enum { GROUPS_PER_FLUSH = 64 };

#if defined(SP_USE_AVX2)

INLINE void add_groups(const uint8_t *levels, sp_index n_groups, const int16_t *v, double *out) {
    const __m256i low_bytes = _mm256_set1_epi16(0xFF);
    __m256i sum[4];
    for (int c = 0; c < 4; c++) sum[c] = _mm256_setzero_si256();
    for (sp_index g = 0; g < n_groups; g++, levels += SP_GROUP_BYTES, v += SP_GROUP_DEPTH) {
        int64_t halves[2];
        memcpy(halves, v, sizeof halves);
        __m256i even = _mm256_set1_epi64x(halves[0]), odd = _mm256_set1_epi64x(halves[1]);
        for (int c = 0; c < 4; c++) {
            __m256i pairs = _mm256_loadu_si256((const __m256i *)levels + c);
            __m256i first = _mm256_madd_epi16(_mm256_and_si256(pairs, low_bytes), even);
            __m256i second = _mm256_madd_epi16(_mm256_srli_epi16(pairs, 8), odd);
            sum[c] = _mm256_add_epi32(sum[c], _mm256_add_epi32(first, second));
        }
    }
    for (int c = 0; c < 4; c++) {
        __m256i apart =
            _mm256_permutevar8x32_epi32(sum[c], _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
        vec total = vec_add(_mm256_cvtepi32_pd(_mm256_castsi256_si128(apart)),
                            _mm256_cvtepi32_pd(_mm256_extracti128_si256(apart, 1)));
        vec_store(out + 4 * c, vec_add(total, vec_load(out + 4 * c)));
    }
}

#elif defined(SP_USE_NEON)

INLINE void add_groups(const uint8_t *levels, sp_index n_groups, const int16_t *v, double *out) {
    int32x4_t sum[SP_PANEL_WIDTH];
    for (int j = 0; j < SP_PANEL_WIDTH; j++) sum[j] = vdupq_n_s32(0);
    for (sp_index g = 0; g < n_groups; g++, levels += SP_GROUP_BYTES, v += SP_GROUP_DEPTH) {
        int16x4_t even = vld1_s16(v), odd = vld1_s16(v + 4);
        int16x8_t rows = vcombine_s16(vzip1_s16(even, odd), vzip2_s16(even, odd));
        for (int j = 0; j < SP_PANEL_WIDTH; j++) {
            int16x8_t column =
                vreinterpretq_s16_u16(vmovl_u8(vld1_u8(levels + SP_GROUP_DEPTH * j)));
            sum[j] = vmlal_s16(sum[j], vget_low_s16(column), vget_low_s16(rows));
            sum[j] = vmlal_high_s16(sum[j], column, rows);
        }
    }
    for (int j = 0; j < SP_PANEL_WIDTH; j++) out[j] += (double)vaddlvq_s32(sum[j]);
}

#else

INLINE void add_groups(const uint8_t *levels, sp_index n_groups, const int16_t *v, double *out) {
    int64_t sum[SP_PANEL_WIDTH] = {0};
    for (sp_index g = 0; g < n_groups; g++, levels += SP_GROUP_BYTES, v += SP_GROUP_DEPTH) {
        for (int j = 0; j < SP_PANEL_WIDTH; j++) {
            uint64_t column;
            memcpy(&column, levels + SP_GROUP_DEPTH * j, sizeof column);
            for (int i = 0; i < SP_GROUP_DEPTH; i++) {
                sum[j] += (int32_t)(column >> 8 * i & 0xFF) * v[i / 2 + 4 * (i % 2)];
            }
        }
    }
    for (int j = 0; j < SP_PANEL_WIDTH; j++) out[j] += (double)sum[j];
}

#endif

void KERNEL(level_products)(const uint8_t *levels, sp_index n_panels, sp_index n_groups,
                            const int16_t *v, double *out) {
    for (sp_index panel = 0; panel < n_panels; panel++, out += SP_PANEL_WIDTH) {
        for (int j = 0; j < SP_PANEL_WIDTH; j += LANES) vec_store(out + j, vec_all(0));
        for (sp_index g = 0; g < n_groups; g += GROUPS_PER_FLUSH) {
            add_groups(levels + (panel * n_groups + g) * SP_GROUP_BYTES,
                       SP_MIN(GROUPS_PER_FLUSH, n_groups - g), v + g * SP_GROUP_DEPTH, out);
        }
    }
}

void KERNEL(blend)(sp_index n, double a, const double *x, double b, const double *y, double c,
                   const double *z, double *out) {
    FOR_LANES(j, lanes, n, {
        vec sum = vec_mul(vec_all(c), vec_get(z + j, lanes));
        sum = vec_fma(vec_all(b), vec_get(y + j, lanes), sum);
        sum = vec_fma(vec_mul(vec_all(a), vec_get(x + j, lanes)), vec_get(out + j, lanes), sum);
        vec_put(out + j, sum, lanes);
    });
}

sp_index KERNEL(flag)(sp_index n, const sp_flag_rule *rule, sp_index *flagged) {
    const sp_flag_rule r = *rule;
    sp_index count = 0;
    FOR_LANES(j, lanes, n, {
        vec g = vec_get(r.gradient + j, lanes), weight = vec_get(r.weight + j, lanes);
        vec bound = vec_fma(vec_all(r.a), vec_get(r.error + j, lanes), vec_abs(g));
        bound = vec_fma(vec_all(r.b), vec_get(r.spread + j, lanes), bound);
        vec ahead = vec_fma(vec_all(r.slope), vec_sub(g, vec_get(r.previous + j, lanes)), g);
        int hits = vec_greater(bound, vec_mul(vec_all(r.now), weight)) |
                   vec_greater(vec_abs(ahead), vec_mul(vec_all(r.next), weight));
        for (sp_index l = j; hits; l++, hits >>= 1) {
            if (hits & 1) flagged[count++] = l;
        }
    });
    return count;
}
