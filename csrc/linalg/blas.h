/* The BLAS and LAPACK routines that kernels call. The bindings fill the table from SciPy. */
#pragma once

#include "simd/singles.h"

typedef SP_BLAS_INT sp_blas_int;

typedef struct sp_blas {
    void (*dsyrk)(char *uplo, char *trans, sp_blas_int *n, sp_blas_int *k, double *alpha, double *a,
                  sp_blas_int *lda, double *beta, double *c, sp_blas_int *ldc);
    void (*dsyevd)(char *job, char *uplo, sp_blas_int *n, double *a, sp_blas_int *lda, double *w,
                   double *work, sp_blas_int *lwork, sp_blas_int *iwork, sp_blas_int *liwork,
                   sp_blas_int *info);
    void (*ssyrk)(char *uplo, char *trans, sp_blas_int *n, sp_blas_int *k, float *alpha, float *a,
                  sp_blas_int *lda, float *beta, float *c, sp_blas_int *ldc);
    void (*spotrf)(char *uplo, sp_blas_int *n, float *a, sp_blas_int *lda, sp_blas_int *info);
    void (*strtri)(char *uplo, char *diag, sp_blas_int *n, float *a, sp_blas_int *lda,
                   sp_blas_int *info);
} sp_blas;

/* Fortran takes every argument by reference. */
#define BY_REFERENCE(count) (&(sp_blas_int){(sp_blas_int)(count)})

/* Adds alpha·PᵀP to the lower triangle of the row-major `sum` (width × width), where the
 * row-major panel P is depth × width. */
static inline void sp_add_outer_products(sp_context *ctx, double alpha, double *panel,
                                         sp_index depth, sp_index width, sp_index panel_stride,
                                         double *sum) {
    sp_blas_int *n = BY_REFERENCE(width);
    double one = 1;
    ctx->blas->dsyrk("U", "N", n, BY_REFERENCE(depth), &alpha, panel, BY_REFERENCE(panel_stride),
                     &one, sum, n);
    sp_poll(ctx, 0.5 * (double)depth * (double)width * (double)width);
}

/* The same in single precision, for a square `sum` and alpha = 1. */
static inline void sp_add_single_outer_products(sp_context *ctx, sp_singles panel, sp_singles sum) {
    float one = 1;
    ctx->blas->ssyrk("U", "N", BY_REFERENCE(sum.count), BY_REFERENCE(panel.count), &one,
                     panel.values, BY_REFERENCE(panel.stride), &one, sum.values,
                     BY_REFERENCE(sum.stride));
    sp_poll(ctx, 0.25 * (double)panel.count * (double)sum.count * (double)sum.count);
}

/* Replaces the row-major lower triangle of A = LLᵀ with L⁻¹. False unless A is definite. */
static inline bool sp_invert_single_factor(sp_context *ctx, sp_singles a) {
    sp_blas_int info;
    double work = (double)(a.count * a.count * a.count) / 12;
    ctx->blas->spotrf("U", BY_REFERENCE(a.count), a.values, BY_REFERENCE(a.stride), &info);
    if (sp_poll(ctx, work) || info) return false;
    ctx->blas->strtri("U", "N", BY_REFERENCE(a.count), a.values, BY_REFERENCE(a.stride), &info);
    return !sp_poll(ctx, work) && !info;
}

/* Replaces a symmetric matrix, given by its row-major lower triangle, with one eigenvector per row.
 * The eigenvalues increase. */
static inline void sp_symmetric_eigen(sp_context *ctx, sp_index order, double *a, double *values) {
    if (order == 1) {
        values[0] = a[0];
        a[0] = 1;
        return;
    }
    sp_blas_int n = (sp_blas_int)order;
    sp_blas_int room = 1 + 6 * n + 2 * n * n;
    sp_blas_int index_room = 3 + 5 * n;
    sp_blas_int info;
    double *work = SP_NEW(ctx, double, room + index_room);
    if (!work) return;
    ctx->blas->dsyevd("V", "U", &n, a, &n, values, work, &room, (sp_blas_int *)(work + room),
                      &index_room, &info);
    sp_free(ctx, work);
    sp_poll(ctx, (double)(order * order * (3 * order + 300)));
}

#undef BY_REFERENCE
