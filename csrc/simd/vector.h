/* A vector of doubles, for the instruction set that this file is being compiled for.
 *
 * AVX-512 counts as AVX2, with four lanes. A file that gains from eight, and transposes nothing,
 * defines ANY_LANES first. */
#pragma once

#include "simd/simd.h"

/* Each variant's library exports the same kernels under its own prefix. */
#define PASTE(variant, name) sp_##variant##_##name
#define EXPAND_AND_PASTE(variant, name) PASTE(variant, name)
#define KERNEL(name) EXPAND_AND_PASTE(SP_VARIANT, name)

#if defined(SP_USE_AVX512) && defined(ANY_LANES)

#include <immintrin.h>
#define EIGHT_LANES
enum { LANES = 8 };
typedef __m512d vec;
INLINE vec vec_all(double x) { return _mm512_set1_pd(x); }
INLINE vec vec_load(const double *p) { return _mm512_loadu_pd(p); }
INLINE void vec_store(double *p, vec x) { _mm512_storeu_pd(p, x); }
INLINE __mmask8 first_lanes(sp_index count) { return (__mmask8)((1u << count) - 1); }
INLINE vec vec_load_some(const double *p, sp_index count) {
    return _mm512_maskz_loadu_pd(first_lanes(count), p);
}
INLINE vec vec_add(vec a, vec b) { return _mm512_add_pd(a, b); }
INLINE vec vec_sub(vec a, vec b) { return _mm512_sub_pd(a, b); }
INLINE vec vec_mul(vec a, vec b) { return _mm512_mul_pd(a, b); }
INLINE vec vec_div(vec a, vec b) { return _mm512_div_pd(a, b); }
INLINE vec vec_sqrt(vec a) { return _mm512_sqrt_pd(a); }
INLINE vec vec_fma(vec a, vec b, vec c) { return _mm512_fmadd_pd(a, b, c); }
INLINE vec vec_min(vec a, vec b) { return _mm512_min_pd(a, b); }
INLINE vec vec_max(vec a, vec b) { return _mm512_max_pd(a, b); }
INLINE vec vec_abs(vec a) { return _mm512_abs_pd(a); }
INLINE double vec_sum(vec a) { return _mm512_reduce_add_pd(a); }
INLINE int vec_greater(vec a, vec b) { return _mm512_cmp_pd_mask(a, b, _CMP_GT_OQ); }
INLINE vec bits_and(vec a, vec b) { return _mm512_and_pd(a, b); }
INLINE vec bits_or(vec a, vec b) { return _mm512_or_pd(a, b); }
INLINE vec bits_all(int64_t x) { return _mm512_castsi512_pd(_mm512_set1_epi64(x)); }
#define bits_left(a, n) _mm512_castsi512_pd(_mm512_slli_epi64(_mm512_castpd_si512(a), n))
#define bits_right(a, n) _mm512_castsi512_pd(_mm512_srli_epi64(_mm512_castpd_si512(a), n))

#elif defined(SP_USE_AVX2)

#include <immintrin.h>
enum { LANES = 4 };
typedef __m256d vec;
INLINE vec vec_all(double x) { return _mm256_set1_pd(x); }
INLINE vec vec_load(const double *p) { return _mm256_loadu_pd(p); }
INLINE void vec_store(double *p, vec x) { _mm256_storeu_pd(p, x); }
INLINE __m256i first_lanes(sp_index count) {
    return _mm256_cmpgt_epi64(_mm256_set1_epi64x(count), _mm256_setr_epi64x(0, 1, 2, 3));
}
INLINE vec vec_load_some(const double *p, sp_index count) {
    return _mm256_maskload_pd(p, first_lanes(count));
}
INLINE vec vec_add(vec a, vec b) { return _mm256_add_pd(a, b); }
INLINE vec vec_sub(vec a, vec b) { return _mm256_sub_pd(a, b); }
INLINE vec vec_mul(vec a, vec b) { return _mm256_mul_pd(a, b); }
INLINE vec vec_div(vec a, vec b) { return _mm256_div_pd(a, b); }
INLINE vec vec_sqrt(vec a) { return _mm256_sqrt_pd(a); }
INLINE vec vec_fma(vec a, vec b, vec c) { return _mm256_fmadd_pd(a, b, c); }
INLINE vec vec_min(vec a, vec b) { return _mm256_min_pd(a, b); }
INLINE vec vec_max(vec a, vec b) { return _mm256_max_pd(a, b); }
INLINE vec vec_abs(vec a) { return _mm256_andnot_pd(vec_all(-0.0), a); }
INLINE double vec_sum(vec a) {
    __m128d half = _mm_add_pd(_mm256_castpd256_pd128(a), _mm256_extractf128_pd(a, 1));
    return _mm_cvtsd_f64(_mm_add_sd(half, _mm_unpackhi_pd(half, half)));
}
/* Bit l is set where a > b in lane l. */
INLINE int vec_greater(vec a, vec b) { return _mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_GT_OQ)); }
INLINE vec bits_and(vec a, vec b) { return _mm256_and_pd(a, b); }
INLINE vec bits_or(vec a, vec b) { return _mm256_or_pd(a, b); }
INLINE vec bits_all(int64_t x) { return _mm256_castsi256_pd(_mm256_set1_epi64x(x)); }
#define bits_left(a, n) _mm256_castsi256_pd(_mm256_slli_epi64(_mm256_castpd_si256(a), n))
#define bits_right(a, n) _mm256_castsi256_pd(_mm256_srli_epi64(_mm256_castpd_si256(a), n))

