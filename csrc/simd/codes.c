/* The inner loops of a pass over integer codes. */
#define ANY_LANES
#include "simd/vector.h"

INLINE void gather(sp_index n, sp_code_run run, int count, const double *values,
                   double *restrict out) {
    const double *own[SP_CODE_RUN];
    for (int u = 0; u < count; u++) own[u] = values + run.origin[u];
    for (sp_index i = 0; i < n; i++) {
        double sum = out[i];
        for (int u = 0; u < count; u++) sum += own[u][run.codes[u][i]];
        out[i] = sum;
    }
}

INLINE void scatter_row(sp_code_run run, int count, sp_margin *const *own, sp_index i,
                        sp_margin row) {
    for (int u = 0; u < count; u++) {
        sp_margin *sum = own[u] + run.codes[u][i];
        *sum = (sp_margin){sum->gradient + row.gradient, sum->mass + row.mass};
    }
}

/* This loop waits on no memory, so it is the one that fetches the next block. */
INLINE void scatter(sp_index n, sp_code_run run, int count, const double *r, const double *h,
                    sp_margin *sums, sp_tile ahead) {
    enum { LINE = 8 };
    sp_margin *own[SP_CODE_RUN];
    for (int u = 0; u < count; u++) own[u] = sums + run.origin[u];
    sp_index i = 0;
    for (; i + LINE <= n; i += LINE) {
        for (sp_index k = 0; k < ahead.depth; k++) prefetch(ahead.rows[k] + i);
        for (sp_index e = i; e < i + LINE; e++)
            scatter_row(run, count, own, e, (sp_margin){r[e], h[e]});
    }
    for (; i < n; i++) scatter_row(run, count, own, i, (sp_margin){r[i], h[i]});
}

/* Calls a function with the length of the run as a constant. */
#define WITH_COUNT(function, n, run, ...)                \
    switch (run.count) {                                 \
    case 1: function(n, run, 1, __VA_ARGS__); break;     \
    case 2: function(n, run, 2, __VA_ARGS__); break;     \
    case 3: function(n, run, 3, __VA_ARGS__); break;     \
    default: function(n, run, SP_CODE_RUN, __VA_ARGS__); \
    }

void KERNEL(code_gather)(sp_index n, sp_code_run run, const double *values, double *out) {
    WITH_COUNT(gather, n, run, values, out)
}

void KERNEL(code_scatter)(sp_index n, sp_code_run run, const double *r, const double *h,
                          sp_margin *sums, sp_tile ahead) {
    WITH_COUNT(scatter, n, run, r, h, sums, ahead)
}

double KERNEL(margin_sums)(sp_index n, const double *x, const double *r, const double *h,
                           sp_margin *sum) {
    vec gradient = vec_all(0), mass = vec_all(0), squares = vec_all(0);
    FOR_LANES(i, lanes, n, {
        vec value = vec_get(x + i, lanes);
        vec weighted = vec_mul(value, vec_get(h + i, lanes));
        gradient = vec_add(gradient, vec_mul(value, vec_get(r + i, lanes)));
        mass = vec_add(mass, weighted);
        squares = vec_add(squares, vec_mul(weighted, value));
    });
    *sum = (sp_margin){sum->gradient + vec_sum(gradient), sum->mass + vec_sum(mass)};
    return vec_sum(squares);
}
