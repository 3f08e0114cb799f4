/* No index leads from data to its unit, so units are walked until every variable has been met. */
#include "symbolizer/dwarf/variables.h"

#include "symbolizer/dwarf/lines.h"
#include "symbolizer/dwarf/split.h"
#include "symbolizer/elf/companion.h"

enum {
	MAX_HOPS = 8
};

struct search {
	struct addresses starts;
	struct declaration *declarations;
	size_t left;
	struct package package;
};

/* A unit, and its table of files once that is needed. */
struct place {
	struct unit unit;
	struct split_unit split;
	struct unit *entries; /* `unit`, or the one in `split` */
	struct entry root;
	struct line_table lines;
	bool has_lines;
};

static void search_drop(struct search *search)
{
	package_drop(&search->package);
}

static void place_drop(struct place *place)
{
	line_table_drop(&place->lines);
	split_unit_drop(&place->split);
	unit_drop(&place->unit);
	*place = (struct place){ 0 };
}

static int place_open(struct place *place, struct dwarf_file *file, uint64_t offset)
{
	place->entries = &place->unit;
	return unit_open(&place->unit, file, offset)
		       ?: entry_read(&place->unit, place->unit.root_at, &place->root);
}

static bool place_holds(const struct place *place, const struct dwarf_file *file, uint64_t offset)
{
	const struct unit *unit = place->entries;
	return unit && unit->file == file && offset - unit->offset < unit->size;
}

static int name_file(struct place *place, uint32_t number, struct declaration *out)
{
	if (!EXCHANGE(place->has_lines, true) &&
	    line_table_open(&place->lines, &place->unit, place->root.directory) == -ENOMEM)
		return -ENOMEM;
	char path[PATH_MAX];
	line_table_path(&place->lines, number, path);
	return path[0] && !(out->file = strdup(path)) ? -ENOMEM : 0;
}

/* A definition states only what differs from its declaration, which may be in another unit. */
static int describe(struct place *home, struct place *other, uint64_t offset,
		    struct declaration *out)
{
	struct place *place = home;
	for (int hops = 0; hops < MAX_HOPS; hops++) {
		struct entry entry;
		int rc = entry_read(place->entries, offset, &entry);
		if (rc == 0 && !out->file && entry.decl_file != UINT32_MAX)
			rc = name_file(place, entry.decl_file, out);
		out->line = out->line ?: entry.decl_line;
		struct dwarf_file *file = entry.origin_file;
		if (rc < 0 || (out->file && out->line) || !file)
			return rc;
		place = place_holds(home, file, entry.origin_offset) ? home : other;
		if (!place_holds(place, file, entry.origin_offset)) {
			place_drop(other);
			if (file->is_split)
				return 0;
			rc = dwarf_file_find_unit(file, entry.origin_offset, &offset)
				     ?: place_open(other, file, offset);
			if (rc < 0)
				return rc;
		}
		offset = entry.origin_offset - place->entries->offset;
	}
	return 0;
}

static int search_unit(struct search *search, struct dwarf_file *file, uint64_t at)
{
	AUTO(place) struct place home = { 0 };
	AUTO(place) struct place other = { 0 };
	int rc = place_open(&home, file, at);
	if (rc == 0 && home.root.dwo_name.size) {
		rc = split_unit_open(&home.split, &search->package, &home.unit, &home.root);
		home.entries = &home.split.unit;
	}
	if (rc < 0 || (rc = unit_load(home.entries)) < 0)
		return rc;
	struct unit_walk walk = unit_walk_start(home.entries);
	for (uint64_t offset, address;
	     search->left && unit_walk_next_variable(home.entries, &walk, &offset, &address);) {
		size_t i = addresses_from(search->starts, address);
		if (i == search->starts.count || search->starts.items[i] != address ||
		    search->declarations[i].file)
			continue;
		search->declarations[i].line = 0;
		if (describe(&home, &other, offset, &search->declarations[i]) == -ENOMEM)
			return -ENOMEM;
		search->left -= search->declarations[i].file != NULL;
	}
	return 0;
}

int dwarf_find_declarations(const struct elf_file *elf, struct addresses starts,
			    struct declaration *out)
{
	AUTO(elf_file) struct elf_file *shared_elf = NULL;
	AUTO(dwarf_file) struct dwarf_file file = { 0 };
	AUTO(dwarf_file) struct dwarf_file shared = { 0 };
	AUTO(search) struct search search = { starts, out, starts.count };
	int rc = dwarf_file_open(&file, elf, false) ?: companion_open_shared(elf, &shared_elf);
	if (rc == 0 && shared_elf && (rc = dwarf_file_open(&shared, shared_elf, false)) == 0)
		file.shared = &shared;
	const struct region *info = &file.sections[SECTION_INFO];
	for (uint64_t at = 0, size; rc == 0 && search.left && (size = dwarf_table_size(info, at));
	     at += size)
		if (search_unit(&search, &file, at) == -ENOMEM)
			return -ENOMEM;
	return rc;
}
