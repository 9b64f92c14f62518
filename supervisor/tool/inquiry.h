/*
 * Asking a job's gate about one call, without waiting. The request ends with the stream, and the
 * answer is {"refusal": null or a sentence, "calls": how many the job has recorded}.
 */
#pragma once

#include "util/json.h"
#include "util/loop.h"

struct inquiry {
    struct buffer text; /* the request, which the caller puts here, and then the answer */
    /* `refusal` is NULL only if the gate has allowed the call. The handler may clear the inquiry.
     */
    void (*answered)(void *userdata, const char *refusal, uint64_t calls);
    void *userdata;

    struct loop_source *source;
    size_t sent;
    bool listening;
};

/* Takes over *fd. */
int inquiry_start(struct inquiry *inquiry, struct loop *loop, int *fd);
void inquiry_clear(struct inquiry *inquiry);

/* The gate's side. */
void inquiry_answer(int fd, const char *refusal, uint64_t calls);
