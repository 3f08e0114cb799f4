#include "symbolizer/region.h"

#include "base/file.h"
#include "base/reader.h"

void pager_forget(struct pager *pager, int fd)
{
	for (size_t i = 0; i < PAGER_SLOTS; i++)
		if (pager->slots[i].fd == fd)
			pager->slots[i].size = 0;
}

void pager_drop(struct pager *pager)
{
	free(pager->blocks);
	*pager = (struct pager){ 0 };
}

size_t region_peek(const struct region *region, uint64_t offset, const uint8_t **bytes)
{
	if (offset >= region->size)
		return 0;
	struct pager *pager = region->pager;
	if (!pager->blocks && !(pager->blocks = malloc((size_t)PAGER_SLOTS * PAGER_BLOCK))) {
		pager->error = -ENOMEM;
		return 0;
	}
	uint64_t block = (region->offset + offset) / PAGER_BLOCK;
	size_t within = (region->offset + offset) % PAGER_BLOCK;
	size_t index = (block + (uint64_t)region->fd * 37) % PAGER_SLOTS;
	struct pager_slot *slot = &pager->slots[index];
	uint8_t *data = pager->blocks + index * PAGER_BLOCK;
	if (slot->block != block || slot->fd != region->fd || slot->size <= within) {
		ssize_t got = TEMP_FAILURE_RETRY(
			pread(region->fd, data, PAGER_BLOCK, (off_t)(block * PAGER_BLOCK)));
		*slot = (struct pager_slot){ block, region->fd, MAX(got, 0) };
		pager->work += PAGER_BLOCK / 8;
		if (slot->size <= within) {
			pager->error = got < 0 ? -errno : -EIO;
			return 0;
		}
	}
	*bytes = data + within;
	return MIN(slot->size - within, region->size - offset);
}

bool region_read(const struct region *region, uint64_t offset, void *data, size_t size)
{
	if (offset > region->size || size > region->size - offset)
		return false;
	if (size > PAGER_BLOCK) {
		int rc = file_read_at(region->fd, data, size, region->offset + offset);
		if (rc < 0)
			region->pager->error = rc == -ENODATA ? -EIO : rc;
		return rc == 0;
	}
	for (size_t done = 0, got; done < size; done += got) {
		const uint8_t *bytes;
		if (!(got = region_peek(region, offset + done, &bytes)))
			return false;
		got = MIN(got, size - done);
		memcpy((uint8_t *)data + done, bytes, got);
	}
	return true;
}

uint64_t region_number(const struct region *region, uint64_t offset, size_t size)
{
	uint64_t raw = 0;
	return region_read(region, offset, &raw, size) ? le64toh(raw) : 0;
}

size_t region_string(const struct region *region, uint64_t offset, char *text, size_t size)
{
	size_t length = 0;
	for (bool ended = false; !ended && length < size - 1;) {
		const uint8_t *bytes;
		size_t got = region_peek(region, offset + length, &bytes);
		if (!got) {
			length = 0;
			break;
		}
		size_t part = strnlen((const char *)bytes, MIN(got, size - 1 - length));
		memcpy(text + length, bytes, part);
		length += part;
		ended = part < got;
	}
	text[length] = '\0';
	return length;
}

size_t region_lone_string(const struct region *region, uint64_t offset, char *text, size_t size)
{
	enum {
		USUAL_SIZE = 256,
		SMALL_REGION = PAGER_SLOTS * PAGER_BLOCK / 2
	};
	struct region start = region_slice(*region, offset, MIN(size, USUAL_SIZE));
	if (region->size > SMALL_REGION &&
	    file_read_at(start.fd, text, start.size, start.offset) == 0 &&
	    strnlen(text, start.size) < start.size)
		return strlen(text);
	return region_string(region, offset, text, size);
}

int region_load(const struct region *region, uint8_t **out)
{
	AUTO(heap) uint8_t *bytes = malloc(region->size + 1);
	if (!bytes)
		return -ENOMEM;
	if (!region_read(region, 0, bytes, region->size))
		return -EBADMSG;
	bytes[region->size] = 0;
	*out = MOVE(bytes);
	return 0;
}

bool cursor_refill(struct cursor *cursor)
{
	const uint8_t *bytes;
	size_t got = region_peek(cursor->region, cursor->offset, &bytes);
	cursor->at = 0;
	cursor->size = MIN(got, sizeof(cursor->bytes));
	cursor->offset += cursor->size;
	if (!got) {
		cursor->failed = true;
		return false;
	}
	memcpy(cursor->bytes, bytes, cursor->size);
	cursor->region->pager->work += cursor->size;
	return true;
}
