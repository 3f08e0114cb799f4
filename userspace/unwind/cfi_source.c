#include "userspace/unwind/cfi_source.h"

#include <dwarf.h>

enum {
	READ_AHEAD = 1024,
	BLOCK_ENTRIES = 128,
	MAX_ENTRY_SIZE = 1 << 20,
	MAX_CIE_SIZE = 512, /* it is run again for each of its FDEs */
	MAX_BLOCK_BYTES = 1536 << 10,
	MAX_TABLE_ENTRIES = 16 << 20,
	/* Only a file without .eh_frame_hdr needs a table built, at 16 bytes an entry. */
	MAX_BUILT_ENTRIES = 1 << 20,
};

struct reader binary_view_read(struct binary_view *view, struct read_cache *cache, uint64_t offset,
			       uint64_t size)
{
	uint64_t skip = offset - cache->offset;
	if (cache->binary_id != view->binary_id || skip >= cache->bytes.count ||
	    size > cache->bytes.count - skip) {
		size_t wanted = MAX(size, READ_AHEAD);
		cache->bytes.count = skip = 0;
		ssize_t got = vec_reserve(&cache->bytes, wanted) < 0
				      ? -1
				      : pread(view->fd, cache->bytes.items, wanted, (off_t)offset);
		view->work += wanted / 2;
		cache->binary_id = view->binary_id;
		cache->offset = offset;
		cache->bytes.count = MAX(got, 0);
	}
	struct reader all = reader_of(cache->bytes.items, cache->bytes.count);
	reader_seek(&all, skip);
	return reader_slice(&all, size);
}

struct reader binary_view_code(struct binary_view *view, uint64_t vaddr)
{
	struct elf_extent rest = elf_extent_from(view->elf, vaddr);
	struct read_cache *cache = &view->code;
	struct reader code =
		binary_view_read(view, cache, rest.offset, MIN(rest.size, MAX_INSTRUCTION_SIZE));
	if (!code.failed && code.size)
		code.size = MIN(rest.size, cache->offset + cache->bytes.count - rest.offset);
	return code;
}

void binary_view_drop(struct binary_view *view)
{
	vec_free(&view->table.bytes);
	vec_free(&view->fde.bytes);
	vec_free(&view->cie.bytes);
	vec_free(&view->code.bytes);
	pager_drop(&view->pager);
}

/* @return the entry's size, or 0. */
static uint64_t read_entry(const struct cfi_section *section, struct binary_view *view,
			   struct read_cache *cache, uint64_t offset, struct cfi_entry *out)
{
	if (offset >= section->extent.size)
		return 0;
	uint64_t at = section->extent.offset + offset, left = section->extent.size - offset;
	uint64_t size = cfi_entry_size(binary_view_read(view, cache, at, MIN(left, 12)));
	if (size > MIN(left, cache == &view->cie ? MAX_CIE_SIZE : MAX_ENTRY_SIZE))
		return 0;
	view->work += size;
	struct reader bytes = binary_view_read(view, cache, at, size);
	return cfi_entry_parse(bytes, offset, section->extent.vaddr + offset, section->is_eh_frame,
			       out)
		       ? size
		       : 0;
}

static bool find_cie(struct cfi_section *section, struct binary_view *view, uint64_t offset,
		     struct cie *out)
{
	for (size_t i = 0; i < ARRAY_LEN(section->cies); i++) {
		if (section->cies[i].offset && section->cies[i].offset - 1 == offset) {
			*out = section->cies[i].cie;
			out->program.data = section->cies[i].program;
			return true;
		}
	}
	struct cfi_entry entry;
	if (!read_entry(section, view, &view->cie, offset, &entry) || !cie_parse(entry, out))
		return false;
	if (out->program.size && out->program.size <= MAX_KNOWN_CIE_PROGRAM) {
		struct known_cie *known =
			&section->cies[section->next_cie++ % ARRAY_LEN(section->cies)];
		*known = (struct known_cie){ offset + 1, *out };
		memcpy(known->program, out->program.data, out->program.size);
	}
	return true;
}

static bool complete_fde(struct cfi_section *section, struct binary_view *view,
			 const struct cfi_entry *entry, struct fde *out)
{
	struct cie cie;
	return !entry->is_cie && find_cie(section, view, entry->cie_offset, &cie) &&
	       fde_parse(*entry, &cie, out);
}

static int compare_refs(const void *a, const void *b)
{
	return COMPARE(((const struct fde_ref *)a)->start, ((const struct fde_ref *)b)->start);
}

static size_t build_table(struct cfi_section *section, struct binary_view *view)
{
	VEC(struct fde_ref) refs = { 0 };
	struct cfi_entry entry;
	uint64_t offset = 0, size;
	for (size_t seen = 0; seen < MAX_BUILT_ENTRIES &&
			      (size = read_entry(section, view, &view->fde, offset, &entry));
	     seen++) {
		struct fde fde;
		/* The linker leaves entries of discarded functions at address 0. */
		if (complete_fde(section, view, &entry, &fde) && fde.start && fde.start < fde.end &&
		    vec_push(&refs, (struct fde_ref){ fde.start, offset }) < 0)
			break;
		offset += size;
	}
	vec_sort(&refs, compare_refs);
	section->built = refs.items;
	section->count = refs.count;
	return vec_bytes(&refs);
}

