/* The fused lasso of graph.h on a chain, in which edge i joins node i to node i + 1. */
#ifndef SP_FUSED_CHAIN_H
#define SP_FUSED_CHAIN_H

#include "fused/graph.h"

typedef struct {
    sp_index n;
    const double *y;
    const double *w, *strength; /* positive; NULL for ones */
} sp_chain;

typedef struct {
    double gap, squared_error, variation;
    sp_index n_segments;
} sp_chain_summary;

/* The exact solution, in linear time. */
sp_chain_summary sp_chain_solve(sp_context *ctx, sp_chain chain, double lam, double *beta);

/* One step of the path. Segment j has the slope −pullⱼ/Wⱼ in λ, and `relief` is how much the
 * merge lowers Σ pullⱼ²/Wⱼ. `mismatch` is how far apart the two segments were left by rounding. */
typedef struct {
    double lam, relief, mismatch;
} sp_merge;

/* The whole path for edges of equal strength, on which segments only merge: one merge per edge. */
void sp_chain_merges(sp_context *ctx, sp_chain chain, sp_merge *merges);

#endif
