/** @file The secret that a server asks for, kept in a file. */
#pragma once
#include "base/error.h"

/** The rest of `text` is zeros. */
struct token {
	char text[512];
};

/** A random one. */
int token_make(struct token *out, struct wick_error *err);
/**
 * Read the file. If there is none, first make it, with a random token, for its owner alone.
 * `must_be_own` refuses a file that another user has put there.
 */
int token_load(const char *path, bool must_be_own, struct token *out, struct wick_error *err);
/** Takes a time that does not depend on the token. */
bool token_matches(const struct token *token, const char *offered);
