/* Allocates through the libraries and from inlined code, and exits at once.
 * Tests find the lines of calls by their "at:" comments. */
#include <vector>

#include "workload.h"

namespace shop
{

struct Cart {
	char items[1001];
	FRAME static Cart *create();
};

Cart *Cart::create()
{
	Cart *cart = new Cart; // at: new
	cart->items[0] = 0;
	return cart;
}

FRAME void copy_label(const char *label)
{
	REQUIRE(strdup(label)); // at: strdup
}

template <typename Item> FRAME void stock(std::vector<Item> &shelf)
{
	shelf.reserve(1003); // at: reserve
}

__attribute__((always_inline)) inline void *inner(size_t size)
{
	return malloc(size); // at: inner
}

__attribute__((always_inline)) inline void *outer(size_t size)
{
	return inner(size + 1); // at: outer
}

FRAME void wrap()
{
	REQUIRE(outer(1004)); // at: wrap
}

FRAME void open()
{
	std::vector<char> shelf;

	Cart::create(); // at: create
	copy_label("nineteen characters");
	stock(shelf);
	wrap();
	_exit(0);
}

} // namespace shop

FRAME int main()
{
	shop::open(); // at: main
}
