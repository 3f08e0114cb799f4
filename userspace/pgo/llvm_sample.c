/*
 * LLVM's text sample profile: for each function, counts by line and discriminator, with the
 * functions that were inlined there and those that were called.
 */
#include <inttypes.h>

#include "base/text.h"
#include "userspace/pgo/code_samples.h"

/* A function has no site; a line has no name; an inlined call has both; a callee is below a line.
 */
struct key {
	wick_id parent, name;
	uint32_t offset, discriminator;
};

struct tally {
	int64_t count; /* of a function or an inlined call, the samples in all of it */
	int64_t calls; /* of a line: the sum of its callees' counts */
	uint32_t sampled_lines;
	uint32_t first_child; /* a position in `order` */
};

/* One address. */
struct spot {
	uint64_t address;
	wick_id location;
};

struct place {
	int64_t samples;
	wick_id function, line; /* nodes; 0 if the address has none */
};

struct tree {
	const struct wick_profile *profile;
	struct strings names;
	TABLE(struct key) keys;
	VEC(struct tally) tallies; /* one for each key */
	VEC(struct spot) spots;	   /* by address */
	struct place *places;	   /* by location */
	id_list order;
	bool saw_lines;
};

static void tree_drop(struct tree *tree)
{
	strings_drop(&tree->names);
	table_unindex(&tree->keys.table);
	free(tree->keys.items);
	vec_free(&tree->tallies);
	vec_free(&tree->spots);
	free(tree->places);
	vec_free(&tree->order);
}

static wick_id node_of(struct tree *tree, struct key key)
{
	if (key.parent < 0 || key.name < 0 || vec_reserve(&tree->tallies, 1) < 0)
		return -ENOMEM;
	wick_id id = table_intern(&tree->keys, &key);
	if ((size_t)id == tree->tallies.count)
		tree->tallies.items[tree->tallies.count++] = (struct tally){ 0 };
	return id;
}

/*
 * clang packs three numbers into a discriminator. Each is a 1 bit for zero, or else 7 or 14 bits.
 * The first tells a line's blocks apart; the second is how many turns of a loop one pass does.
 */
static uint32_t take_component(uint32_t *packed)
{
	uint32_t bits = *packed;
	bool is_wide = bits & 0x40;
	*packed >>= bits & 1 ? 1 : is_wide ? 14 : 7;
	return bits & 1 ? 0 : (bits >> 1 & 0x1f) | (is_wide ? bits >> 2 & 0xfe0 : 0);
}

/* The compiler keeps 16 bits of the difference, also for a line above the function's first. */
static struct key site_of(wick_id parent, const struct symbol_frame *frame, uint32_t *copies)
{
	uint32_t packed = frame->discriminator;
	struct key key = { parent, 0, (frame->line - frame->start_line) & UINT16_MAX,
			   take_component(&packed) };
	*copies = take_component(&packed) ?: 1;
	return key;
}

/* Parts and clones are made after the profile is read. @return 0 if the format cannot hold it. */
static wick_id name_of(struct tree *tree, const struct symbol_frame *frame)
{
	static const char *const suffixes[] = { ".llvm.", ".cold",	 ".part.",
						".isra.", ".constprop.", ".specialized." };
	const char *name = frame->system_name;
	size_t length = strlen(name);
	if (!frame->start_line || strchr("#![0123456789", name[0]) || strpbrk(name, " :") ||
	    text_plain_length(name, length) < length)
		return 0;
	for (size_t i = 0; i < ARRAY_LEN(suffixes); i++) {
		const char *suffix = memmem(name, length, suffixes[i], strlen(suffixes[i]));
		/* Rust's older names write "::" as "..". */
		if (suffix && suffix > name && suffix[-1] != '.')
			length = suffix - name;
	}
	return strings_intern(&tree->names, name, length);
}

