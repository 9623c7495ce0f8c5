/* A vector of floats, for the instruction set that this file is being compiled for. */
#pragma once

#include "simd/vector.h"

#if defined(EIGHT_LANES)

/* Only what products need. */
enum { WIDE = 16 };
typedef __m512 wide;
INLINE wide wide_all(float x) { return _mm512_set1_ps(x); }
INLINE wide wide_load(const float *p) { return _mm512_loadu_ps(p); }
INLINE void wide_store(float *p, wide x) { _mm512_storeu_ps(p, x); }
INLINE wide wide_fma(wide a, wide b, wide c) { return _mm512_fmadd_ps(a, b, c); }
INLINE void wide_four_sums(const wide a[4], float *out) {
    __m256 half[4];
    for (int c = 0; c < 4; c++)
        half[c] = _mm256_add_ps(_mm512_castps512_ps256(a[c]), _mm512_extractf32x8_ps(a[c], 1));
    __m256 sums =
        _mm256_hadd_ps(_mm256_hadd_ps(half[0], half[1]), _mm256_hadd_ps(half[2], half[3]));
    _mm_storeu_ps(out, _mm_add_ps(_mm256_castps256_ps128(sums), _mm256_extractf128_ps(sums, 1)));
}

#elif defined(SP_USE_AVX2)

enum { WIDE = 8 };
typedef __m256 wide;
INLINE wide wide_all(float x) { return _mm256_set1_ps(x); }
INLINE wide wide_load(const float *p) { return _mm256_loadu_ps(p); }
INLINE void wide_store(float *p, wide x) { _mm256_storeu_ps(p, x); }
INLINE wide wide_fma(wide a, wide b, wide c) { return _mm256_fmadd_ps(a, b, c); }
INLINE wide wide_add(wide a, wide b) { return _mm256_add_ps(a, b); }
INLINE wide wide_sub(wide a, wide b) { return _mm256_sub_ps(a, b); }
INLINE wide wide_mul(wide a, wide b) { return _mm256_mul_ps(a, b); }
INLINE wide wide_min(wide a, wide b) { return _mm256_min_ps(a, b); }
INLINE wide wide_max(wide a, wide b) { return _mm256_max_ps(a, b); }
INLINE wide wide_abs(wide a) { return _mm256_andnot_ps(wide_all(-0.0f), a); }
/* Each of four numbers in a whole vector. One load and four shuffles spare the ports that load. */
INLINE void wide_four_alls(const float *p, wide out[4]) {
    wide both = _mm256_broadcast_ps((const __m128 *)(const void *)p);
    out[0] = _mm256_permute_ps(both, 0x00);
    out[1] = _mm256_permute_ps(both, 0x55);
    out[2] = _mm256_permute_ps(both, 0xAA);
    out[3] = _mm256_permute_ps(both, 0xFF);
}
/* x where a ≠ b, and 0 elsewhere. */
INLINE wide wide_if_unequal(wide a, wide b, wide x) {
    return _mm256_and_ps(_mm256_cmp_ps(a, b, _CMP_NEQ_OQ), x);
}
INLINE void wide_four_sums(const wide a[4], float *out) {
    wide sums = _mm256_hadd_ps(_mm256_hadd_ps(a[0], a[1]), _mm256_hadd_ps(a[2], a[3]));
    _mm_storeu_ps(out, _mm_add_ps(_mm256_castps256_ps128(sums), _mm256_extractf128_ps(sums, 1)));
}

#elif defined(SP_USE_NEON)

enum { WIDE = 4 };
typedef float32x4_t wide;
INLINE wide wide_all(float x) { return vdupq_n_f32(x); }
INLINE wide wide_load(const float *p) { return vld1q_f32(p); }
INLINE void wide_store(float *p, wide x) { vst1q_f32(p, x); }
INLINE wide wide_fma(wide a, wide b, wide c) { return vfmaq_f32(c, a, b); }
INLINE wide wide_add(wide a, wide b) { return vaddq_f32(a, b); }
INLINE wide wide_sub(wide a, wide b) { return vsubq_f32(a, b); }
INLINE wide wide_mul(wide a, wide b) { return vmulq_f32(a, b); }
INLINE wide wide_min(wide a, wide b) { return vminq_f32(a, b); }
INLINE wide wide_max(wide a, wide b) { return vmaxq_f32(a, b); }
INLINE wide wide_abs(wide a) { return vabsq_f32(a); }
INLINE wide wide_if_unequal(wide a, wide b, wide x) {
    return vbslq_f32(vceqq_f32(a, b), wide_all(0), x);
}
INLINE void wide_four_sums(const wide a[4], float *out) {
    for (int c = 0; c < 4; c++) out[c] = vaddvq_f32(a[c]);
}

#else

enum { WIDE = 1 };
typedef float wide;
INLINE wide wide_all(float x) { return x; }
INLINE wide wide_load(const float *p) { return *p; }
INLINE void wide_store(float *p, wide x) { *p = x; }
INLINE wide wide_fma(wide a, wide b, wide c) { return a * b + c; }
INLINE wide wide_add(wide a, wide b) { return a + b; }
INLINE wide wide_sub(wide a, wide b) { return a - b; }
INLINE wide wide_mul(wide a, wide b) { return a * b; }
INLINE wide wide_min(wide a, wide b) { return a < b ? a : b; }
INLINE wide wide_max(wide a, wide b) { return a > b ? a : b; }
INLINE wide wide_abs(wide a) { return fabsf(a); }
INLINE wide wide_if_unequal(wide a, wide b, wide x) { return a != b ? x : 0; }
INLINE void wide_four_sums(const wide a[4], float *out) { memcpy(out, a, 4 * sizeof *a); }

#endif

#if !defined(SP_USE_AVX2)
INLINE void wide_four_alls(const float *p, wide out[4]) {
    for (int c = 0; c < 4; c++) out[c] = wide_all(p[c]);
}
#endif

/* A whole vector, or else one run of SP_SINGLE_RUN. Only vectors of 16 are longer than that. */
INLINE wide wide_get(const float *p, bool is_whole) {
#if defined(EIGHT_LANES)
    return is_whole ? _mm512_loadu_ps(p) : _mm512_maskz_loadu_ps(0xFF, p);
#else
    (void)is_whole;
    return wide_load(p);
#endif
}

INLINE void wide_put(float *p, wide x, bool is_whole) {
#if defined(EIGHT_LANES)
    _mm512_mask_storeu_ps(p, is_whole ? 0xFFFF : 0xFF, x);
#else
    (void)is_whole;
    wide_store(p, x);
#endif
}
