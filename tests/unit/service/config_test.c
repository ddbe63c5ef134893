#include "service/config.h"

#include <criterion/criterion.h>

#include "base/clock.h"

static const char clean[] = "[daemon]\n"
			    "listen = 127.0.0.1:9464\n"
			    "max_disk = 3G\n"
			    "[watch api]\n"
			    "unit = api.service\n"
			    "mode = inject\n"
			    "budget = 10%\n"
			    "when_growing = 50M/10m\n";

/* Every setting, or the error. */
static char *reading_of(const char *text)
{
	AUTO(config_free) struct config *config = NULL;
	struct error err;

	if (config_parse("f", text, strlen(text), &err, &config) < 0)
		return g_strdup(err.text);
	return config_describe(config);
}

Test(config, values_and_defaults)
{
	AUTO(config_free) struct config *config = NULL;
	cr_assert_eq(config_parse("f", clean, strlen(clean), &(struct error){ 0 }, &config), 0);
	const struct watch *watch = config->watches->pdata[0];

	cr_expect_eq(config->max_disk_bytes, 3ULL << 30);
	cr_expect_eq(config->interval_ns, 10 * NS_PER_S);
	cr_expect_eq(watch->mode, MODE_INJECT);
	cr_expect_eq(watch->sample_bytes, SAMPLE_BYTES_AUTO);
	cr_expect_float_eq(watch->budget, 0.1, 1e-9);
	cr_expect_eq(watch->when_growing.bytes, 50 << 20);
	cr_expect_eq(watch->when_growing.window_ns, 600 * NS_PER_S);
	cr_expect_eq(watch->profile_for_ns, 300 * NS_PER_S);
}

Test(config, reads_the_same_as_people_save_it)
{
	g_autofree char *expected = reading_of(clean);
	const char *const variants[] = {
		expected,
		"\xef\xbb\xbf[daemon]\r\nlisten = 127.0.0.1:9464\r\nmax_disk = 3G\r\n\r\n[watch "
		"api]\r\n"
		"unit = api.service\r\nmode = inject\r\nbudget = 10%\r\nwhen_growing = 50M/10m",
		"[DAEMON]\nLISTEN = LocalHost:9464\nMax-Disk = 3g\n[Watch api]\nUnit = "
		"api.service\n"
		"MODE =\xc2\xa0Inject\nBudget = 10%\nWHEN_GROWING = 50m/10M\n",
		"# top\n\n  [ daemon ] ; why\n\tlisten=127.0.0.1:9464 # here\n    max_disk : 3 GB  "
		"\n"
		"; unit = other\n[watch  \"api\"]\n  unit = \"api.service\"\n  mode = 'inject' ; "
		"x\n"
		"  budget = 10 %\n  when_growing = 50 MiB / 10m\n",
	};

	cr_assert(g_str_has_prefix(expected, "[daemon]"), "%s", expected);
	for (size_t i = 0; i < G_N_ELEMENTS(variants); i++) {
		g_autofree char *reading = reading_of(variants[i]);
		cr_expect_str_eq(reading, expected, "variant %zu: %s", i, reading);
	}
}

