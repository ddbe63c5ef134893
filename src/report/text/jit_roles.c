#include "report/text/jit_roles.h"

#define PACKAGES "/node_modules/"

static const char *const v8_functions[] = { "v8::", "Builtins_",
					    "Builtin:", "BytecodeHandler:", NULL };
static const char *const jdk_packages[] = { "java.", "javax.", "jdk.", "sun.", "com.sun.", NULL };

static bool has_any_prefix(const char *name, const char *const *prefixes)
{
	while (name && *prefixes && !g_str_has_prefix(name, *prefixes))
		prefixes++;
	return name && *prefixes;
}

static bool is_jit(const struct location *location)
{
	return g_str_equal(location->module->path, JIT_MODULE);
}

static bool is_script(const struct location *location)
{
	return is_jit(location) && location->symbols[0].file;
}

static struct frame_role role_of_script(const struct symbol *symbol, GStringChunk *strings)
{
	const char *package = g_strrstr(symbol->file, PACKAGES);

	if (package) {
		package += strlen(PACKAGES);
		const char *scope_end = *package == '@' ? strchr(package, '/') : NULL;
		return (struct frame_role){ PRECEDENCE_PACKAGE,
					    .library = library_named_by(
						    strings, scope_end ? scope_end + 1 : package,
						    "/") };
	}
	if (g_str_has_prefix(symbol->file, "node:"))
		return (struct frame_role){ PRECEDENCE_STANDARD, .library = "node" };
	return (struct frame_role){ .precedence = PRECEDENCE_APPLICATION };
}

static struct frame_role role_of(const struct location *location, GStringChunk *strings)
{
	const char *name = basename(location->module->path);

	/* With no application above it, the native function says more than the JDK's method. */
	if (is_jit(location) && has_any_prefix(location->symbols[0].function, jdk_packages))
		return (struct frame_role){ .library = "java", .is_engine = true };
	if (is_script(location))
		return role_of_script(location->symbols, strings);
	if (is_jit(location))
		return (struct frame_role){ 0 };
	if (g_str_has_prefix(name, "libjvm.") || g_str_has_prefix(name, "libjli."))
		return (struct frame_role){ .library = "java", .is_engine = true };
	if (g_str_has_prefix(name, "node") || g_str_has_prefix(name, "libnode."))
		return (struct frame_role){ .library = "node", .is_engine = true };
	return (struct frame_role){ .library = library_named_by(strings, name, ".-") };
}

/* Where no script called them, as in the collector's threads, they are all that a stack has. */
static void fold_v8_under_scripts(const struct process_snapshot *process, struct frame_role *roles)
{
	g_autofree bool *is_under = g_new0(bool, process->nodes->len);

	for (guint n = 0; n < process->nodes->len; n++) {
		const struct stack_node *node = process_node(process, n);
		const struct location *location = process_location(process, node->location);
		is_under[n] =
			is_script(location) || (node->caller != NO_NODE && is_under[node->caller]);
		if (is_under[n] && !is_script(location))
			roles[node->location].is_runtime |= has_any_prefix(
				location->symbols[location->symbol_count - 1].function,
				v8_functions);
	}
}

struct frame_role *jit_roles_new(const struct process_snapshot *process, GStringChunk *strings)
{
	bool has_script = false;

	FOR_EACH_POINTER(const struct location, location, process->locations)
		has_script = has_script || is_script(location);
	if (!has_script)
		return NULL;

	struct frame_role *roles = g_new(struct frame_role, process->locations->len);
	for (guint i = 0; i < process->locations->len; i++)
		roles[i] = role_of(process_location(process, i), strings);
	fold_v8_under_scripts(process, roles);
	return roles;
}
