#include "symbolizer/worker/job.h"

#include "symbolizer/dwarf/frames.h"
#include "symbolizer/elf/companion.h"
#include "symbolizer/elf/go_table.h"
#include "symbolizer/elf/symtab.h"
#include "symbolizer/worker/objects.h"

/* The files of a job. `program` may be a debug file, if nothing else is left of it. */
struct sources {
	struct elf_file *program, *debug, *mini_debug;
	const struct elf_file *dwarf; /* one of the first two, or NULL */
	struct go_table go;
	struct symbol_source go_names;
};

static void sources_drop(struct sources *sources)
{
	elf_file_free(sources->program);
	elf_file_free(sources->debug);
	elf_file_free(sources->mini_debug);
}

static void name_go_function(const struct symbol_source *source, uint64_t index, char *text)
{
	const struct go_table *table = &CONTAINER_OF(source, struct sources, go_names)->go;
	struct go_function function;
	text[0] = '\0';
	if (go_table_function(table, index, &function))
		region_string(&table->names, function.name, text, MAX_NAME_SIZE);
}

static int sources_open(struct sources *sources, struct job *job, int fd)
{
	struct file_host *host = &job->host;
	int rc = fd >= 0 ? elf_file_open(host, fd, job->request.stamp, &sources->program)
			 : companion_open_debug(host, NULL, job->request.build_id,
						&sources->program);
	if (rc < 0 || !sources->program)
		return rc;
	if (elf_file_has_debug(sources->program, "info"))
		sources->dwarf = sources->program;
	else if (fd >= 0)
		rc = companion_open_debug(host, sources->program, "", &sources->debug);
	if (sources->debug && elf_file_has_debug(sources->debug, "info"))
		sources->dwarf = sources->debug;
	go_table_open(&sources->go, sources->program);
	sources->go_names = (struct symbol_source){ name_go_function, ORIGIN_GO };
	if (sources->dwarf || sources->go.function_count)
		job->file_flags |= FILE_HAS_LINES;
	return rc;
}

static void offer_go_functions(const struct sources *sources, struct matcher *matcher)
{
	for (uint32_t i = 0; i < sources->go.function_count; i++) {
		struct symbol symbol = { go_table_start(&sources->go, i),
					 go_table_start(&sources->go, i + 1), &sources->go_names,
					 i };
		if (symbol.start < symbol.end)
			matcher_offer(matcher, &symbol);
	}
}

/* Ranges without a name are sent too, so that other addresses in them need no worker. */
static int send_symbols(struct job *job, const struct sources *sources,
			const struct matcher *matcher)
{
	const uint64_t longest = SYMBOL_YIELDS / 2;
	uint64_t covered = 0;
	for (size_t i = 0; i < job->addresses.count; i++) {
		uint64_t address = job->addresses.items[i];
		if (i && address <= covered)
			continue;
		struct symbol symbol = matcher_result(matcher, i);
		uint64_t start = MAX(symbol.start, address & -longest);
		covered = MAX(address, MIN(symbol.end - 1, address | (longest - 1)));
		struct chunk_entry entry = { start, covered - start + 1, NO_RECORD };
		if (symbol.source) {
			char name[MAX_NAME_SIZE];
			symbol.source->name(symbol.source, symbol.id, name);
			bool is_go =
				address >= sources->go.text_start && address < sources->go.text_end;
			entry.record = job_add_name(job, name,
						    is_go ? DEMANGLE_NONE : job->request.demangle);
			if (job->request.llvm_names ? symbol.source->origin != ORIGIN_PROGRAM
						    : symbol.is_label)
				entry.size |= SYMBOL_YIELDS;
		}
		job_add_entry(job, entry);
		int rc = job_chunk_is_full(job) ? job_send_chunk(job) : 0;
		if (rc < 0)
			return rc;
	}
	return job_send_chunk(job);
}

