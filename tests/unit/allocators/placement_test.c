#include <criterion/criterion.h>

#include "allocators/planning.h"

#define RET "c3 "
#define PUSH_RBX "53 "
#define POP_RBX "5b "
#define PUSH_RBP "55 "
#define POP_RBP "5d "
#define ENDBR64 "f3 0f 1e fa "
#define SUB_RSP_8 "48 83 ec 08 "
#define ADD_RSP_8 "48 83 c4 08 "
#define MOV_RSI_RDI "48 89 fe "
#define MOV_RBX_RDI "48 89 fb "
#define MOV_RDI_RBX "48 89 df "
#define MOV_RAX_RDX "48 89 d0 "
#define MOV_ESI_EDI "89 fe "
#define LOAD_RDI "48 8b 3a "
#define LOAD_RAX "48 8b 02 "
#define STORE_RDI "48 89 3a "
#define TEST_RDI "48 85 ff "
#define TEST_RSI "48 85 f6 "
#define TEST_RAX "48 85 c0 "
#define ZERO_RAX "31 c0 "
#define LOCK_INC "f0 ff 02 "
#define JE(distance) "74 " #distance " "
#define JNE(distance) "75 " #distance " "
#define JMP(distance) "eb " #distance " "
#define CALL_FORWARD(distance) "e8 " #distance " 00 00 00 "
#define CALL_RDX "ff d2 "
#define JMP_RDX "ff e2 "

#define PLAIN PUSH_RBX POP_RBX RET
#define MALLOC "malloc+0 alloc size=rdi"
#define FREE "free+0 free pointer=rdi"

/* The code under test comes first, so that a jump from its start to +0x40 reaches the next. */
#define EXPECT_MALLOC(code, expected)                                                              \
	EXPECT_PLAN(NULL, expected "; " FREE, { "malloc", code }, { "free", PLAIN })
#define EXPECT_BESIDE(name, code, expected, warning)                                               \
	EXPECT_PLAN(NULL, expected FREE "; " MALLOC warning, { name, code }, { "free", PLAIN },    \
		    { "malloc", PLAIN })
#define EXPECT_FREE(code, expected)                                                                \
	EXPECT_PLAN(NULL, expected "; " MALLOC, { "free", code }, { "malloc", PLAIN })
#define EXPECT_FIRST(expected, ...)                                                                \
	do {                                                                                       \
		g_autofree char *described_ = describe_first(FUNCTIONS(__VA_ARGS__));              \
		cr_expect_str_eq(described_, expected, "got: %s", described_);                     \
	} while (0)
#define EXPECT_EXITS(name, code, expected)                                                         \
	EXPECT_FIRST(expected, { name, code }, { "free", PLAIN }, { "malloc", PLAIN })
#define EXPECT_NEW(code, expected) EXPECT_EXITS("_Znwm", code, expected)

Test(placement, moves_to_the_first_emulated_instruction)
{
	EXPECT_MALLOC(ENDBR64 PLAIN, "malloc+4 alloc size=rdi");
	EXPECT_MALLOC(ENDBR64 "41 54 41 5c " RET, "malloc+4 alloc size=rdi");
	EXPECT_MALLOC(TEST_RDI JE(00) RET, "malloc+3 alloc size=rdi");
	EXPECT_MALLOC(ENDBR64 "90 " RET, "malloc+4 alloc size=rdi");
}

Test(placement, no_probe_is_on_a_call_which_would_skip_a_shadow_stack)
{
	EXPECT_MALLOC(ENDBR64 CALL_FORWARD(00) RET, MALLOC " stepped");
	EXPECT_FREE(SUB_RSP_8 CALL_FORWARD(00) ADD_RSP_8 RET, FREE " stepped");
}

Test(placement, passes_what_old_kernels_step_or_get_wrong)
{
	EXPECT_MALLOC("0f 1f 00 " PLAIN, "malloc+3 alloc size=rdi"); /* a long nop */
	EXPECT_MALLOC("41 90 " PLAIN, "malloc+2 alloc size=rdi");    /* xchg r8, rax */
	EXPECT_MALLOC("66 90 " PLAIN, "malloc+2 alloc size=rdi");
	EXPECT_MALLOC("48 53 " POP_RBX RET, MALLOC " stepped"); /* a push with a needless REX */
	EXPECT_MALLOC(TEST_RDI "3e " JE(00) RET, MALLOC " stepped");
}

Test(placement, follows_an_argument_that_moves)
{
	EXPECT_MALLOC(MOV_RSI_RDI LOAD_RDI PLAIN, "malloc+6 alloc size=rsi");
}

