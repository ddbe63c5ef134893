#include "symbols/jit_name.h"

#include <criterion/criterion.h>

#include "support/deadline.h"

TestSuite(jit_name, .init = set_deadline);

Test(jit_name, a_javascript_function_has_one_number_in_every_tier)
{
	AUTO(symbol_list_free) struct symbol_list *list = symbol_list_new(NULL);
	const char *tiers[] = { "JS:^upload /a.js:2:16", "JS:+upload /a.js:2:16",
				"JS:*'upload /a.js:2:16", "LazyCompile:*upload /a.js:2",
				"InterpretedFunction:upload /a.js:2:16" };
	uint32_t number = jit_name_add(list, "JS:~upload /a.js:2:16");

	for (size_t i = 0; i < G_N_ELEMENTS(tiers); i++)
		cr_expect_eq(jit_name_add(list, tiers[i]), number, "%s", tiers[i]);
	cr_expect_neq(jit_name_add(list, "JS:~upload /a.js:3:16"), number);
	cr_expect_neq(jit_name_add(list, "JS:~upload /b.js:2:16"), number);
}

Test(jit_name, names_are_split_into_function_file_and_line)
{
	const char *cases[][2] = {
		{ "JS:~get size /my app/a.js:7:3", "get size|/my app/a.js|7" },
		{ "JS:^alloc node:buffer:391:30", "alloc|node:buffer|391" },
		{ "JS:* file:///srv/a.mjs:1:1", "(anonymous)|/srv/a.mjs|1" },
		{ "Eval:~ :1:1", "(anonymous)||0" },
		{ "JS:wasm-function[3]-3-liftoff", "wasm-function[3]-3||0" },
		{ "JS:", "(anonymous)||0" },
		{ "Script::run(int) a.cc:3", "Script::run(int) a.cc:3||0" },
		{ "void Svc.upload()", "void Svc.upload()||0" },
	};
	AUTO(symbol_list_free) struct symbol_list *list = symbol_list_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		const struct symbol *symbol =
			symbol_list_get(list, jit_name_add(list, cases[i][0]));
		g_autofree char *text = g_strdup_printf("%s|%s|%u", symbol->function,
							symbol->file ?: "", symbol->line);
		cr_expect_str_eq(text, cases[i][1], "got %s", text);
	}
}
