#include "service/config_values.h"

#include <errno.h>
#include <glib-unix.h>
#include <inttypes.h>
#include <netdb.h>
#include <pwd.h>

#include "base/clock.h"
#include "base/units.h"
#include "engine/engine.h"
#include "proc/match.h"
#include "service/value_text.h"
#include "service/watch.h"

#define MOST_BUDGET 100 /* no estimate of the slowdown is as high */

/* Exact, unlike units_size and units_time. */
static struct units_text exact_size(uint64_t bytes)
{
	static const char *const suffixes[] = { "", "K", "M", "G" };
	struct units_text out;
	size_t unit = 0;

	for (; bytes && bytes % 1024 == 0 && unit + 1 < G_N_ELEMENTS(suffixes); unit++)
		bytes /= 1024;
	snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s", bytes, suffixes[unit]);
	return out;
}

static struct units_text exact_time(uint64_t ns)
{
	static const struct {
		const char *suffix;
		uint64_t next;
	} units[] = { { "ms", 1000 }, { "s", 60 }, { "m", 60 }, { "h", 24 }, { "d", 0 } };
	struct units_text out;
	uint64_t amount = ns / NS_PER_MS;
	size_t unit = 0;

	for (; units[unit].next && amount % units[unit].next == 0; unit++)
		amount /= units[unit].next;
	snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s", amount, units[unit].suffix);
	return out;
}

static void write_line(const struct config_key *key, const char *value, GString *out)
{
	g_autofree char *text = value_text_write(value);
	g_string_append_printf(out, "%s = %s\n", key->name, text);
}

static int check_range(const struct config_key *key, const char *text, uint64_t value,
		       struct units_text (*spell)(uint64_t), struct error *err)
{
	if (value < key->least)
		return error_set(err, -ERANGE, "'%s' is too little; give at least %s", text,
				 spell(key->least).text);
	if (key->most && value > key->most)
		return error_set(err, -ERANGE, "'%s' is too much; give at most %s", text,
				 spell(key->most).text);
	return 0;
}

static int read_size(const struct config_key *key, const char *text, struct error *err, void *field)
{
	int rc = units_parse_size(text, err, field);
	return rc < 0 ? rc : check_range(key, text, *(uint64_t *)field, exact_size, err);
}

static void write_size(const struct config_key *key, const void *field, GString *out)
{
	if (*(const uint64_t *)field)
		write_line(key, exact_size(*(const uint64_t *)field).text, out);
}

static int read_sampling(const struct config_key *key, const char *text, struct error *err,
			 void *field)
{
	struct error cause;

	if (g_ascii_strcasecmp(text, "auto") == 0)
		*(uint64_t *)field = SAMPLE_BYTES_AUTO;
	else if (read_size(key, text, &cause, field) < 0)
		return error_set(err, cause.code, "%s, or auto", cause.text);
	return 0;
}

static void write_sampling(const struct config_key *key, const void *field, GString *out)
{
	if (*(const uint64_t *)field == SAMPLE_BYTES_AUTO)
		write_line(key, "auto", out);
	else
		write_size(key, field, out);
}

static int read_time(const struct config_key *key, const char *text, struct error *err, void *field)
{
	uint64_t *ns = field;
	int rc = units_parse_time(text, err, ns);
	if (rc < 0)
		return rc;
	*ns = (*ns + NS_PER_MS / 2) / NS_PER_MS * NS_PER_MS; /* as exact_time shows it */
	return check_range(key, text, *ns, exact_time, err);
}

static void write_time(const struct config_key *key, const void *field, GString *out)
{
	if (*(const uint64_t *)field)
		write_line(key, exact_time(*(const uint64_t *)field).text, out);
}

static int read_count(const struct config_key *key, const char *text, struct error *err,
		      void *field)
{
	guint64 count;
	if (!g_ascii_string_to_unsigned(text, 10, key->least, key->most, &count, NULL))
		return error_set(err, -ERANGE,
				 "'%s' is not a whole number from %" PRIu64 " to %" PRIu64, text,
				 key->least, key->most);
	*(uint32_t *)field = count;
	return 0;
}

static void write_count(const struct config_key *key, const void *field, GString *out)
{
	g_string_append_printf(out, "%s = %u\n", key->name, *(const uint32_t *)field);
}

static int read_text(const struct config_key *key G_GNUC_UNUSED, const char *text,
		     struct error *err G_GNUC_UNUSED, void *field)
{
	g_free(*(char **)field);
	*(char **)field = g_strdup(text);
	return 0;
}

static void write_text(const struct config_key *key, const void *field, GString *out)
{
	if (*(char *const *)field)
		write_line(key, *(char *const *)field, out);
}

