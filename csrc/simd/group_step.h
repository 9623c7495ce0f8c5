/* One group's exact step at several λ side by side, in the eigenvectors of its block. */
#pragma once

#include "base/context.h"

enum { SP_GROUP_WAYS = 8 };
typedef double sp_by_way[SP_GROUP_WAYS];

/* What all the groups of a sweep share. */
typedef struct {
    sp_by_way share;    /* of the threshold and the ridge */
    sp_by_way movement; /* raised to the square of each step's change in its own gradient */
    double sigma;       /* the unit of the products */
    double tolerance;   /* the last relative step in a length */
    int most_steps;
    const float *products; /* by entry and way: the basis times the change of the residual */
    float *weights;        /* by way and entry: of the basis, in what the step adds to that */
    sp_by_way *scratch;    /* by entry */
} sp_group_ways;

typedef struct {
    sp_index order;
    const double *values, *roots; /* the eigenvalues, and their square roots */
    double threshold, ridge;
    double strictness; /* the inverse of the unit of movement */
    sp_by_way *gamma;  /* by entry */
    sp_by_way *pull;   /* the gradient before the residual changed */
} sp_group_block;
