#include <criterion/criterion.h>

#include "support/deadline.h"
#include "support/made_program.h"

static struct made_program *program;

static void set_up(void)
{
	set_deadline();
	program = made_program_new(1 << 20);
}

static void tear_down(void)
{
	made_program_free(program);
}

TestSuite(typer, .init = set_up, .fini = tear_down);

#define EXPECT_TYPE(block, name) cr_expect_str_eq(made_type_name(program, block), name)
#define BLOCK_OF(size, literal) block_of(size, literal, sizeof(literal) - 1)

static uint64_t block_of(size_t size, const void *bytes, size_t count)
{
	uint64_t block = made_block(program, size);

	made_write(program, block, bytes, count);
	return block;
}

static uint64_t object_of(uint64_t vtable)
{
	return block_of(24, &vtable, sizeof(vtable));
}

Test(typer, only_a_confirmed_type_info_gives_a_name)
{
	uint64_t real = made_vtable(program, "*N4shop5OrderE");
	uint64_t forged = made_vtable(program, "6Forged");
	uint64_t later_base = made_vtable(program, "7Derived");
	uint64_t nonsense = made_vtable(program, "hello, world");

	MADE_WORDS(program, forged - 32, made_variable(program, 64) + 32);
	MADE_WORDS(program, later_base - 16, -16);
	uint64_t blocks[] = { object_of(real), object_of(forged), object_of(later_base),
			      object_of(nonsense) };
	made_program_type(program);

	EXPECT_TYPE(blocks[0], "shop::Order");
	for (size_t i = 1; i < G_N_ELEMENTS(blocks); i++)
		EXPECT_TYPE(blocks[i], "24-byte blocks");
}

Test(typer, the_shared_pointers_of_libcxx_say_what_they_hold)
{
	uint64_t joined = object_of(
		made_vtable(program, "NSt3__120__shared_ptr_emplaceI3FooNS_9allocatorIS1_EEEE"));
	uint64_t apart =
		object_of(made_vtable(program, "NSt3__120__shared_ptr_pointerIP3FooNS_14default_"
					       "deleteIS1_EENS_9allocatorIS1_EEEE"));
	made_program_type(program);

	EXPECT_TYPE(joined, "std::shared_ptr<Foo>");
	EXPECT_TYPE(apart, "std::shared_ptr<Foo> control block");
}

Test(typer, a_number_before_one_object_is_no_array)
{
	uint64_t vtable = made_vtable(program, "3Foo");
	uint64_t array = made_block(program, 56), keyed = made_block(program, 56);

	MADE_WORDS(program, array, 3, vtable, 0, vtable, 0, vtable);
	MADE_WORDS(program, keyed, 3, vtable);
	made_program_type(program);

	EXPECT_TYPE(array, "Foo[]");
	EXPECT_TYPE(keyed, "56-byte blocks");
}

Test(typer, text_may_follow_a_length)
{
	g_autofree char *dots = g_strnfill(3000, '.');
	uint64_t blocks[] = {
		BLOCK_OF(24, "plain text"),
		BLOCK_OF(40, "привет, 世界\n"),
		BLOCK_OF(16, "\x50key:123456"),
		BLOCK_OF(32, "\x14\x1c\x01twenty bytes of text"),
		BLOCK_OF(24, "\x10\0\0\0sixteen and more"),
		BLOCK_OF(4096, "\xb8\x0b\xfa\x0f\x02"),
		block_of(4096, dots, 3000),
	};

	made_write(program, blocks[5] + 5, dots, 3000);
	made_program_type(program);
	for (size_t i = 0; i < G_N_ELEMENTS(blocks); i++)
		EXPECT_TYPE(blocks[i], "text");
}

Test(typer, addresses_and_names_within_structs_are_no_text)
{
	g_autofree char *dots = g_strnfill(100, '.');
	uint64_t address = BLOCK_OF(24, "(ReUUU"), named = BLOCK_OF(200, "a short name");
	uint64_t headed = block_of(4096, dots, 100), broken = BLOCK_OF(24, "abc\xc3(defghijk");

	made_program_type(program);
	EXPECT_TYPE(address, "24-byte blocks");
	EXPECT_TYPE(named, "200-byte blocks");
	EXPECT_TYPE(headed, "4,096-byte blocks");
	EXPECT_TYPE(broken, "24-byte blocks");
}

static void expect_peek(uint64_t block, size_t size, const char *expected)
{
	g_autofree char *peek = typer_peek(program->typer, (struct span){ block, block + size });
	cr_expect_eq(g_strcmp0(peek, expected), 0, "%s", peek ?: "NULL");
}

Test(typer, a_peek_skips_addresses_and_stops_at_controls)
{
	g_autofree char *dots = g_strnfill(100, '.');
	uint64_t mixed = BLOCK_OF(40, "........GET /\tx\033[2J"),
		 lengthy = block_of(104, dots, 100);
	uint64_t empty = made_block(program, 24);

	MADE_WORDS(program, mixed, MADE_MODULE + 0x141);
	MADE_WORDS(program, empty, MADE_HEAP + 0x4141);
	made_program_type(program);
	expect_peek(mixed, 40, "GET / x");
	expect_peek(lengthy, 104, dots + 40);
	expect_peek(empty, 24, NULL);
}

Test(typer, a_ring_is_a_list_only_with_its_count)
{
	uint64_t header = made_variable(program, 24), c_header = made_variable(program, 24);
	uint64_t node = made_list(program, header, 50), c_node = made_list(program, c_header, 50);

	MADE_WORDS(program, c_header + 16, 49);
	made_program_type(program);
	EXPECT_TYPE(node, "std::list node");
	EXPECT_TYPE(c_node, "24-byte blocks");

	g_autoptr(GArray) owners = typer_take_owners(program->typer);
	cr_assert_eq(owners->len, 1);
	cr_expect_eq(g_array_index(owners, struct container_owner, 0).address, header);
	cr_expect_eq(g_array_index(owners, struct container_owner, 0).block, 0);
}

Test(typer, a_list_that_has_grown_since_the_walk_keeps_its_name)
{
	uint64_t first = program->heap_end;

	made_list(program, made_variable(program, 24), 50);
	program->table.count -= 5;
	program->memory->is_still = false;
	made_program_type(program);
	EXPECT_TYPE(first, "std::list node");
}

Test(typer, a_tree_node_needs_a_parent_that_has_it_and_a_root_with_a_header)
{
	uint64_t header = made_variable(program, 48) + 8, nodes[5];

	for (size_t i = 0; i < G_N_ELEMENTS(nodes); i++)
		nodes[i] = made_block(program, 40);
	MADE_WORDS(program, header, 0, nodes[1], nodes[0], nodes[1], 2);
	MADE_WORDS(program, nodes[0], 0, nodes[1]);
	MADE_WORDS(program, nodes[1], 1, header, nodes[0]);
	MADE_WORDS(program, nodes[2], 0, nodes[1]);
	MADE_WORDS(program, nodes[3], 0, nodes[4], nodes[4]);
	MADE_WORDS(program, nodes[4], 1, nodes[3], nodes[3]);
	made_program_type(program);

	for (size_t i = 0; i < G_N_ELEMENTS(nodes); i++)
		EXPECT_TYPE(nodes[i], i < 2 ? "std::map/set node" : "40-byte blocks");
}

Test(typer, weak_shapes_give_no_name_when_the_program_is_missing)
{
	uint64_t body = made_block(program, 40);

	MADE_WORDS(program, made_variable(program, 24), body, body + 8, body + 40);
	made_program_type(program);
	EXPECT_TYPE(body, "40-byte blocks");
}
