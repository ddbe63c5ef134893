#include "types/layouts.h"

#include <dwarf.h>

#include "types/type_name.h"

#define MOST_DEPTH 48
#define MOST_ALIASES 32
#define MOST_DIMENSIONS 8
#define MOST_BYTES (1ULL << 40)
#define MOST_LINKS 4

struct layouts {
	struct type_registry *types;
	struct debug_types *source;
	GPtrArray *all;	    /* the first is opaque, and stands for all that could not be read */
	GHashTable *by_die; /* by where the entry is, for this source */
};

static struct layout *read_layout(struct layouts *layouts, Dwarf_Die die, bool is_cxx, int depth);

static void free_layout(void *data)
{
	struct layout *layout = data;

	g_clear_pointer(&layout->members, g_array_unref);
	g_free(layout);
}

struct layouts *layouts_new(struct type_registry *types)
{
	struct layouts *layouts =
		NEW(struct layouts, types, .all = g_ptr_array_new_with_free_func(free_layout),
		    .by_die = g_hash_table_new(NULL, NULL));

	g_ptr_array_add(layouts->all, NEW(struct layout, LAYOUT_OPAQUE, .is_named = true));
	return layouts;
}

void layouts_free(struct layouts *layouts)
{
	g_ptr_array_unref(layouts->all);
	g_hash_table_unref(layouts->by_die);
	g_free(layouts);
}

void layouts_read_from(struct layouts *layouts, struct debug_types *source)
{
	layouts->source = source;
	g_hash_table_remove_all(layouts->by_die);
}

struct layout *layouts_numbered(const struct layouts *layouts, uint32_t number)
{
	return layouts->all->pdata[number];
}

static uint64_t number_in(Dwarf_Die *die, unsigned name, uint64_t otherwise)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) == 0 ? value : otherwise;
}

static bool is_struct(int tag)
{
	return tag == DW_TAG_structure_type || tag == DW_TAG_class_type;
}

/* Moves past typedefs and qualifiers, and returns the tag that it comes to. */
static int peel(struct layouts *layouts, Dwarf_Die *die, Dwarf_Die *last_typedef)
{
	for (int i = 0; i < MOST_ALIASES; i++) {
		int tag = debug_types_enter(layouts->source, die);
		if (is_struct(tag) && dwarf_hasattr(die, DW_AT_signature) &&
		    follow_attribute(die, DW_AT_signature, die))
			continue;
		if (tag != DW_TAG_typedef && tag != DW_TAG_const_type &&
		    tag != DW_TAG_volatile_type && tag != DW_TAG_restrict_type &&
		    tag != DW_TAG_atomic_type)
			return tag;
		if (tag == DW_TAG_typedef)
			*last_typedef = *die;
		if (!follow_attribute(die, DW_AT_type, die))
			return DW_TAG_unspecified_type;
	}
	return DW_TAG_invalid;
}

/* The product of its dimensions; 0 if one is not given. */
static uint64_t count_elements(struct layouts *layouts, Dwarf_Die *array)
{
	uint64_t count = 1;
	Dwarf_Die range;

	if (dwarf_child(array, &range) != 0)
		return 0;
	for (int i = 0; i < MOST_DIMENSIONS; i++) {
		uint64_t length = number_in(&range, DW_AT_count,
					    number_in(&range, DW_AT_upper_bound, UINT64_MAX) + 1);
		if (__builtin_mul_overflow(count, length, &count))
			break;
		if (!debug_types_next(layouts->source, &range))
			return count;
	}
	return 0;
}

static void read_array(struct layouts *layouts, struct layout *array, int depth)
{
	Dwarf_Die type;
	if (!follow_attribute(&array->die, DW_AT_type, &type))
		return;

	struct layout *element = read_layout(layouts, type, array->is_cxx, depth + 1);
	uint64_t count = count_elements(layouts, &array->die);
	if (!element->bytes || count > MOST_BYTES / element->bytes || element->depth >= MOST_DEPTH)
		return;
	array->kind = LAYOUT_ARRAY;
	array->element = element;
	array->bytes = count * element->bytes;
	array->has_pointers = element->has_pointers;
	array->has_vtable = element->has_vtable;
	array->depth = element->depth + 1;
}

static void add_member(struct layouts *layouts, struct layout *whole, uint64_t whole_bytes,
		       Dwarf_Die *die, int depth)
{
	/* A virtual base has an expression here, and a static member or a bit field has nothing. */
	uint64_t offset = number_in(die, DW_AT_data_member_location, UINT64_MAX);
	const char *name = dwarf_diename(die) ?: "";
	Dwarf_Die type;

	if (offset > whole_bytes || !follow_attribute(die, DW_AT_type, &type))
		return;
	struct layout *member = read_layout(layouts, type, whole->is_cxx, depth + 1);
	bool is_short_array =
		member->kind == LAYOUT_ARRAY && member->bytes <= member->element->bytes;
	whole->is_open_ended = is_short_array || member->is_open_ended;
	whole->last_offset = offset;
	whole->has_vtable |= offset == 0 && (member->has_vtable || g_str_has_prefix(name, "_vptr"));
	if (offset == 0 && member->kind == LAYOUT_STRUCT && member->depth < MOST_DEPTH &&
	    (!whole->first || member->bytes > whole->first->bytes)) {
		whole->first = member;
		whole->depth = MAX(whole->depth, member->depth + 1);
	}
	if (offset == 0 && member->kind == LAYOUT_POINTER && whole_bytes == 3 * sizeof(uint64_t) &&
	    strcmp(name, "_M_start") == 0)
		whole->element = member;

	if (member->has_pointers && member->bytes <= whole_bytes - offset &&
	    member->depth < MOST_DEPTH &&
	    debug_types_claim(layouts->source, 2 * sizeof(struct layout_member))) {
		g_array_append_vals(whole->members, &(struct layout_member){ offset, member }, 1);
		whole->depth = MAX(whole->depth, member->depth + 1);
	}
}

