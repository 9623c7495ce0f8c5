/* A proximal Newton step in each lane, in float32.
 *
 * The model is minimized by conjugate gradients in which the minimum along each coordinate alone
 * stands for the preconditioned gradient. Once the signs have settled, that is the linear method.
 * Only the correction to β is rounded, and it is held in units of the lane's largest violation. */
#include "path/lanes.h"

/* A threshold that holds a coefficient at zero, and whose product with zero is zero. */
static const float HELD = 1e20f;

/* 1 over the sum of the weights, if there is an intercept to take up the columns' means. */
static double inverse_total(const sp_lanes *w, int l) {
    return w->s->problem.intercept ? 1 / w->sums[w->p * SP_WAYS + l] : 0;
}

/* The model's Hessian, with δ = 0 and no last direction. */
static void set_hessian(sp_lanes *w) {
    const sp_solver *s = w->s;
    const sp_lane_model *m = &w->model;
    double inverse[SP_WAYS], l2[SP_WAYS];
    for (int l = 0; l < SP_WAYS; l++) {
        inverse[l] = inverse_total(w, l);
        l2[l] = w->lane[l].l2 / s->mean_curvature;
    }
    for (sp_index c = 0; c < w->p; c++) {
        sp_index j = w->features[c];
        double factor =
            isinf(s->problem.penalty.l1_factor[j]) ? 0 : s->problem.penalty.l2_factor[j];
        for (int l = 0; l < SP_WAYS; l++) {
            sp_index at = c * SP_WAYS + l;
            double mean = w->sums[at] * inverse[l];
            double variance = w->squares[at] - mean * w->sums[at];
            m->mean[at] = (float)mean;
            m->ridge[at] = (float)(l2[l] * factor);
            m->diagonal[at] = (float)SP_MAX(variance, LEAST_LANE_CURVATURE) + m->ridge[at];
            m->inverse[at] = 1 / m->diagonal[at];
        }
    }
    float *cleared[] = {m->step, m->proximal, m->direction, m->product};
    for (int a = 0; a < 4; a++) memset(cleared[a], 0, (size_t)(w->p * SP_WAYS) * sizeof(float));
}

static void multiply(sp_lanes *w) {
    sp_context *ctx = w->s->ctx;
    sp_lane_model *m = &w->model;
    double work = 8 * (double)w->z.n_entries / (double)w->z.n_tiles;
    memset(m->product, 0, (size_t)(w->p * SP_WAYS) * sizeof(float));
    /* Zd has a weighted mean of zero, so the offsets add nothing to its products. */
    float *of_ones = m->direction + w->p * SP_WAYS;
    for (const sp_column_offset *o = w->z.offsets; o < w->z.offsets + w->z.n_offsets; o++) {
        for (int l = 0; l < SP_WAYS; l++)
            of_ones[l] += (float)o->value * m->direction[o->column * SP_WAYS + l];
    }
    for (sp_index t = 0; t < w->z.n_tiles && !sp_poll(ctx, work); t++) {
        const float *weights = w->weights + t * SP_TILE_ROWS * SP_WAYS;
        ctx->simd->lane_product(&w->z.tiles[t], weights, m->direction, m->product);
    }
    ctx->simd->lane_bend(m);
    w->products_left--;
    w->n_products++;
}

/* The minimum along d if the signs held, shortened until the model falls. A lane that does not take
 * it forgets its last direction. One that is solved rests, since it would only follow rounding. */
static void choose_lengths(sp_lanes *w, const float *aim, float *length, float *last_squares) {
    const sp_lane_model *m = &w->model;
    for (int l = 0; l < SP_WAYS; l++) {
        bool moves = m->worst[l] > RESTING_SHARE * aim[l] && m->slope[l] > 0 && m->bend[l] > 0;
        length[l] = moves ? SP_MIN(m->slope[l] / m->bend[l], LONGEST_LANE_STEP) : 0;
    }
    for (bool rises = true; rises;) {
        float gain[SP_WAYS];
        w->s->ctx->simd->lane_gain(m, length, gain);
        rises = false;
        for (int l = 0; l < SP_WAYS; l++) {
            float t = length[l];
            if (t > 0 && gain[l] > t * t * m->bend[l] / 2) continue;
            length[l] = t > 1 / LONGEST_LANE_STEP ? t / 2 : 0;
            last_squares[l] = 0;
            rises |= length[l] > 0;
        }
    }
}

/* Until each lane's `worst` is at most its aim. False if the products run out first. */
static bool minimize(sp_lanes *w, const float *aim) {
    const sp_simd *simd = w->s->ctx->simd;
    sp_lane_model *m = &w->model;
    float length[SP_WAYS] = {0}, memory[SP_WAYS] = {0}, last_squares[SP_WAYS] = {0};
    while (!w->s->ctx->status) {
        simd->lane_advance(m, length);
        bool is_solved = true;
        for (int l = 0; l < SP_WAYS; l++) {
            if (!isfinite(m->squares[l])) return false;
            is_solved &= m->worst[l] <= aim[l];
            float gain = SP_MAX(m->squares[l] - m->overlap[l], 0);
            memory[l] = last_squares[l] > 0 ? gain / last_squares[l] : 0;
            last_squares[l] = m->squares[l];
        }
        if (is_solved || w->products_left <= 0) return is_solved;
        simd->lane_conjugate(m, memory);
        multiply(w);
        choose_lengths(w, aim, length, last_squares);
    }
    return false;
}

