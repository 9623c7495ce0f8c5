/* Push-relabel, first in first out, with exact heights recomputed now and then. */
#include "fused/max_flow.h"

/* A node with more arcs polls at each visit, as it is seldom relabelled. */
enum { HUB_DEGREE = 256 };

static bool is_residual(const sp_network *net, const sp_arc *arc, double direction) {
    sp_index e = sp_arc_edge(arc);
    return !net->cut[e] && direction * sp_arc_sign(arc) * net->flow[e] < sp_capacity(net, e);
}

/* Sets each height to the distance to a deficit, and lists the nodes with an excess that can reach
 * one, farthest first so that excesses gather as they go. Returns how many, or −1 if either kind
 * is missing. */
static sp_index global_relabel(sp_network *net, const sp_node *nodes, sp_index size, double noise) {
    sp_index reached = 0, n_active = 0;
    bool any_excess = false;
    for (sp_index k = 0; k < size; k++) {
        bool has_deficit = net->excess[nodes[k]] < -noise;
        any_excess |= net->excess[nodes[k]] > noise;
        net->height[nodes[k]] = has_deficit ? 0 : SP_UNREACHABLE;
        net->queue[reached] = nodes[k];
        reached += has_deficit;
    }
    if (!any_excess || reached == 0) return -1;
    for (sp_index k = 0; k < reached; k++) {
        sp_node node = net->queue[k];
        SP_FOR_ARCS(arc, net->graph, node) {
            if (net->height[arc->to] != SP_UNREACHABLE || !is_residual(net, arc, -1)) continue;
            net->height[arc->to] = net->height[node] + 1;
            net->queue[reached++] = arc->to;
        }
    }
    while (reached-- > 0) {
        net->active[n_active] = net->queue[reached];
        n_active += net->excess[net->queue[reached]] > noise;
    }
    return n_active;
}

/* Pushes and relabels until no node is active, or the heights are likely to be stale. */
static void discharge(sp_context *ctx, sp_network *net, sp_index size, sp_index n_active,
                      double noise) {
    sp_index front = 0, back = n_active % size, relabels = size / 2 + 8;
    while (n_active > 0 && relabels > 0) {
        sp_node node = net->active[front];
        front = front + 1 < size ? front + 1 : 0;
        n_active--;
        sp_index degree = sp_degree(net->graph, node);
        if (degree > HUB_DEGREE && sp_poll(ctx, (double)degree)) return;
        while (net->excess[node] > noise && net->height[node] < size) {
            int32_t lowest = (int32_t)size;
            SP_FOR_ARCS(arc, net->graph, node) {
                if (!is_residual(net, arc, 1)) continue;
                if (net->height[arc->to] >= net->height[node]) {
                    lowest = SP_MIN(lowest, net->height[arc->to]);
                    continue;
                }
                bool was_idle = net->excess[arc->to] <= noise;
                sp_push(net, node, arc, net->excess[node]);
                if (was_idle && net->excess[arc->to] > noise) {
                    net->active[back] = arc->to;
                    back = back + 1 < size ? back + 1 : 0;
                    n_active++;
                }
                if (net->excess[node] <= noise) break;
            }
            if (net->excess[node] <= noise) break;
            net->height[node] = lowest + 1;
            relabels--;
        }
    }
}

bool sp_max_flow(sp_context *ctx, sp_network *net, const sp_node *nodes, sp_index size,
                 double noise) {
    while (!sp_poll(ctx, 30 * (double)size)) {
        sp_index n_active = global_relabel(net, nodes, size, noise);
        if (n_active <= 0) return n_active == 0;
        discharge(ctx, net, size, n_active, noise);
    }
    return false;
}
