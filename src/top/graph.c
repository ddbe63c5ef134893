#include "top/graph.h"

#include <math.h>

#include "base/units.h"
#include "report/text/styled.h"

#define SCALE_WIDTH 11
#define STEPS 8

/* The last column is the present. Each of the others has the highest point in its time, so that
 * spikes show, or else the last point before it. */
static int64_t *sample_columns(const GArray *timeline, int count)
{
	int64_t *columns = g_new0(int64_t, count);
	if (!timeline->len)
		return columns;

	const struct timeline_point *points = (const void *)timeline->data;
	const struct timeline_point *last = &points[timeline->len - 1];
	guint next = 0;
	for (int x = 0; x < count - 1; x++) {
		double until_ns = (double)last->time_ns * (x + 1) / (count - 1);
		guint first = next;
		for (; next < timeline->len && (double)points[next].time_ns <= until_ns + 1; next++)
			columns[x] = MAX(columns[x], points[next].live_bytes);
		if (next == first && next)
			columns[x] = points[next - 1].live_bytes;
	}
	columns[count - 1] = last->live_bytes;
	return columns;
}

static void append_block(GString *line, int eighths, bool unicode)
{
	static const gunichar lowest_block = 0x2581;

	if (unicode && eighths)
		g_string_append_unichar(line, lowest_block + eighths - 1);
	else
		g_string_append_c(line, " __..::##"[eighths]);
}

/* A slow leak on top of a large heap shows only if the scale leaves the bulk out. It always spans
 * a tenth of the heap, so that noise does not look like a trend. */
static int64_t choose_floor(int64_t least, int64_t most)
{
	return least > most / 2 ? MIN(least - (most - least) / STEPS, most - most / 10) : 0;
}

void graph_fill(GPtrArray *lines, const struct process_snapshot *process, int width, int height,
		bool unicode)
{
	int count = width - SCALE_WIDTH;
	g_autofree int64_t *columns = sample_columns(process->timeline, count);
	int64_t least = INT64_MAX, most = 0;

	for (int x = 0; x < count; x++) {
		least = MIN(least, columns[x]);
		most = MAX(most, columns[x]);
	}

	int64_t bottom = choose_floor(least, most);
	for (int y = height - 1; y >= 0; y--) {
		GString *line = g_string_new(NULL);
		struct units_text scale = units_size(y ? most : bottom);
		const char *label = y == height / 2 ? "live" : "";
		g_string_printf(line, DIM "%*s%s" CALM, SCALE_WIDTH - 1,
				y == 0 || y == height - 1 ? scale.text : label,
				unicode ? "\u2502" : "|");
		for (int x = 0; x < count; x++) {
			double share =
				(double)(columns[x] - bottom) / (double)MAX(most - bottom, 1);
			int level = (int)ceil(share * height * STEPS);
			append_block(line, CLAMP(level - y * STEPS, 0, STEPS), unicode);
		}
		g_ptr_array_add(lines, g_string_free(line, FALSE));
	}
}
