/* A 32-bit program that only waits. It has no C library, so it builds without a 32-bit one. */
void wait_forever(void);

void wait_forever(void)
{
	for (;;) {
		int call = 29; /* pause */
		__asm__ volatile("int $0x80" : "+a"(call));
	}
}
