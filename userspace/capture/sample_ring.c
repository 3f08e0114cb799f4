#include "userspace/capture/sample_ring.h"

#include <linux/bpf.h>
#include <sys/mman.h>

int sample_ring_open(struct sample_ring *ring, int fd, size_t size, struct wick_error *err)
{
	size_t page = getpagesize();
	*ring = (struct sample_ring){
		.fd = fd,
		.size = size,
		.consumer = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0),
		.producer = mmap(NULL, page + 2 * size, PROT_READ, MAP_SHARED, fd, (off_t)page),
	};
	if (ring->consumer == MAP_FAILED || ring->producer == MAP_FAILED) {
		int rc = error_sys(err, -errno, "map a BPF ring");
		sample_ring_close(ring);
		return rc;
	}
	ring->data = (const uint8_t *)ring->producer + page;
	return 0;
}

void sample_ring_close(struct sample_ring *ring)
{
	if (!ring->size)
		return;
	munmap(ring->consumer, getpagesize());
	munmap((void *)ring->producer, getpagesize() + 2 * ring->size);
	close(ring->fd);
	*ring = (struct sample_ring){ 0 };
}

/* The header of the record at `position`, or a busy one where none is finished. */
static uint32_t header_at(const struct sample_ring *ring, uint64_t position)
{
	if (position == __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE))
		return BPF_RINGBUF_BUSY_BIT;
	return __atomic_load_n((const uint32_t *)(ring->data + (position & (ring->size - 1))),
			       __ATOMIC_ACQUIRE);
}

static const struct sample_record *record_at(const struct sample_ring *ring, uint64_t position)
{
	return (const void *)(ring->data + (position & (ring->size - 1)) + BPF_RINGBUF_HDR_SZ);
}

static uint64_t record_size(uint32_t header)
{
	return roundup((header & ~BPF_RINGBUF_DISCARD_BIT) + BPF_RINGBUF_HDR_SZ, 8);
}

const struct sample_record *sample_ring_peek(struct sample_ring *ring)
{
	for (uint32_t header;
	     ring->size && !((header = header_at(ring, *ring->consumer)) & BPF_RINGBUF_BUSY_BIT);
	     sample_ring_pop(ring))
		if (!(header & BPF_RINGBUF_DISCARD_BIT))
			return record_at(ring, *ring->consumer);
	return NULL;
}

size_t sample_ring_preview(const struct sample_ring *ring, const struct sample_record **out,
			   size_t most)
{
	size_t count = 0;
	uint32_t header;
	for (uint64_t at = *ring->consumer;
	     count < most && !((header = header_at(ring, at)) & BPF_RINGBUF_BUSY_BIT);
	     at += record_size(header))
		if (!(header & BPF_RINGBUF_DISCARD_BIT))
			out[count++] = record_at(ring, at);
	return count;
}

void sample_ring_visit(const struct sample_ring *ring,
		       void (*visit)(const struct sample_record *record, void *context),
		       void *context)
{
	if (!ring->size)
		return;
	uint64_t end = __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE);
	uint32_t header;
	/* One that is still being written has its length already. */
	for (uint64_t at = *ring->consumer; at < end;
	     at += record_size(header & ~BPF_RINGBUF_BUSY_BIT))
		if (!((header = header_at(ring, at)) &
		      (BPF_RINGBUF_BUSY_BIT | BPF_RINGBUF_DISCARD_BIT)))
			visit(record_at(ring, at), context);
}

void sample_ring_pop(struct sample_ring *ring)
{
	uint64_t position = *ring->consumer;
	__atomic_store_n(ring->consumer, position + record_size(header_at(ring, position)),
			 __ATOMIC_RELEASE);
}

struct raw_sample raw_sample_of(const struct sample_record *record)
{
	struct raw_sample sample = { .record = record,
				     .kernel_frames = (const uint64_t *)(record + 1) };
	sample.user_frames = sample.kernel_frames + record->kernel_frames;
	if (record->end == END_COLD) {
		sample.cold =
			(const struct cold_context *)(sample.user_frames + record->user_frames);
		sample.stack_pieces = reader_of(sample.cold + 1, sample.cold->pieces_size);
	}
	return sample;
}
