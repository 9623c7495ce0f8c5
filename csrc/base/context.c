/* A context's memory, as a linked list of aligned blocks, and its polls. */
#if defined(__linux__)
#define _DEFAULT_SOURCE
#include <sys/mman.h>
#endif

#include "base/context.h"

#include <stdlib.h>
#include <string.h>

/* AddressSanitizer sees only whole allocations, so it is told which parts are padding. */
#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#define FORBID ASAN_POISON_MEMORY_REGION
#define PERMIT ASAN_UNPOISON_MEMORY_REGION
#else
#define FORBID(memory, bytes) ((void)0)
#define PERMIT(memory, bytes) ((void)0)
#endif

enum { ALIGNMENT = 64, PAGE = 4096, HUGE_BLOCK = 1 << 22 };

/* Sits just before the memory that it describes. */
struct sp_block {
    struct sp_block *previous, *next;
    void *allocation;
    size_t bytes;
    double margin[2]; /* where an index of −1 lands */
};

enum { OVERHEAD = sizeof(struct sp_block) + ALIGNMENT };

static struct sp_block *block_of(void *memory) { return (struct sp_block *)memory - 1; }

/* Faulting in small pages costs more than a pass over the same memory. */
static void prefer_huge_pages(char *memory, size_t bytes) {
#if defined(MADV_HUGEPAGE)
    size_t to_page = PAGE - (uintptr_t)memory % PAGE;
    if (bytes >= HUGE_BLOCK) madvise(memory + to_page, bytes - to_page, MADV_HUGEPAGE);
#else
    (void)memory;
    (void)bytes;
#endif
}

static bool audit(sp_context *ctx, int64_t sign, size_t bytes) {
    return !ctx->audit || ctx->audit(ctx->auditor, sign * (int64_t)(bytes + OVERHEAD));
}

void *sp_alloc(sp_context *ctx, sp_index count, size_t size) {
    if (ctx->status != SP_OK) return NULL;
    bool fits = count >= 0 && (uint64_t)count <= (SIZE_MAX / 2) / size;
    size_t bytes = fits ? (size_t)count * size : 0;
    bool is_allowed = fits && audit(ctx, 1, bytes);
    char *allocation = is_allowed ? calloc(1, bytes + OVERHEAD) : NULL;
    if (!allocation) {
        ctx->status = SP_NO_MEMORY;
        return NULL;
    }
    char *memory = allocation + sizeof(struct sp_block);
    memory += ALIGNMENT - (uintptr_t)memory % ALIGNMENT;
    prefer_huge_pages(memory, bytes);

    struct sp_block *block = block_of(memory);
    *block = (struct sp_block){NULL, ctx->blocks, allocation, bytes, {0}};
    FORBID(block->margin, sizeof block->margin);
    FORBID(memory + bytes, (size_t)(allocation + ALIGNMENT - (char *)block));
    if (ctx->blocks) ctx->blocks->previous = block;
    ctx->blocks = block;
    return memory;
}

static void *grow(sp_context *ctx, void *memory, sp_index count, size_t size) {
    void *larger = sp_alloc(ctx, count, size);
    if (!larger) return memory;
    if (memory) {
        PERMIT(memory, block_of(memory)->bytes);
        memcpy(larger, memory, SP_MIN(block_of(memory)->bytes, block_of(larger)->bytes));
    }
    sp_free(ctx, memory);
    return larger;
}

void *sp_reserve(sp_context *ctx, void *memory, sp_index count, size_t size) {
    if (!memory || (uint64_t)count > block_of(memory)->bytes / size) {
        memory = grow(ctx, memory, 2 * count, size);
        if (ctx->status != SP_OK) return memory;
        FORBID(memory, block_of(memory)->bytes);
    }
    PERMIT(memory, (size_t)count * size);
    return memory;
}

void sp_free(sp_context *ctx, void *memory) {
    if (!memory) return;
    struct sp_block *block = block_of(memory);
    if (block->next) block->next->previous = block->previous;
    if (block->previous) {
        block->previous->next = block->next;
    } else {
        ctx->blocks = block->next;
    }
    audit(ctx, -1, block->bytes);
    free(block->allocation);
}

void sp_free_all(sp_context *ctx) {
    while (ctx->blocks) sp_free(ctx, ctx->blocks + 1);
}

static bool listen(sp_context *ctx, int finished) {
    ctx->work_at_last_poll = ctx->work;
    if (ctx->status == SP_OK && ctx->listen && ctx->listen(ctx->listener, finished)) {
        ctx->status = SP_INTERRUPTED;
    }
    return ctx->status != SP_OK;
}

bool sp_poll(sp_context *ctx, double work) {
    ctx->work += work;
    if (ctx->work - ctx->work_at_last_poll >= ctx->work_between_polls) return listen(ctx, 0);
    return ctx->status != SP_OK;
}

bool sp_report_progress(sp_context *ctx) {
    return ctx->wants_progress ? listen(ctx, 1) : ctx->status != SP_OK;
}
