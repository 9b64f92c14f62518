/* What the commands that control a live job have in common. */
#pragma once

#include "cli/cli.h"
#include "job/control/request.h"

#define ONE_JOB .operands = {VALUE_LIVE_JOB}, .least_operands = 1, .most_operands = 1

/* Opens the job that the operand names, taking a live one before any that has finished. */
int live_find(const struct arguments *arguments, struct record **record, struct error *error);
/* The same, and fails if it has finished. */
int live_open(const struct arguments *arguments, struct record **record, json_t **job,
              struct error *error);
int live_await_result(struct record *record, json_t **result, struct error *error);
/* Makes the request of the job that the operand names. With `result`, waits for the job's end. */
int live_ask(const struct arguments *arguments, const struct request *request, json_t **result,
             struct error *error);
