#include "userspace/cli/settings.h"

#include <ctype.h>
#include <fcntl.h>
#include <yaml.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

#define VARIABLE_PREFIX "WICK_"

enum {
	MAX_DEPTH = 8,
	MAX_VALUES = 20000, /* as written, and again once aliases are expanded */
};

struct source {
	struct settings *settings;
	const char *name;
	yaml_document_t document;
	size_t values, bytes;
	struct wick_error *err;
};

static void source_drop(struct source *source)
{
	yaml_document_delete(&source->document);
}

static void yaml_parser_drop(yaml_parser_t *parser)
{
	yaml_parser_delete(parser);
}

/* Say where the error that has just been set is. */
static int locate(const struct source *source, size_t line_from_0)
{
	return error_wrap(source->err, "%s:%zu", source->name, line_from_0 + 1);
}

#define REFUSE(source, node, ...)                                                                  \
	(error_set((source)->err, -EINVAL, __VA_ARGS__), locate(source, (node)->start_mark.line))

static int refuse_syntax(const struct source *source, const yaml_parser_t *parser, const char *text,
			 size_t size)
{
	if (!parser->problem)
		return error_no_memory(source->err);
	if (parser->error == YAML_READER_ERROR) {
		size_t line = 0;
		for (size_t i = 0; i < MIN(parser->problem_offset, size); i++)
			line += text[i] == '\n';
		error_set(source->err, -EINVAL, "%s: save the file as UTF-8", parser->problem);
		return locate(source, line);
	}
	size_t line = parser->problem_mark.line;
	const char *cause = text_paste_damage(text, size, line);
	if (cause)
		error_set(source->err, -EINVAL, "%s, perhaps because of %s", parser->problem,
			  cause);
	else if (parser->context)
		error_set(source->err, -EINVAL, "%s (%s that starts on line %zu)", parser->problem,
			  parser->context, parser->context_mark.line + 1);
	else
		error_set(source->err, -EINVAL, "%s", parser->problem);
	return locate(source, line);
}

static bool parser_open(yaml_parser_t *parser, const char *text, size_t size)
{
	if (!yaml_parser_initialize(parser))
		return false;
	yaml_parser_set_input_string(parser, (const unsigned char *)text, size);
	return true;
}

/* libyaml's loader takes quadratic time over nesting and anchors, and stops after one document. */
static int check_shape(const struct source *source, const char *text, size_t size)
{
	AUTO(yaml_parser) yaml_parser_t parser = { 0 };
	if (!parser_open(&parser, text, size))
		return error_no_memory(source->err);
	for (size_t depth = 0, count = 0, documents = 0;; count++) {
		yaml_event_t event;
		if (!yaml_parser_parse(&parser, &event))
			return refuse_syntax(source, &parser, text, size);
		yaml_event_t seen = event;
		yaml_event_delete(&event);
		bool opens = seen.type == YAML_SEQUENCE_START_EVENT ||
			     seen.type == YAML_MAPPING_START_EVENT;
		depth += opens;
		depth -=
			seen.type == YAML_SEQUENCE_END_EVENT || seen.type == YAML_MAPPING_END_EVENT;
		documents += seen.type == YAML_DOCUMENT_START_EVENT;
		if (documents > 1 &&
		    (opens || (seen.type == YAML_SCALAR_EVENT && seen.data.scalar.length)))
			return REFUSE(source, &seen,
				      "a second document: remove the '---' before it");
		if (depth > MAX_DEPTH)
			return REFUSE(source, &seen, "nested more than %d deep", MAX_DEPTH);
		if (count > MAX_VALUES)
			return REFUSE(source, &seen, "more than %d values", MAX_VALUES);
		if (seen.type == YAML_STREAM_END_EVENT)
			return 0;
	}
}

static int load(struct source *source, const char *text, size_t size)
{
	int rc = check_shape(source, text, size);
	if (rc < 0)
		return rc;
	AUTO(yaml_parser) yaml_parser_t parser = { 0 };
	if (!parser_open(&parser, text, size) || !yaml_parser_load(&parser, &source->document))
		return refuse_syntax(source, &parser, text, size);
	return 0;
}

static const yaml_node_t *node_at(struct source *source, int index)
{
	source->values++;
	return yaml_document_get_node(&source->document, index);
}

