/* The service's configuration. */
#include "service/config.h"

#include "support/fuzz.h"

#define PATH "fuzz.conf"

/* NULL if it is refused. */
static struct config *parse(const void *text, size_t size, struct error *err)
{
	struct config *config = NULL;
	int rc = config_parse(PATH, text, size, err, &config);

	if (rc < 0) {
		check_refusal(rc, err);
		g_assert_true(g_str_has_prefix(err->text, PATH ":"));
	}
	g_assert_true((rc == 0) == (config != NULL));
	return config;
}

static void check_reads_as(const char *text, size_t size, const struct config *expected)
{
	struct error err;
	AUTO(config_free) struct config *config = parse(text, size, &err);
	/* A description spaces its lines out, so one that only just fitted may not. */
	if (!config && strstr(err.text, "the line is too long"))
		return;
	if (!config)
		g_error("%s, in:\n%s", err.text, text);

	g_autofree char *found = config_describe(config);
	g_autofree char *wanted = config_describe(expected);
	g_assert_cmpstr(found, ==, wanted);
	g_assert_cmpuint(config->interval_ns, ==, expected->interval_ns);
	for (guint i = 0; i < config->watches->len; i++)
		g_assert_true(watch_equal(config->watches->pdata[i], expected->watches->pdata[i]));
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	struct error err;
	AUTO(config_free) struct config *config = parse(data, size, &err);
	if (!config || !g_utf8_validate_len((const char *)data, size, NULL))
		return false;

	g_assert_cmpuint(config->watches->len, <=, CONFIG_MAX_WATCHES);
	g_autofree char *described = config_describe(config);
	check_reads_as(described, strlen(described), config);

	g_autoptr(GString) saved = windows_text(data, size);
	check_reads_as(saved->str, saved->len, config);
	return true;
}

void fuzz_seeds(void)
{
	seed_file("examples/service/heapwatch.conf");
	seed_text("[daemon]\nstate_dir = /s\nsocket = '/k'\ngroup = g ; why\nlisten = [::1]:80\n"
		  "interval = 1.5s\nkeep = 2d\nmax-disk = 1G\nmax_memory = 64M\n");
	seed_text("[watch p]\npid = 7\npid = 4194304\nuser = root\nuser = 65534\n"
		  "cmdline = 'java * -Da=b,c #1'\ncgroup = 3:cpu,cpuacct:/c\n"
		  "cgroup = /sys/fs/cgroup/memory/m\n");
	seed_text("[watch a]\nunit = u\nname = \"n\"\nexe = /e*\ncgroup = /sys/fs/cgroup/c\n"
		  "mode = inject\nsample_bytes = 4k\nbudget = 2.5%\nwhen_growing = 50M/10m\n"
		  "profile_for = 1m\nmax_processes = 9\ninspect = no\n[watch b]\nname: b\nmode = "
		  "exact\n"
		  "budget = none\n");
}
