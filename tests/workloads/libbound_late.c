/* A library whose first use goes through the loader's assembly twice. */
#include "workload.h"

void use_both(void (*call)(void));

/* Too large for the room that the loader keeps, so it is allocated. */
__thread char late_variable[1 << 20];

static void (*while_binding)(void);

static void do_nothing(void)
{
}

FRAME __attribute__((used)) static void (*pick_function(void))(void)
{
	while_binding();
	return do_nothing;
}

void late_function(void) __attribute__((ifunc("pick_function")));

FRAME void use_both(void (*call)(void))
{
	late_variable[0] = 1;
	while_binding = call;
	late_function();
}