Test(placement, stays_on_the_entry_when_an_argument_is_lost)
{
	EXPECT_MALLOC(LOAD_RDI PLAIN, MALLOC " stepped");
	EXPECT_MALLOC(MOV_ESI_EDI LOAD_RDI PLAIN, MALLOC " stepped");
	EXPECT_MALLOC("48 0f 44 fe " PLAIN, MALLOC " stepped"); /* cmove rdi, rsi */
	EXPECT_MALLOC("aa " PLAIN, MALLOC " stepped");		/* stosb moves rdi */
	EXPECT_MALLOC(ENDBR64 CALL_RDX PLAIN, MALLOC " stepped");
}

Test(placement, the_depth_of_the_stack_has_to_be_known)
{
	EXPECT_MALLOC(SUB_RSP_8 PLAIN, "malloc+4 alloc size=rdi words=1");
	EXPECT_MALLOC("48 83 e4 f0 " PLAIN, MALLOC " stepped"); /* and rsp, -16 */
	EXPECT_FREE(SUB_RSP_8 PLAIN, "free+4 free pointer=rdi words=1");
}

Test(placement, keeps_out_of_a_loop)
{
	EXPECT_MALLOC(ENDBR64 TEST_RSI JNE(fb) RET, MALLOC " stepped");
}

Test(placement, keeps_out_of_code_that_others_jump_to)
{
	EXPECT_PLAN(NULL, MALLOC " stepped; " FREE, { "malloc", ENDBR64 PLAIN },
		    { "free", PUSH_RBX POP_RBX JMP(c0) });
	/* Only a jump table could lead to the last jump. */
	EXPECT_MALLOC(ENDBR64 PUSH_RBX POP_RBX JMP_RDX JMP(fa), MALLOC " stepped");
	EXPECT_PLAN(NULL, FREE "; " MALLOC, { "free", JMP(3e) }, { "", TEST_RDI JE(02) PLAIN },
		    { "malloc", PLAIN });
}

Test(placement, avoids_an_instruction_that_the_kernel_refuses)
{
	EXPECT_MALLOC(LOCK_INC LOAD_RAX RET, "malloc+3 alloc size=rdi stepped");
}

Test(placement, a_free_comes_before_any_store)
{
	EXPECT_FREE(STORE_RDI PLAIN, FREE " stepped");
	EXPECT_FREE("48 89 7c 24 f8 " PLAIN, "free+5 free pointer=rdi"); /* to the stack */
}

Test(placement, a_free_sits_past_a_null_test)
{
	EXPECT_FREE(TEST_RDI JE(02) PLAIN, "free+5 free pointer=rdi");
	EXPECT_FREE(TEST_RDI JNE(01) RET PLAIN, "free+6 free pointer=rdi");
	EXPECT_FREE("48 83 ff 00 " JE(02) PLAIN, "free+6 free pointer=rdi"); /* cmp rdi, 0 */
}

Test(placement, but_not_past_another_test_nor_onto_a_step)
{
	EXPECT_FREE(TEST_RSI JE(02) PLAIN, "free+3 free pointer=rdi");
	EXPECT_FREE("85 ff " JE(02) PLAIN, "free+2 free pointer=rdi"); /* half of it */
	EXPECT_FREE(TEST_RDI TEST_RSI JE(02) PLAIN, "free+6 free pointer=rdi");
	EXPECT_FREE(TEST_RDI JE(03) STORE_RDI RET, "free+3 free pointer=rdi");
}

Test(placement, a_free_that_only_forwards_has_no_probe)
{
	EXPECT_BESIDE("_ZdlPvm", JMP(3e), "", "");
	EXPECT_BESIDE("_ZdlPvm", TEST_RDI JNE(3b) RET, "", "");
	EXPECT_BESIDE("_ZdlPvm", PUSH_RBX CALL_FORWARD(3a) POP_RBX RET, "", "");
	EXPECT_BESIDE("_ZdlPvm", PUSH_RBX MOV_RBX_RDI CALL_RDX MOV_RDI_RBX POP_RBX JMP(34), "", "");
}

Test(placement, freeing_another_pointer_is_not_forwarding)
{
	EXPECT_BESIDE("_ZdlPvm", LOAD_RDI JMP(3b), "_ZdlPvm+0 free pointer=rdi stepped; ", "");
}

Test(placement, a_free_that_sometimes_forwards_is_probed_on_its_other_paths)
{
	EXPECT_BESIDE("_ZdlPvm", TEST_RSI JE(3b) PLAIN, "_ZdlPvm+5 free pointer=rdi; ", "");
	EXPECT_BESIDE("_ZdlPvm", TEST_RSI JE(3b) STORE_RDI RET, "_ZdlPvm+3 free pointer=rdi if=5; ",
		      "");
	EXPECT_BESIDE("_ZdlPvm", TEST_RSI JE(08) TEST_RAX JE(36) PLAIN PLAIN,
		      "_ZdlPvm+10 free pointer=rdi; _ZdlPvm+13 free pointer=rdi; ", "");
}

