/* What every kernel call shares: its status, its memory, its interrupt hook and its routines.
 *
 * The status is sticky. After a failure every allocation returns NULL and every poll says stop,
 * so a kernel checks once after a group of calls and simply returns. The context owns all memory,
 * so an early return leaks nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef int64_t sp_index;

#define SP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define SP_MAX(a, b) ((a) > (b) ? (a) : (b))

/* For a function that must be compiled anew around its constant arguments. */
#if defined(_MSC_VER)
#define INLINE static __forceinline
#else
#define INLINE static inline __attribute__((always_inline))
#endif

typedef enum { SP_OK, SP_NO_MEMORY, SP_INTERRUPTED } sp_status;

typedef struct {
    const struct sp_blas *blas;
    const struct sp_simd *simd;
    /* Called now and then, and with finished = 1 after each point of a path. Nonzero stops. */
    int (*listen)(void *listener, int finished);
    void *listener;
    bool wants_progress;
    double work_between_polls;
    /* If set, it is told of each block taken (bytes > 0), which it may refuse, and given back. */
    int (*audit)(void *auditor, int64_t bytes);
    void *auditor;
    unsigned forced_routes, taken_routes; /* as in base/routes.h */
    sp_status status;
    double work; /* multiply-adds so far; algorithms choose by this, never by the clock */
    double work_at_last_poll;
    struct sp_block *blocks;
} sp_context;

/* Zeroed and aligned to a cache line. */
void *sp_alloc(sp_context *ctx, sp_index count, size_t size);
#define SP_NEW(ctx, type, count) ((type *)sp_alloc(ctx, count, sizeof(type)))

/* If `count` exceeds the size of `memory` (or NULL), moves it to a zeroed block with room to spare.
 * On failure it is returned as it was. */
void *sp_reserve(sp_context *ctx, void *memory, sp_index count, size_t size);
#define SP_RESERVE(ctx, array, count) ((array) = sp_reserve(ctx, array, count, sizeof *(array)))

void sp_free(sp_context *ctx, void *memory);
void sp_free_all(sp_context *ctx);

/* Counts `work` multiply-adds, and lets the listener interrupt. True means stop. */
bool sp_poll(sp_context *ctx, double work);

/* Reports a finished point of a path. True means stop. */
bool sp_report_progress(sp_context *ctx);