static size_t read_header(struct cfi_section *section, struct binary_view *view)
{
	struct elf_extent header = view->elf->eh_frame_hdr;
	struct reader r = binary_view_read(view, &view->table, header.offset, MIN(header.size, 24));
	uint8_t version = reader_u8(&r), frame_encoding = reader_u8(&r);
	uint8_t count_encoding = reader_u8(&r), table_encoding = reader_u8(&r);
	uint64_t eh_frame = cfi_read_pointer(&r, frame_encoding, header.vaddr);
	section->is_eh_frame = true;
	if (r.failed || version != 1)
		return 0;
	section->extent = elf_extent_from(view->elf, eh_frame);

	uint64_t count = cfi_read_pointer(&r, count_encoding, header.vaddr);
	if (r.failed || table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) || !count ||
	    count > MIN((header.size - r.pos) / 8, MAX_TABLE_ENTRIES))
		return build_table(section, view);
	size_t blocks = howmany(count, BLOCK_ENTRIES);
	section->block_starts = calloc(blocks, sizeof(int32_t));
	section->blocks = calloc(blocks, sizeof(struct table_entry *));
	section->count = section->block_starts && section->blocks ? count : 0;
	section->block_count = section->blocks ? blocks : 0;
	section->table_offset = header.offset + r.pos;
	section->table_base = header.vaddr;
	return blocks * (sizeof(int32_t) + sizeof(struct table_entry *));
}

static struct table_entry read_table_entry(struct cfi_section *section, struct binary_view *view,
					   size_t index)
{
	size_t block = index / BLOCK_ENTRIES, first = block * BLOCK_ENTRIES;
	struct table_entry entry = { 0 };
	size_t size = MIN(section->count - first, BLOCK_ENTRIES) * sizeof(entry);
	struct reader r = binary_view_read(view, &view->table,
					   section->table_offset + first * sizeof(entry), size);
	if (r.failed)
		return entry;
	memcpy(&section->block_starts[block], r.data, sizeof(entry.start));
	memcpy(&entry, r.data + (index - first) * sizeof(entry), sizeof(entry));
	/* A search passes the starts of many blocks, and looks into one. */
	if (index > first && section->block_bytes < MAX_BLOCK_BYTES &&
	    (section->blocks[block] = malloc(size))) {
		memcpy(section->blocks[block], r.data, size);
		section->block_bytes += size;
	}
	return entry;
}

static struct fde_ref ref_at(struct cfi_section *section, struct binary_view *view, size_t index)
{
	if (section->built)
		return section->built[index];
	const struct table_entry *block = section->blocks[index / BLOCK_ENTRIES];
	struct table_entry entry =
		block ? block[index % BLOCK_ENTRIES] : read_table_entry(section, view, index);
	return (struct fde_ref){ section->table_base + entry.start,
				 section->table_base + entry.fde - section->extent.vaddr };
}

static uint64_t start_at(struct cfi_section *section, struct binary_view *view, size_t index)
{
	int32_t known = section->built || index % BLOCK_ENTRIES
				? 0
				: section->block_starts[index / BLOCK_ENTRIES];
	return known ? section->table_base + known : ref_at(section, view, index).start;
}

static bool section_find(struct cfi_section *section, struct binary_view *view, uint64_t vaddr,
			 struct fde *out, uint64_t *next_start)
{
	if (!section->count)
		return false;
	/* Steps are powers of two, so all but those in the last block land on a block's start. */
	size_t at = 0;
	for (size_t step = round_up_pow2(section->count) / 2; step; step /= 2)
		if (at + step < section->count && start_at(section, view, at + step) <= vaddr)
			at += step;

	struct fde_ref ref = ref_at(section, view, at);
	struct cfi_entry entry;
	if (ref.start <= vaddr && read_entry(section, view, &view->fde, ref.offset, &entry) &&
	    complete_fde(section, view, &entry, out) && out->start <= vaddr && vaddr < out->end)
		return true;
	uint64_t next = ref.start > vaddr || at + 1 == section->count
				? ref.start
				: start_at(section, view, at + 1);
	if (next > vaddr)
		*next_start = MIN(*next_start, next);
	return false;
}

static void read_sections(struct cfi_source *source, struct binary_view *view)
{
	struct elf_sections sections = elf_sections_read(view->fd, view->elf);
	source->is_go = sections.is_go;
	if (!source->eh_frame.extent.size) {
		source->eh_frame.extent = sections.eh_frame;
		source->bytes += build_table(&source->eh_frame, view);
	}
	/* Go's describes neither its frame pointer nor its stack switches. */
	if (!sections.is_go) {
		source->debug_frame.extent = sections.debug_frame;
		source->bytes += build_table(&source->debug_frame, view);
	}
}

bool cfi_source_find(struct cfi_source *source, struct binary_view *view, uint64_t vaddr,
		     struct fde *out)
{
	if (!EXCHANGE(source->has_read_header, true))
		source->bytes += read_header(&source->eh_frame, view);
	uint64_t next_start = UINT64_MAX;
	if (section_find(&source->eh_frame, view, vaddr, out, &next_start))
		return true;
	if (!EXCHANGE(source->has_read_sections, true)) {
		read_sections(source, view);
		return cfi_source_find(source, view, vaddr, out);
	}
	if (section_find(&source->debug_frame, view, vaddr, out, &next_start))
		return true;
	out->end = next_start;
	return false;
}

void cfi_source_drop(struct cfi_source *source)
{
	const struct cfi_section *section = &source->eh_frame;
	for (size_t i = 0; i < section->block_count; i++)
		free(section->blocks[i]);
	free(section->blocks);
	free(source->eh_frame.block_starts);
	free(source->eh_frame.built);
	free(source->debug_frame.built);
}