/* The model's linear terms, for gradients in `unit`, after the intercept's own Newton step. */
static void set_gradient(sp_lanes *w, const double *unit) {
    const sp_solver *s = w->s;
    const sp_penalty *penalty = &s->problem.penalty;
    const sp_lane_model *m = &w->model;
    double gain[SP_WAYS], shift[SP_WAYS], l1[SP_WAYS], l2[SP_WAYS], in_tolerances[SP_WAYS];
    for (int l = 0; l < SP_WAYS; l++) {
        gain[l] = 1 / unit[l];
        shift[l] = w->gradient[w->p * SP_WAYS + l] * inverse_total(w, l);
        l1[l] = w->lane[l].l1;
        l2[l] = w->lane[l].l2;
        in_tolerances[l] = unit[l] / (AIMED_SHARE * s->problem.tol);
    }
    for (sp_index c = 0; c < w->p; c++) {
        sp_index j = w->features[c];
        double factor = penalty->l1_factor[j], ridge = isinf(factor) ? 0 : penalty->l2_factor[j];
        double scale = penalty->spread[j] * s->sigma, curvature = s->mean_curvature;
        const double *beta = w->beta + c * SP_WAYS, *sums = w->sums + c * SP_WAYS;
        const double *gradient = w->gradient + c * SP_WAYS;
        float start[SP_WAYS], rise[SP_WAYS], fall[SP_WAYS], urgency[SP_WAYS];
        for (int l = 0; l < SP_WAYS; l++) {
            double pull = gradient[l] - sums[l] * shift[l] - l2[l] * ridge * beta[l];
            double threshold = l1[l] * factor;
            start[l] = (float)(beta[l] * curvature * gain[l]);
            rise[l] = (float)((pull - threshold) * gain[l]);
            fall[l] = (float)((pull + threshold) * gain[l]);
            urgency[l] = (float)(in_tolerances[l] / SP_MIN(threshold, scale));
        }
        for (int l = 0; l < SP_WAYS; l++) rise[l] = SP_MAX(rise[l], -HELD);
        for (int l = 0; l < SP_WAYS; l++) fall[l] = SP_MIN(fall[l], HELD);
        for (int l = 0; factor == 0 && l < SP_WAYS; l++)
            urgency[l] = (float)(unit[l] / w->lane[l].free_tolerance);
        if (isinf(factor)) memset(urgency, 0, sizeof urgency);
        memcpy(m->beta + c * SP_WAYS, start, sizeof start);
        memcpy(m->rise + c * SP_WAYS, rise, sizeof rise);
        memcpy(m->fall + c * SP_WAYS, fall, sizeof fall);
        memcpy(m->urgency + c * SP_WAYS, urgency, sizeof urgency);
    }
}

/* β += δ. Only the last proximal step can make a coefficient exactly zero, or end on its side. */
static void take_step(sp_lanes *w, const double *unit) {
    const sp_lane_model *m = &w->model;
    double size[SP_WAYS], of_ones[SP_WAYS];
    for (int l = 0; l < SP_WAYS; l++) {
        size[l] = unit[l] / w->s->mean_curvature;
        of_ones[l] = w->gradient[w->p * SP_WAYS + l] / w->s->mean_curvature;
    }
    for (sp_index j = 0; j < w->p; j++) {
        for (int l = 0; l < SP_WAYS; l++) {
            sp_index at = j * SP_WAYS + l;
            float reached = m->beta[at] + m->step[at], ahead = reached + m->proximal[at];
            bool crosses = (double)reached * ahead <= 0;
            double step = size[l] * ((double)m->step[at] + crosses * m->proximal[at]);
            step = ahead == 0 ? -w->beta[at] : step;
            w->beta[at] += step;
            of_ones[l] -= w->sums[at] * step;
        }
    }
    for (int l = 0; l < SP_WAYS; l++)
        w->beta[w->p * SP_WAYS + l] += of_ones[l] * inverse_total(w, l);
}

/* Moves β until the model's violations are a share `forcing` of the anchor's, or are tolerated.
 * False if it fails. */
bool sp_lanes_step(sp_lanes *w, double forcing) {
    double unit[SP_WAYS];
    float aim[SP_WAYS];
    for (int l = 0; l < SP_WAYS; l++) {
        unit[l] = SP_MAX(w->lane[l].largest, w->lane[l].free_tolerance);
        aim[l] = (float)SP_MAX(forcing * w->lane[l].worst, LANE_AIM);
    }
    set_hessian(w);
    set_gradient(w, unit);
    if (!(w->by_columns ? sp_lanes_descend : minimize)(w, aim)) return false;
    take_step(w, unit);
    return true;
}

/* Whether the used columns of every lane are independent. If they were not, Hx = b would have no
 * solution of moderate size for a random b. */
bool sp_lanes_have_full_rank(sp_lanes *w, const bool *is_used, double residual) {
    const sp_lane_model *m = &w->model;
    float aim[SP_WAYS];
    set_hessian(w);
    for (sp_index at = 0; at < w->p * SP_WAYS; at++) {
        float root = sqrtf(m->diagonal[at]), b = root * (float)sp_scrambled(at);
        m->beta[at] = 0;
        m->rise[at] = is_used[at] ? b : -HELD;
        m->fall[at] = is_used[at] ? b : HELD;
        m->urgency[at] = 1 / root;
    }
    for (int l = 0; l < SP_WAYS; l++) aim[l] = (float)residual;
    if (!minimize(w, aim)) return false;
    for (sp_index at = 0; at < w->p * SP_WAYS; at++) {
        if (!(fabsf(m->step[at]) <= LARGEST_PROBE * m->urgency[at])) return false;
    }
    return true;
}
