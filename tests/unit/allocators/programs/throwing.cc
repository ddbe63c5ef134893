// Not for Debian's mimalloc, which is compiled as C and aborts instead of throwing.
#include "calls.h"

#include <new>

template <typename... Arguments> static int is_missed(Arguments... arguments)
{
	try {
		operator delete[](operator new[](arguments...));
	} catch (const std::bad_alloc &) {
		return 0;
	}
	return 1;
}

int throw_from_operators(size_t too_much)
{
	return is_missed(too_much) + is_missed(too_much, std::align_val_t{ 64 });
}
