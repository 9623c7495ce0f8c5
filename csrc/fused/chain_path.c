/* The exact path on a chain: neighbouring segments merge in the order in which they meet. */
#include <float.h>

#include "fused/chain.h"

/* Kept at both of its end nodes. Its value is mean − λ·signs/weight. */
typedef struct {
    double mean, weight, signs;
    double size; /* the mean of |y|, which sets the rounding level */
    sp_index other_end;
} segment;

typedef struct {
    double lam;
    sp_index edge;
} meeting;

/* A binary heap with the earliest meeting first, which knows where each edge is. */
typedef struct {
    meeting *items;
    sp_index *place, size;
} priority_queue;

static void put(priority_queue *heap, sp_index at, meeting item) {
    heap->items[at] = item;
    heap->place[item.edge] = at;
}

static void sift(priority_queue *heap, sp_index at, meeting item) {
    for (; at > 0 && item.lam < heap->items[(at - 1) / 2].lam; at = (at - 1) / 2) {
        put(heap, at, heap->items[(at - 1) / 2]);
    }
    while (2 * at + 1 < heap->size) {
        sp_index child = 2 * at + 1;
        child += child + 1 < heap->size && heap->items[child + 1].lam < heap->items[child].lam;
        if (heap->items[child].lam >= item.lam) break;
        put(heap, at, heap->items[child]);
        at = child;
    }
    put(heap, at, item);
}

static double closing_speed(const segment *left) {
    return left[0].signs / left[0].weight - left[1].signs / left[1].weight;
}

static double distance(const segment *left, double lam) {
    return fabs(left[0].mean - left[1].mean - lam * closing_speed(left));
}

static meeting next_meeting(const segment *segments, sp_index edge, double now) {
    const segment *left = segments + edge;
    double noise = 16 * DBL_EPSILON * (left[0].size + left[1].size);
    double speed = fabs(closing_speed(left)), apart = distance(left, now);
    if (apart <= noise) return (meeting){now, edge};
    return (meeting){speed > 0 ? now + apart / speed : INFINITY, edge};
}

void sp_chain_merges(sp_context *ctx, sp_chain chain, sp_merge *merges) {
    sp_index n = chain.n;
    segment *segments = SP_NEW(ctx, segment, n);
    priority_queue heap = {SP_NEW(ctx, meeting, n), SP_NEW(ctx, sp_index, n), 0};
    if (ctx->status) return;
    for (sp_index i = 0; i < n; i++) {
        segments[i] = (segment){chain.y[i], sp_or_one(chain.w, i), 0, fabs(chain.y[i]), i};
        if (i == 0) continue;
        int side = (chain.y[i - 1] > chain.y[i]) - (chain.y[i - 1] < chain.y[i]);
        segments[i - 1].signs += side;
        segments[i].signs -= side;
    }
    for (sp_index e = 0; e + 1 < n; e++) sift(&heap, heap.size++, next_meeting(segments, e, 0));

    while (heap.size > 0 && !sp_poll(ctx, 200)) {
        meeting now = heap.items[0];
        heap.size--;
        sift(&heap, 0, heap.items[heap.size]);
        segment left = segments[now.edge], right = segments[now.edge + 1];
        double weight = left.weight + right.weight, speed = closing_speed(segments + now.edge);
        double rate_drop = speed * speed * left.weight * (right.weight / weight);
        merges[now.edge] = (sp_merge){now.lam, rate_drop, distance(segments + now.edge, now.lam)};

        sp_index first = left.other_end, last = right.other_end;
        double mean = left.mean + (right.mean - left.mean) * (right.weight / weight);
        double size = (left.size * left.weight + right.size * right.weight) / weight;
        segments[first] = (segment){mean, weight, left.signs + right.signs, size, last};
        segments[last] = (segment){mean, weight, left.signs + right.signs, size, first};
        if (first > 0)
            sift(&heap, heap.place[first - 1], next_meeting(segments, first - 1, now.lam));
        if (last + 1 < n) sift(&heap, heap.place[last], next_meeting(segments, last, now.lam));
    }
}
