#include <criterion/criterion.h>

#include "engine/control/image_facts.h"

static void begin(GAsyncQueue *begun, uint32_t id, uint32_t previous_id)
{
	struct image image = { id, .previous_id = previous_id };
	g_async_queue_push(begun, g_memdup2(&image, sizeof(image)));
}

Test(image_table, execs_are_known_as_soon_as_the_drain_has_seen_them)
{
	g_autoptr(GAsyncQueue) begun = g_async_queue_new();
	struct image_table table;
	image_table_init(&table, begun);

	begin(begun, 1, 0);
	struct image_facts *first = image_table_find(&table, 1);
	cr_expect_null(image_table_next(&table, first));

	begin(begun, 2, 0);
	begin(begun, 3, 1);
	struct image_facts *next = image_table_next(&table, first);
	cr_assert_not_null(next);
	cr_expect(next->image.id == 3 && next->previous == first);

	image_table_remove(&table, first);
	cr_expect_null(image_table_find(&table, 1));
	cr_expect_null(next->previous);
	image_table_clear(&table);
}
