/* Two-way choices that lie beneath every solver, and so are forced and recorded in the context.
 * _core/routes.py names them, in this order. */
#pragma once

#include "base/context.h"

/* Choice c has bit 2c for "no" and bit 2c + 1 for "yes". */
typedef enum {
    SP_COVARIANCE_IN_REGISTERS, /* or by BLAS */
    SP_SKETCH_IN_PLACE,         /* or a copy */
    SP_SCAN_SKETCH,             /* or X itself */
    SP_RESCAN_LISTED            /* or all features */
} sp_shared_choice;

/* The forced answer, or else `is_cheaper`; but never yes unless it `is_possible`. */
static inline bool sp_choose_shared(sp_context *ctx, sp_shared_choice choice, bool is_possible,
                                    bool is_cheaper) {
    unsigned no = 1u << (2 * choice);
    unsigned yes = no << 1;
    bool is_forced = ctx->forced_routes & (no | yes);
    bool answer = is_possible && (is_forced ? (ctx->forced_routes & yes) != 0 : is_cheaper);
    ctx->taken_routes |= answer ? yes : no;
    return answer;
}
