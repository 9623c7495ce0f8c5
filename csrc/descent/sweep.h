/* One sweep of coordinate descent over the rows, laid out for speed. */
#ifndef SP_DESCENT_SWEEP_H
#define SP_DESCENT_SWEEP_H

#include "descent/solver.h"

/* The variables worth visiting, output by output. It is valid until the next one is made. */
typedef struct {
    const struct sp_visit *visits;
    const sp_index *output_start;
    double cost; /* of one sweep */
} sp_sweep;

sp_sweep sp_sweep_plan(sp_solver *s);

/* Visits one output's variables; r is its model residual. Returns whether any of them was further
 * from optimal than its slack. */
bool sp_sweep_run(sp_solver *s, const sp_sweep *sweep, sp_index output, double *r);

/* out = Z·change for one output, where only visited variables and the intercept change. */
void sp_sweep_multiply(sp_solver *s, const sp_sweep *sweep, sp_index output, const double *change,
                       double *out);

#endif
