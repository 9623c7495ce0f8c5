/* The driver's tuning numbers. Work is counted in multiply-adds. */
#pragma once

/* ---- Costs and heuristics: these change the time that an answer takes. ---- */

/* Hidden λ bridge any step of the grid that is wider than WIDEST_STEP, at low accuracy. */
#define WIDEST_STEP 0.8
#define HIDDEN_ACCURACY 1e-2
#define LOWEST_HIDDEN 1e-12     /* as a share of the first λ */
#define SEPARATION_HEADROOM 1e9 /* raises that on the way to λ = 0, where separation must show */
#define QUIET_SHARE 1e-2        /* of the first λ: few features enter below, so steps may widen */
#define EASY_ROUNDS 4           /* steps widen after a λ that took no more rounds than this */
#define WIDEST_QUIET_STEP 0.2   /* the ratio of λ to which they may widen */
#define SPLIT_MARGIN 0.99       /* keeps a step that is only just too wide from being split */
#define MOST_POLISHED_LAMBDAS 2 /* a call with so few λ solves them to rounding level */
/* A Gram matrix of so few features needs none. Going without made fits of 40 targets 3 to 38%
 * faster at 10 and 30 features, and up to 12% slower at 60 and 120. */
#define SMALL_GRAM 32

/* Extrapolation along the path. */
#define LONGEST_BETA_STEP 2.5   /* the most past steps by which β is extrapolated */
#define LONGEST_GRADIENT_STEP 2 /* the same for the gradient */
#define LEAST_MARGIN_STEP 0.02  /* the least relative step in λ that the screen allows for */
#define MOST_MARGIN_STEP 0.1    /* the largest */
#define FORECAST_LOOSENING 10   /* of the tolerances, for a model that is only a forecast */

/* The working set and the screen. */
#define EVICTION_BATCH 8          /* repacking pays for so many idle slots, plus one in so many */
#define GATHER_COST 16            /* of fetching a column from X, in products with it */
#define CACHED_ELEMENTS (1 << 20) /* entries of Z that stay in cache between Zβ and Zᵀr */
#define LEAST_DEPTH 4096          /* the fewest rows in such a block */
#define SHARED_DEPTH 512          /* its rows where several classes read each column */

/* The model and its Hessian. */
#define LOSS_COST 16.0        /* of evaluating the loss, per row and output */
#define ROW_PASS_SLOWDOWN 2.5 /* weighs a gradient from the rows against size² from the Hessian */
#define PAIRED_ENTRY_COST 40  /* of sorting one entry of sparse columns into its row */
#define PAIR_COST 3           /* of each product within a row */
#define MOST_BLOCK_ELEMENTS (1 << 23)  /* of the weighted columns that are held at once */
#define LEAST_BLOCK_ELEMENTS (1 << 19) /* where they would outgrow X, so many, */
#define BLOCK_SHARE 0.03               /* or this share of a pass over X */

/* The Newton loop. */
#define CHEAP_PASS 2e4           /* a GLM whose pass costs less is solved to rounding level */
#define LASSO_STEP_COST 2e3      /* of a lasso's step; on 40 to 90 rows, 2e4 lost up to 25% */
#define FIRST_SWEEPS 25          /* a first guess at the sweeps of descent per solve */
#define FIRST_SPARSE_SWEEPS 12   /* the same for squared error on sparse columns */
#define UNPENALIZED_SWEEPS 10000 /* the same without a penalty, where descent is slow */
#define SWEEP_MEMORY 3           /* the solves over which that guess is then averaged */
#define DESCENT_AIM 0.7          /* descent sees violations mid-sweep, so it aims at this share */
#define LEAST_STRICTNESS 1e-3    /* the least share that it aims at, for a GLM that stalls */
#define STRICTNESS_RANGE 1e3     /* the violation, in tolerances, below which stalls count */
#define STALLED_PASSES 10        /* passes assumed to be left where the last made no progress */
/* Forcing terms: a model is solved to this share of the present violation. */
#define FORCING_BY_FACTOR 1e-3
#define FORCING_BY_DESCENT 0.004
#define FORCING_WHEN_STALE 0.02 /* with an old Hessian and a ridge */
#define LEAST_FORCING 0.5       /* the tightest aim that they give, in tolerances */

/* When λ go in lanes. On 5,000 to 100,000 rows, they won from these sizes on. */
#define LEAST_LANE_ROWS 2       /* for each column */
#define LEAST_GLM_LANE_ROWS 4   /* at 2, logistic word counts took up to 1.4 times as long */
#define LEAST_LANE_SET 100      /* variables in the working set, */
#define LEAST_LANE_SHARE 0.025  /* and a pass over them, as a share of a product in lanes */
#define MOST_LANE_INFLATION 1e3 /* of the unpenalized variables' variance */
#define WIDEST_LANES 0.4        /* by columns, the least ratio of eight steps; a default has 0.47 */
#define LANE_SWEEP_COST 3       /* in passes over its columns */
/* Eight λ may take the products that a factor of order k would cost them, a·k² + b·k³ each. */
#define LEAST_LANE_BUDGET 24 /* and so many more, for the passes over the rows */
#define MOST_LANE_BUDGET 2000
#define FACTOR_SQUARE 4.5    /* a, */
#define FACTOR_CUBE 0.006    /* b, */
#define FACTOR_OF_GLM 3      /* and both times this for a GLM */
#define FIRST_STEP_SHARE 0.3 /* of those products, for a GLM's first step; it took 0.15 to 0.3 */
#define RETRY_GROWTH 3       /* of that budget, before lanes that have failed are tried again */

