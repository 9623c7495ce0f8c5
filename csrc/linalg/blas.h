/* The BLAS and LAPACK routines that kernels call. The bindings fill the table from SciPy. */
#ifndef SP_LINALG_BLAS_H
#define SP_LINALG_BLAS_H

#include "base/context.h"

typedef SP_BLAS_INT sp_blas_int;

typedef struct sp_blas {
    void (*dsyrk)(char *uplo, char *trans, sp_blas_int *n, sp_blas_int *k, double *alpha, double *a,
                  sp_blas_int *lda, double *beta, double *c, sp_blas_int *ldc);
} sp_blas;

/* Adds alpha·PᵀP to the lower triangle of the row-major `sum` (width × width), where the
 * row-major panel P is depth × width. */
static inline void sp_add_outer_products(sp_context *ctx, double alpha, double *panel,
                                         sp_index depth, sp_index width, sp_index panel_stride,
                                         double *sum) {
    sp_blas_int n = (sp_blas_int)width, k = (sp_blas_int)depth, lda = (sp_blas_int)panel_stride;
    char upper = 'U', plain = 'N';
    double one = 1;
    ctx->blas->dsyrk(&upper, &plain, &n, &k, &alpha, panel, &lda, &one, sum, &n);
    sp_poll(ctx, 0.5 * (double)depth * (double)width * (double)width);
}

#endif