static int add_address(void *context, size_t query, size_t index, const struct symbol_frame *frames,
		       size_t count)
{
	struct tree *tree = context;
	struct place *place = &tree->places[tree->spots.items[index].location];
	tree->saw_lines |= count && frames[0].line;
	struct key site = { 0 };
	uint32_t copies = 1;
	for (size_t i = count; i--;) {
		if (!(site.name = name_of(tree, &frames[i])))
			return 0;
		wick_id node = node_of(tree, site);
		if (node < 0)
			return node;
		place->function = place->function ?: node;
		struct tally *tally = &tree->tallies.items[node];
		tally->count = add_saturating(tally->count, place->samples);
		if (!frames[i].line) /* code that the compiler made up, or merged from two lines */
			return 0;
		site = site_of(node, &frames[i], &copies);
	}
	if (!count || (place->line = node_of(tree, site)) < 0)
		return place->line;
	/* A line ran as often as one of its instructions, and not as all of them together. */
	struct tally *line = &tree->tallies.items[place->line];
	tree->tallies.items[place->function].sampled_lines += !line->count && place->samples;
	line->count = MAX(line->count, truncate_saturating((double)place->samples * copies));
	return 0;
}

static int compare_spots(const void *left, const void *right)
{
	return COMPARE(((const struct spot *)left)->address, ((const struct spot *)right)->address);
}

static int add_addresses(struct tree *tree, const struct program *program)
{
	const struct wick_profile *profile = tree->profile;
	AUTO(heap) uint64_t *addresses = calloc(profile->locations.count, sizeof(*addresses));
	tree->places = calloc(profile->locations.count, sizeof(*tree->places));
	if (!addresses || !tree->places)
		return -ENOMEM;
	/* Only leaves and their callers count, so other frames need no look-up. */
	AUTO(map) struct map seen = { 0 };
	for (size_t i = 0; i < profile->samples.count; i++) {
		struct wick_node leaf = profile->stacks.items[profile->samples.items[i].stack];
		int64_t *sum = &tree->places[leaf.item].samples;
		*sum = add_saturating(*sum, profile_values(profile, i)[0]);
		if (map_put(&seen, leaf.item, true) < 0 ||
		    (leaf.parent &&
		     map_put(&seen, profile->stacks.items[leaf.parent].item, true) < 0))
			return -ENOMEM;
	}
	map_each(slot, &seen)
		if (vec_push(&tree->spots,
			     (struct spot){ profile->locations.items[slot->key].address,
					    (wick_id)slot->key }) < 0)
			return -ENOMEM;
	vec_sort(&tree->spots, compare_spots);
	struct symbol_query query = program_query(program);
	query.addresses = addresses;
	vec_each(spot, &tree->spots)
		addresses[query.address_count++] = spot->address;
	return symbolizer_resolve(program->symbolizer, &query, 1, SYMBOLIZER_NO_DEADLINE,
				  add_address, tree);
}

/* Samples do not count calls. A function is taken to be entered as often as its mean line ran. */
static int64_t entries_of(const struct tally *function, int64_t samples)
{
	return samples ? MAX(samples / MAX(function->sampled_lines, 1), 1) : 0;
}

/* Each caller gets the share of a function's entries that it has of its samples. */
static int add_calls(struct tree *tree)
{
	const struct wick_profile *profile = tree->profile;
	size_t first_callee = tree->keys.count;
	for (size_t i = 0; i < profile->samples.count; i++) {
		struct wick_node leaf = profile->stacks.items[profile->samples.items[i].stack];
		wick_id function = tree->places[leaf.item].function;
		wick_id line = tree->places[profile->stacks.items[leaf.parent].item].line;
		if (!function || !line)
			continue;
		wick_id callee =
			node_of(tree, (struct key){ line, tree->keys.items[function].name });
		if (callee < 0)
			return callee;
		struct tally *tally = &tree->tallies.items[callee];
		tally->count = add_saturating(tally->count, profile_values(profile, i)[0]);
		tally->sampled_lines = tree->tallies.items[function].sampled_lines;
	}
	for (size_t id = first_callee; id < tree->keys.count; id++) {
		struct tally *callee = &tree->tallies.items[id];
		struct tally *line = &tree->tallies.items[tree->keys.items[id].parent];
		callee->count = entries_of(callee, callee->count);
		line->calls = add_saturating(line->calls, callee->count);
	}
	return 0;
}

/* LLVM judges an inlined call by its total, so that must not be below its lines. */
static void raise_totals(struct tree *tree)
{
	for (size_t id = tree->keys.count; --id;) {
		struct key key = tree->keys.items[id];
		struct tally *tally = &tree->tallies.items[id];
		tally->count = MAX(tally->count, tally->calls);
		if (key.parent && tree->keys.items[key.parent].name) {
			int64_t *sum = &tree->tallies.items[key.parent].calls;
			*sum = add_saturating(*sum, tally->count);
		}
	}
}

