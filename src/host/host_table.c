#include "host/host_table.h"

#include "base/clock.h"
#include "base/text.h"
#include "profile/level_track.h"

/* Servers rewrite their command lines. That of an idle one may be in swap, and is left there. */
#define COMMAND_LIFE_NS (10 * NS_PER_S)

struct host_entry {
	struct host_row row;
	char comm[16];
	struct level_track track;
	int64_t first_bytes;
	uint64_t first_ns;
	uint64_t read_ns;
	uint64_t asked_ns;
	bool needs_answer;
	bool awaits_answer;
};

struct host_table {
	GHashTable *entries; /* by pid */
};

struct host_row host_row_copy(const struct host_row *row)
{
	g_ref_string_acquire(row->name);
	g_ref_string_acquire(row->user);
	g_ref_string_acquire(row->command);
	return *row;
}

void host_row_clear(struct host_row *row)
{
	g_ref_string_release(row->name);
	g_ref_string_release(row->user);
	g_ref_string_release(row->command);
}

GArray *host_rows_new(void)
{
	GArray *rows = ARRAY_OF(struct host_row);
	g_array_set_clear_func(rows, (GDestroyNotify)host_row_clear);
	return rows;
}

static void free_entry(void *entry)
{
	host_row_clear(&((struct host_entry *)entry)->row);
	g_free(entry);
}

struct host_table *host_table_new(void)
{
	return NEW(struct host_table, g_hash_table_new_full(NULL, NULL, NULL, free_entry));
}

void host_table_free(struct host_table *table)
{
	g_hash_table_unref(table->entries);
	g_free(table);
}

static void set_text(char **text, const char *untrusted)
{
	g_autofree char *printable = text_printable(untrusted);

	g_clear_pointer(text, g_ref_string_release);
	*text = g_ref_string_new(printable);
}

static struct host_entry *find(const struct host_table *table, struct identity identity)
{
	struct host_entry *entry =
		g_hash_table_lookup(table->entries, GUINT_TO_POINTER(identity.pid));
	return entry && identity_is_same(entry->row.identity, identity) ? entry : NULL;
}

static int64_t level_of(const struct proc_memory *memory)
{
	return memory->anon_bytes + memory->shared_bytes + memory->swap_bytes;
}

/* It takes the place of an earlier process with its pid. */
static struct host_entry *add(struct host_table *table, const struct host_reading *reading,
			      uint64_t now_ns)
{
	struct host_entry *entry = NEW(struct host_entry, .row.identity = reading->stat.identity,
				       .first_bytes = level_of(&reading->memory),
				       .first_ns = now_ns, .needs_answer = true);

	set_text(&entry->row.name, "");
	set_text(&entry->row.user, "");
	set_text(&entry->row.command, "");
	g_hash_table_insert(table->entries, GUINT_TO_POINTER(entry->row.identity.pid), entry);
	return entry;
}

static void take_reading(struct host_entry *entry, const struct host_reading *reading,
			 uint64_t now_ns)
{
	struct host_row *row = &entry->row;
	const struct proc_memory *memory = &reading->memory;

	if (strcmp(entry->comm, reading->stat.comm) != 0) {
		g_strlcpy(entry->comm, reading->stat.comm, sizeof(entry->comm));
		set_text(&row->name, entry->comm);
		entry->needs_answer = true;
	}
	entry->needs_answer |=
		memory->uid != row->memory.uid || (level_of(memory) != level_of(&row->memory) &&
						   now_ns - entry->asked_ns >= COMMAND_LIFE_NS);
	entry->read_ns = now_ns;

	row->memory = *memory;
	row->followed_ns = now_ns - entry->first_ns;
	row->change_bytes = level_of(memory) - entry->first_bytes;
	level_track_read(&entry->track, level_of(memory), row->followed_ns);
	row->trend = level_track_trend(&entry->track, false, row->followed_ns);
}

static gboolean was_not_read(void *pid G_GNUC_UNUSED, void *entry, void *now_ns)
{
	return ((struct host_entry *)entry)->read_ns != *(uint64_t *)now_ns;
}

void host_table_update(struct host_table *table, const GArray *readings, uint64_t now_ns)
{
	FOR_EACH(const struct host_reading, reading, readings)
		take_reading(find(table, reading->stat.identity) ?: add(table, reading, now_ns),
			     reading, now_ns);
	g_hash_table_foreach_remove(table->entries, was_not_read, &now_ns);
}

static void add_question(void *pid G_GNUC_UNUSED, void *value, void *questions)
{
	struct host_entry *entry = value;
	struct host_question question = { entry->row.identity, entry->row.memory.uid };

	if (!entry->needs_answer || entry->awaits_answer)
		return;
	entry->needs_answer = false;
	entry->awaits_answer = true;
	entry->asked_ns = entry->read_ns;
	g_array_append_val(questions, question);
}

GArray *host_table_take_questions(struct host_table *table)
{
	GArray *questions = ARRAY_OF(struct host_question);
	g_hash_table_foreach(table->entries, add_question, questions);
	return questions;
}

void host_table_answer(struct host_table *table, struct identity identity, const char *user,
		       const char *command)
{
	struct host_entry *entry = find(table, identity);
	if (!entry)
		return;

	entry->awaits_answer = false;
	set_text(&entry->row.user, user);
	set_text(&entry->row.command, command);
}

static void add_row(void *pid G_GNUC_UNUSED, void *entry, void *rows)
{
	struct host_row row = host_row_copy(&((struct host_entry *)entry)->row);
	g_array_append_val(rows, row);
}

GArray *host_table_rows(const struct host_table *table)
{
	GArray *rows = host_rows_new();
	g_hash_table_foreach(table->entries, add_row, rows);
	return rows;
}