#elif defined(SP_USE_NEON)

#include <arm_neon.h>
enum { LANES = 2 };
typedef float64x2_t vec;
INLINE vec vec_all(double x) { return vdupq_n_f64(x); }
INLINE vec vec_load(const double *p) { return vld1q_f64(p); }
INLINE void vec_store(double *p, vec x) { vst1q_f64(p, x); }
INLINE vec vec_load_some(const double *p, sp_index count) {
    return count > 0 ? vsetq_lane_f64(*p, vec_all(0), 0) : vec_all(0);
}
INLINE vec vec_add(vec a, vec b) { return vaddq_f64(a, b); }
INLINE vec vec_sub(vec a, vec b) { return vsubq_f64(a, b); }
INLINE vec vec_mul(vec a, vec b) { return vmulq_f64(a, b); }
INLINE vec vec_div(vec a, vec b) { return vdivq_f64(a, b); }
INLINE vec vec_sqrt(vec a) { return vsqrtq_f64(a); }
INLINE vec vec_fma(vec a, vec b, vec c) { return vfmaq_f64(c, a, b); }
INLINE vec vec_min(vec a, vec b) { return vminq_f64(a, b); }
INLINE vec vec_max(vec a, vec b) { return vmaxq_f64(a, b); }
INLINE vec vec_abs(vec a) { return vabsq_f64(a); }
INLINE double vec_sum(vec a) { return vaddvq_f64(a); }
INLINE int vec_greater(vec a, vec b) {
    uint64x2_t mask = vcgtq_f64(a, b);
    return (int)((vgetq_lane_u64(mask, 0) & 1) | (vgetq_lane_u64(mask, 1) & 2));
}
#define as_bits vreinterpretq_u64_f64
#define from_bits vreinterpretq_f64_u64
INLINE vec bits_and(vec a, vec b) { return from_bits(vandq_u64(as_bits(a), as_bits(b))); }
INLINE vec bits_or(vec a, vec b) { return from_bits(vorrq_u64(as_bits(a), as_bits(b))); }
INLINE vec bits_all(int64_t x) { return from_bits(vdupq_n_u64((uint64_t)x)); }
#define bits_left(a, n) from_bits(vshlq_n_u64(as_bits(a), n))
#define bits_right(a, n) from_bits(vshrq_n_u64(as_bits(a), n))

#else

enum { LANES = 1 };
typedef double vec;
INLINE vec vec_all(double x) { return x; }
INLINE vec vec_load(const double *p) { return *p; }
INLINE void vec_store(double *p, vec x) { memcpy(p, &x, sizeof x); }
INLINE vec vec_load_some(const double *p, sp_index count) { return count > 0 ? *p : 0; }
INLINE vec vec_add(vec a, vec b) { return a + b; }
INLINE vec vec_sub(vec a, vec b) { return a - b; }
INLINE vec vec_mul(vec a, vec b) { return a * b; }
INLINE vec vec_div(vec a, vec b) { return a / b; }
INLINE vec vec_sqrt(vec a) { return sqrt(a); }
INLINE vec vec_fma(vec a, vec b, vec c) { return a * b + c; }
INLINE vec vec_min(vec a, vec b) { return a < b ? a : b; }
INLINE vec vec_max(vec a, vec b) { return a > b ? a : b; }
INLINE vec vec_abs(vec a) { return fabs(a); }
INLINE double vec_sum(vec a) { return a; }
INLINE int vec_greater(vec a, vec b) { return a > b; }
INLINE uint64_t as_bits(vec a) {
    uint64_t bits;
    memcpy(&bits, &a, sizeof bits);
    return bits;
}
INLINE vec from_bits(uint64_t bits) {
    vec a;
    memcpy(&a, &bits, sizeof a);
    return a;
}
INLINE vec bits_and(vec a, vec b) { return from_bits(as_bits(a) & as_bits(b)); }
INLINE vec bits_or(vec a, vec b) { return from_bits(as_bits(a) | as_bits(b)); }
INLINE vec bits_all(int64_t x) { return from_bits((uint64_t)x); }
#define bits_left(a, n) from_bits(as_bits(a) << (n))
#define bits_right(a, n) from_bits(as_bits(a) >> (n))

