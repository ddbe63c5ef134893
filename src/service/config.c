#include "service/config.h"

#include <errno.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "heapwatch/sampling.h"
#include "heapwatch/target.h"
#include "service/value_text.h"

#define MAX_FILE_BYTES (256 << 10)
#define MAX_LINE_BYTES 1024
#define DEFAULT_PROFILE_FOR_NS (300 * NS_PER_S)
#define YEAR_NS (NS_PER_S * 86400 * 365)
#define BOM "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0" /* as pasted from a web page */

#define DAEMON(member) offsetof(struct config, member)
#define WATCH(member) offsetof(struct watch, member)

/* Both tables end with a NULL name. */
static const struct config_key daemon_keys[] = {
	{ "state_dir", &path_value, DAEMON(state_dir), "/var/lib/heapwatch", 0, 256 },
	{ "socket", &path_value, DAEMON(socket), CONFIG_DEFAULT_SOCKET, 0,
	  sizeof(((struct sockaddr_un *)NULL)->sun_path) - 1 },
	{ "group", &text_value, DAEMON(group), "heapwatch", 0, 0 },
	{ "listen", &address_value, DAEMON(listen), NULL, 0, 0 },
	{ "interval", &time_value, DAEMON(interval_ns), "10s", 100 * NS_PER_MS, 3600 * NS_PER_S },
	{ "keep", &time_value, DAEMON(keep_ns), "7d", NS_PER_S, 100 * YEAR_NS },
	{ "max_disk", &size_value, DAEMON(max_disk_bytes), "2G", 1 << 20, 0 },
	{ "max_memory", &size_value, DAEMON(max_memory_bytes), "1G", 16 << 20, 0 },
	{ 0 },
};

static const struct config_key watch_keys[] = {
	{ "unit", &globs_value, WATCH(globs[BY_UNIT]), NULL, 0, 0 },
	{ "name", &globs_value, WATCH(globs[BY_NAME]), NULL, 0, 0 },
	{ "exe", &globs_value, WATCH(globs[BY_EXE]), NULL, 0, 0 },
	{ "cgroup", &cgroup_globs_value, WATCH(globs[BY_CGROUP]), NULL, 0, 0 },
	{ "cmdline", &cmdline_globs_value, WATCH(globs[BY_CMDLINE]), NULL, 0, 0 },
	{ "user", &users_value, WATCH(users), NULL, 0, 0 },
	{ "pid", &pids_value, WATCH(pids), NULL, 1, MOST_PID },
	{ "mode", &mode_value, WATCH(mode), "sampled", 0, 0 },
	{ "sample_bytes", &sampling_value, WATCH(sample_bytes), NULL, 1, HW_MAX_SAMPLE_BYTES },
	{ "budget", &budget_value, WATCH(budget), "25%", 0, 0 },
	{ "when_growing", &growth_value, WATCH(when_growing), NULL, NS_PER_S, YEAR_NS },
	{ "profile_for", &time_value, WATCH(profile_for_ns), NULL, 100 * NS_PER_MS, YEAR_NS },
	{ "max_processes", &count_value, WATCH(max_processes), "100", 1, HW_MAX_TARGETS },
	{ "inspect", &switch_value, WATCH(inspects), "yes", 0, 0 },
	{ "touches", &switch_value, WATCH(follows_touches), "yes", 0, 0 },
	{ "python", &switch_value, WATCH(reads_python), "yes", 0, 0 },
	{ "allocator", &allocator_value, WATCH(allocator), NULL, 0, 0 },
	{ "debug_dir", &paths_value, WATCH(debug_dirs), NULL, 0, PATH_MAX },
	{ 0 },
};

struct config_parser {
	const char *path;
	int line; /* from 1 */
	struct config *config;
	struct error *err;
	int rc;

	/* The section being read. */
	const struct config_key *keys; /* NULL before the first */
	void *section;
	int section_line;
	uint32_t keys_given; /* a bit for each */
	bool had_daemon;
};

G_GNUC_PRINTF(3, 4)
static void fail_at(struct config_parser *parser, int line, const char *fmt, ...)
{
	va_list args;
	va_start(args, fmt);
	g_autofree char *text = g_strdup_vprintf(fmt, args);
	va_end(args);

	if (!parser->rc)
		parser->rc = error_set(parser->err, -EINVAL, "%s:%d: %s", parser->path, line, text);
}

#define FAIL(parser, ...) fail_at(parser, (parser)->line, __VA_ARGS__)

static void set_defaults(const struct config_key *keys, void *section)
{
	struct error unused;
	for (const struct config_key *key = keys; key->name; key++) {
		if (key->preset)
			key->type->read(key, key->preset, &unused, (char *)section + key->offset);
	}
}

