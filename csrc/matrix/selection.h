/* A subset of the rows or of the columns of a matrix. */
#pragma once

#include "base/arrays.h"

/* list[first..first + count) without repeats, or that range itself if `list` is NULL. */
typedef struct {
    const sp_index *list;
    sp_index first, count;
} sp_selection;

static inline sp_selection sp_range(sp_index first, sp_index count) {
    return (sp_selection){NULL, first, count};
}

static inline sp_index sp_selected(sp_selection s, sp_index i) {
    return s.list ? s.list[s.first + i] : s.first + i;
}

/* At most `most` of the selected, from the `first` of them on. */
static inline sp_selection sp_part(sp_selection s, sp_index first, sp_index most) {
    return (sp_selection){s.list, s.first + first, SP_MIN(most, s.count - first)};
}