#endif

/* `count` lanes, from 0 to LANES; the others read as zero. Callers pass LANES as a constant in
 * their main loop, so the branch is compiled away. */
INLINE vec vec_get(const double *p, sp_index count) {
    return count == LANES ? vec_load(p) : vec_load_some(p, count);
}

INLINE void vec_put(double *p, vec x, sp_index count) {
    if (count == LANES) {
        vec_store(p, x);
        return;
    }
#if defined(EIGHT_LANES)
    _mm512_mask_storeu_pd(p, first_lanes(count), x);
#else
    double lanes[LANES];
    vec_store(lanes, x);
    for (int l = 0; l < LANES - 1; l++) {
        if (l < count) p[l] = lanes[l];
    }
#endif
}

INLINE double vec_largest(vec a) {
#if defined(EIGHT_LANES)
    return _mm512_reduce_max_pd(a);
#else
    double lanes[LANES];
    vec_store(lanes, a);
    for (int l = 1; l < LANES; l++) lanes[0] = SP_MAX(lanes[0], lanes[l]);
    return lanes[0];
#endif
}

INLINE void prefetch(const void *p) {
#if defined(SP_USE_AVX2)
    _mm_prefetch((const char *)p, _MM_HINT_T0);
#else
    (void)p;
#endif
}

/* out[c] += the sum of the lanes of a[c]. */
INLINE void vec_add_four_sums(const vec a[4], double *out) {
#if defined(EIGHT_LANES)
    vec low = vec_add(_mm512_unpacklo_pd(a[0], a[1]), _mm512_unpackhi_pd(a[0], a[1]));
    vec high = vec_add(_mm512_unpacklo_pd(a[2], a[3]), _mm512_unpackhi_pd(a[2], a[3]));
    vec both =
        vec_add(_mm512_shuffle_f64x2(low, high, 0x44), _mm512_shuffle_f64x2(low, high, 0xEE));
    vec sums =
        vec_add(_mm512_shuffle_f64x2(both, both, 0x88), _mm512_shuffle_f64x2(both, both, 0xDD));
    _mm256_storeu_pd(out, _mm256_add_pd(_mm256_loadu_pd(out), _mm512_castpd512_pd256(sums)));
#elif defined(SP_USE_AVX2)
    vec low = _mm256_hadd_pd(a[0], a[1]);
    vec high = _mm256_hadd_pd(a[2], a[3]);
    vec sums = vec_add(_mm256_permute2f128_pd(low, high, 0x21), _mm256_blend_pd(low, high, 0xC));
    vec_store(out, vec_add(vec_load(out), sums));
#else
    for (int c = 0; c < 4; c++) out[c] += vec_sum(a[c]);
#endif
}

#if !defined(ANY_LANES)
/* Transposes a square of LANES vectors. */
INLINE void vec_transpose(vec *a) {
#if defined(SP_USE_AVX2)
    vec even = _mm256_unpacklo_pd(a[0], a[1]);
    vec odd = _mm256_unpackhi_pd(a[0], a[1]);
    vec low = _mm256_unpacklo_pd(a[2], a[3]);
    vec high = _mm256_unpackhi_pd(a[2], a[3]);
    a[0] = _mm256_permute2f128_pd(even, low, 0x20);
    a[1] = _mm256_permute2f128_pd(odd, high, 0x20);
    a[2] = _mm256_permute2f128_pd(even, low, 0x31);
    a[3] = _mm256_permute2f128_pd(odd, high, 0x31);
#elif defined(SP_USE_NEON)
    vec first = vzip1q_f64(a[0], a[1]);
    a[1] = vzip2q_f64(a[0], a[1]);
    a[0] = first;
#else
    (void)a;
#endif
}
#endif

/* Runs the statements over [0, n), with `lanes` elements starting at `i` each time. */
#define FOR_LANES(i, lanes, n, ...)                   \
    do {                                              \
        sp_index i = 0;                               \
        for (; i + LANES <= (n); i += LANES) {        \
            const sp_index lanes = LANES;             \
            __VA_ARGS__                               \
        }                                             \
        if (i < (n)) {                                \
            const sp_index lanes = ((n) - i) % LANES; \
            __VA_ARGS__                               \
        }                                             \
    } while (0)

#define DECLARE_KERNEL(result, name, arguments) result KERNEL(name) arguments;
SP_KERNELS(DECLARE_KERNEL)