/* NULL for a list, a map, or text with a NUL in it. */
static const char *text_of(const yaml_node_t *node)
{
	if (node->type != YAML_SCALAR_NODE)
		return NULL;
	const char *text = (const char *)node->data.scalar.value;
	return strlen(text) == node->data.scalar.length ? text : NULL;
}

static bool is_null(const yaml_node_t *node)
{
	const char *text = text_of(node);
	return text && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
	       (!*text || !strcmp(text, "~") || !strcasecmp(text, "null"));
}

static int check_growth(const struct source *source, const yaml_node_t *node)
{
	if (source->values > MAX_VALUES || source->bytes > 2 * SETTINGS_MAX_BYTES)
		return REFUSE(source, node, "too much, once aliases are expanded");
	return 0;
}

/* Takes `text` over. */
static int store(struct source *source, const struct option_spec *spec, void *settings,
		 const yaml_node_t *node, char *text)
{
	if (!text || vec_push(&source->settings->texts, text) < 0) {
		free(text);
		return error_no_memory(source->err);
	}
	source->bytes += strlen(text);
	if (option_store(spec, (char *)settings + spec->offset, text, source->err) == 0)
		return check_growth(source, node);
	error_wrap(source->err, "%s", spec->name);
	return locate(source, node->start_mark.line);
}

#define PAIRS(pair, map)                                                                           \
	const yaml_node_pair_t *pair = (map)->data.mapping.pairs.start;                            \
	pair < (map)->data.mapping.pairs.top;                                                      \
	pair++

/* Items that read KEY=VALUE or NAME:VALUE may be written as a map. */
static int read_pairs(struct source *source, const struct option_spec *spec, void *settings,
		      const yaml_node_t *map, char separator)
{
	int rc = 0;
	for (PAIRS(pair, map)) {
		const yaml_node_t *value = node_at(source, pair->value);
		const char *key = text_of(node_at(source, pair->key));
		if (!key || !text_of(value))
			return REFUSE(source, value, "%s: each key takes one value", spec->name);
		char *text;
		if (asprintf(&text, "%s%c%s", key, separator, text_of(value)) < 0)
			text = NULL;
		if ((rc = store(source, spec, settings, value, text)) < 0)
			break;
	}
	return rc;
}

static int read_map(struct source *source, const struct option_group *groups,
		    const yaml_node_t *map, struct options_given *given);

static int read_item(struct source *source, const struct option_spec *spec, void *settings,
		     const yaml_node_t *node)
{
	if (is_null(node))
		return check_growth(source, node);
	if (text_of(node))
		return store(source, spec, settings, node, strdup(text_of(node)));
	bool is_listed_map = node->type == YAML_MAPPING_NODE && spec->kind == OPTION_LIST;
	if (is_listed_map && spec->maps) {
		const struct option_group item[] = {
			{ spec->name, spec->maps->specs, spec->maps->add(settings) }, { NULL }
		};
		return item->settings ? read_map(source, item, node, &(struct options_given){ 0 })
				      : error_no_memory(source->err);
	}
	const char *separator = is_listed_map ? strpbrk(spec->value_name, "=:") : NULL;
	if (separator)
		return read_pairs(source, spec, settings, node, *separator);
	return REFUSE(source, node, "%s takes %s, not %s", spec->name,
		      spec->value_name ?: "true or false",
		      node->type == YAML_SEQUENCE_NODE	? "a list"
		      : node->type == YAML_MAPPING_NODE ? "a map"
							: "text with a NUL in it");
}

static int read_value(struct source *source, const struct option_spec *spec, void *settings,
		      const yaml_node_t *node)
{
	if (spec->kind != OPTION_LIST || node->type != YAML_SEQUENCE_NODE)
		return read_item(source, spec, settings, node);
	int rc = 0;
	for (const yaml_node_item_t *item = node->data.sequence.items.start;
	     !rc && item < node->data.sequence.items.top; item++)
		rc = read_item(source, spec, settings, node_at(source, *item));
	return rc;
}

static int refuse_key(struct source *source, const struct option_group *groups,
		      const yaml_node_t *key)
{
	/* YAML makes a key of `kind=URL,header=Name: value`, and a URL may hold a password. */
	size_t length = strcspn(text_of(key), "=:");
	if (text_of(key)[length])
		return REFUSE(source, key,
			      "unknown key '%.*s...': put quotes around text with ': ' in it",
			      (int)MIN(length + 1, 64), text_of(key));
	const char *meant = option_suggest(groups, text_of(key), false);
	return meant ? REFUSE(source, key, "unknown key '%.64s'; did you mean '%s'?", text_of(key),
			      meant)
		     : REFUSE(source, key, "unknown key '%.64s'", text_of(key));
}

