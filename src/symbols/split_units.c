#include "symbols/split_units.h"

#include <dwarf.h>
#include <errno.h>
#include <limits.h>

#include "base/collections.h"
#include "symbols/debug_file.h"
#include "symbols/split_file.h"

/* The handles of libdw and libelf, and the first block that libdw allocates from. */
#define HANDLE_BYTES (16 << 10)

struct unit_search {
	struct split_units *units;
	uint64_t id;
	struct split_unit found;
	struct error failure;
	struct split_file *own_file; /* NULL if it is in the package */
	struct dwarf_sections *sections;
	Dwarf *dwarf; /* NULL unless it was found */
};

struct split_units {
	const struct module_file *module;
	const struct dwarf_sections *skeletons;
	struct claim *claim;
	GHashTable *searches; /* by the skeleton's Dwarf_CU */
	struct split_file *package;
	const struct split_file *latest;
};

static void close_unit(struct unit_search *search)
{
	dwarf_end(MOVE(search->dwarf));
	dwarf_sections_close(MOVE(search->sections));
}

static void free_search(void *data)
{
	struct unit_search *search = data;

	close_unit(search);
	split_file_close(search->own_file);
	g_free(search);
}

struct split_units *split_units_new(const struct module_file *module,
				    const struct dwarf_sections *sections, struct claim *claim)
{
	return NEW(struct split_units, module, sections, claim,
		   .searches = g_hash_table_new_full(NULL, NULL, NULL, free_search));
}

void split_units_free(struct split_units *units)
{
	if (!units)
		return;
	g_hash_table_unref(units->searches);
	split_file_close(units->package);
	g_free(units);
}

void split_units_drop_pages(const struct split_units *units)
{
	if (units->latest)
		split_file_drop_pages(units->latest);
}

/* Type units may come before it. */
static bool find_entry(struct unit_search *search)
{
	Dwarf_CU *unit = NULL;
	uint8_t type;
	uint64_t id;

	while (claim_grow(search->units->claim, LIBDW_UNIT_BYTES) &&
	       dwarf_get_units(search->dwarf, unit, &unit, NULL, &type, &search->found.entry,
			       NULL) == 0) {
		if (type == DW_UT_split_compile &&
		    dwarf_cu_info(unit, &search->found.ranges.version, NULL, NULL, NULL, &id, NULL,
				  &search->found.ranges.offset_bytes) == 0 &&
		    id == search->id)
			return true;
	}
	return false;
}

static bool open_unit(struct unit_search *search, const struct split_file *file)
{
	struct split_ranges *ranges = &search->found.ranges;
	struct bytes parts[SPLIT_PARTS];

	if (!split_file_find(file, search->id, parts) ||
	    !claim_grow(search->units->claim, HANDLE_BYTES))
		return false;
	search->sections = dwarf_sections_of_unit((struct unit_sections){
		parts[SPLIT_ENTRIES], parts[SPLIT_ABBREVIATIONS], parts[SPLIT_STRINGS],
		parts[SPLIT_STRING_OFFSETS], ranges->addresses });
	search->dwarf = search->sections ? dwarf_sections_begin(search->sections) : NULL;
	if (!search->dwarf || !find_entry(search)) {
		close_unit(search);
		return false;
	}
	ranges->entries = parts[SPLIT_ENTRIES];
	if (ranges->version >= 5)
		ranges->lists = parts[SPLIT_RANGE_LISTS];
	search->units->latest = file;
	return true;
}

static bool try_file(void *context, struct elf_file *elf)
{
	struct unit_search *search = context;
	struct split_units *units = search->units;
	bool is_package = debug_section_exists(elf, "cu_index");
	struct split_file *file;

	if (split_file_open(elf, units->claim, &search->failure, &file) < 0)
		return false;
	if (!open_unit(search, file)) {
		split_file_close(file);
		return false;
	}
	*(is_package && !units->package ? &units->package : &search->own_file) = file;
	return true;
}

/* DWARF 5 took these attributes over from GNU's extension to DWARF 4. */
static Dwarf_Attribute *either(Dwarf_Die *die, unsigned name, unsigned gnu_name,
			       Dwarf_Attribute *out)
{
	return dwarf_attr(die, name, out) ?: dwarf_attr(die, gnu_name, out);
}

static struct bytes from_base(struct bytes section, Dwarf_Attribute *base)
{
	Dwarf_Word offset = 0;

	dwarf_formudata(base, &offset);
	return bytes_from(section, offset);
}

static struct split_ranges ranges_of(const struct split_units *units, Dwarf_Die *skeleton)
{
	struct split_ranges ranges = { 0 };
	Dwarf_Attribute attribute;

	ranges.lists = from_base(dwarf_sections_ranges(units->skeletons),
				 dwarf_attr(skeleton, DW_AT_GNU_ranges_base, &attribute));
	ranges.addresses =
		from_base(dwarf_sections_addresses(units->skeletons),
			  either(skeleton, DW_AT_addr_base, DW_AT_GNU_addr_base, &attribute));
	dwarf_lowpc(skeleton, &ranges.base_address);
	return ranges;
}

static char *copy_of_path(Dwarf_Attribute *attribute)
{
	const char *text = dwarf_formstring(attribute) ?: "";
	return g_strndup(text, strnlen(text, PATH_MAX));
}

static struct unit_search *search_for(struct split_units *units, Dwarf_Die *skeleton)
{
	struct unit_search *search =
		NEW(struct unit_search, units, .found.ranges = ranges_of(units, skeleton));
	Dwarf_Attribute attribute;
	g_autofree char *directory = copy_of_path(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
	g_autofree char *name =
		copy_of_path(either(skeleton, DW_AT_dwo_name, DW_AT_GNU_dwo_name, &attribute));

	dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &search->id, NULL, NULL);
	error_set(&search->failure, -ENOTSUP,
		  "its split DWARF is missing or of another build; put %.100s or a .dwp package "
		  "beside it, or give --debug-dir",
		  name);
	if (claim_grow(units->claim, sizeof(*search)) &&
	    !(units->package && open_unit(search, units->package)))
		debug_file_offer_split(units->module, directory, name, try_file, search);
	return search;
}

struct split_unit *split_units_find(struct split_units *units, Dwarf_Die *skeleton,
				    struct error *err)
{
	struct unit_search *search = g_hash_table_lookup(units->searches, skeleton->cu);

	if (!search) {
		search = search_for(units, skeleton);
		g_hash_table_insert(units->searches, skeleton->cu, search);
	}
	if (!search->dwarf)
		*err = search->failure;
	return search->dwarf ? &search->found : NULL;
}