static void end_section(struct config_parser *parser)
{
	if (parser->keys != watch_keys)
		return;

	struct watch *watch = parser->section;
	guint lines = watch->pids->len + watch->users->len;
	for (int by = 0; by < CRITERIA; by++)
		lines += watch->globs[by]->len;
	if (!lines)
		fail_at(parser, parser->section_line,
			"[watch %s] names no process; add unit, name, exe, cgroup, cmdline, user "
			"or pid",
			watch->name);
	if (watch->mode == MODE_EXACT && watch->sample_bytes)
		fail_at(parser, parser->section_line,
			"[watch %s] is exact, so sample_bytes does not apply; "
			"remove one of the two",
			watch->name);

	if (watch->mode != MODE_EXACT && !watch->sample_bytes)
		watch->sample_bytes = SAMPLE_BYTES_AUTO;
	if (watch->when_growing.bytes && !watch->profile_for_ns)
		watch->profile_for_ns = DEFAULT_PROFILE_FOR_NS;
}

static void begin_watch(struct config_parser *parser, const char *name)
{
	GPtrArray *watches = parser->config->watches;

	if (!watch_name_is_valid(name))
		FAIL(parser,
		     "'%s' cannot name a watch; write [watch NAME] with 1 to %d letters, digits, "
		     "'-', '_' or '.'",
		     name, WATCH_MAX_NAME_BYTES);
	FOR_EACH_POINTER(const struct watch, watch, watches) {
		if (g_ascii_strcasecmp(watch->name, name) == 0)
			FAIL(parser, "there is a [watch %s] already; rename one", name);
	}
	if (watches->len == CONFIG_MAX_WATCHES)
		FAIL(parser, "over %d watches; give one watch several patterns",
		     CONFIG_MAX_WATCHES);

	parser->keys = watch_keys;
	parser->section = watch_new(name);
	set_defaults(watch_keys, parser->section);
	g_ptr_array_add(watches, parser->section);
}

static void begin_section(struct config_parser *parser, const char *line)
{
	end_section(parser);
	parser->section_line = parser->line;
	parser->keys_given = 0;

	size_t length = strcspn(line, "]");
	const char *rest =
		line[length] ? line + length + 1 + strspn(line + length + 1, " \t") : "]";
	g_autofree char *title = g_strstrip(g_strndup(line + 1, length - 1));
	size_t word = strcspn(title, " \t");

	if (!strchr(";#", *rest)) {
		FAIL(parser, "put a section on a line of its own, as [watch NAME]");
	} else if (word == strlen("watch") && g_ascii_strncasecmp(title, "watch", word) == 0) {
		g_autofree char *name = value_text_read(g_strchug(title + word));
		begin_watch(parser, name ?: title + word);
	} else if (g_ascii_strcasecmp(title, "daemon") != 0) {
		FAIL(parser, "unknown section [%s]; use [daemon] or [watch NAME]", title);
	} else if (parser->had_daemon) {
		FAIL(parser, "there is a [daemon] already; join the two");
	} else {
		parser->had_daemon = true;
		parser->keys = daemon_keys;
		parser->section = parser->config;
	}
}

static const struct config_key *find_key(const struct config_key *keys, const char *name)
{
	g_autofree char *spelled = g_strdelimit(g_strdup(name), "-", '_');
	for (const struct config_key *key = keys; key->name; key++) {
		if (g_ascii_strcasecmp(key->name, spelled) == 0)
			return key;
	}
	return NULL;
}

static void refuse_key(struct config_parser *parser, const char *name)
{
	bool in_watch = parser->keys == watch_keys;
	g_autoptr(GString) known = g_string_new(NULL);

	for (const struct config_key *key = parser->keys; key->name; key++)
		g_string_append_printf(known, "%s%s", known->len ? ", " : "", key->name);
	if (find_key(in_watch ? daemon_keys : watch_keys, name))
		FAIL(parser, "the key '%s' belongs under %s; move it there", name,
		     in_watch ? "[daemon]" : "a [watch NAME]");
	FAIL(parser, "unknown key '%s'; this section has %s", name, known->str);
}

static void set_key(struct config_parser *parser, const struct config_key *key, const char *value)
{
	g_autofree char *text = value_text_read(value);
	uint32_t bit = 1U << (key - parser->keys);
	struct error cause;

	if (parser->keys_given & bit && !key->type->repeats)
		FAIL(parser, "%s is given twice in this section; keep one", key->name);
	else if (!text)
		FAIL(parser,
		     "%s: a quote is left open, or has text after it; quote the whole value",
		     key->name);
	else if (!*text)
		FAIL(parser, "%s has no value; give one, or remove the line", key->name);
	else if (key->type->read(key, text, &cause, (char *)parser->section + key->offset) < 0)
		FAIL(parser, "%s: %s", key->name, cause.text);
	parser->keys_given |= bit;
}

