/* Panels of columns that serve in single precision and in double, and their products. */
#include <float.h>

#define ANY_LANES
#include "simd/wide.h"

INLINE int64_t bits_of(double x) {
    int64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

void KERNEL(split_halves)(sp_index n, const double *x, float *high, int32_t *low) {
    for (sp_index i = 0; i < n; i++) {
        double value = fabs(x[i]) < FLT_MIN ? 0 : x[i];
        high[i] = (float)value;
        low[i] = (int32_t)(bits_of(value) - bits_of(high[i]));
    }
}

/* The entries of a panel from i on. They are joined in registers, and never stored. */
INLINE vec vec_entries(sp_halves x, sp_index i) {
#if defined(EIGHT_LANES)
    __m512i high = _mm512_castpd_si512(_mm512_cvtps_pd(_mm256_loadu_ps(x.high + i)));
    __m512i low = _mm512_cvtepi32_epi64(_mm256_loadu_si256((const __m256i *)(x.low + i)));
    return _mm512_castsi512_pd(_mm512_add_epi64(high, low));
#elif defined(SP_USE_AVX2)
    __m256i high = _mm256_castpd_si256(_mm256_cvtps_pd(_mm_loadu_ps(x.high + i)));
    __m256i low = _mm256_cvtepi32_epi64(_mm_loadu_si128((const __m128i *)(x.low + i)));
    return _mm256_castsi256_pd(_mm256_add_epi64(high, low));
#elif defined(SP_USE_NEON)
    int64x2_t high = vreinterpretq_s64_f64(vcvt_f64_f32(vld1_f32(x.high + i)));
    return vreinterpretq_f64_s64(vaddw_s32(high, vld1_s32(x.low + i)));
#else
    return from_bits((uint64_t)(bits_of(x.high[i]) + x.low[i]));
#endif
}

/* The combination has skipped the columns without a coefficient, so both halves may be missing. */
INLINE void vec_fetch_rest(sp_halves x, sp_index i) {
    prefetch(x.high + i);
    prefetch(x.low + i);
}

INLINE void vec_four_sums(const vec a[4], double *zeros) { vec_add_four_sums(a, zeros); }
INLINE wide wide_entries(sp_halves x, sp_index i) { return wide_load(x.high + i); }
INLINE void wide_fetch_rest(sp_halves x, sp_index i) { prefetch(x.high + i); }

void KERNEL(fetch_ahead)(const void *memory, sp_index size) {
    for (sp_index i = 0; i < size; i += 64) prefetch((const char *)memory + i);
}

void KERNEL(add_singles)(sp_index n, const double *x, const float *change, double *out) {
    for (sp_index i = 0; i < n; i++) out[i] = x[i] + change[i];
}

void KERNEL(single_differences)(sp_index n, const double *x, const double *y, float *out) {
    for (sp_index i = 0; i < n; i++) out[i] = (float)(x[i] - y[i]);
}

/* Two sums for each of so many vectors of y, and their operands, fill the registers. */
enum { MOST_Y = LANES == 8 ? 10 : 5 };

/* Columns that are read side by side. With all 200, an exact pass waited for the cache. */
enum { STREAMS = 12 };

/* Calls a function with a number up to MOST_Y as a constant. */
#define WITH_CONSTANT(function, count, ...)                  \
    switch (count) {                                         \
    case 1: function(__VA_ARGS__, 1); break;                 \
    case 2: function(__VA_ARGS__, 2); break;                 \
    case 3: function(__VA_ARGS__, 3); break;                 \
    case 4: function(__VA_ARGS__, 4); break;                 \
    case 5: function(__VA_ARGS__, 5); break;                 \
    case 6: function(__VA_ARGS__, SP_MIN(6, MOST_Y)); break; \
    case 7: function(__VA_ARGS__, SP_MIN(7, MOST_Y)); break; \
    case 8: function(__VA_ARGS__, SP_MIN(8, MOST_Y)); break; \
    case 9: function(__VA_ARGS__, SP_MIN(9, MOST_Y)); break; \
    default: function(__VA_ARGS__, MOST_Y);                  \
    }

#define NUMBER double
#define VECTOR vec
#define RUN LANES
#define OWN(name) vec_##name
#define OWN_KERNEL(name) KERNEL(exact_##name)
#include "simd/panel_products.h"

#define NUMBER float
#define VECTOR wide
#define RUN WIDE
#define OWN(name) wide_##name
#define OWN_KERNEL(name) KERNEL(rough_##name)
#include "simd/panel_products.h"
