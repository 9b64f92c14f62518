/* Acting on a job is running one of halter's own commands, while the screen goes on. */
#pragma once

#include "util/buffer.h"
#include "util/error.h"

#define ERRANDS_MAX 32
#define OUTCOME_SIZE 1024

struct errand {
    pid_t pid;
    int output_fd, messages_fd;
    char success[256];
};

struct errands {
    struct errand items[ERRANDS_MAX];
    size_t count;
};

struct outcome {
    bool failed;
    bool remarked; /* the command had something to say */
    char text[OUTCOME_SIZE];
    char output[64]; /* the first line */
};

/* `words` follow the program's name. `success` is the outcome if the command ends well. */
int errands_start(struct errands *errands, const struct strings *words, const char *success,
                  struct error *error);
/* Returns whether one has ended. */
bool errands_collect(struct errands *errands, struct outcome *outcome);
/* Those still running go on by themselves. */
void errands_free(struct errands *errands);
