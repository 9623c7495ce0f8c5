/* A face of a graph's path. Each tree of fused edges has one value, its weighted mean moved by λ
 * times the bound edges, and the flow on an edge is the sum of the residuals beyond it. */
#include <float.h>

#include "fused/events.h"

/* Each pair is a value at λ = 0 and a slope. */
typedef struct {
    double excess[2];
    double error[2];    /* a bound on the rounding of β */
    const sp_arc *link; /* from its parent */
    sp_node parent;
    bool seen;
} vertex;

typedef struct {
    const sp_graph *graph;
    const double *y, *w;
    sp_face face;
    vertex *vertices;
    sp_node *nodes;
} forest;

static double unless_noise(double value, double noise) { return fabs(value) > noise ? value : 0; }

/* Lists the tree of `root`, parents first, with what its bound edges bring to each node. Adds the
 * sizes of those terms to `magnitude`. */
static sp_index grow_tree(forest *f, sp_node root, double *magnitude) {
    sp_index size = 1;
    f->nodes[0] = root;
    f->vertices[root].seen = true;
    for (sp_index k = 0; k < size; k++) {
        sp_node node = f->nodes[k];
        vertex *own = f->vertices + node;
        SP_FOR_ARCS(arc, f->graph, node) {
            sp_index e = sp_arc_edge(arc);
            int8_t *state = f->face.state + e;
            vertex *other = f->vertices + arc->to;
            if (*state == SP_UP || *state == SP_DOWN) {
                own->excess[1] -= sp_arc_sign(arc) * *state * sp_or_one(f->graph->strength, e);
                *magnitude += sp_or_one(f->graph->strength, e);
            } else if (*state == SP_FUSED && !other->seen) {
                *other = (vertex){.link = arc, .parent = node, .seen = true};
                f->nodes[size++] = arc->to;
            } else if (!own->link || e != sp_arc_edge(own->link)) {
                *state = SP_IDLE;
            }
        }
    }
    return size;
}

static double solve_tree(forest *f, sp_node root, bool is_ground, double *beta) {
    sp_index n = f->graph->n_nodes, m = f->face.n_rows;
    double magnitude[2] = {0, 0}, total[2] = {0, 0}, weight = 0, squared_error = 0;
    sp_index size = grow_tree(f, root, magnitude + 1);
    for (sp_index k = 0; k < size; k++) {
        sp_node node = f->nodes[k];
        weight += f->w[node];
        total[0] += f->w[node] * (f->y[node] - f->y[root]);
        magnitude[0] += f->w[node] * fabs(f->y[node]);
        total[1] += f->vertices[node].excess[1];
    }
    double share = is_ground || weight == 0 ? 0 : 1 / weight;
    double noise[2] = {8 * DBL_EPSILON * magnitude[0], 8 * DBL_EPSILON * magnitude[1]};
    double rise = total[0] * share, slope = total[1] * share;
    for (sp_index k = size - 1; k >= 0; k--) {
        sp_node node = f->nodes[k];
        vertex *own = f->vertices + node;
        double residual = (f->y[node] - f->y[root]) - rise;
        squared_error += f->w[node] * residual * residual;
        own->excess[0] += f->w[node] * residual;
        own->excess[1] -= f->w[node] * slope;
        beta[node] = f->y[root] + rise;
        beta[n + node] = slope;
        for (int part = 0; part < 2; part++) {
            own->error[part] = noise[part] * share;
            if (k == 0) continue;
            sp_index e = sp_arc_edge(own->link);
            double flow = -sp_arc_sign(own->link) * unless_noise(own->excess[part], noise[part]);
            f->face.dual[part * m + e] = flow / sp_or_one(f->graph->strength, e);
            f->vertices[own->parent].excess[part] += own->excess[part];
        }
    }
    return squared_error;
}

double sp_forest_face(sp_context *ctx, const sp_graph *graph, const double *y, const double *w,
                      bool grounded, sp_face face, double *beta) {
    sp_index n = graph->n_nodes, m = face.n_rows;
    forest f = {graph, y, w, face, SP_NEW(ctx, vertex, n), SP_NEW(ctx, sp_node, n)};
    if (ctx->status) return NAN;
    double squared_error = 0;
    for (sp_node root = (sp_node)n - 1; root >= 0; root--) {
        if (!f.vertices[root].seen)
            squared_error += solve_tree(&f, root, grounded && root == n - 1, beta);
    }
    for (sp_index e = 0; e < m; e++) {
        sp_node a = graph->head[e], b = graph->tail[e];
        for (int part = 0; part < 2; part++) {
            double noise = f.vertices[a].error[part] + f.vertices[b].error[part];
            double drop = unless_noise(beta[part * n + a] - beta[part * n + b], noise);
            face.jump[part * m + e] = sp_or_one(graph->strength, e) * drop;
        }
    }
    return squared_error;
}
