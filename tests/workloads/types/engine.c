/* A struct that is opaque to structs.c. */
#include <stdlib.h>

struct piston {
	long strokes[7];
};

struct engine {
	struct piston *pistons[4];
};

struct engine *engine_new(void);
struct engine *engine_new(void)
{
	struct engine *engine = malloc(sizeof(*engine));

	for (int i = 0; engine && i < 4; i++)
		engine->pistons[i] = calloc(1, sizeof(struct piston));
	return engine;
}
