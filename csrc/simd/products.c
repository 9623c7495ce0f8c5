/* Products of long vectors. They take lists of pointers, so that a working set or a packed
 * triangle never has to be copied into a matrix first. */
#define ANY_LANES
#include "simd/vector.h"

double KERNEL(dot)(sp_index n, const double *x, const double *y) {
    vec sum[4] = {vec_all(0), vec_all(0), vec_all(0), vec_all(0)};
    for (; n >= 4 * LANES; n -= 4 * LANES, x += 4 * LANES, y += 4 * LANES) {
        for (int u = 0; u < 4; u++) {
            sum[u] = vec_fma(vec_load(x + u * LANES), vec_load(y + u * LANES), sum[u]);
        }
    }
    FOR_LANES(i, lanes, n, sum[0] = vec_fma(vec_get(x + i, lanes), vec_get(y + i, lanes), sum[0]););
    return vec_sum(vec_add(vec_add(sum[0], sum[1]), vec_add(sum[2], sum[3])));
}

/* Four by so many sums and their operands fill the registers: sixteen, or 32 of eight lanes. */
enum { MOST_Y = LANES == 8 ? 6 : 3 };

/* The four vectors that are read next. They lie apart, so the processor cannot foresee them. */
typedef struct {
    sp_vectors x;
    sp_index done, pace; /* in bytes: how many are asked for, and how many more at each step */
} lookahead;

INLINE void look_ahead(lookahead *next) {
    for (int c = 0; c < 4; c++) prefetch((const char *)next->x[c] + next->done);
    next->done += next->pace;
}

INLINE void cross_block(sp_index first, sp_index n, sp_vectors x, sp_vectors y, const int y_count,
                        double *out, sp_index stride, lookahead *next) {
    vec sum[MOST_Y][4];
    for (int j = 0; j < y_count; j++) {
        for (int c = 0; c < 4; c++) sum[j][c] = vec_all(0);
    }
    FOR_LANES(i, lanes, n, {
        vec factor[MOST_Y];
        if (next) look_ahead(next);
        for (int j = 0; j < y_count; j++) factor[j] = vec_get(y[j] + first + i, lanes);
        for (int c = 0; c < 4; c++) {
            vec value = vec_get(x[c] + first + i, lanes);
            for (int j = 0; j < y_count; j++) sum[j][c] = vec_fma(value, factor[j], sum[j][c]);
        }
    });
    for (int j = 0; j < y_count; j++) vec_add_four_sums(sum[j], out + j * stride);
}

void KERNEL(dots)(sp_index n, sp_vectors x, sp_index count, const double *v, double *out) {
    sp_index c = 0;
    for (; c + 4 <= count; c += 4) {
        memset(out + c, 0, 4 * sizeof *out);
        cross_block(0, n, x + c, &v, 1, out + c, 0, NULL);
    }
    for (; c < count; c++) out[c] = KERNEL(dot)(n, x[c], v);
}

/* Four vectors of x by all of y. */
INLINE void cross_four(sp_index first, sp_index n, sp_vectors x, sp_vectors y, sp_index y_count,
                       double *out, sp_index stride, lookahead *next) {
    sp_index j = 0;
    for (; j + MOST_Y <= y_count; j += MOST_Y)
        cross_block(first, n, x, y + j, MOST_Y, out + j * stride, stride, next);
    for (; j + 3 <= y_count; j += 3)
        cross_block(first, n, x, y + j, 3, out + j * stride, stride, next);
    if (y_count - j == 2) cross_block(first, n, x, y + j, 2, out + j * stride, stride, next);
    if (y_count - j == 1) cross_block(first, n, x, y + j, 1, out + j * stride, stride, next);
}

