#include "capture/checksum.h"

#include <zlib.h>

#include "capture/cell.h"

static uint64_t mix(uint64_t state, uint64_t value)
{
	state = (state * 31 + value + 1) * 0x9e3779b97f4a7c15ULL;
	return state ^ state >> 29;
}

static uint64_t of_text(const char *text)
{
	return text ? crc32_z(0, (const Bytef *)text, strlen(text)) : 0;
}

static uint64_t with_symbols(uint64_t sum, const struct location *location)
{
	for (uint32_t i = 0; i < location->symbol_count; i++) {
		const struct symbol *symbol = &location->symbols[i];
		sum = mix(mix(sum, of_text(symbol->function)), of_text(symbol->file));
		sum = mix(mix(sum, symbol->line), symbol->inlined);
	}
	return sum;
}

/* JIT code can get its name after a snapshot is written. */
static uint64_t of_location(const struct location *location)
{
	bool is_file = location->module->path[0] != '[';
	uint64_t sum = mix(mix(of_text(location->module->path), location->offset),
			   of_text(location->module->build_id));

	return is_file ? with_symbols(sum, location) : sum;
}

/* The first checksum leaves these names out, as 0.1.0 takes them for a JIT's. */
static uint64_t of_interpreted(const struct location *location)
{
	return location_is_interpreted(location)
		       ? with_symbols(location->symbols[0].language, location)
		       : 0;
}

/* Of the frames from a node outwards. */
struct node_sums {
	uint64_t all;
	uint64_t interpreted; /* 0 if none is */
};

static struct node_sums *of_nodes(const struct process_snapshot *process)
{
	g_autofree struct node_sums *locations = g_new0(struct node_sums, process->locations->len);
	struct node_sums *nodes = g_new0(struct node_sums, process->nodes->len + 1);

	for (guint i = 0; i < process->locations->len; i++)
		locations[i] = (struct node_sums){ of_location(process_location(process, i)),
						   of_interpreted(process_location(process, i)) };
	for (guint i = 0; i < process->nodes->len; i++) {
		const struct stack_node *node = process_node(process, i);
		struct node_sums own = locations[node->location];
		if (node->caller != NO_NODE)
			nodes[i] = nodes[node->caller];
		nodes[i].all = mix(nodes[i].all, own.all);
		if (own.interpreted)
			nodes[i].interpreted = mix(nodes[i].interpreted, own.interpreted);
	}
	return nodes;
}

static uint64_t of_cell(const struct cell *cell)
{
	uint64_t bits = cell->integer;
	if (cell->type == SQLITE_TEXT)
		bits = crc32_z(0, (const Bytef *)cell->text, cell->length);
	else if (cell->type == SQLITE_FLOAT && cell->real != 0)
		memcpy(&bits, &cell->real, sizeof(bits));
	return bits;
}

static struct checksums of_table(const struct table_spec *table,
				 const struct process_snapshot *process,
				 const struct node_sums *nodes)
{
	g_autofree uint64_t *salts = g_new0(uint64_t, table->column_count);
	size_t row_count = table_row_count(table, process);
	struct checksums all = { 0 };

	all.sums[table->checksum] = row_count * of_text(table->name);
	for (size_t i = 0; i < table->column_count; i++)
		salts[i] = mix(of_text(table->name), of_text(table->columns[i].name));
	for (size_t position = 0; position < row_count; position++) {
		const void *row = table_row(table, process, position);
		for (size_t i = 0; i < table->column_count; i++) {
			struct cell cell = cell_of_member(&table->columns[i], row, process);
			bool is_node = table->columns[i].type == COLUMN_NODE &&
				       cell.type == SQLITE_INTEGER;
			uint64_t value = is_node ? nodes[cell.integer].all : of_cell(&cell);
			enum covering_sum sum = MAX(table->checksum, table->columns[i].checksum);
			if (value && sum != NO_CHECKSUM)
				all.sums[sum] += mix(mix(salts[i], position), value);
			if (is_node && sum != NO_CHECKSUM)
				all.sums[SECOND_CHECKSUM] += nodes[cell.integer].interpreted;
		}
	}
	return all;
}

struct checksums checksum_process(const struct process_snapshot *process)
{
	g_autofree struct node_sums *nodes = of_nodes(process);
	struct checksums all = { 0 };

	for (const struct table_spec *table = capture_tables(); table->name; table++)
		checksums_add(&all, of_table(table, process, nodes));
	return all;
}
