#include "userspace/http/token.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

enum {
	RANDOM_BYTES = 32,
	SHORTEST = 16,
};

int token_make(struct token *out, struct wick_error *err)
{
	*out = (struct token){ "" };
	uint8_t random[RANDOM_BYTES];
	if (TEMP_FAILURE_RETRY(getrandom(random, sizeof(random), 0)) != sizeof(random))
		return error_sys(err, -errno, "make a token");
	text_hex(out->text, random, sizeof(random));
	return 0;
}

static int make(const char *path, struct token *out, struct wick_error *err)
{
	if (token_make(out, err) < 0)
		return err->code;
	AUTO(heap) char *copy = strdup(path);
	AUTO(fd) int dir_fd = copy ? file_make_dir(dirname(copy), err) : error_no_memory(err);
	if (dir_fd < 0)
		return dir_fd;
	AUTO(draft) struct draft file = DRAFT_INIT;
	int rc = draft_open(&file, dir_fd);
	if (rc == 0 && (dprintf(file.fd, "%s\n", out->text) < 0 || fdatasync(file.fd) < 0))
		rc = -errno;
	rc = rc ?: draft_commit(&file, text_base_name(path));
	if (rc == -ENOSPC || rc == -EDQUOT) /* no one knows the token, so nothing is exposed */
		log_warning("no room for a token in %s: make some, and send SIGHUP", path);
	else if (rc < 0)
		return error_sys(err, rc, "write a token to %s", path);
	else
		log_info("made a token in %s", path);
	return 0;
}

int token_load(const char *path, bool must_be_own, struct token *out, struct wick_error *err)
{
	*out = (struct token){ "" };
	struct stat status;
	if (must_be_own && lstat(path, &status) == 0 && status.st_uid != geteuid())
		return error_set(err, -EPERM,
				 "%s is another user's: remove it, or name it with --token-file",
				 path);
	char text[sizeof(out->text)];
	ssize_t size = file_read_text(AT_FDCWD, path, text, sizeof(text));
	if (size == -ENOENT)
		return make(path, out, err);
	if (size < 0)
		return error_sys(err, (int)size, "read the token in %s", path);
	const char *start = text_trim_file(text);
	size_t length = strcspn(start, " \t\r\n");
	if (length < SHORTEST || size == sizeof(text) - 1 || start[length])
		return error_set(
			err, -EINVAL,
			"%s must hold one word of %d to 500 characters; remove it to have one made",
			path, SHORTEST);
	memcpy(out->text, start, length);
	return 0;
}

bool token_matches(const struct token *token, const char *offered)
{
	struct token padded = { "" };
	if (!offered || !*offered || strlen(offered) >= sizeof(padded.text))
		return false;
	memcpy(padded.text, offered, strlen(offered));
	volatile char difference = 0;
	for (size_t i = 0; i < sizeof(padded.text); i++)
		difference |= padded.text[i] ^ token->text[i];
	return !difference;
}
