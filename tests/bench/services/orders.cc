/* A service with a book of orders and a full cache of quotes. With `audit`, it also keeps a record
 * of every tenth request, for ever. */
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#define FRAME __attribute__((noinline))

constexpr long ORDERS = 50000;
constexpr size_t CACHED_QUOTES = 10000;

struct Record {
	virtual ~Record() = default;
};
struct Order : Record {
	char terms[300] = {};
};
struct Audit : Record {
	std::string text;
};

using Quotes = std::list<std::pair<long, std::string>>;

static std::map<long, std::unique_ptr<Record>> orders;
static std::vector<std::unique_ptr<Record>> audit_trail;
static Quotes quotes; /* the latest used first */
static std::unordered_map<long, Quotes::iterator> quote_by_item;

static long dice()
{
	static unsigned seed = 1;
	return rand_r(&seed);
}

FRAME static void look_up_quote(long item)
{
	if (auto found = quote_by_item.find(item); found != quote_by_item.end()) {
		quotes.splice(quotes.begin(), quotes, found->second);
		return;
	}
	quotes.emplace_front(item, std::string(500 + dice() % 2000, 'q'));
	quote_by_item[item] = quotes.begin();
	if (quotes.size() > CACHED_QUOTES) {
		quote_by_item.erase(quotes.back().first);
		quotes.pop_back();
	}
}

FRAME static void record_audit(long request)
{
	auto audit = std::make_unique<Audit>();
	audit->text = "request " + std::to_string(request) + std::string(900, ' ');
	audit_trail.push_back(std::move(audit));
}

FRAME static void serve(long request, bool audits)
{
	look_up_quote(dice() % (4 * CACHED_QUOTES));
	if (audits && request % 10 == 0)
		record_audit(request);
}

int main(int argc, char **argv)
{
	bool audits = argc > 1 && std::string(argv[1]) == "audit";
	long request = 0;

	for (; request < ORDERS; request++)
		orders[request] = std::make_unique<Order>();
	for (; request < 5 * ORDERS; request++)
		serve(request, audits);
	puts("ready");
	fflush(stdout);
	for (auto due = std::chrono::steady_clock::now();; request++) {
		serve(request, audits);
		std::this_thread::sleep_until(due += std::chrono::milliseconds(10));
	}
}
