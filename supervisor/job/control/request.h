/*
 * Controlling a live job. A request and its reply are each one JSON message on the socket
 * live/ID.sock of the store: {"command": "set", "settings": [["memory", "1G"]]} is answered by
 * {"error": "..."} or {"notices": ["..."], "actions": 3}.
 */
#pragma once

#include "halter/record.h"
#include "policy/policy_file.h"

#define REQUEST_MAX_BYTES (128 * KIB)

struct request {
    const char *command;
    const struct settings *settings; /* may be NULL */
    /* For "kill-process". The second is UNMEASURED for whichever process has the pid. */
    uint64_t pid, start_ticks;
};

int request_refuse_size(struct error *error);
/* Returns the connection. */
int request_send(const char *record_path, const struct request *request, struct error *error);
/* Fails if the reply is an error. `passed_fd` may be NULL. */
int request_await_reply(int fd, json_t **reply, int *passed_fd, struct error *error);

/* Asks the job's supervisor, and prints its notices. */
int job_request(struct record *record, const struct request *request, struct error *error);

/* Waits a little for the record to have so many events of a kind or, with NULL, so many actions. */
void job_await_count(struct record *record, const char *kind, uint64_t count);

/* The supervisor's side of the same. */
int request_parse(const json_t *request, struct settings *settings, struct error *error);
