/* Block descent at several λ at once, for squared error on dense columns. One read of a group's
 * columns serves them all, so a sweep is bound by arithmetic and not by memory.
 *
 * Each λ has a lane. Sweeps are in single precision, and only ever multiply changes from an anchor
 * that was evaluated in float64. The driver is then given the anchors one by one, and certifies and
 * screens each as usual. Meanwhile its working set only grows, so the slots stay in place. */
#pragma once

#include "penalty/group/groups.h"

typedef struct {
    double lambda;
    double *beta, *gradient, *eta, *residual, value; /* the anchor */
    /* γ in each group's eigenvectors, after the change of −√w∘η/σ since the anchor. */
    double *point, *before;
    double *pull; /* the anchor's gradient in those γ */
    double
        movement; /* the most that the last sweep changed a group's own gradient, in tolerances */
    sp_anderson anderson;
} sp_batch_lane;

/* A group as the sweeps take it. */
typedef struct {
    sp_group_block block;
    sp_singles basis;
} sp_batch_visit;

typedef struct sp_batch {
    sp_batch_lane lanes[BATCH_LANES];
    int first, count;          /* the lanes before `first` have been handed over */
    sp_index n_slots;          /* that the lanes know */
    float **bases;             /* by group: √w∘Z times its eigenvectors, each column of length 1 */
    float **slabs;             /* their memory */
    sp_index n_slabs, n_bases; /* the latter counts columns */
    sp_singles room;           /* what is left of the last slab */
    sp_singles change;         /* by lane: the head of `point`, during a sweep */
    sp_batch_visit *awake;     /* the groups that are swept; order 0 is past the end */
    sp_by_way *gammas, *pulls; /* by slot: those of all lanes, during a sweep */
    double *values, *roots;    /* by slot: the eigenvalues, and their square roots */
    double *idle;              /* zeros, for the lanes that are not swept */
    double sweeps;             /* of this batch, per lane */
    sp_scan_result estimates[BATCH_LANES]; /* of the features outside, at the anchors */
    bool has_estimates;
    bool is_running, has_failed;
    bool has_solved; /* a batch that was at least half full */
    double *scratch;
    float *products, *weights; /* as in sp_group_ways */
} sp_batch;

static inline sp_batch *sp_batch_of(const sp_solver *s) { return sp_grouped(s)->batch; }

/* Of the products of one sweep in one lane. */
static inline double sp_batch_sweep_cost(const sp_solver *s) {
    return 2 * s->set.pass_cost / (BATCH_SPEED * s->ctx->simd->lanes);
}

/* batch_sweep.c */
void sp_batch_add_basis(sp_solver *s, sp_group group);
void sp_batch_enter(sp_solver *s, sp_batch_lane *lane);
void sp_batch_leave(sp_solver *s, sp_batch_lane *lane);
void sp_batch_shift(sp_solver *s, const double *origin);
void sp_batch_wake(sp_solver *s, double share);
bool sp_batch_descend(sp_solver *s, double aim, double most_sweeps);
