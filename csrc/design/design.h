/* The columns as solvers see them: zⱼ = (xⱼ − centreⱼ)·gainⱼ on some rows of X. */
#pragma once

#include "design/sketch.h"

typedef struct {
    sp_index n_features;
    const double *centre; /* a sparse column stays sparse only where this is 0 */
    const double *gain;   /* makes the weighted mean square 1; 0 for a column that is left out */

    /* Either the rows, with a sketch if there is one, */
    const sp_matrix *matrix;
    sp_selection rows;
    const sp_sketch *sketch;

    /* or only the weighted mean products of [X − centre, y]: symmetric, of order n_features + 1. */
    const double *gram;
} sp_design;

static inline sp_view sp_design_view(const sp_design *design, void **workspace) {
    return (sp_view){design->matrix, design->rows, design->centre, design->gain, workspace};
}

/* A sparse column is not centred, and cannot be read a block of rows at a time. */
static inline bool sp_design_has_sparse_columns(const sp_design *design) {
    return design->matrix && design->matrix->has_sparse_columns;
}

/* For a design with rows. */
static inline sp_matrix_costs sp_design_costs(const sp_design *design) {
    return design->matrix->ops->costs(design->matrix, design->rows.count);
}

static inline const double *sp_gram_row(const sp_design *design, sp_index j) {
    return design->gram + j * (design->n_features + 1);
}

/* zᵢᵀzⱼ, from the Gram matrix. */
static inline double sp_gram_entry(const sp_design *design, sp_index i, sp_index j) {
    return sp_gram_row(design, i)[j] * (design->gain[i] * design->gain[j]);
}

/* zⱼᵀy, from the Gram matrix. */
static inline double sp_gram_target(const sp_design *design, sp_index j) {
    return sp_gram_row(design, design->n_features)[j] * design->gain[j];
}
