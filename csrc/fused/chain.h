/* The fused lasso of graph.h on a chain, in which edge i joins node i to node i + 1. */
#pragma once

#include "fused/graph.h"

typedef struct {
    sp_index n;
    const double *y;
    const double *w, *strength; /* positive; NULL for ones */
} sp_chain;

typedef enum { SP_CHAIN_SCAN, SP_CHAIN_FUNNEL } sp_chain_route;

typedef struct {
    double gap, squared_error, variation;
    sp_index n_segments;
    int routes; /* a bit for each that ran */
} sp_chain_summary;

/* The exact solution in linear time, starting on the route `first`. */
sp_chain_summary sp_chain_solve(sp_context *ctx, sp_chain chain, double lam, sp_chain_route first,
                                double *beta);

/* One step of the path. Segment j, of weight Wⱼ, has the value ȳⱼ − λsⱼ/Wⱼ, where sⱼ is the number
 * of its neighbours below less the number above. */
typedef struct {
    double lam;
    double rate_drop; /* how much the merge lowers Σsⱼ²/Wⱼ, the rate at which ‖Dβ‖₁ falls in λ */
    double mismatch;  /* how far apart rounding left the two segments */
} sp_merge;

/* The whole path for edges of equal strength, on which segments only merge: one merge per edge. */
void sp_chain_merges(sp_context *ctx, sp_chain chain, sp_merge *merges);
