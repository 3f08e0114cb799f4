/** @file Files, with care for those that a target controls. Failures are negative errnos. */
#pragma once
#include <sys/types.h>

#include "base/error.h"

/**
 * Open a regular file for reading, as a process whose root is `root_fd` would find it: neither
 * ".." nor a symlink leads outside. With `root_fd` AT_FDCWD, an ordinary look-up.
 * A FIFO or device is never opened, and gives -ENODEV.
 */
int file_open_regular(int root_fd, const char *path);
/** The same, but a symlink at the end of `path` is refused too. */
int file_open_regular_itself(int root_fd, const char *path);
/** Read exactly `size` bytes at `offset`. @return 0, or -ENODATA if the file ends first. */
int file_read_at(int fd, void *data, size_t size, uint64_t offset);
/** Read a file or pipe to its end, into memory that the caller frees. @return its size; -EFBIG. */
ssize_t file_read_all(int fd, size_t most, void **out);
int file_write_all(int fd, const void *data, size_t size);
int file_write_at(int fd, const void *data, size_t size, uint64_t offset);
/** Read the start of a small file, as in /proc, and end it with a NUL. @return its length. */
ssize_t file_read_text(int dir_fd, const char *path, char *text, size_t size);
/** Open a directory, making it and its parents, for the owner alone, where they are missing. */
int file_make_dir(const char *path, struct wick_error *err);
/** Visit every name in a directory until `visit` returns other than 0. @return what it did. */
int directory_each(int dir_fd, int (*visit)(const char *name, void *context), void *context);

/** A file that appears under its name whole or not at all. Only its owner can read it. */
struct draft {
	int fd;
	int dir_fd;    /* borrowed */
	char name[32]; /* empty where the file system has unnamed files */
};
#define DRAFT_INIT ((struct draft){ .fd = -1 })

int draft_open(struct draft *draft, int dir_fd);
/** Give the file its name, replacing any other. The caller syncs `fd` first if it needs to. */
int draft_commit(struct draft *draft, const char *name);
/** Close the file, and discard it unless it was committed. */
void draft_drop(struct draft *draft);