static int find_symbols(struct job *job, struct sources *sources)
{
	AUTO(matcher) struct matcher matcher;
	int rc = matcher_init(&matcher, job->addresses, job->request.llvm_names);
	if (rc < 0)
		return rc;
	struct symtab full, dynamic;
	struct plt plt;
	symtab_open(&dynamic, sources->program, SHT_DYNSYM, ORIGIN_PROGRAM);
	bool is_stripped = !symtab_open(&full, sources->program, SHT_SYMTAB, ORIGIN_PROGRAM);
	if (!is_stripped || symtab_open(&full, sources->debug, SHT_SYMTAB, ORIGIN_DEBUG_FILE)) {
		job->file_flags |= FILE_HAS_SYMBOL_TABLE;
	} else if (sources->program) {
		rc = elf_file_open_mini_debug(sources->program, &sources->mini_debug);
		if (rc == -ENOMEM || rc == -ENOSPC)
			return rc;
		symtab_open(&full, sources->mini_debug, SHT_SYMTAB, ORIGIN_DEBUG_FILE);
	}
	symtab_offer(&full, &matcher);
	/* MiniDebugInfo leaves out what .dynsym has, and llvm-symbolizer prefers its names. */
	if (!(job->file_flags & FILE_HAS_SYMBOL_TABLE) || (is_stripped && job->request.llvm_names))
		symtab_offer(&dynamic, &matcher);
	if (sources->program)
		plt_offer(&plt, sources->program, &dynamic, &full, &matcher);
	offer_go_functions(sources, &matcher);
	matcher_finish(&matcher);
	return send_symbols(job, sources, &matcher);
}

static bool add_go_frames(struct job *job, const struct go_table *table, uint64_t address)
{
	struct go_frame found[MAX_INLINE_DEPTH];
	struct chunk_frame frames[MAX_INLINE_DEPTH];
	size_t count = go_table_frames(table, address, found, ARRAY_LEN(found));
	for (size_t i = 0; i < count; i++) {
		char text[MAX_NAME_SIZE];
		frames[i] = (struct chunk_frame){ .line = found[i].line,
						  .start_line = found[i].start_line };
		region_string(&table->names, found[i].name, text, sizeof(text));
		frames[i].name = job_add_name(job, text, DEMANGLE_NONE);
		/* Go's DWARF, which llvm-symbolizer reads, puts relative paths under ".". */
		char *path = stpcpy(text, "./");
		bool is_relative = region_string(&table->files, found[i].file, path, PATH_MAX) &&
				   path[0] != '/';
		frames[i].file =
			job_add_path(job, is_relative && job->request.llvm_names ? text : path);
	}
	if (count)
		job_add_frames(job, address, frames, count);
	return count;
}

/* Go's own table is preferred to its DWARF, which says the same and must be inflated first. */
static int find_lines(struct job *job, const struct sources *sources)
{
	AUTO(vec) VEC(uint64_t) rest = { 0 };
	int rc = vec_reserve(&rest, job->addresses.count);
	for (size_t i = 0; rc == 0 && i < job->addresses.count; i++) {
		uint64_t address = job->addresses.items[i];
		if (add_go_frames(job, &sources->go, address))
			rc = job_chunk_is_full(job) ? job_send_chunk(job) : 0;
		else if (sources->dwarf)
			rest.items[rest.count++] = address;
		else
			job_add_frames(job, address, NULL, 0);
	}
	if (rc < 0 || (rc = job_send_chunk(job)) < 0 || !rest.count)
		return rc;
	return dwarf_send_frames(job, sources->dwarf, (struct addresses){ rest.items, rest.count });
}

int job_run(struct job *job, int fd)
{
	AUTO(sources) struct sources sources = { 0 };
	int rc = sources_open(&sources, job, fd);
	if (rc == 0 && job->request.subject != SUBJECT_CODE)
		rc = objects_send(job, sources.program, sources.debug, sources.dwarf);
	else if (rc == 0)
		rc = job->request.stage == STAGE_SYMBOLS ? find_symbols(job, &sources)
							 : find_lines(job, &sources);
	fd_drop(&job->host.scratch_fd);
	pager_drop(&job->host.pager);
	vec_free(&job->entries);
	vec_free(&job->records);
	map_drop(&job->strings);
	return rc;
}