static int read_map(struct source *source, const struct option_group *groups,
		    const yaml_node_t *map, struct options_given *given)
{
	struct options_given here = { 0 };
	for (PAIRS(pair, map)) {
		const yaml_node_t *key = node_at(source, pair->key);
		if (!text_of(key))
			return REFUSE(source, key, "a key must be a word");
		void *settings;
		const struct option_spec *spec = option_find(groups, text_of(key), &settings);
		if (!spec)
			return refuse_key(source, groups, key);
		if (!options_note(&here, spec))
			return REFUSE(source, key, "'%s' is given twice%s", spec->name,
				      spec->kind == OPTION_LIST ? ": make one list of them" : "");
		int rc = 0;
		if (options_note(given, spec))
			rc = read_value(source, spec, settings, node_at(source, pair->value));
		else
			log_info("%s:%zu: a flag or a variable overrides '%s'", source->name,
				 key->start_mark.line + 1, spec->name);
		if (rc < 0)
			return rc;
	}
	return check_growth(source, map);
}

int settings_read_yaml(struct settings *settings, const struct option_group *groups,
		       const char *name, const char *text, size_t size, struct wick_error *err)
{
	AUTO(source) struct source source = { settings, name, .err = err };
	int rc = load(&source, text, size);
	const yaml_node_t *root = rc < 0 ? NULL : yaml_document_get_root_node(&source.document);
	if (!root || is_null(root))
		return rc;
	if (root->type != YAML_MAPPING_NODE)
		return REFUSE(&source, root, "write settings as 'key: value', one a line");
	return read_map(&source, groups, root, &settings->given);
}

int settings_read_file(struct settings *settings, const struct option_group *groups,
		       const char *path, struct wick_error *err)
{
	AUTO(heap) char *text = malloc(SETTINGS_MAX_BYTES + 2);
	if (!text)
		return error_no_memory(err);
	ssize_t size = file_read_text(AT_FDCWD, path, text, SETTINGS_MAX_BYTES + 2);
	if (size < 0)
		return error_sys(err, (int)size, "read %s", path);
	if ((size_t)size > SETTINGS_MAX_BYTES)
		return error_set(err, -EFBIG, "%s is larger than 1 MiB", path);
	return settings_read_yaml(settings, groups, path, text, size, err);
}

/* Others use the prefix too: Kubernetes sets WICK_PORT and more if a Service is called wick. */
static void warn_of_typo(const struct option_group *groups, const char *name)
{
	const char *option = option_suggest(groups, name + strlen(VARIABLE_PREFIX), true);
	if (!option)
		return;
	struct option_name meant = option_name_of(option);
	for (char *at = meant.text; *at; at++)
		*at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
	log_warning("%s is ignored; did you mean " VARIABLE_PREFIX "%s?", name, meant.text);
}

static int read_variable(struct settings *settings, const struct option_group *groups,
			 const char *name, const char *value, struct wick_error *err)
{
	void *owner;
	const struct option_spec *spec =
		option_find(groups, name + strlen(VARIABLE_PREFIX), &owner);
	if (!spec)
		warn_of_typo(groups, name);
	if (!spec || !options_note(&settings->given, spec))
		return 0;
	if (spec->kind != OPTION_LIST || !strchr("[{", *value))
		return option_store(spec, (char *)owner + spec->offset, value, err) < 0
			       ? error_wrap(err, "%s", name)
			       : 0;
	AUTO(source) struct source source = { settings, name, .err = err };
	return load(&source, value, strlen(value))
		       ?: read_value(&source, spec, owner,
				     yaml_document_get_root_node(&source.document));
}

int settings_read_variables(struct settings *settings, const struct option_group *groups,
			    char *const *variables, struct wick_error *err)
{
	int rc = 0;
	for (; !rc && *variables; variables++) {
		const char *equals = strchr(*variables, '=');
		if (!text_starts_with(*variables, VARIABLE_PREFIX) || !equals || !equals[1])
			continue;
		AUTO(heap) char *name = strndup(*variables, equals - *variables);
		rc = name ? read_variable(settings, groups, name, equals + 1, err)
			  : error_no_memory(err);
	}
	return rc;
}

void settings_drop(struct settings *settings)
{
	vec_each(text, &settings->texts)
		free(*text);
	vec_free(&settings->texts);
}
