/* Lists of the places where a test holds. They are too many and too random to branch on one by
 * one, so each block of places first becomes a mask. */
#pragma once

#include "simd/vector.h"

enum { HIT_BLOCK = 48 };

/* The place of the only bit that is set, read off a float's exponent. */
INLINE sp_index place_of(int64_t bit) {
    double value = (double)bit;
    memcpy(&bit, &value, sizeof bit);
    return (bit >> 52) - 1023;
}

/* Appends first + l for each bit l, and returns the new count. */
INLINE sp_index append_hits(int64_t hits, sp_index first, sp_index *list, sp_index count) {
    for (; hits; hits &= hits - 1) list[count++] = first + place_of(hits & -hits);
    return count;
}