static int read_path(const struct config_key *key, const char *text, struct error *err, void *field)
{
	if (*text != '/')
		return error_set(err, -EINVAL, "'%s' is not an absolute path; start it with /",
				 text);
	if (strlen(text) > key->most)
		return error_set(err, -ENAMETOOLONG,
				 "the path is too long; keep it within %" PRIu64 " bytes",
				 key->most);
	return read_text(key, text, err, field);
}

static int add_path(const struct config_key *key, const char *text, struct error *err, void *field)
{
	char *path = NULL;
	int rc = read_path(key, text, err, &path);
	if (path)
		g_ptr_array_add(*(GPtrArray **)field, path);
	return rc;
}

static int read_allocator(const struct config_key *key, const char *text, struct error *err,
			  void *field)
{
	struct engine_options trial = { 0 };
	int rc = engine_options_set_allocator(&trial, text, err);
	g_free((char *)trial.allocator_file);
	return rc < 0 ? rc : read_text(key, text, err, field);
}

static int read_listen(const struct config_key *key G_GNUC_UNUSED, const char *text,
		       struct error *err, void *field)
{
	if (g_ascii_strcasecmp(text, "off") == 0)
		return 0;

	const char *colon = strrchr(text, ':');
	bool bracketed = colon && *text == '[' && colon[-1] == ']';
	g_autofree char *host =
		g_strndup(text + bracketed, colon ? colon - text - 2 * bracketed : 0);
	struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
				  .ai_family = bracketed ? AF_INET6 : AF_INET,
				  .ai_socktype = SOCK_STREAM };
	struct addrinfo *found;

	if (!colon || !g_ascii_string_to_unsigned(colon + 1, 10, 0, UINT16_MAX, NULL, NULL) ||
	    getaddrinfo(g_ascii_strcasecmp(host, "localhost") ? host : "127.0.0.1", colon + 1,
			&hints, &found))
		return error_set(err, -EINVAL,
				 "'%s' is not an IP address and a port; write one such as "
				 "127.0.0.1:9464 or [::1]:9464",
				 text);

	struct listen_address *listen = field;
	listen->length = found->ai_addrlen;
	memcpy(&listen->address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return 0;
}

char *listen_address_text(const struct listen_address *listen)
{
	char host[NI_MAXHOST] = "";
	char port[NI_MAXSERV] = "";

	getnameinfo((const void *)&listen->address, listen->length, host, sizeof(host), port,
		    sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
	return g_strdup_printf(listen->address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host,
			       port);
}

static void write_listen(const struct config_key *key, const void *field, GString *out)
{
	const struct listen_address *listen = field;
	g_autofree char *text = listen->length ? listen_address_text(listen) : NULL;
	if (text)
		write_line(key, text, out);
}

static int refuse_list(const struct config_key *key, const char *text, const char *otherwise,
		       struct error *err)
{
	return error_set(err, -EINVAL,
			 "'%s' looks like a list; put each on a `%s =` line of its own%s", text,
			 key->name, otherwise);
}

static int add_text(const struct config_key *key G_GNUC_UNUSED, const char *text,
		    struct error *err G_GNUC_UNUSED, void *field)
{
	g_ptr_array_add(*(GPtrArray **)field, g_strdup(text));
	return 0;
}

/* What could never match is refused, as a watch that sees nothing would go unnoticed. */
static int read_glob(const struct config_key *key, const char *text, struct error *err, void *field)
{
	bool is_unit = strcmp(key->name, "unit") == 0;

	if (strpbrk(text + match_hierarchy_length(text), is_unit ? ",; \t" : ",;"))
		return refuse_list(key, text, ", or write ? for such a character", err);
	if (is_unit && strchr(text, '/'))
		return error_set(err, -EINVAL, "'%s' is a path; use `cgroup =` for that", text);
	if (strcmp(key->name, "exe") == 0 && *text != '/' && *text != '*')
		return error_set(err, -EINVAL,
				 "'%s' is not an absolute path; give one, or use `name =`", text);
	return add_text(key, text, err, field);
}

static int read_cgroup(const struct config_key *key, const char *text, struct error *err,
		       void *field)
{
	g_autofree char *canonical = match_canonical_cgroup(text);
	return read_glob(key, canonical, err, field);
}

static int read_pid(const struct config_key *key, const char *text, struct error *err, void *field)
{
	struct named_pid named = { 0 };

	if (g_ascii_isdigit(*text) && strpbrk(text, ",; \t"))
		return refuse_list(key, text, "", err);
	int rc = read_count(key, text, err, &named.pid);
	if (rc == 0)
		g_array_append_val(*(GArray **)field, named);
	return rc;
}

static void write_pids(const struct config_key *key, const void *field, GString *out)
{
	const GArray *pids = *(GArray *const *)field;
	FOR_EACH(const struct named_pid, named, pids)
		write_count(key, &named->pid, out);
}

static int read_user(const struct config_key *key, const char *text, struct error *err, void *field)
{
	guint64 uid;

	if (!g_ascii_string_to_unsigned(text, 10, 0, UINT32_MAX - 1, &uid, NULL)) {
		g_autofree struct passwd *entry = g_unix_get_passwd_entry(text, NULL);
		if (!entry && strpbrk(text, ",; \t"))
			return refuse_list(key, text, "", err);
		if (!entry)
			return error_set(err, -ENOENT,
					 "there is no user '%s'; give a name that `id` knows, or a "
					 "number",
					 text);
		uid = entry->pw_uid;
	}
	struct named_user user = { uid, g_strdup(text) };
	g_array_append_val(*(GArray **)field, user);
	return 0;
}

static void write_users(const struct config_key *key, const void *field, GString *out)
{
	const GArray *users = *(GArray *const *)field;
	FOR_EACH(const struct named_user, user, users)
		write_line(key, user->text, out);
}

static void write_texts(const struct config_key *key, const void *field, GString *out)
{
	const GPtrArray *texts = *(GPtrArray *const *)field;
	FOR_EACH_POINTER(const char, text, texts)
		write_line(key, text, out);
}

static int read_mode(const struct config_key *key G_GNUC_UNUSED, const char *text,
		     struct error *err, void *field)
{
	for (enum mode mode = MODE_EXACT; mode <= MODE_INJECT; mode++) {
		if (g_ascii_strcasecmp(text, mode_name(mode)) == 0) {
			*(enum mode *)field = mode;
			return 0;
		}
	}
	return error_set(err, -EINVAL, "'%s' is not a mode; choose exact, sampled or inject", text);
}

static void write_mode(const struct config_key *key, const void *field, GString *out)
{
	write_line(key, mode_name(*(const enum mode *)field), out);
}

static int read_switch(const struct config_key *key G_GNUC_UNUSED, const char *text,
		       struct error *err, void *field)
{
	static const char *const words[] = { "no", "yes", "off", "on", "false", "true" };

	for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
		if (g_ascii_strcasecmp(text, words[i]) == 0) {
			*(bool *)field = i % 2;
			return 0;
		}
	}
	return error_set(err, -EINVAL, "'%s' is neither yes nor no; write one of those", text);
}

