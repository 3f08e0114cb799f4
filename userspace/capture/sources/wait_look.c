#include "userspace/capture/sources/wait_look.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>

enum {
	MAX_OUTSIDE_COPY = 1 << 20,
	/** Of a stack whose top is unknown, such as a coroutine's. */
	BLIND_COPY = 48 << 10,
};

/* The kernel says EAGAIN after a million threads without output. */
static bool read_listing(FILE *listing, void *data, size_t size)
{
	size_t done = 0;
	while ((done += fread((char *)data + done, 1, size - done, listing)) < size &&
	       ferror(listing) && (errno == EAGAIN || errno == EINTR))
		clearerr(listing);
	return done == size;
}

static bool read_thread(FILE *listing, struct blocked_thread *out)
{
	return read_listing(listing, out, BRIEF_LISTING_SIZE) &&
	       (out->is_brief ||
		(out->path_size <= sizeof(out->path) &&
		 read_listing(listing, (char *)out + BRIEF_LISTING_SIZE,
			      PATHLESS_LISTING_SIZE - BRIEF_LISTING_SIZE + out->path_size)));
}

int wait_look_run(int link_fd, void (*visit)(const struct blocked_thread *thread, void *context),
		  void *context)
{
	AUTO(fd) int fd = bpf_iter_create(link_fd);
	FILE *listing = fd < 0 ? NULL : fdopen(fd, "r");
	if (!listing)
		return -errno;
	fd = -1;
	char buffer[32 << 10];
	setvbuf(listing, buffer, _IOFBF, sizeof(buffer));
	struct blocked_thread thread;
	while (read_thread(listing, &thread))
		visit(&thread, context);
	int rc = ferror(listing) ? -errno : 0;
	fclose(listing);
	return rc;
}

void listed_cgroup(const struct blocked_thread *thread, union listed_record *out)
{
	out->record = (struct sample_record){ .time_ns = thread->sample.time_ns,
					      .cgroup_id = thread->sample.cgroup_id,
					      .layout = thread->path_size,
					      .flags = SAMPLE_CGROUP_NOTE };
	memcpy(out->bytes + sizeof(out->record), thread->path, thread->path_size);
}

void listed_sample(const struct blocked_thread *thread, union listed_record *out)
{
	struct sample_record *record = &out->record;
	*record = thread->sample;
	uint8_t *rest = mempcpy(out->bytes + sizeof(*record), thread->frames,
				record->kernel_frames * sizeof(*thread->frames));
	if (record->end == END_32_BIT) {
		memcpy(rest, &thread->cold.state.pc, sizeof(uint64_t));
		record->user_frames = 1;
	} else if (record->end == END_NONE) {
		memcpy(rest, &thread->cold, sizeof(thread->cold));
		record->end = END_COLD;
	}
}

struct reader outside_stack_read(struct outside_stack *stack, const struct blocked_thread *thread)
{
	const struct sample_record *sample = &thread->sample;
	if (stack->memory.pid != sample->pid || stack->memory.layout != sample->layout) {
		target_close(&stack->memory);
		stack->memory =
			(struct target_memory){ sample->pid, sample->tid, sample->layout, -1 };
	}
	struct stack_piece piece = { (thread->cold.state.sp & ~7ULL) - ARCH_RED_ZONE };
	if (!stack->buffer && !(stack->buffer = malloc(sizeof(piece) + MAX_OUTSIDE_COPY)))
		return reader_of(NULL, 0);
	/* Both glibc and musl keep a thread's own data just above its stack. */
	uint64_t size = MIN(thread->cold.state.initial_sp + 16 - piece.address,
			    thread->thread_pointer - piece.address);
	size = size <= MAX_OUTSIDE_COPY ? size : BLIND_COPY;
	piece.size = target_read_some(&stack->memory, piece.address, stack->buffer + sizeof(piece),
				      size) &
		     ~7ULL;
	memcpy(stack->buffer, &piece, sizeof(piece));
	return reader_of(stack->buffer, sizeof(piece) + piece.size);
}

void outside_stack_drop(struct outside_stack *stack)
{
	target_close(&stack->memory);
	free(stack->buffer);
	*stack = OUTSIDE_STACK_INIT;
}
