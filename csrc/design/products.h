/* Zᵀr in float64, straight from the user's X. */
#ifndef SP_DESIGN_PRODUCTS_H
#define SP_DESIGN_PRODUCTS_H

#include "design/design.h"

/* What a sparse X needs between passes. Start from {0}. */
typedef struct {
    double *all_rows;
    /* X by rows, once there have been a few passes. */
    sp_index n_passes;
    int64_t *row_starts;
    int32_t *row_columns;
    double *row_values;
} sp_product_memory;

/* out[c] = zᵀr for the c-th of `features`, which are all of them or, if X is sparse, a list. */
void sp_design_products(sp_context *ctx, const sp_design *design, sp_product_memory *memory,
                        sp_selection features, const double *r, double *out);

/* What that costs for all features, in multiply-adds. */
double sp_scan_exact_cost(const sp_design *design);

#endif
