/** @file Keep the names and line tables that BPF sends, by a hash of their contents. */
#include "userspace/runtimes/python/python.h"

/* Surrogates stand for the bytes of a file name that is not UTF-8. @return the end. */
static char *put_character(char *out, uint32_t character)
{
	if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff)) {
		*out++ = (char)character;
		return out;
	}
	character = character > 0x10ffff ? 0xfffd : character;
	int tail = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
	*out++ = (char)(0xff80 >> tail | character >> 6 * tail);
	while (tail--)
		*out++ = (char)(0x80 | (character >> 6 * tail & 0x3f));
	return out;
}

/* Join the pieces of one part. That is at most twice their size. @return the end. */
static char *put_part(char *out, const struct notes *pieces, enum python_part part)
{
	notes_each(note, pieces) {
		const struct python_piece_note *piece = (const void *)note;
		if (note->kind != NOTE_PYTHON_PIECE || piece->part != part ||
		    piece->size > note->size - sizeof(*piece))
			continue;
		if (part == PYTHON_LINES) {
			out = mempcpy(out, piece->bytes, piece->size);
			continue;
		}
		size_t width = piece->width;
		if (width != 1 && width != 2 && width != 4)
			continue;
		for (size_t at = 0; at + width <= piece->size; at += width) {
			uint32_t character = 0;
			memcpy(&character, piece->bytes + at, width);
			out = put_character(out, character);
		}
	}
	return out;
}

static bool add(struct python_codes *codes, const struct python_code_note *note,
		const struct notes *pieces)
{
	AUTO(heap) char *joined = malloc(2 * pieces->size + 2);
	if (!joined)
		return false;
	char *end = put_part(joined, pieces, PYTHON_NAME);
	*end++ = '\0';
	size_t file_at = end - joined;
	end = put_part(end, pieces, PYTHON_FILE);
	*end++ = '\0';
	size_t lines_at = end - joined, size = put_part(end, pieces, PYTHON_LINES) - joined;

	AUTO(heap) struct python_code *code = malloc(sizeof(*code) + size);
	if (!code || map_put_pointer(&codes->current, note->id, code) < 0)
		return false;
	const char *text = memcpy(code + 1, joined, size);
	*MOVE(code) = (struct python_code){ text, text + file_at,
					    reader_of(text + lines_at, size - lines_at),
					    note->first_line, note->has_cut_lines };
	codes->current_bytes += sizeof(*code) + size + 2 * sizeof(size_t);
	return true;
}

void python_codes_take(struct python_codes *codes, const struct notes *notes,
		       struct briefings *briefings)
{
	const uint8_t *first_piece = NULL;
	notes_each(note, notes) {
		const uint8_t *here = (const void *)note;
		if (note->kind == NOTE_PYTHON_PIECE) {
			first_piece = first_piece ?: here;
			continue;
		}
		const struct notes pieces = { first_piece, first_piece ? here - first_piece : 0 };
		const struct python_code_note *code = (const void *)note;
		first_piece = NULL;
		if (note->kind == NOTE_PYTHON_CODE &&
		    (map_get(&codes->current, code->id) || add(codes, code, &pieces)))
			briefings_give_receipt(briefings, code->id);
	}
}

const struct python_code *python_codes_find(const struct python_codes *codes, uint64_t id)
{
	return map_get_pointer(&codes->current, id) ?: map_get_pointer(&codes->retired, id);
}

static void free_all(struct map *codes)
{
	map_each(slot, codes)
		free(slot->pointer);
	map_drop(codes);
}

size_t python_codes_trim(struct python_codes *codes, size_t byte_limit, struct briefings *briefings)
{
	/* A drain may stop short at the end of a window, so one is not enough. */
	enum {
		RETIRED_FOR_DRAINS = 3
	};
	bool is_full = codes->current_bytes + map_bytes(&codes->current) > byte_limit;
	if (is_full || ++codes->retired_drains >= RETIRED_FOR_DRAINS)
		free_all(&codes->retired);
	if (is_full) {
		/* BPF then sends again what is still in use. */
		map_each(slot, &codes->current)
			briefings_void_receipt(briefings, slot->key);
		codes->retired = EXCHANGE(codes->current, (struct map){ 0 });
		codes->current_bytes = codes->retired_drains = 0;
	}
	return codes->current_bytes + map_bytes(&codes->current);
}

void python_codes_drop(struct python_codes *codes)
{
	free_all(&codes->current);
	free_all(&codes->retired);
}
