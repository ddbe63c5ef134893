/* Hands out ten frames a second in shared memory, and forgets to unmap every fifth. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FRAME_BYTES (32 << 10)

__attribute__((noinline)) static void *share_frame(void)
{
	int fd = memfd_create("frame", 0);
	if (fd < 0 || ftruncate(fd, FRAME_BYTES) < 0)
		abort();

	void *frame = mmap(NULL, FRAME_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (frame == MAP_FAILED)
		abort();
	close(fd);
	return memset(frame, 1, FRAME_BYTES);
}

int main(void)
{
	puts("ready");
	fflush(stdout);
	for (long count = 0;; count++) {
		void *frame = share_frame();
		usleep(100000);
		if (count % 5)
			munmap(frame, FRAME_BYTES);
	}
}
