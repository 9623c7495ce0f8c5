/* Sums over Cox's risk sets, formed by additions alone.
 *
 * A row is at risk over a range of event times. Adding it at one end and subtracting it at the
 * other would lose a small risk beside a large one that has left. So the range is cut into at most
 * four pieces, each of which reaches the end of a *run*: a chain of nodes that accumulates along a
 * block of times. Every node passes its sum on to a target, which is a time or a later node.
 *
 * An array of sums holds, in turn: S at each time, over its rows at risk; D at each time, over its
 * tied events; and the nodes. Each sum is measured against the largest η in it, its `unit`, so
 * nothing overflows or vanishes. Where all η are close, the largest of them is every sum's unit. */
#pragma once

#include "simd/simd.h"

typedef struct {
    sp_index row, sum;
} sp_member;

typedef struct {
    sp_index n_rows, n_times, n_nodes, n_sums, n_members;
    sp_member *members;
    sp_index *target; /* of each node */
    bool *continues;  /* whether it takes over the sum of the node before it */
    double *risk;     /* scratch, for each row */
} sp_risk_sets;

/* Row i is at risk at the times first[i] to last[i], or never if first[i] > last[i]. If is_tied[i],
 * it is also in D at the last of them. */
sp_risk_sets sp_risk_sets_new(sp_context *ctx, sp_index n_rows, sp_index n_times,
                              const sp_index *first, const sp_index *last, const bool *is_tied);

/* The factors hold w·exp(η) of each member, and then two changes of unit for each node. */
static inline sp_index sp_risk_factor_count(const sp_risk_sets *sets) {
    return sets->n_members + 2 * sets->n_nodes;
}

/* Sets the factors, and the unit of each sum. */
void sp_risk_measure(sp_context *ctx, const sp_risk_sets *sets, const double *weights,
                     const double *eta, double *unit, double *factors);

/* Sets S and D to Σ wᵢ·exp(ηᵢ − unit)·vᵢ. A NULL v stands for ones. */
void sp_risk_sum(const sp_risk_sets *sets, const double *factors, const double *v, double *sums);

/* The transpose: outᵢ += wᵢ·Σ exp(ηᵢ − unit)·sum, over each S and D that row i is in. */
void sp_risk_spread(const sp_risk_sets *sets, const double *factors, double *sums, double *out);
