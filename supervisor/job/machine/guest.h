/*
 * The init of a machine. It runs the job as `halter run --sandbox` would, as an ordinary user who
 * can reach neither halter nor the serial port, and is the far end of the job's streams.
 */
#pragma once

/* Returns only if it fails. */
int guest_main(void);
