#include "symbolizer/worker/objects.h"

#include "base/reader.h"
#include "base/text.h"
#include "symbolizer/dwarf/variables.h"
#include "symbolizer/elf/symtab.h"

/* libiberty's, whose header distributions leave out. */
void *md5_buffer(const char *buffer, size_t size, void *digest);

enum {
	/* Numeric constants share the section, and a byte or two of them often look like text. */
	MIN_LITERAL_LENGTH = 3,
	MAX_LITERAL_LENGTH = 1 << 20,
};

struct object {
	uint64_t address, size;
	uint64_t id; /* the position of its name; of a literal, its hash */
	bool is_literal, is_writable;
};

struct survey {
	struct job *job;
	struct symtab symbols;
	VEC(struct object) objects;
	VEC(char) text;
	VEC(uint64_t) starts;
	struct declaration *declarations; /* for each start, or NULL */
};

static void survey_drop(struct survey *survey)
{
	for (size_t i = 0; survey->declarations && i < survey->starts.count; i++)
		free(survey->declarations[i].file);
	free(survey->declarations);
	vec_free(&survey->objects);
	vec_free(&survey->text);
	vec_free(&survey->starts);
}

static bool is_wanted(const struct job *job, uint64_t address, uint64_t size)
{
	size_t i = addresses_from(job->addresses, address);
	return job->request.subject == SUBJECT_ALL_DATA ||
	       (i < job->addresses.count && job->addresses.items[i] - address < size);
}

static int add_variable(const Elf64_Sym *entry, void *context)
{
	struct survey *survey = context;
	GElf_Shdr section;
	if (ELF64_ST_TYPE(entry->st_info) != STT_OBJECT ||
	    entry->st_value + entry->st_size <= entry->st_value ||
	    !elf_file_section_at(survey->symbols.file, entry->st_shndx, &section) ||
	    !(section.sh_flags & SHF_ALLOC))
		return 0;
	return vec_push(&survey->objects,
			(struct object){ entry->st_value, entry->st_size, entry->st_name,
					 .is_writable = section.sh_flags & SHF_WRITE });
}

static int compare_objects(const void *left, const void *right)
{
	return COMPARE(((const struct object *)left)->address,
		       ((const struct object *)right)->address);
}

static bool is_text(const char *text, size_t length)
{
	for (size_t at = 0; (at += text_plain_length(text + at, length - at)) < length; at++)
		if (!strchr("\a\b\t\n\v\f\r\033", text[at]))
			return false;
	return length >= MIN_LITERAL_LENGTH;
}

/* `survey->text` is what lies between two NULs, the second of which is at `end`. */
static int add_literal(struct survey *survey, uint64_t end)
{
	const char *text = survey->text.items;
	size_t length = EXCHANGE(survey->text.count, 0);
	if (!length || length > MAX_LITERAL_LENGTH ||
	    !is_wanted(survey->job, end - length, length + 1))
		return 0;
	/* A table of jumps may come just before it, and ends in a negative offset. */
	const char *filler = memrchr(text, 0xff, length);
	length -= filler ? filler + 1 - text : 0;
	text = filler ? filler + 1 : text;
	if (!is_text(text, length))
		return 0;
	uint64_t digest[2];
	survey->text.items[text - survey->text.items + length] = '\0';
	md5_buffer(text, length + 1, digest);
	return vec_push(&survey->objects,
			(struct object){ end - length, length + 1, le64toh(digest[0]), true });
}

static int scan_gap(struct survey *survey, struct region bytes, uint64_t address)
{
	int rc = 0;
	survey->text.count = 0;
	const uint8_t *piece;
	for (size_t at = 0, size; rc == 0 && (size = region_peek(&bytes, at, &piece));) {
		size_t length = strnlen((const char *)piece, size);
		if (survey->text.count <= MAX_LITERAL_LENGTH) {
			if (vec_reserve(&survey->text, length + 1) < 0)
				return -ENOMEM;
			memcpy(survey->text.items + survey->text.count, piece, length);
			survey->text.count += length;
		}
		at += length;
		if (length < size)
			rc = add_literal(survey, address + at++);
	}
	return rc;
}

