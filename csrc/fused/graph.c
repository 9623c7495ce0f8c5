/* Adjacency lists, connected regions by union-find, and the total variation. */
#include "fused/graph.h"

void sp_graph_link(sp_context *ctx, sp_graph *graph) {
    int32_t *first = SP_NEW(ctx, int32_t, graph->n_nodes + 2);
    sp_arc *arcs = SP_NEW(ctx, sp_arc, 2 * graph->n_edges);
    if (ctx->status) return;
    for (sp_index e = 0; e < graph->n_edges; e++) {
        first[graph->head[e] + 2]++;
        first[graph->tail[e] + 2]++;
    }
    for (sp_index i = 0; i < graph->n_nodes; i++) first[i + 2] += first[i + 1];
    for (int32_t e = 0; e < graph->n_edges; e++) {
        arcs[first[graph->head[e] + 1]++] = (sp_arc){graph->tail[e], 2 * e};
        arcs[first[graph->tail[e] + 1]++] = (sp_arc){graph->head[e], 2 * e + 1};
    }
    graph->first_arc = first;
    graph->arcs = arcs;
}

static sp_node find_root(sp_node *parent, sp_node i) {
    for (; parent[i] != i; i = parent[i]) parent[i] = parent[parent[i]];
    return i;
}

sp_index sp_graph_regions(const sp_graph *graph, const uint8_t *has_jump, sp_node *labels) {
    for (sp_node i = 0; i < graph->n_nodes; i++) labels[i] = i;
    for (sp_index e = 0; e < graph->n_edges; e++) {
        if (has_jump[e]) continue;
        sp_node a = find_root(labels, graph->head[e]), b = find_root(labels, graph->tail[e]);
        labels[SP_MAX(a, b)] = SP_MIN(a, b);
    }
    /* A parent precedes its children, so it already holds its region's number. */
    sp_node count = 0;
    for (sp_node i = 0; i < graph->n_nodes; i++) {
        labels[i] = labels[i] == i ? count++ : labels[labels[i]];
    }
    return count;
}

double sp_graph_variation(const sp_graph *graph, const double *beta, uint8_t *has_jump) {
    double total = 0;
    for (sp_index e = 0; e < graph->n_edges; e++) {
        double drop = beta[graph->head[e]] - beta[graph->tail[e]];
        total += sp_or_one(graph->strength, e) * fabs(drop);
        has_jump[e] = drop != 0;
    }
    return total;
}
