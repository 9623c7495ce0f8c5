/* The next λ at which a dual reaches ±λ or a jump reaches 0, and the state of a face at one λ. */
#include "fused/events.h"

static const double SIMULTANEOUS = 1e-11; /* events this close, relative to λ, are at one λ */

sp_event sp_next_event(sp_face face, sp_event previous, int8_t *signs) {
    const double *dual_slope = face.dual + face.n_rows, *jump_slope = face.jump + face.n_rows;
    sp_event next = {0, -1, 0, 0};
    double latest = 0;
    for (sp_index i = 0; i < face.n_rows; i++) {
        int8_t state = face.state[i], to = SP_FUSED;
        double violation, slope; /* the row is infeasible while violation > λ·slope */
        signs[i] = 0;
        if (state == SP_FUSED) {
            to = face.dual[i] > 0 ? SP_UP : SP_DOWN;
            violation = fabs(face.dual[i]);
            slope = 1 - to * dual_slope[i];
        } else if (state == SP_IDLE) {
            violation = fabs(face.jump[i]) + fabs(jump_slope[i]);
            slope = 0;
        } else {
            violation = -state * face.jump[i];
            slope = state * jump_slope[i];
            if (violation != 0 || slope != 0) signs[i] = state;
        }
        if (violation <= latest * slope || violation <= 0) continue;
        if (i == previous.row && to == previous.from) continue;
        double lam = slope > 0 ? violation / slope : INFINITY;
        if (lam >= previous.lam * (1 - SIMULTANEOUS)) lam = previous.lam;
        if (lam <= latest) continue;
        next = (sp_event){lam, i, state, to};
        latest = lam * (1 + SIMULTANEOUS);
    }
    return next;
}

sp_face_summary sp_face_at(sp_face face, double lam, uint8_t *has_jump) {
    const double *dual_slope = face.dual + face.n_rows, *jump_slope = face.jump + face.n_rows;
    sp_face_summary summary = {0, 0, 0, 0};
    double peak = lam;
    for (sp_index i = 0; i < face.n_rows; i++) {
        has_jump[i] = 0;
        if (face.state[i] == SP_FUSED) {
            double size = fabs(face.dual[i] + lam * dual_slope[i]);
            peak = SP_MAX(size, peak);
            continue;
        }
        double jump = face.jump[i] + lam * jump_slope[i];
        int side = face.state[i] == SP_IDLE ? 0 : face.state[i];
        has_jump[i] = side * jump > 2 * SIMULTANEOUS * fabs(face.jump[i]);
        summary.variation += fabs(jump);
        summary.slack += fabs(jump) - side * jump;
        summary.curvature -= side * jump_slope[i];
    }
    summary.overshoot = peak > lam ? peak / lam - 1 : 0;
    return summary;
}