/* The iteration in lanes. */
#define MOST_ANCHORS 16
#define LANE_AIM 0.5           /* in tolerances, which leaves room for float32's error */
#define RESTING_SHARE 0.5f     /* of its aim, below which a lane stops */
#define LONGEST_LANE_STEP 1e3f /* in proximal steps; its inverse is the shortest */
#define LANE_PRECISION 3e-7    /* the share of a violation that float32 can resolve */
#define LANE_FORCING 0.05      /* times `kkt`, up to 1: the share that a GLM's step leaves */
#define FAR_VIOLATION 1e-2     /* a step from a larger `kkt` renews the curvature */
#define LEAST_LANE_CURVATURE 1e-12
#define LONGEST_CURVE 2 /* times the lanes' span in log λ, over which a GLM is extrapolated */
/* Sums over longer columns lose too many digits in float32 for one step to solve squared error, so
 * the first stops halfway. On word counts that saved a fifth of the products. */
#define LONG_LANE_COLUMN 2000
#define HALF_PRECISION 1e-3
#define NEAR_LANE_THRESHOLD 0.97 /* of it, from which a zero keeps a column; 0.85 cost 15% more */
#define OVERLAP_NOISE 1e-7       /* the relative error of products of moves in float32 */

/* ---- Numerical tolerances: these decide what counts as an answer. ---- */

/* When iterations give up. */
#define MOST_REFINEMENTS 200
#define MOST_NEWTON_STEPS 500
#define MOST_ADMISSIONS 2000 /* at one λ of a concave penalty */
#define MOST_BACKTRACKS 30
#define MOST_STALLS 3   /* at rounding level; four times as many at a set accuracy */
#define STALL_RANGE 16  /* a GLM's step counts as a stall within so many tolerances */
#define CONTRACTION 0.9 /* refinement goes on while squared corrections shrink this much */

/* The line search, and Levenberg's damping as a share of the mean curvature. */
#define VALUE_NOISE 1e-11 /* a smaller relative change of the objective is rounding */
#define SLOPE_NOISE 1e-10 /* the most, relative to y's size, that is forgiven in a slope */
#define SHORT_STEP 0.05   /* a shorter step from a fresh Hessian raises the damping */
#define LEAST_DAMPING 1e-13
#define CARRIED_DAMPING 1e-9 /* the most that passes from one solve to the next */
#define MOST_DAMPING 1e3
#define SHIFT_DAMPING 1e-13  /* keeps a shift-invariant loss's model convex in rounding */
#define SHIFT_CURVATURE 1e-6 /* holds the shift of an unpenalized feature */

/* Separation: so many steps diverge, and the gradient or the curvature has all but vanished. */
#define DIVERGING_STEPS 4
#define CONVERGING_SLOPE 0.1  /* a step that leaves less of its slope is converging */
#define DIVERGING_SLOPE 0.7   /* one that leaves up to this share is diverging */
#define VANISHING_STEP 1e-8   /* in units of η; a diverging step is of order 1 */
#define TELLING_VIOLATION 100 /* within so many tolerances the slopes are noise */
#define FLAT_GRADIENT 1e-11   /* relative to y's size */
#define FLAT_CURVATURE 1e-10  /* relative to y's size */

/* A concave penalty's ladder. The default grids of λ lie on its rungs, so they cost no detours. */
#define RUNGS_PER_HUNDREDFOLD 99.0
#define FINE_RUNGS 198       /* down to 1e-4 of the first λ; */
#define COARSE_RUNG 0.7      /* the ratio of λ from there on */
#define SAME_RUNG 1e-9       /* a λ within this share of a rung is on it */
#define RUNGS_PER_ESCAPE 2   /* a lower minimum is sought at one fine rung in so many, */
#define MOST_ESCAPES 20      /* and so many times there */
#define LADDER_TOL 1e-6      /* a looser `tol` would change which features enter */
#define CHEAP_HESSIAN 2e7    /* rows·size², up to which each solve starts from a new Hessian */
#define SEPARATION_PUSH 100  /* a fit diverges if a gradient so many times smaller */
#define SEPARATION_DRIFT 1.0 /* moves some η by this much */

/* The certificate. */
#define AIMED_SHARE 0.9        /* of `tol`, which the solver aims for */
#define TIE_MARGIN 1e-10       /* above the threshold, or tied columns would swap for ever */
#define SPARSE_TIGHTENING 6    /* an intercept's error shows in columns that are not centred */
#define SLIGHT_RIDGE 1e-10     /* tiny beside the columns, yet far above rounding */
#define LEAST_GAP_TOL 1e-9     /* no gap is asked for more than this `tol` would */
#define KKT_GAP_MARGIN 1.2     /* the κ, in `tol`, up to which the gap needs no pass */
#define LARGEST_KAPPA 1e-3     /* beyond it, scaling the dual point is no use at the default tol */
#define TRUSTED_INFLATION 1e10 /* a factor errs by about ε·tr(H⁻¹), and the trace is estimated */
#define TRUSTED_DAMPING 1e-3   /* times tr(H⁻¹): damping hides any curvature below its own */
#define DEPENDENCE 1e-9        /* cross-products take a column explained this closely as a copy */
#define RIDGE_ERROR 1e-4       /* the share to which a ridge's β must be known, despite rounding */
#define RESOLUTION 1e-11       /* a residual below this share of y's size is an exact fit */

/* A random vector's part along a dependence of k columns leaves a residual below r with a chance
 * of about r·√k. So eight probes need only a rough solve, and one probe a close one. */
#define SHARED_PROBE_RESIDUAL 1e-3
#define SINGLE_PROBE_RESIDUAL 1e-6
#define LARGEST_PROBE 1e4f /* a larger solution may owe its existence to rounding */
