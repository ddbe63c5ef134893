#include "collect/kernel_types.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/cleanup.h"

DEFINE_AUTO(struct btf, btf__free)

struct type_selection {
	const struct btf *kernel;
	uint32_t *new_ids; /* by the kernel's id; 0 unless it is selected */
	GArray *old_ids;   /* by the new id, less one */
};

static uint32_t select_type(struct type_selection *selection, uint32_t id)
{
	if (id && !selection->new_ids[id]) {
		g_array_append_val(selection->old_ids, id);
		selection->new_ids[id] = selection->old_ids->len;
	}
	return selection->new_ids[id];
}

static const char *name_to_match(const struct btf *btf, uint32_t id)
{
	const struct btf_type *type = btf__type_by_id(btf, id);
	bool can_match = btf_is_composite(type) || btf_is_typedef(type) || btf_is_any_enum(type);
	return can_match && type->name_off ? btf__name_by_offset(btf, type->name_off) : NULL;
}

/* libbpf ignores the part of a name from its three underscores on. */
static void select_by_name(struct type_selection *selection, const struct btf *wanted)
{
	g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (uint32_t id = 1; id < btf__type_cnt(wanted); id++) {
		const char *name = name_to_match(wanted, id);
		if (!name)
			continue;
		const char *end = g_strrstr(name, "___") ?: strchr(name, '\0');
		g_hash_table_add(names, g_strndup(name, end - name));
	}
	for (uint32_t id = 1; id < btf__type_cnt(selection->kernel); id++) {
		const char *name = name_to_match(selection->kernel, id);
		if (name && g_hash_table_contains(names, name))
			select_type(selection, id);
	}
}

/* Gives a copied type the new ids of its parts, which selects them too. */
static void select_parts(struct type_selection *selection, struct btf_type *type)
{
	if (btf_is_composite(type)) {
		struct btf_member *members = btf_members(type);
		for (unsigned i = 0; i < btf_vlen(type); i++)
			members[i].type = select_type(selection, members[i].type);
	} else if (btf_is_array(type)) {
		struct btf_array *array = btf_array(type);
		array->type = select_type(selection, array->type);
		array->index_type = select_type(selection, array->index_type);
	} else if (btf_is_ptr(type)) {
		type->type = 0;
	} else if (btf_is_typedef(type) || btf_is_mod(type)) {
		/* A typedef may name a function, which no struct can contain. */
		bool is_function =
			btf_is_func_proto(btf__type_by_id(selection->kernel, type->type));
		type->type = is_function ? 0 : select_type(selection, type->type);
	}
}

int kernel_types_new_file(void)
{
	struct rlimit size;
	getrlimit(RLIMIT_FSIZE, &size);
	return size.rlim_cur == RLIM_INFINITY ? memfd_create("heapwatch-types", MFD_CLOEXEC) : -1;
}

int kernel_types_write(const struct btf *wanted, int fd)
{
	AUTO(btf__free) struct btf *kernel = btf__load_vmlinux_btf();
	if (!kernel)
		return -errno;

	g_autofree uint32_t *new_ids = g_new0(uint32_t, btf__type_cnt(kernel));
	g_autoptr(GArray) old_ids = ARRAY_OF(uint32_t);
	struct type_selection selection = { kernel, new_ids, old_ids };
	AUTO(btf__free) struct btf *few = btf__new_empty();
	if (!few)
		return -errno;

	select_by_name(&selection, wanted);
	for (guint i = 0; i < old_ids->len; i++) {
		uint32_t old_id = g_array_index(old_ids, uint32_t, i);
		int id = btf__add_type(few, kernel, btf__type_by_id(kernel, old_id));
		if (id < 0)
			return id;
		select_parts(&selection, (struct btf_type *)btf__type_by_id(few, id));
	}

	uint32_t bytes;
	const void *data = btf__raw_data(few, &bytes);
	if (!data)
		return -errno;
	return write(fd, data, bytes) == bytes ? 0 : -EIO;
}