static void write_switch(const struct config_key *key, const void *field, GString *out)
{
	write_line(key, *(const bool *)field ? "yes" : "no", out);
}

static int read_budget(const struct config_key *key G_GNUC_UNUSED, const char *text,
		       struct error *err, void *field)
{
	int rc = units_parse_budget(text, err, field);
	if (rc == 0 && *(double *)field > MOST_BUDGET)
		return error_set(err, -ERANGE, "'%s' is too much; give at most %d%%, or none", text,
				 100 * MOST_BUDGET);
	return rc;
}

static void write_budget(const struct config_key *key, const void *field, GString *out)
{
	double budget = *(const double *)field;
	g_autofree char *text = g_strdup_printf("%.15g%%", 100 * budget);
	write_line(key, budget ? text : "none", out);
}

static int read_growth(const struct config_key *key, const char *text, struct error *err,
		       void *field)
{
	struct growth_rule *rule = field;
	g_auto(GStrv) parts = g_strsplit(text, "/", -1);
	if (g_strv_length(parts) != 2)
		return error_set(err, -EINVAL,
				 "'%s' is not a size within a time; write one such as 50M/10m",
				 text);

	int rc = read_size(&(struct config_key){ .least = 4096 }, parts[0], err, &rule->bytes);
	return rc < 0 ? rc : read_time(key, parts[1], err, &rule->window_ns);
}

static void write_growth(const struct config_key *key, const void *field, GString *out)
{
	const struct growth_rule *rule = field;
	if (rule->bytes)
		g_string_append_printf(out, "%s = %s/%s\n", key->name, exact_size(rule->bytes).text,
				       exact_time(rule->window_ns).text);
}

const struct value_type sampling_value = { read_sampling, write_sampling, false };
const struct value_type size_value = { read_size, write_size, false };
const struct value_type time_value = { read_time, write_time, false };
const struct value_type count_value = { read_count, write_count, false };
const struct value_type text_value = { read_text, write_text, false };
const struct value_type path_value = { read_path, write_text, false };
const struct value_type paths_value = { add_path, write_texts, true };
const struct value_type allocator_value = { read_allocator, write_text, false };
const struct value_type address_value = { read_listen, write_listen, false };
const struct value_type globs_value = { read_glob, write_texts, true };
const struct value_type cgroup_globs_value = { read_cgroup, write_texts, true };
const struct value_type cmdline_globs_value = { add_text, write_texts, true };
const struct value_type pids_value = { read_pid, write_pids, true };
const struct value_type users_value = { read_user, write_users, true };
const struct value_type mode_value = { read_mode, write_mode, false };
const struct value_type budget_value = { read_budget, write_budget, false };
const struct value_type growth_value = { read_growth, write_growth, false };
const struct value_type switch_value = { read_switch, write_switch, false };