/* Until it is read it is opaque, so a struct that claims to contain itself makes no circle. */
static void read_struct(struct layouts *layouts, struct layout *layout, uint64_t bytes, int depth)
{
	Dwarf_Die die;

	layout->members = ARRAY_OF(struct layout_member);
	for (bool found = dwarf_child(&layout->die, &die) == 0; found;
	     found = debug_types_next(layouts->source, &die)) {
		int tag = debug_types_enter(layouts->source, &die);
		if (tag == DW_TAG_member || tag == DW_TAG_inheritance)
			add_member(layouts, layout, bytes, &die, depth);
	}
	layout->kind = layout->element ? LAYOUT_VECTOR : LAYOUT_STRUCT;
	layout->bytes = bytes;
	layout->has_pointers = layout->members->len > 0;
}

static struct layout *read_layout(struct layouts *layouts, Dwarf_Die die, bool is_cxx, int depth)
{
	struct layout *unread = layouts_numbered(layouts, 0);
	Dwarf_Die last_typedef = { 0 };
	int tag = peel(layouts, &die, &last_typedef);

	if (tag == DW_TAG_invalid || depth > MOST_DEPTH ||
	    (is_struct(tag) && dwarf_hasattr(&die, DW_AT_declaration) &&
	     !debug_types_define(layouts->source, &die, is_cxx)))
		return unread;
	struct layout *layout = g_hash_table_lookup(layouts->by_die, die.addr);
	if (layout)
		return layout;
	if (layouts->all->len == MOST_LAYOUTS ||
	    !debug_types_claim(layouts->source, 2 * sizeof(*layout)))
		return unread;

	layout = NEW(struct layout, .number = layouts->all->len, .die = die,
		     .typedef_die = last_typedef, .is_cxx = is_cxx);
	g_ptr_array_add(layouts->all, layout);
	g_hash_table_insert(layouts->by_die, die.addr, layout);

	uint64_t bytes = MIN(number_in(&die, DW_AT_byte_size, 0), MOST_BYTES);
	if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type) {
		layout->kind = LAYOUT_POINTER;
		layout->bytes = sizeof(uint64_t);
		layout->has_pointers = true;
	} else if (tag == DW_TAG_array_type) {
		read_array(layouts, layout, depth);
	} else if (is_struct(tag)) {
		read_struct(layouts, layout, bytes, depth);
	} else {
		layout->bytes = bytes;
	}
	return layout;
}

struct layout *layouts_of_variable(struct layouts *layouts, const struct typed_variable *variable)
{
	return read_layout(layouts, variable->type, variable->is_cxx, 0);
}

struct layout *layouts_target(struct layouts *layouts, struct layout *pointer)
{
	Dwarf_Die type;

	if (!pointer->target)
		pointer->target = follow_attribute(&pointer->die, DW_AT_type, &type)
					  ? read_layout(layouts, type, pointer->is_cxx, 0)
					  : layouts_numbered(layouts, 0);
	return pointer->target;
}

static char *name_struct(struct layouts *layouts, struct layout *layout)
{
	const char *tag = dwarf_diename(&layout->die);

	if (!tag)
		return layout->typedef_die.addr ? g_strdup(dwarf_diename(&layout->typedef_die))
						: NULL;
	return layout->is_cxx ? debug_types_qualified_name(layouts->source, &layout->die)
			      : g_strdup_printf("struct %.*s", MOST_TYPE_NAME_BYTES, tag);
}

static char *name_layout(struct layouts *layouts, struct layout *layout, int depth)
{
	if (layout->kind == LAYOUT_STRUCT)
		return name_struct(layouts, layout);
	if (layout->kind != LAYOUT_POINTER || depth == MOST_DIMENSIONS)
		return NULL;

	struct layout *target = layouts_target(layouts, layout);
	bool is_number = target->number && dwarf_tag(&target->die) == DW_TAG_base_type;
	g_autofree char *name = is_number ? g_strdup(dwarf_diename(&target->die))
					  : name_layout(layouts, target, depth + 1);
	return name ? g_strconcat(name, "*", NULL) : NULL;
}

uint16_t layouts_type(struct layouts *layouts, struct layout *layout)
{
	if (layout->is_named)
		return layout->type;
	layout->is_named = true;
	if (layout->first)
		layouts_type(layouts, layout->first);

	g_autofree char *written = name_layout(layouts, layout, 0);
	g_autofree char *name = written ? type_name_tidy(written) : NULL;
	/* libstdc++'s own structs are the bases of nodes, and do not say what those hold. */
	if (name && *name && !g_str_has_prefix(name, "std::_"))
		layout->type = type_registry_add(
			layouts->types,
			(struct block_type){ name, TYPE_CLASS, .evidence = BY_DWARF });
	return layout->type;
}

bool layouts_is_only_links(struct layouts *layouts, struct layout *layout)
{
	if (layout->kind != LAYOUT_STRUCT || layout->is_open_ended ||
	    layout->members->len > MOST_LINKS ||
	    layout->bytes != layout->members->len * sizeof(uint64_t))
		return false;
	FOR_EACH(const struct layout_member, member, layout->members) {
		struct layout *target = member->layout;
		for (int i = 0; i < 2 && target->kind == LAYOUT_POINTER; i++)
			target = layouts_target(layouts, target);
		if (target != layout)
			return false;
	}
	return true;
}