/* In place. g_strstrip would leave a vertical tab. */
static char *trim(char *text)
{
	for (size_t length = strlen(text); length && strchr(BLANKS, text[length - 1]);)
		text[--length] = '\0';
	return text + strspn(text, BLANKS);
}

static void read_setting(struct config_parser *parser, char *line)
{
	char *value = line;
	char *name = strsep(&value, "=:");
	if (!value) {
		FAIL(parser, "'%s' is not a setting; write KEY = VALUE, or ; before a comment",
		     line);
		return;
	}

	name = trim(name);
	const struct config_key *key = parser->keys ? find_key(parser->keys, name) : NULL;
	if (key)
		set_key(parser, key, trim(value));
	else if (parser->keys)
		refuse_key(parser, name);
	else
		FAIL(parser, "'%s' is in no section; put [daemon] or [watch NAME] above it", name);
}

static void read_line(struct config_parser *parser, char *line)
{
	if (!*line || *line == ';' || *line == '#')
		return;
	if (*line == '[')
		begin_section(parser, line);
	if (strlen(line) >= MAX_LINE_BYTES)
		FAIL(parser, "the line is too long; keep it under %d bytes", MAX_LINE_BYTES);
	else if (*line != '[')
		read_setting(parser, line);
}

int config_parse(const char *path, const char *text, size_t length, struct error *err,
		 struct config **out)
{
	if (memchr(text, '\0', length))
		return error_set(err, -EINVAL, "%s: it is UTF-16, or not text; save it as UTF-8",
				 path);

	AUTO(config_free) struct config *config = g_new0(struct config, 1);
	config->watches = g_ptr_array_new_with_free_func((GDestroyNotify)watch_unref);
	set_defaults(daemon_keys, config);

	g_autoptr(GString) copy = g_string_new_len(text, (gssize)length);
	g_string_replace(copy, BOM, "", 0);
	g_string_replace(copy, NO_BREAK_SPACE, " ", 0);
	g_auto(GStrv) lines = g_regex_split_simple("\r*\n|\r", copy->str, G_REGEX_RAW, 0);
	struct config_parser parser = { path, .config = config, .err = err };

	while (!parser.rc && lines[parser.line])
		read_line(&parser, trim(lines[parser.line++]));
	end_section(&parser);

	if (parser.rc == 0)
		*out = MOVE(config);
	return parser.rc;
}

int config_load(const char *path, struct error *err, struct config **out)
{
	g_autofree char *text = NULL;
	size_t length = 0;
	int rc = file_read(path, MAX_FILE_BYTES, &text, &length);

	if (rc == -EFBIG)
		return error_set(err, rc, "%s: over %d KiB, so no configuration; check the path",
				 path, MAX_FILE_BYTES >> 10);
	if (rc < 0)
		return error_set(err, rc, "%s: %s; give a configuration with -c FILE", path,
				 g_strerror(-rc));
	rc = config_parse(path, text, length, err, out);
	for (guint i = 0; rc == 0 && i < (*out)->watches->len; i++)
		named_pids_date(((struct watch *)(*out)->watches->pdata[i])->pids, path);
	return rc;
}

void config_inherit(struct config *config, const struct config *earlier)
{
	FOR_EACH_POINTER(struct watch, watch, config->watches) {
		FOR_EACH_POINTER(const struct watch, old, earlier->watches)
			named_pids_inherit(watch->pids, old->pids);
	}
}

void config_log_doubts(const struct config *config)
{
	g_autoptr(GPtrArray) sentences = g_ptr_array_new_with_free_func(g_free);

	FOR_EACH_POINTER(const struct watch, watch, config->watches)
		watch_explain_pids(watch, sentences);
	FOR_EACH_POINTER(const char, sentence, sentences)
		log_notice("%s", sentence);
}

void config_free(struct config *config)
{
	g_free(config->state_dir);
	g_free(config->socket);
	g_free(config->group);
	g_ptr_array_unref(config->watches);
	g_free(config);
}

static void describe_section(const struct config_key *keys, const void *section, GString *out)
{
	for (const struct config_key *key = keys; key->name; key++)
		key->type->write(key, (const char *)section + key->offset, out);
}

char *config_describe(const struct config *config)
{
	GString *out = g_string_new("[daemon]\n");

	describe_section(daemon_keys, config, out);
	FOR_EACH_POINTER(const struct watch, watch, config->watches) {
		g_string_append_printf(out, "\n[watch %s]\n", watch->name);
		describe_section(watch_keys, watch, out);
	}
	return g_string_free(out, FALSE);
}
