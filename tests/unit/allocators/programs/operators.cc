#include "calls.h"

#include <new>

void call_operators(size_t size)
{
	const std::align_val_t wide{ 64 };

	PAIR(operator new(size), size, operator delete(block));
	PAIR(operator new(size), size, operator delete(block, size));
	PAIR(operator new[](size), size, operator delete[](block));
	PAIR(operator new[](size), size, operator delete[](block, size));
	PAIR(operator new(size, std::nothrow), size, operator delete(block, std::nothrow));
	PAIR(operator new[](size, std::nothrow), size, operator delete[](block, std::nothrow));

	// Holding many at once empties and then overfills the thread's cache.
	void *held[40];
	for (void *&block : held)
		block = ALLOCATES(operator new(size), size);
	for (void *block : held)
		FREES(block, operator delete(block, size));

	// libstdc++ rounds an aligned size up before it asks the C library.
	size = (size + 63) / 64 * 64;
	PAIR(operator new(size, wide), size, operator delete(block, wide));
	PAIR(operator new(size, wide), size, operator delete(block, size, wide));
	PAIR(operator new[](size, wide), size, operator delete[](block, wide));
	PAIR(operator new[](size, wide), size, operator delete[](block, size, wide));
	PAIR(operator new(size, wide, std::nothrow),
	     size, operator delete(block, wide, std::nothrow));
	PAIR(operator new[](size, wide, std::nothrow),
	     size, operator delete[](block, wide, std::nothrow));
}