void KERNEL(cross)(sp_index n, sp_vectors x, sp_index x_count, sp_vectors y, sp_index y_count,
                   double *out, sp_index stride) {
    /* Pieces of y stay in the second-level cache while x streams past. */
    enum { PIECE = 512, Y_BLOCK = 24 };
    /* Shorter vectors are usually in cache, where asking for them only costs time. */
    enum { LEAST_AHEAD = 750 };
    for (sp_index first = 0; first < n; first += PIECE) {
        sp_index length = SP_MIN(PIECE, n - first);
        for (sp_index start = 0; start < y_count; start += Y_BLOCK) {
            sp_index end = SP_MIN(start + Y_BLOCK, y_count);
            sp_index passes = (end - start + MOST_Y - 1) / MOST_Y;
            sp_index c = 0;
            for (; c + 4 <= x_count; c += 4) {
                double *block = out + start * stride + c;
                if (c + 8 <= x_count && n >= LEAST_AHEAD) {
                    lookahead next = {x + c + 4, first * (sp_index)sizeof(double),
                                      (sp_index)sizeof(vec) / passes};
                    cross_four(first, length, x + c, y + start, end - start, block, stride, &next);
                } else {
                    cross_four(first, length, x + c, y + start, end - start, block, stride, NULL);
                }
            }
            for (; c < x_count; c++) {
                for (sp_index j = start; j < end; j++) {
                    out[j * stride + c] += KERNEL(dot)(length, x[c] + first, y[j] + first);
                }
            }
        }
    }
}

INLINE void combine_block(sp_index n, sp_vectors x, const int count, const double *weight,
                          double *v) {
    const double *from[4];
    vec w[4];
    for (int c = 0; c < count; c++) {
        from[c] = x[c];
        w[c] = vec_all(weight[c]);
    }
    FOR_LANES(i, lanes, n, {
        vec sum = vec_get(v + i, lanes);
        for (int c = 0; c < count; c++) sum = vec_fma(w[c], vec_get(from[c] + i, lanes), sum);
        vec_put(v + i, sum, lanes);
    });
}

void KERNEL(combine)(sp_index n, sp_vectors x, sp_index count, const double *weight, double *v) {
    sp_index c = 0;
    for (; c + 4 <= count; c += 4) combine_block(n, x + c, 4, weight + c, v);
    for (; c < count; c++) combine_block(n, x + c, 1, weight + c, v);
}

void KERNEL(add_weighted)(sp_index n, double a, const double *w, const double *x, double *v) {
    FOR_LANES(i, lanes, n, {
        vec factor = vec_mul(vec_all(a), vec_get(w + i, lanes));
        vec_put(v + i, vec_fma(factor, vec_get(x + i, lanes), vec_get(v + i, lanes)), lanes);
    });
}

INLINE vec add_and_multiply(sp_index i, sp_index lanes, double a, const double *w, const double *x,
                            double *v, const double *y, vec sum) {
    vec factor = vec_mul(vec_all(a), vec_get(w + i, lanes));
    vec value = vec_fma(factor, vec_get(x + i, lanes), vec_get(v + i, lanes));
    vec_put(v + i, value, lanes);
    return vec_fma(value, vec_get(y + i, lanes), sum);
}

double KERNEL(add_weighted_and_dot)(sp_index n, double a, const double *w, const double *x,
                                    double *v, const double *y) {
    vec even = vec_all(0);
    vec odd = even;
    sp_index done = 0;
    for (; done + 2 * LANES <= n; done += 2 * LANES) {
        even = add_and_multiply(done, LANES, a, w, x, v, y, even);
        odd = add_and_multiply(done + LANES, LANES, a, w, x, v, y, odd);
    }
    FOR_LANES(i, lanes, n - done, even = add_and_multiply(done + i, lanes, a, w, x, v, y, even););
    return vec_sum(vec_add(even, odd));
}

void KERNEL(rotate)(sp_index n, const double *givens, double *panel, double *carry) {
    enum { COUNT = SP_ROTATED_ROWS / LANES };
    vec rest[COUNT];
    for (int u = 0; u < COUNT; u++) rest[u] = vec_load(carry + u * LANES);
    for (sp_index j = 0; j < n; j++, panel += SP_ROTATED_ROWS) {
        vec cosine = vec_all(givens[2 * j]);
        vec sine = vec_all(givens[2 * j + 1]);
        for (int u = 0; u < COUNT; u++) {
            vec entry = vec_load(panel + u * LANES);
            vec opposite = vec_sub(vec_all(0), entry);
            vec_store(panel + u * LANES, vec_fma(sine, rest[u], vec_mul(cosine, entry)));
            rest[u] = vec_fma(cosine, rest[u], vec_mul(sine, opposite));
        }
    }
    for (int u = 0; u < COUNT; u++) vec_store(carry + u * LANES, rest[u]);
}
