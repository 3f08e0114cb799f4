/** @file The command of `wick record -- COMMAND`, held back until sampling has begun. */
#pragma once
#include <sys/types.h>

#include "base/error.h"

struct launch {
	const char *name;
	pid_t pid; /* 0 if there is none */
	int fd;	   /* one byte down it starts the command; an errno comes back if exec fails */
};
#define LAUNCH_INIT ((struct launch){ .fd = -1 })

/** Fork now, so that the command inherits none of wick's later signal mask, limits or files. */
int launch_prepare(struct launch *launch, char **argv, struct wick_error *err);
int launch_start(struct launch *launch, struct wick_error *err);
/** Wait for the command, passing on the signals that would end wick. @return a shell's exit status.
 */
int launch_wait(struct launch *launch);
/** A command that has not been started never will be. */
void launch_drop(struct launch *launch);
/** The file that the command will run, which the caller frees; or NULL. */
char *launch_find_program(const struct launch *launch);