Test(placement, a_free_that_may_pass_two_probes_is_a_warning)
{
	EXPECT_BESIDE("_ZdlPvm", PUSH_RBX STORE_RDI POP_RBX TEST_RSI JE(36) RET,
		      "_ZdlPvm+0 free pointer=rdi; ",
		      " | Some calls of _ZdlPvm also count as unknown frees.");
}

Test(placement, an_allocation_forwards_only_with_the_size_that_was_asked_for)
{
	EXPECT_PLAN(NULL, MALLOC "; " FREE, { "valloc", JMP(3e) }, { "malloc", PLAIN },
		    { "free", PLAIN });
	EXPECT_PLAN(NULL, "pvalloc+0 alloc size=rdi stepped; " MALLOC "; " FREE,
		    { "pvalloc", LOAD_RDI JMP(3b) }, { "malloc", PLAIN }, { "free", PLAIN });
}

Test(placement, a_realloc_that_returns_null_may_have_freed)
{
	EXPECT_PLAN(NULL,
		    "realloc+3 resize size=rsi pointer=rdi; rallocx+0 resize size=rsi pointer=rdi",
		    { "realloc", TEST_RSI JNE(3b) STORE_RDI ZERO_RAX RET }, { "rallocx", PLAIN },
		    { "je_malloc_default", RET });
}

Test(placement, what_is_operator_new_under_any_name_is_so_under_all)
{
	EXPECT_FIRST("malloc+0 new size=rdi; malloc+3 exit pointer=rax words=1 stepped",
		     { "malloc _Znwm", PUSH_RBX CALL_RDX POP_RBX RET }, { "free", PLAIN });
}

Test(placement, an_entry_is_probed_while_the_frame_pointer_is_the_callers)
{
	EXPECT_MALLOC("48 89 fd " PLAIN, MALLOC " stepped"); /* mov rbp, rdi */
}

#define OPERATOR_NEW "_Znwm+0 new size=rdi"
#define VALLOC "valloc+0 alloc size=rdi"
#define TRAP "0f 0b "
#define LOAD_EAX "8b 02 "
#define EXPECT_VALLOC(code, expected) EXPECT_EXITS("valloc", code, VALLOC "; " expected)

Test(placement, an_exit_moves_back_to_a_branch)
{
	EXPECT_NEW(PUSH_RBX TEST_RSI JE(05) MOV_RAX_RDX POP_RBX RET TRAP,
		   OPERATOR_NEW "; _Znwm+4 exit pointer=rdx if=5 words=1");
	EXPECT_NEW(PUSH_RBX TEST_RSI JE(02) TRAP POP_RBX RET,
		   OPERATOR_NEW "; _Znwm+4 exit pointer=rax if=4 words=1");
}

Test(placement, an_exit_computes_a_result_that_is_an_offset_or_a_load_away)
{
	EXPECT_VALLOC(PUSH_RBX "90 48 8d 42 10 " POP_RBX RET, /* lea rax, [rdx + 16] */
		      "valloc+1 exit pointer=rdx+16 words=1");
	EXPECT_VALLOC(PUSH_RBX "90 " LOAD_RAX POP_RBX RET,
		      "valloc+1 exit pointer=rdx load words=1");
	EXPECT_VALLOC(PUSH_RBX "90 " STORE_RDI LOAD_RAX POP_RBX RET,
		      "valloc+5 exit pointer=rdx load words=1 stepped");
}

Test(placement, ways_that_agree_share_an_exit_and_others_get_one_each)
{
	EXPECT_VALLOC(PUSH_RBX TEST_RSI JE(05) TEST_RAX JE(00) POP_RBX RET,
		      "valloc+4 exit pointer=rax words=1");
	EXPECT_VALLOC(PUSH_RBX TEST_RSI JE(04) CALL_RDX JMP(03) MOV_RAX_RDX POP_RBX RET,
		      "valloc+4 exit pointer=rdx if=4 words=1; valloc+8 exit pointer=rax words=1");
}

Test(placement, a_failure_is_stepped_so_that_a_success_passes_no_extra_probe)
{
	EXPECT_VALLOC(PUSH_RBX TEST_RSI JE(05) CALL_RDX "90 " POP_RBX RET ZERO_RAX POP_RBX RET,
		      "valloc+8 exit pointer=rax words=1; valloc+11 exit words=1 stepped");
}

Test(placement, an_exit_keeps_out_of_a_loop)
{
	EXPECT_VALLOC(PUSH_RBX STORE_RDI JNE(fb) POP_RBX RET,
		      "valloc+6 exit pointer=rax words=1 stepped");
}

Test(placement, an_only_branch_is_both_entry_and_exit)
{
	EXPECT_EXITS("valloc", TEST_RSI JE(04) MOV_RAX_RDX RET TRAP,
		     "valloc+3 alloc size=rdi pointer=rdx if=5");
}

