#include "fused/events.h"

#include <math.h>

static const double SIMULTANEOUS = 1e-11;

sp_event sp_next_event(sp_face face, sp_event previous, int8_t *moving) {
    const double *dual_slope = face.dual + face.n_rows, *jump_slope = face.jump + face.n_rows;
    sp_event next = {0, -1, 0, 0};
    double to_beat = 0;
    for (sp_index i = 0; i < face.n_rows; i++) {
        int8_t state = face.state[i], to = SP_FUSED;
        double breach, recovery; /* the row is infeasible while breach > λ·recovery */
        moving[i] = 0;
        if (state == SP_FUSED) {
            to = face.dual[i] > 0 ? SP_UP : SP_DOWN;
            breach = fabs(face.dual[i]);
            recovery = 1 - to * dual_slope[i];
        } else if (state == SP_IDLE) {
            breach = fabs(face.jump[i]) + fabs(jump_slope[i]);
            recovery = 0;
        } else {
            breach = -state * face.jump[i];
            recovery = state * jump_slope[i];
            if (breach != 0 || recovery != 0) moving[i] = state;
        }
        if (breach <= to_beat * recovery || breach <= 0) continue;
        if (i == previous.row && to == previous.from) continue;
        double lam = recovery > 0 ? breach / recovery : INFINITY;
        if (lam >= previous.lam * (1 - SIMULTANEOUS)) lam = previous.lam;
        if (lam <= to_beat) continue;
        next = (sp_event){lam, i, state, to};
        to_beat = lam * (1 + SIMULTANEOUS);
    }
    return next;
}

sp_face_summary sp_face_at(sp_face face, double lam, uint8_t *apart) {
    const double *dual_slope = face.dual + face.n_rows, *jump_slope = face.jump + face.n_rows;
    sp_face_summary summary = {0, 0, 0, 0};
    double peak = lam;
    for (sp_index i = 0; i < face.n_rows; i++) {
        apart[i] = 0;
        if (face.state[i] == SP_FUSED) {
            double size = fabs(face.dual[i] + lam * dual_slope[i]);
            peak = SP_MAX(size, peak);
            continue;
        }
        double jump = face.jump[i] + lam * jump_slope[i];
        int side = face.state[i] == SP_IDLE ? 0 : face.state[i];
        apart[i] = side * jump > 2 * SIMULTANEOUS * fabs(face.jump[i]);
        summary.variation += fabs(jump);
        summary.slack += fabs(jump) - side * jump;
        summary.curvature -= side * jump_slope[i];
    }
    summary.overshoot = peak > lam ? peak / lam - 1 : 0;
    return summary;
}
