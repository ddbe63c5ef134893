#include "top/host/host_list.h"

struct host_list *host_list_new(void)
{
	return NEW(struct host_list, .rows = host_rows_new(), .shown = g_ptr_array_new(),
		   .sort = HOST_GROWTH, .search = g_strdup(""));
}

void host_list_free(struct host_list *list)
{
	g_array_unref(list->rows);
	g_ptr_array_unref(list->shown);
	g_free(list->search);
	g_free(list);
}

int64_t host_row_figure(const struct host_row *row, enum host_column column)
{
	const int64_t figures[HOST_COLUMNS] = {
		[HOST_PID] = row->identity.pid,
		[HOST_RESIDENT] = row->memory.resident_bytes,
		[HOST_ANON] = row->memory.anon_bytes,
		[HOST_SHARED] = row->memory.shared_bytes,
		[HOST_SWAP] = row->memory.swap_bytes,
		[HOST_GROWTH] =
			row->trend.verdict == VERDICT_GROWING ? row->trend.bytes_per_hour : 0,
	};
	return figures[column];
}

const char *host_row_short_command(const struct host_row *row)
{
	const char *command = row->command;

	if (*command == '/' || *command == '.') {
		const char *slash = memrchr(command, '/', strcspn(command, " "));
		command = slash ? slash + 1 : command;
	}
	return *command ? command : row->name;
}

static int compare_in(enum host_column column, const struct host_row *a, const struct host_row *b)
{
	if (column == HOST_PID)
		return COMPARE(a->identity.pid, b->identity.pid);
	if (column == HOST_USER)
		return g_ascii_strcasecmp(a->user, b->user);
	if (column == HOST_COMMAND)
		return g_ascii_strcasecmp(host_row_short_command(a), host_row_short_command(b));
	return COMPARE(host_row_figure(b, column), host_row_figure(a, column));
}

static int compare_rows(const void *first, const void *second, void *list)
{
	const struct host_row *a = *(void *const *)first, *b = *(void *const *)second;

	return compare_in(((struct host_list *)list)->sort, a, b)
		       ?: compare_in(HOST_RESIDENT, a, b)
			       ?: compare_in(HOST_PID, a, b);
}

static bool matches(const struct host_row *row, const GRegex *search)
{
	char pid[16];

	g_snprintf(pid, sizeof(pid), "%u", row->identity.pid);
	return g_regex_match(search, pid, 0, NULL) || g_regex_match(search, row->name, 0, NULL) ||
	       g_regex_match(search, row->user, 0, NULL) ||
	       g_regex_match(search, row->command, 0, NULL);
}

/* `selected` is one of the list's rows, or NULL for the first that is shown. */
static void arrange(struct host_list *list, const struct host_row *selected)
{
	g_autofree char *pattern = g_regex_escape_string(list->search, -1);
	g_autoptr(GRegex) search =
		*pattern ? g_regex_new(pattern, G_REGEX_CASELESS, 0, NULL) : NULL;
	guint position = 0;

	g_ptr_array_set_size(list->shown, 0);
	FOR_EACH(struct host_row, row, list->rows) {
		if (row == selected || (!row->has_ended && (!search || matches(row, search))))
			g_ptr_array_add(list->shown, row);
	}
	g_ptr_array_sort_with_data(list->shown, compare_rows, list);
	list->position = g_ptr_array_find(list->shown, selected, &position) ? position : 0;
}

static const struct host_row *find_or_add_as_ended(GArray *rows, const struct host_row *wanted)
{
	FOR_EACH(const struct host_row, row, rows) {
		if (identity_is_same(row->identity, wanted->identity))
			return row;
	}

	struct host_row ended = host_row_copy(wanted);
	ended.has_ended = true;
	ended.trend = UNKNOWN_TREND;
	g_array_append_val(rows, ended);
	return &g_array_index(rows, struct host_row, rows->len - 1);
}

void host_list_set_rows(struct host_list *list, GArray *rows)
{
	const struct host_row *selected = host_list_selected(list);

	selected = selected ? find_or_add_as_ended(rows, selected) : NULL;
	g_array_unref(list->rows);
	list->rows = rows;
	arrange(list, selected);
}

void host_list_sort(struct host_list *list, enum host_column column)
{
	list->sort = column;
	arrange(list, NULL);
}

static const struct host_row *row_of_pid(const struct host_list *list, const char *text)
{
	guint64 pid = 0;

	g_ascii_string_to_unsigned(text, 10, 1, G_MAXINT32, &pid, NULL);
	FOR_EACH(const struct host_row, row, list->rows) {
		if (row->identity.pid == pid && !row->has_ended)
			return row;
	}
	return NULL;
}

void host_list_search(struct host_list *list, const char *text)
{
	g_free(list->search);
	list->search = g_strstrip(g_strdup(text));
	arrange(list, *list->search ? row_of_pid(list, list->search) : host_list_selected(list));
}

void host_list_move(struct host_list *list, int64_t rows)
{
	int64_t last = (int64_t)MAX(list->shown->len, 1) - 1;
	list->position = CLAMP((int64_t)list->position + rows, 0, last);
}

const struct host_row *host_list_selected(const struct host_list *list)
{
	return list->shown->len ? list->shown->pdata[list->position] : NULL;
}