Test(placement, an_exit_before_a_store_names_what_is_stored)
{
	EXPECT_EXITS("posix_memalign", PUSH_RBX TEST_RSI JE(05) STORE_RDI ZERO_RAX POP_RBX RET,
		     "posix_memalign+0 into size=rdx pointer=rdi; "
		     "posix_memalign+4 exit size=rdi count=rdx pointer=rax either if=5 words=1");
}

Test(placement, exits_follow_a_tail_jump_into_a_function_with_no_name)
{
	EXPECT_FIRST(OPERATOR_NEW "; _Znwm+66 exit pointer=rax stepped", { "_Znwm", JMP(3e) },
		     { "", LOAD_EAX RET }, { "free", PLAIN }, { "malloc", PLAIN });
}

Test(placement, a_jump_to_memset_is_an_exit_and_memset_gets_no_probe)
{
	EXPECT_FIRST(VALLOC "; valloc+4 exit pointer=rdi",
		     { "valloc", PUSH_RBX CALL_RDX POP_RBX JMP(3a) }, { "memset", LOAD_EAX RET },
		     { "free", PLAIN }, { "malloc", PLAIN });
}

Test(placement, a_call_that_never_returns_leads_nowhere)
{
	EXPECT_NEW(PUSH_RBX TEST_RSI JE(02) POP_RBX RET CALL_RDX "90",
		   OPERATOR_NEW "; _Znwm+4 exit pointer=rax if=5 words=1");
	EXPECT_FIRST(OPERATOR_NEW "; _Znwm+4 exit pointer=rax if=4 words=1",
		     { "_Znwm", PUSH_RBX TEST_RSI JE(05) CALL_FORWARD(35) POP_RBX RET },
		     { "fail", PUSH_RBX CALL_RDX }, { "free", PLAIN }, { "malloc", PLAIN });
}

Test(placement, a_jump_through_a_pointer_is_marked)
{
	EXPECT_NEW(PUSH_RBX POP_RBX JMP_RDX, OPERATOR_NEW " leaves");
	EXPECT_EXITS("valloc", TEST_RSI JE(02) JMP_RDX CALL_RDX RET,
		     "valloc+3 alloc size=rdi leaves if=5; valloc+9 exit pointer=rax stepped");
	EXPECT_VALLOC(PUSH_RBX POP_RBX TEST_RSI JE(02) JMP_RDX CALL_RDX RET,
		      "valloc+5 leave if=5; valloc+11 exit pointer=rax stepped");
}

/* The table, at +0x40, leads to the pop, which the first case also falls into. */
Test(placement, each_case_of_a_switch_passes_an_exit)
{
	EXPECT_FIRST(VALLOC "; valloc+16 exit pointer=rax words=1 stepped",
		     { "valloc",
		       PUSH_RBX "48 8d 15 38 00 00 00 " TEST_RSI JE(02) JMP_RDX "90 " POP_RBX RET },
		     { "", "d0 ff ff ff" }, { "free", PLAIN }, { "malloc", PLAIN });
}

Test(placement, a_way_out_that_cannot_be_read_is_a_warning)
{
	EXPECT_NEW(PUSH_RBX "06",
		   OPERATOR_NEW " | Some blocks allocated by _Znwm may not be seen.");
}

Test(placement, a_new_that_returns_what_malloc_gave_has_no_probe)
{
	EXPECT_BESIDE("_Znwm", PUSH_RBP CALL_FORWARD(7a) POP_RBP RET, "", "");
	EXPECT_NEW(PUSH_RBP CALL_FORWARD(7a) LOAD_EAX POP_RBP RET,
		   OPERATOR_NEW "; _Znwm+8 exit pointer=rax words=1 stepped");
}

Test(placement, exits_stay_on_returns_where_code_may_restart)
{
	EXPECT_FIRST(OPERATOR_NEW "; _Znwm+7 exit pointer=rax stepped",
		     { "_Znwm", PUSH_RBX TEST_RSI JE(02) POP_RBX RET TRAP },
		     { "malloc TCMallocInternalMalloc", PLAIN });
}

Test(placement, a_free_that_cannot_be_probed_is_an_error_and_an_allocation_a_warning)
{
	const char *refusal = "cannot probe free in /tiny.so, and without it freed blocks would "
			      "look like leaks; run the program on another allocator to profile it";

	EXPECT_PLAN(NULL, refusal, { "malloc", PLAIN }, { "free", LOCK_INC RET });
	EXPECT_PLAN(NULL, refusal, { "malloc", PLAIN }, { "*free", PLAIN });
	EXPECT_BESIDE("valloc", "06", "", " | Blocks allocated by valloc are not seen.");
}
