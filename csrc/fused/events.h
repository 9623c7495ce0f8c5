/* The exact path of the generalized lasso, for any D.
 *
 * A face fixes the state of each row of D. On it β, Dβ and the dual u are affine in λ, and each is
 * stored as its value at λ = 0 followed by its slope. Whoever solves a face sets the entries that
 * are within rounding of zero to zero, so that no tolerance is needed here. */
#pragma once

#include "fused/graph.h"

/* A row is bound, with u = ±λ and a jump (Dβ) of that sign; or fused, with no jump and |u| ≤ λ; or
 * idle, with u = 0 and no jump only because the fused rows span it. Fused rows are independent. */
enum { SP_DOWN = -1, SP_FUSED = 0, SP_UP = 1, SP_IDLE = 2 };

typedef struct {
    sp_index n_rows;
    int8_t *state;
    double *dual, *jump; /* 2 × n_rows */
} sp_face;

typedef struct {
    double lam; /* 0 if the face lasts to the end */
    sp_index row;
    int8_t from, to;
} sp_event;

/* The first change of state at or below previous.lam. Among simultaneous ones the lowest row goes
 * first, which cannot cycle. `signs` gets the state of each bound row whose jump is not zero. */
sp_event sp_next_event(sp_face face, sp_event previous, int8_t *signs);

typedef struct {
    double variation; /* ‖Dβ‖₁ */
    double slack;     /* ‖Dβ‖₁ − uᵀDβ/λ */
    double overshoot; /* max|u|/λ − 1, or 0 */
    double curvature; /* the squared error is its value at λ = 0, plus this times λ² */
} sp_face_summary;

/* `has_jump` gets whether each row has a jump at this λ. */
sp_face_summary sp_face_at(sp_face face, double lam, uint8_t *has_jump);

/* Solves a face of a graph, whose fused edges are a forest. Any that close a cycle become idle. If
 * `grounded`, the last node is held at 0. β is 2 × n_nodes. Returns the squared error at λ = 0. */
double sp_forest_face(sp_context *ctx, const sp_graph *graph, const double *y, const double *w,
                      bool grounded, sp_face face, double *beta);
