/*
 * The carrier stands for the command on the host. It runs in the sandbox with the caller's streams,
 * starts QEMU, and carries streams and signals to the guest, so the supervisor, the front and the
 * terminal treat it as they would any command.
 */
#pragma once

/* A signal that was sent to the command's whole group comes to the carrier with this si_code. */
#define CARRIER_GROUP_CODE SI_QUEUE

/* The words are the number of the supervisor's channel, the guest's root, and QEMU's command line.
 */
int carrier_main(char **words);
