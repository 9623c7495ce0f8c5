/* The tuning numbers of the group penalty's minimizers. Work is counted in multiply-adds. */
#pragma once

/* ---- Costs and heuristics: these change the time that an answer takes. ---- */

#define ENTRY_MARGIN (1. / 5) /* as in sp_penalty_ops */
#define EXIT_MARGIN 0.5
#define LEAST_ADMISSION 16 /* groups let in at once, unless more are nonzero */

/* Block descent. */
#define CHEAP_ORDER 1000       /* up to this order a factor is always affordable */
#define LARGEST_HESSIAN 10000  /* the largest order for sweeps on it, and for Newton steps */
#define LARGEST_FACTOR 12000   /* the largest order for a certificate: about 2 GB */
#define BLOCK_SPEED 3          /* of a dense block product, over a pass that is bound by memory */
#define KEEPING_MARGIN 1.2     /* favours sweeps on a Hessian that is already there */
#define SWEEPS_PER_HESSIAN 100 /* about as many as a GLM's Hessian serves */
#define EIGEN_COST 3000        /* of the blocks' eigenvectors, per slot */
#define MOST_COUPLINGS \
    16            /* a group costs no more slots' worth of products with a coupled Hessian */
#define CROWDED 3 /* coefficients per row at which full steps overshoot */
#define CROWDED_RELAXATION 0.75 /* the share of each step that is then taken */

/* Coordinate descent within one group. */
/* Blocks up to these orders are diagonalized instead. On correlated dense columns that was twice as
 * fast at orders of 250 to 700. On 1,400 indicators it was 17 times slower. */
#define LARGEST_SPECTRUM 1000
#define LARGEST_SPARSE_SPECTRUM 100
#define MOST_BLOCK_PASSES 3
#define LAST_BLOCK_GAIN 1e-2 /* they end with one that gains this share of what the first did */
#define LEAST_STRETCH 0.1    /* the curvature along γ, over what the diagonal alone gives it */

/* Newton steps between the sweeps. */
#define SWEEPS_PER_REVIEW 3 /* of whether they are due */
#define FORESIGHT 8.0       /* most sweeps foretold per sweep seen: descent often stalls briefly */
#define NEWTON_PRODUCTS 20  /* with the Hessian in one call; twice that for tied outputs */
#define NEWTON_AIM 0.3      /* the violation, in tolerances, at which a call ends */
#define NEAR_KINK 1e-3 /* a step that meets a kink within this share goes whole, or to the kink */
#define CG_AIM 0.1     /* the violation that conjugate gradients aim for */
#define LEAST_CG_SHARE 3e-3 /* the least share of the present one that they aim for */

/* The dual Newton method. The first three bound the memory, and the time of one call of LAPACK. */
#define MOST_DUAL_ROWS 4000
#define MOST_RAYS 10000
#define MOST_FILL (1 << 27) /* zeros stored, since sparse columns are copied in full */
#define FRESH_STEPS 3       /* that a new factor needs at each λ */
#define KINKED_STEPS 5      /* the same with an ℓ1 term, whose kinks the factor does not follow, */
#define KINKED_OUTPUT_STEPS 9 /* and with several outputs too, whose kinks it averages */
#define LAMBDAS_PER_FACTOR 8  /* about as many as one serves */
#define SINGLE_COST 0.6       /* of a float32 product that is bound by memory */
#define STEP_OVERHEAD 20      /* of a step, per slot and per entry of η */
#define SWEEP_SLOWDOWN 2      /* sweeps take about this much longer than the products they count */
#define CLOSER_GUESS 1e4      /* a point that is this much closer replaces descent's guess */

/* Batches of λ. The first seven say when they start. On up to 500 rows, or with groups of 1 or of
 * 100, they were 5 to 75% slower than the other routes. */
#define LEAST_BATCH_ROWS 750
#define LEAST_BATCH_SHARE 0.3 /* slots per row */
#define LEAST_BATCH_GROUP 2.5 /* slots per group, on average */
#define LARGEST_BATCH_GROUP 50
#define WIDEST_BATCH_STEP 0.9      /* the least ratio of neighbouring λ */
#define LEAST_BATCH_SIMD 4         /* doubles in a vector: with 1 they were up to 14% slower */
#define FINEST_BATCH_ACCURACY 5e-8 /* that single precision reaches from a rough anchor */
#define BATCH_LANES SP_GROUP_WAYS
#define BASIS_SLAB \
    (1 << 21)           /* floats allocated at once for the bases, so that they get huge pages */
#define BATCH_SPEED 0.8 /* of a lane over a sweep on the rows, per double in a SIMD vector */
#define BATCH_GROUP_COST 0.5 /* of visiting a group in one lane, per row */
#define MOST_BATCH_SWEEPS 60 /* that are affordable: independent groups take 12 to 35 */
#define FORCED_BATCH_SWEEPS 500
#define BATCH_OVERRUN 2           /* times the affordable sweeps, to finish a batch that is begun */
#define FIRST_BATCH_SHARE 0.6     /* the same for the first batch, which is the easiest */
#define BATCH_GROWTH 1.25         /* of the sweeps from one batch to the next */
#define TELLING_BATCH_SWEEPS 8    /* after so many, their rate foretells the rest */
#define ROUGH_BATCH_ACCURACY 5e-3 /* of the first anchors, beside the thresholds */
#define ROUGH_BATCH_SHARE 0.3     /* of the affordable sweeps that those may take */
#define FIRST_BATCH_MARGIN 0.93   /* a group joins a batch at this share of its threshold, */
#define BATCH_MARGIN 0.98         /* or at this one at a first anchor, */
#define WAKING_MARGIN 0.99        /* and is swept from there only at this one */
#define BATCH_AIM 0.8             /* the last sweep's movement, in tolerances */

/* ---- Numerical tolerances: these decide what counts as an answer. ---- */

#define LEAST_NORM_SHARE 0x1p-60 /* lost in rounding, but a penalized group keeps a threshold */

#define MOST_SWEEPS 10000
#define MOST_NEWTON_CALLS 100
#define MOST_STEPS_PER_CALL 30
#define MOST_TRIALS 16         /* of a line search */
#define MOST_SECULAR_STEPS 100 /* of Newton's method for the length of one group */
#define SECULAR_TOLERANCE 1e-4 /* their last relative step, which leaves about its square */
#define LEAST_EIGENVALUE 1e-12 /* over a block's largest: bounds steps along dependent columns */
#define FACTOR_DAMPING 1e-14   /* raises the diagonal by a little more than a factor's rounding */

#define MOST_DUAL_STEPS 50
#define MOST_DUAL_STALLS 3
#define MOST_RENEWALS 3          /* of the factor, in one solve */
#define MOST_CHECKS 5            /* evaluations in float64, in one solve */
#define DIVERGENCE 1e3           /* times the least violation so far */
#define LEAST_ROW_CURVATURE 1e-8 /* over the mean, since each row is divided by its own */
#define SINGLE_DAMPING 2e-6      /* raises diagonals, to cover single precision's rounding */