Test(config, quotes_keep_blanks_and_comment_marks)
{
	static const char *const cases[][2] = {
		{ "name = \"Worker #2\" # why", "\nname = \"Worker #2\"\n" },
		{ "name = 'a '", "\nname = \"a \"\n" },
		{ "name = '\"a\" #b'", "\nname = '\"a\" #b'\n" },
		{ "name = it's ; why", "\nname = it's\n" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *text = g_strconcat("[watch a]\n", cases[i][0], NULL);
		g_autofree char *reading = reading_of(text);
		cr_expect(strstr(reading, cases[i][1]), "%s", reading);
	}
}

Test(config, a_cgroup_is_the_same_however_its_path_is_written)
{
	static const char *const cases[][2] = {
		{ "a/b/", "/a/b" },
		{ "//a//b", "/a/b" },
		{ "/sys/fs/cgroup/a/b", "/a/b" },
		{ "sys/fs/cgroup/a/b", "/a/b" },
		{ "/sys/fs//cgroup/a/b", "/a/b" },
		{ "/sys/fs/cgroup/sys/fs/cgroup/a/b", "/a/b" },
		{ "/", "/" },
		{ "/sys/fs/cgroup/", "/" },
		{ "/sys/fs/cgroup", "/" },
		{ "0::/a/b", "/a/b" },
		{ "3:cpu,cpuacct:/a", "/sys/fs/cgroup/cpu,cpuacct/a" },
		{ "/sys/fs/cgroup/memory/a/", "/sys/fs/cgroup/memory/a" },
		{ "/sys/fs/cgroups", "/sys/fs/cgroups" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *text = g_strconcat("[watch a]\ncgroup = ", cases[i][0], NULL);
		g_autofree char *line = g_strconcat("\ncgroup = ", cases[i][1], "\n", NULL);
		g_autofree char *reading = reading_of(text);
		cr_expect(strstr(reading, line), "%s: %s", cases[i][0], reading);
	}
}

Test(config, command_lines_users_and_pids_are_described_as_they_were_written)
{
	const char *lines =
		"cmdline = java -cp a,b;c Main\nuser = root\nuser = 4242\npid = 7\npid = 8\n";
	g_autofree char *text = g_strconcat("[watch a]\n", lines, NULL);
	g_autofree char *reading = reading_of(text);

	cr_expect(strstr(reading, lines), "%s", reading);
}

Test(config, an_error_names_its_line_and_cause)
{
	static const char *const cases[][2] = {
		{ "[daemon]\r\n\r\ncolour = blue", "f:3: unknown key 'colour'" },
		{ "[daemon]\nunit = a", "f:2: the key 'unit' belongs under a [watch NAME]" },
		{ "keep = 1d", "f:1: 'keep' is in no section" },
		{ "[demon]", "f:1: unknown section [demon]" },
		{ "[daemon", "f:1: put a section on a line of its own" },
		{ "[daemon]\nkeep", "f:2: 'keep' is not a setting" },
		{ "[daemon]\nkeep =", "f:2: keep has no value" },
		{ "[daemon]\ngroup = ; why", "f:2: group has no value" },
		{ "[daemon]\ngroup = \"a ; b", "f:2: group: a quote is left open" },
		{ "[watch a]\nbudget = 99999999999", "f:2: budget: '99999999999' is too much" },
		{ "[daemon]\nkeep = 1d\nkeep = 2d", "f:3: keep is given twice" },
		{ "[daemon]\ninterval = 1ms", "f:2: interval: '1ms' is too little" },
		{ "[daemon]\nstate_dir = here", "f:2: state_dir: 'here' is not an absolute path" },
		{ "[daemon]\nlisten = 9464",
		  "f:2: listen: '9464' is not an IP address and a port" },
		{ "[watch]", "f:1: '' cannot name a watch" },
		{ "\n[watch a]\nmode = exact\n[daemon]", "f:2: [watch a] names no process" },
		{ "[watch a]\nname = x\n[watch A]", "f:3: there is a [watch A] already" },
		{ "[watch a]\nunit = x, y", "f:2: unit: 'x, y' looks like a list" },
		{ "[watch a]\npid = 0", "f:2: pid: '0' is not a whole number from 1 to" },
		{ "[watch a]\npid = redis", "f:2: pid: 'redis' is not a whole number" },
		{ "[watch a]\npid = 7 8", "f:2: pid: '7 8' looks like a list" },
		{ "[watch a]\nuser = root,bin", "f:2: user: 'root,bin' looks like a list" },
		{ "[watch a]\nuser = no-such", "f:2: user: there is no user 'no-such'" },
		{ "[watch a]\nexe = x", "f:2: exe: 'x' is not an absolute path" },
		{ "[watch a]\nallocator = :je_", "f:2: allocator: no file given" },
		{ "[watch a]\ndebug_dir = x", "f:2: debug_dir: 'x' is not an absolute path" },
		{ "[watch a]\nmode = fast", "f:2: mode: 'fast' is not a mode" },
		{ "[watch a]\nbudget = 0", "f:2: budget: any probe costs something" },
		{ "[watch a]\nwhen_growing = 50M",
		  "f:2: when_growing: '50M' is not a size within" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *reading = reading_of(cases[i][0]);
		cr_expect(g_str_has_prefix(reading, cases[i][1]), "%s", reading);
	}
}

Test(config, the_files_that_ship_are_valid)
{
	static const char *const paths[] = { "packaging/heapwatch.conf",
					     "examples/service/heapwatch.conf" };

	for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
		AUTO(config_free) struct config *config = NULL;
		struct error err;
		cr_assert_eq(config_load(paths[i], &err, &config), 0, "%s", err.text);
		cr_expect_eq(config->watches->len, 2 * i);
	}
}

Test(config, a_damaged_file_is_read_or_refused_by_line)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	static const char bytes[] = "[]=;#\"' \t\r\n/:0a\xff";

	for (int round = 0; round < 2000; round++) {
		g_autofree char *text = g_strdup(clean);
		for (int edits = 1 + round % 4; edits > 0; edits--)
			text[g_rand_int(random) % strlen(clean)] =
				bytes[g_rand_int(random) % strlen(bytes)];
		g_autofree char *reading = reading_of(text);
		cr_assert(g_str_has_prefix(reading, "[daemon]") || g_ascii_isdigit(reading[2]),
			  "%s", reading);
	}
}