/* Children together: lines, then inlined calls. Functions and callees come hottest first. */
static int compare_nodes(const void *left, const void *right, void *context)
{
	const struct tree *tree = context;
	wick_id i = *(const wick_id *)left, j = *(const wick_id *)right;
	struct key a = tree->keys.items[i], b = tree->keys.items[j];
	return COMPARE(a.parent, b.parent)
		       ?: COMPARE(!!a.name, !!b.name)
		       ?: COMPARE(a.offset, b.offset)
		       ?: COMPARE(a.discriminator, b.discriminator)
		       ?: COMPARE(tree->tallies.items[j].count, tree->tallies.items[i].count)
		       ?: COMPARE(i, j);
}

static int sort_nodes(struct tree *tree)
{
	for (size_t id = 1; id < tree->keys.count; id++)
		if (tree->tallies.items[id].count && vec_push(&tree->order, (wick_id)id) < 0)
			return -ENOMEM;
	if (tree->order.count)
		qsort_r(tree->order.items, tree->order.count, sizeof(wick_id), compare_nodes, tree);
	for (size_t at = tree->order.count; at--;)
		tree->tallies.items[tree->keys.items[tree->order.items[at]].parent].first_child =
			at;
	return 0;
}

#define CHILDREN(child, tree, node)                                                                \
	const wick_id *child = (tree)->order.items + (tree)->tallies.items[node].first_child;      \
	child < (tree)->order.items + (tree)->order.count &&                                       \
		(tree)->keys.items[*child].parent == (node);                                       \
	child++

static void print_count(const struct tree *tree, wick_id node, FILE *out)
{
	wick_id name = tree->keys.items[node].name;
	fprintf(out, "%s%s%" PRId64, tree->names.list.items[name].text, name ? ":" : "",
		tree->tallies.items[node].count);
}

static void print_body(const struct tree *tree, wick_id function, int depth, FILE *out)
{
	for (CHILDREN(node, tree, function)) {
		struct key key = tree->keys.items[*node];
		fprintf(out, "%*s%" PRIu32, depth, "", key.offset);
		if (key.discriminator)
			fprintf(out, ".%" PRIu32, key.discriminator);
		fputs(": ", out);
		print_count(tree, *node, out);
		if (key.name) {
			fputc('\n', out);
			print_body(tree, *node, depth + 1, out);
			continue;
		}
		for (CHILDREN(callee, tree, *node)) {
			fputc(' ', out);
			print_count(tree, *callee, out);
		}
		fputc('\n', out);
	}
}

static int print_functions(const struct tree *tree, FILE *out)
{
	int count = 0;
	for (CHILDREN(node, tree, 0)) {
		const struct tally *function = &tree->tallies.items[*node];
		print_count(tree, *node, out);
		fprintf(out, ":%" PRId64 "\n", entries_of(function, function->count));
		print_body(tree, *node, 1, out);
		count++;
	}
	return count;
}

int llvm_sample_write(const struct code_samples *samples, FILE *out, struct wick_error *err)
{
	const struct program *program = samples->program;
	if (elf_sections_read(program->fd, &program->elf).is_go)
		return error_set(err, -ENOEXEC, "%s is a Go program: use --format go",
				 program->path);
	AUTO(tree) struct tree tree = { samples->profile };
	if (strings_init(&tree.names) < 0 || table_append(&tree.keys, &(struct key){ 0 }) < 0 ||
	    vec_push(&tree.tallies, (struct tally){ 0 }) < 0 || add_addresses(&tree, program) < 0 ||
	    add_calls(&tree) < 0)
		return error_no_memory(err);
	raise_totals(&tree);
	if (sort_nodes(&tree) < 0)
		return error_no_memory(err);
	if (tree.order.count)
		return print_functions(&tree, out);
	return error_set(err, -ENODATA,
			 "%s has no %s for the sampled code: build it with -gline-tables-only "
			 "-fdebug-info-for-profiling, or find its debug file with --debug-dir",
			 program->path,
			 tree.saw_lines ? "first lines of functions" : "line tables");
}
