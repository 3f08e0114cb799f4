/** @file The file that `-o` names: it appears whole or not at all, and under sudo it is the
 * caller's. A symbolic link to a file stays, and that file is replaced. */
#pragma once
#include <stdio.h>

#include "base/file.h"

struct print_options;
struct query_result;

struct output_file {
	const char *path;
	struct draft draft; /**< Write to `draft.fd`. */
	int dir_fd;	    /**< -1 for "-", a pipe or a device, which are written directly. */
	char *name;	    /**< In `dir_fd`. */
};
#define OUTPUT_FILE_INIT ((struct output_file){ .draft = { .fd = -1 }, .dir_fd = -1 })

bool output_file_is_stdout(const char *path);
int output_file_open(struct output_file *file, const char *path, struct wick_error *err);
/** A stream to the open file, which the caller closes. */
int output_file_stream(const struct output_file *file, FILE **out, struct wick_error *err);
int output_file_commit(struct output_file *file, struct wick_error *err);
/** Print the report to the file, and commit it. */
int output_file_save_report(struct output_file *file, const struct query_result *result,
			    const struct print_options *options, struct wick_error *err);
void output_file_drop(struct output_file *file);
