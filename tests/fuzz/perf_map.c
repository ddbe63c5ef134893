/* The names that a JIT writes to /tmp/perf-PID.map. */
#include "symbols/perf_map.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "support/fuzz.h"
#include "symbols/jit_name.h"

#define MAP_NAME "tmp/perf-1.map"
#define LATEST "\n80 10 latest\n"
#define LAST_ADDRESS 0x100

static struct perf_map *read_map(int root_fd, const void *text, size_t size)
{
	struct perf_map *map = perf_map_new(root_fd, 1, 0, NULL);

	scratch_write(MAP_NAME, text, size);
	perf_map_refresh(map);
	return map;
}

static void append(struct perf_map *map, const void *text, size_t size)
{
	AUTO(close) int fd = open(scratch_path(MAP_NAME), O_WRONLY | O_APPEND);
	g_assert_cmpint(write(fd, text, size), ==, size);
	perf_map_refresh(map);
}

static const char *name_at(struct perf_map *map, uint64_t address)
{
	return perf_map_name(map, perf_map_find(map, address));
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	AUTO(close) int root_fd = open(scratch_path("."), O_PATH);
	g_autoptr(GString) saved = windows_text(data, size);
	AUTO(perf_map_free) struct perf_map *whole = read_map(root_fd, data, size);
	AUTO(perf_map_free) struct perf_map *windows = read_map(root_fd, saved->str, saved->len);
	AUTO(perf_map_free) struct perf_map *growing = read_map(root_fd, data, size / 2);
	AUTO(symbol_list_free) struct symbol_list *list = symbol_list_new(NULL);
	bool named = false;

	/* It reads the same if it is caught half written. */
	append(growing, data + size / 2, size - size / 2);
	for (uint64_t address = 0; address <= LAST_ADDRESS; address += 8) {
		const char *name = name_at(whole, address);
		g_assert_cmpstr(name_at(growing, address), ==, name);
		g_assert_cmpstr(name_at(windows, address), ==, name);
		g_assert_true(!name || (*name && memmem(data, size, name, strlen(name))));
		g_assert_true(!name || *symbol_list_get(list, jit_name_add(list, name))->function);
		named |= name != NULL;
	}

	/* Nothing that came before keeps a later line from counting. */
	append(growing, LATEST, strlen(LATEST));
	g_assert_cmpstr(name_at(growing, 0x80), ==, "latest");
	g_assert_cmpstr(name_at(growing, 0x8f), ==, "latest");
	return named;
}

void fuzz_seeds(void)
{
	seed_text("10 40 JS:*parse app.js:3\n0x20 0x8 py::f\n48 60 Lapp/Main;::run\n0 ff all\n8 8 "
		  "a\n");
	seed_text("ffffffffffffff00 ff last\n0 8 first\n");
}
