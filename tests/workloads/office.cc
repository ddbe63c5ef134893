/* A heap worth reading a report of: classes under globals, lost blocks, and free memory. */
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "workload.h"

struct Record {
	virtual ~Record() = default;
};

struct Order : Record {
	char body[992];
};

struct Stray : Record {
	char body[496];
};

std::map<long, std::unique_ptr<Record>> g_orders;
std::vector<std::string> g_audit;
static void *volatile latest;

/* order COUNT */
FRAME static void add_orders(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		g_orders.emplace(g_orders.size(), std::make_unique<Order>());
}

/* audit COUNT */
FRAME static void add_audit(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		g_audit.emplace_back(2000, '.').replace(0, 12, "secret entry");
}

/* lose COUNT */
FRAME static void lose(const long *args)
{
	for (long i = 0; i < args[0]; i++)
		latest = new Stray();
}

/* burst COUNT: frees so many blocks of 16 KiB, under one that stays. */
FRAME static void burst(const long *args)
{
	std::vector<std::string> blocks(args[0], std::string(16 << 10, 'x'));
	latest = malloc(64 << 10);
}

int main(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "order", add_orders },
		{ "audit", add_audit },
		{ "lose", lose },
		{ "burst", burst },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
