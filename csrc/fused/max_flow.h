/* Routing the excess of one region's nodes to its deficits. */
#pragma once

#include "fused/graph.h"

#define SP_UNREACHABLE INT32_MAX

/* The regions are what remains connected without the `cut` edges, whose flow is full and fixed. */
typedef struct {
    const sp_graph *graph;
    double lam;
    double *flow;
    uint8_t *cut;
    double *excess;
    int32_t *height;
    sp_node *queue, *active; /* scratch, one per node */
} sp_network;

static inline double sp_capacity(const sp_network *net, sp_index e) {
    return net->lam * sp_or_one(net->graph->strength, e);
}

/* Moves as much of `amount` (of either sign) along the arc as fits. */
static inline void sp_push(sp_network *net, sp_node from, const sp_arc *arc, double amount) {
    sp_index e = sp_arc_edge(arc);
    double sign = sp_arc_sign(arc), most = sp_capacity(net, e);
    double before = sign * net->flow[e];
    double after = before + amount;
    if (after > most || after < -most) {
        after = after > 0 ? most : -most;
        amount = after - before;
    }
    net->flow[e] = sign * after;
    net->excess[from] -= amount;
    net->excess[arc->to] += amount;
}

/* A maximum flow within the region of these nodes, ignoring excesses and deficits below `noise`.
 * True if both remain. Then the nodes that cannot reach a deficit have the height SP_UNREACHABLE.
 */
bool sp_max_flow(sp_context *ctx, sp_network *net, const sp_node *nodes, sp_index size,
                 double noise);