/* Literals have no symbols. They are the text in what variables leave of a section. */
static int scan_section(struct survey *survey, size_t variables, const struct elf_file *file,
			const GElf_Shdr *section)
{
	struct region bytes = elf_file_bytes(file, section);
	uint64_t at = section->sh_addr, end = at + bytes.size;
	int rc = 0;
	for (size_t i = 0; rc == 0 && i <= variables && at < end; i++) {
		struct object next =
			i < variables ? survey->objects.items[i] : (struct object){ end };
		if (next.address > at)
			rc = scan_gap(survey,
				      region_slice(bytes, at - section->sh_addr, next.address - at),
				      at);
		at = MAX(at, next.address + next.size);
	}
	return rc;
}

static int add_literals(struct survey *survey, const struct elf_file *file)
{
	static const char *const names[] = { ".rodata", ".rodata.hot", ".rodata.unlikely",
					     ".lrodata" };
	GElf_Shdr section;
	if (elf_file_section(file, ".gopclntab", &section)) /* Go's strings have no end */
		return 0;
	size_t variables = survey->objects.count;
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < ARRAY_LEN(names); i++)
		if (elf_file_section(file, names[i], &section))
			rc = scan_section(survey, variables, file, &section);
	return rc;
}

static void keep_wanted(struct survey *survey)
{
	size_t kept = 0;
	vec_each(object, &survey->objects)
		if (is_wanted(survey->job, object->address, object->size))
			survey->objects.items[kept++] = *object;
	survey->objects.count = kept;
	vec_sort(&survey->objects, compare_objects);
}

/* Names are worth having without these, so only a lack of memory for the list is a failure. */
static int find_declarations(struct survey *survey, const struct elf_file *dwarf)
{
	__auto_type starts = &survey->starts;
	vec_each(object, &survey->objects)
		if ((!starts->count || starts->items[starts->count - 1] != object->address) &&
		    vec_push(starts, object->address) < 0)
			return -ENOMEM;
	if (!starts->count)
		return 0;
	if (!(survey->declarations = calloc(starts->count, sizeof(*survey->declarations))))
		return -ENOMEM;
	dwarf_find_declarations(dwarf, (struct addresses){ starts->items, starts->count },
				survey->declarations);
	return 0;
}

static int send_object(struct survey *survey, const struct object *object)
{
	struct job *job = survey->job;
	struct chunk_object sent = { object->size, object->is_literal ? object->id : 0, NO_RECORD,
				     NO_RECORD, .is_writable = object->is_writable };
	if (!object->is_literal) {
		char name[MAX_NAME_SIZE];
		region_string(&survey->symbols.strings, object->id, name, sizeof(name));
		name[strcspn(name, "@")] = '\0'; /* the version of a library's variable */
		if (!name[0])
			return 0;
		sent.name = job_add_name(job, name, job->request.demangle);
	}
	if (survey->declarations) {
		struct addresses starts = { survey->starts.items, survey->starts.count };
		struct declaration found =
			survey->declarations[addresses_from(starts, object->address)];
		sent.file = job_add_path(job, found.file ?: "");
		sent.line = found.file ? found.line : 0;
	}
	job_add_object(job, object->address, &sent);
	return job_chunk_is_full(job) ? job_send_chunk(job) : 0;
}

int objects_send(struct job *job, const struct elf_file *program, const struct elf_file *debug,
		 const struct elf_file *dwarf)
{
	if (!program)
		return 0;
	AUTO(survey) struct survey survey = { job };
	if (!symtab_open(&survey.symbols, program, SHT_SYMTAB, ORIGIN_PROGRAM) &&
	    !symtab_open(&survey.symbols, debug, SHT_SYMTAB, ORIGIN_DEBUG_FILE))
		symtab_open(&survey.symbols, program, SHT_DYNSYM, ORIGIN_PROGRAM);
	int rc = symtab_each(&survey.symbols, add_variable, &survey);
	vec_sort(&survey.objects, compare_objects);
	if (rc < 0 || (rc = add_literals(&survey, program)) < 0)
		return rc;
	keep_wanted(&survey);
	if (dwarf && job->request.subject == SUBJECT_DATA)
		rc = find_declarations(&survey, dwarf);
	vec_each(object, &survey.objects)
		rc = rc ?: send_object(&survey, object);
	return rc ?: job_send_chunk(job);
}
