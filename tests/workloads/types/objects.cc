/* Holds known numbers of objects and of each container's blocks. test_types.py has the numbers. */
#include <deque>
#include <fstream>
#include <list>
#include <malloc.h>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <thread>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "scrub.h"

struct Shape {
	virtual ~Shape() = default;
	long id = 0; /* NOLINT(misc-non-private-member-variables-in-classes) */
};

struct Printable {
	virtual ~Printable() = default;
};

struct Circle : Shape {
	double radius = 1;
};

struct Label : Shape, Printable {
};

struct Shared : virtual Shape {
};

struct alignas(16) Wide : Shape {
};

namespace shop
{
template <class T> struct Box : Shape {
	T value;
};
} // namespace shop

namespace
{
struct Hidden : Shape {
};
} // namespace

struct Session {
	long user = 0;
	char token[40] = {};
};

/* Only DWARF can name these. */
namespace shop
{
struct Item {
	long price = 0;
};

struct Shelf {
	std::unique_ptr<Item> item = std::make_unique<Item>();
	long number = 0;
};
} // namespace shop

struct Holder : Shape {
	std::map<int, int> map{ { 1, 1 }, { 2, 2 } };
	std::list<int> list{ 1, 2, 3 };
	std::list<int> one{ 1 };
	std::string text = std::string(100, 'h');
};

void *volatile kept[1000];
size_t kept_count;
std::map<std::string, long> by_name;
std::multiset<long> numbers;
std::list<long> queue;
std::unordered_map<long, long> table;
std::unordered_set<long> emptied;
std::deque<long> line; /* NOLINT(cert-err58-cpp) */
std::vector<std::unique_ptr<Shape>> circles, mixed;
std::vector<Circle> inline_circles;
std::vector<int> integers;
std::vector<long> over_a_vtable;
std::vector<shop::Shelf> shelves;
std::string binary, without_zeros, reserved;
std::shared_ptr<Session> sessions[30];

template <class T> static void keep(int count)
{
	while (count--)
		kept[kept_count++] = new T;
}

FRAME static void make_objects()
{
	keep<Label>(3);
	keep<Shared>(5);
	keep<Hidden>(7);
	keep<shop::Box<std::map<std::string, std::vector<int>>>>(11);
	keep<Holder>(2);
	kept[kept_count++] = new Circle[9];
	kept[kept_count++] = new Wide[4];
	for (size_t i = 0; i < LENGTH(sessions); i++)
		sessions[i] = i < 17 ? std::make_shared<Session>()
				     : std::shared_ptr<Session>(new Session);
}

FRAME static void make_containers()
{
	for (long i = 0; i < 1000; i++) {
		by_name["a key that is too long to be inline " + std::to_string(i * 7919 % 1000)] =
			i;
		numbers.insert(i % 10);
		table[i * 31] = i;
		emptied.insert(i);
	}
	emptied.clear();
	for (long i = 0; i < 300; i++) {
		queue.insert(i % 2 ? queue.begin() : queue.end(), i);
		line.push_back(i);
		integers.push_back(0);
		circles.push_back(std::make_unique<Circle>());
	}
	circles[5].reset();
	mixed.push_back(std::make_unique<Circle>());
	mixed.push_back(std::make_unique<Label>());
	inline_circles.resize(10);
	shelves.resize(19);
	over_a_vtable.reserve(9);
	memcpy(over_a_vtable.data(), (void *)mixed[0].get(), sizeof(void *));
	binary = std::string(101, '\0');
	without_zeros = std::string(101, '\1');
	reserved.reserve(203);
	kept[kept_count++] = new std::list<long>{ 5, 4, 3, 2, 1 };
}

/* These have a string's three words, and a zero after their bytes. */
FRAME static void make_buffers()
{
	struct Buffer {
		void *bytes;
		size_t length, capacity;
	};
	static volatile Buffer not_text[2];

	not_text[0].bytes = memset(calloc(1, 100001), 1, 100000);
	not_text[0].length = not_text[0].capacity = 100000;

	/* Only glibc has a block that is too small for a string and large enough for this. */
	Buffer *small = new Buffer{};
	if (malloc_usable_size(small) < sizeof(std::string))
		*small = { memset(calloc(1, 1002), 't', 1001), 1001, 1001 };
	kept[kept_count++] = small;
}

FRAME static void lose()
{
	kept[kept_count] = new Holder;
	kept[kept_count] = nullptr;
}

/* Both have a buffer with a start, a position and an end. */
FRAME static void open_streams()
{
	static std::ofstream stream("/dev/null");
	stream << "x";
	REQUIRE(fputs("x", fopen("/dev/null", "w")) >= 0);
}

/* Changes a set and a list for as long as the program runs. */
static void churn(const long *)
{
	std::thread([] {
		for (long i = 1000;; i++) {
			numbers.erase(numbers.begin());
			numbers.insert(i);
			queue.push_back(i);
			queue.pop_back();
		}
	}).detach();
}

int main(int argc, char **argv)
{
	static const command commands[] = { { "churn", churn } };
	std::vector<short> on_stack(500);
	std::list<char> also_on_stack(4);

	make_objects();
	make_containers();
	make_buffers();
	lose();
	open_streams();
	scrub();
	int status = serve(commands, LENGTH(commands), argc, argv);
	__asm__ volatile("" ::"r"(&on_stack), "r"(&also_on_stack) : "memory");
	_exit(status);
}
