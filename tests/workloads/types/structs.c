/* Holds known numbers of structs. test_types.py has the numbers. */
#include "workload.h"

struct engine; /* defined only in engine.c */
struct engine *engine_new(void);

typedef struct {
	long bytes[9];
} stats_t;

struct conn {
	struct conn *next;
	char *name;
	stats_t *stats;
	void *user;
};

struct slot {
	struct slot_value *value;
	long hash;
};

struct slot_value {
	long numbers[5];
};

struct message {
	struct message *next;
	char body[];
};

struct base {
	struct base *peer;
	long kind;
};

struct derived {
	struct base base;
	long more[12];
};

struct apple {
	long seeds[20];
};

struct pear {
	double weights[20];
};

struct link {
	struct link *next, *previous;
};

struct item {
	struct link link;
	struct item *unused[6];
};

struct large {
	long numbers[100];
};

struct {
	struct conn *first;
	struct conn **by_number;
	struct slot *slots;
	struct message *messages;
	struct engine *engine;
} server;

struct base *as_base;
struct derived *as_derived;

/* None of these may give a name. */
union {
	struct apple *apple;
	struct pear *pear;
} either;
struct apple *as_apple;
struct pear *as_pear;
struct link items;
struct large *too_small;
struct conn *not_a_conn;

/* libstdc++'s shapes, in a program that does not use it. */
struct {
	char *begin, *end, *limit;
	char *text;
	size_t length, capacity;
} lookalikes;

static void *zeros(size_t bytes)
{
	void *block = calloc(1, bytes);
	REQUIRE(block);
	return block;
}

static struct conn *new_conn(struct conn *next)
{
	struct conn *conn = zeros(sizeof(*conn));

	*conn = (struct conn){ next, strdup("a connection's name"), zeros(sizeof(stats_t)), conn };
	return conn;
}

FRAME static void make_named(void)
{
	static struct slot_value *volatile in_function;

	in_function = zeros(sizeof(struct slot_value));
	REQUIRE(in_function);
	for (int i = 0; i < 100; i++)
		server.first = new_conn(server.first);
	server.by_number = zeros(64 * sizeof(*server.by_number));
	for (int i = 0; i < 7; i++)
		server.by_number[i * 9] = new_conn(NULL);
	server.slots = zeros(50 * sizeof(*server.slots));
	for (int i = 0; i < 50; i += 5)
		server.slots[i].value = zeros(sizeof(struct slot_value));
	for (int i = 0; i < 13; i++) {
		struct message *message = zeros(sizeof(*message) + 100 * i);
		message->next = server.messages;
		server.messages = message;
	}
	server.engine = engine_new();
	as_derived = zeros(sizeof(*as_derived));
	as_base = &as_derived->base;
}

FRAME static void make_nameless(void)
{
	struct item *item = zeros(sizeof(*item));

	items = (struct link){ &item->link, &item->link };
	item->link = (struct link){ &items, &items };
	either.apple = zeros(sizeof(struct apple));
	as_apple = zeros(sizeof(*as_apple));
	as_pear = (void *)as_apple;
	too_small = zeros(200);
	not_a_conn = memset(zeros(sizeof(*not_a_conn)), 0x81, sizeof(*not_a_conn));

	lookalikes.begin = zeros(400);
	lookalikes.end = lookalikes.begin + 40;
	lookalikes.limit = lookalikes.begin + 400;
	lookalikes.text = strdup("text with a length and a capacity");
	lookalikes.length = lookalikes.capacity = strlen(lookalikes.text);
}

int main(int argc, char **argv)
{
	make_named();
	make_nameless();
	return serve(NULL, 0, argc, argv);
}
