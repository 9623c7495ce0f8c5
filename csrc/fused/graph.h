/* The fused lasso on a graph: minimize ½Σwᵢ(yᵢ − βᵢ)² + λΣcₑ|β_head − β_tail|.
 *
 * Its dual is a flow from heads to tails, at most λcₑ in size on each edge, in which node i sends
 * out wᵢ(yᵢ − βᵢ). The two are optimal when each edge between unequal nodes is full, downhill. */
#pragma once

#include "base/arrays.h"

typedef int32_t sp_node;

/* An edge as seen from one end. `code` is twice its number, plus one if this end is the tail. */
typedef struct {
    sp_node to;
    int32_t code;
} sp_arc;

typedef struct {
    sp_index n_nodes, n_edges;
    const sp_node *head, *tail;
    const double *strength; /* the positive cₑ; NULL for ones */
    int32_t *first_arc;     /* node i has arcs[first_arc[i]..first_arc[i + 1]) */
    sp_arc *arcs;
} sp_graph;

#define SP_FOR_ARCS(arc, graph, node)                                       \
    for (const sp_arc *arc = (graph)->arcs + (graph)->first_arc[node],      \
                      *last = (graph)->arcs + (graph)->first_arc[node + 1]; \
         arc < last; arc++)

/* The data of one problem. If l1 > 0, it is the positive part of the sparse fused lasso: l1·Σβᵢ is
 * added to the objective, and β ≥ 0. */
typedef struct {
    const double *y;
    const double *w; /* NULL for ones; zeros are allowed on a graph, but not on a chain */
    double lam, l1;
} sp_signal;

static inline double sp_lower_bound(sp_signal signal) { return signal.l1 > 0 ? 0 : -INFINITY; }

static inline double sp_or_one(const double *values, sp_index i) { return values ? values[i] : 1; }

static inline int32_t sp_degree(const sp_graph *graph, sp_node node) {
    return graph->first_arc[node + 1] - graph->first_arc[node];
}

static inline sp_index sp_arc_edge(const sp_arc *arc) { return arc->code >> 1; }

/* Turns an edge's flow into the flow along the arc, and back. */
static inline double sp_arc_sign(const sp_arc *arc) { return 1 - 2 * (arc->code & 1); }

/* Fills in the arcs. */
void sp_graph_link(sp_context *ctx, sp_graph *graph);

/* Numbers the regions that remain when the edges marked `has_jump` are removed, in order of their
 * first nodes, and returns how many there are. */
sp_index sp_graph_regions(const sp_graph *graph, const uint8_t *has_jump, sp_node *labels);

/* Marks the edges between unequal nodes, and returns Σcₑ|β_head − β_tail|. */
double sp_graph_variation(const sp_graph *graph, const double *beta, uint8_t *has_jump);

/* In what follows, `load` is each edge's flow as a share of its capacity, from −1 to 1. */

typedef enum { SP_FLOWS_IN_BANDS, SP_FLOWS_BY_EDGE } sp_flow_layout;

/* Improves `load` by first-order steps, at most about `steps`, until the set of full edges hardly
 * changes. `beta` gets the rough solution that goes with it. Bands are used if `layout` asks for
 * them and the graph is a lattice. Returns the bit of the layout used. */
int sp_graph_guess(sp_context *ctx, const sp_graph *graph, sp_signal signal, int steps,
                   sp_flow_layout layout, double *load, double *beta);

/* Finds the exact β and its `load`, starting from any `load`. Returns the duality gap. */
double sp_graph_solve(sp_context *ctx, const sp_graph *graph, sp_signal signal, double *load,
                      double *beta);
