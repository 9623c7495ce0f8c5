/* Single-precision steps on the dual of the fused lasso. The compiler vectorizes these loops. */
#include "simd/vector.h"

void KERNEL(flow_levels)(sp_index n, const float *restrict target,
                         const float *restrict inverse_weight, float floor, float *restrict outflow,
                         float *restrict level) {
    for (sp_index i = 0; i < n; i++) {
        float unbounded = target[i] - inverse_weight[i] * outflow[i];
        level[i] = SP_MAX(unbounded, floor);
        outflow[i] = 0;
    }
}

INLINE void project(sp_index n, float *restrict flow, float *restrict ahead,
                    const float *restrict capacity, const float *restrict step,
                    const float *restrict high, const float *restrict low, float momentum) {
    for (sp_index i = 0; i < n; i++) {
        float moved = ahead[i] + step[i] * (high[i] - low[i]);
        float most = capacity[i];
        float least = -most;
        moved = SP_MIN(moved, most);
        moved = SP_MAX(moved, least);
        ahead[i] = moved + momentum * (moved - flow[i]);
        flow[i] = moved;
    }
}

void KERNEL(flow_step)(sp_index first, sp_index n, sp_flows flows, const float *high,
                       const float *low, float momentum) {
    project(n, flows.flow + first, flows.ahead + first, flows.capacity + first, flows.step + first,
            high, low, momentum);
}

void KERNEL(flow_balance)(sp_index n, const float *restrict leaving, const float *restrict entering,
                          float *restrict outflow) {
    for (sp_index i = 0; i < n; i++) outflow[i] += leaving[i] - entering[i];
}
