/* Three threads that each use a mebibyte of stack, and keep a block there: the main one and one
 * other sleep, and the third stays on a CPU. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static sem_t filled;
static char spins, announces;

static void *use_stack(void *role)
{
	void *volatile words[(1 << 20) / sizeof(void *)];

	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++)
		words[i] = i == 100 ? malloc(50000) : NULL;
	if (role == &announces && (puts("ready") < 0 || fflush(stdout)))
		exit(1);
	sem_post(&filled);
	for (;;) {
		if (role != &spins)
			pause();
	}
	return NULL;
}

int main(void)
{
	void *roles[] = { NULL, &spins };
	pthread_attr_t attributes;
	pthread_t thread;

	sem_init(&filled, 0, 0);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 3 << 19);
	for (size_t i = 0; i < sizeof(roles) / sizeof(*roles); i++) {
		if (pthread_create(&thread, &attributes, use_stack, roles[i]) || sem_wait(&filled))
			return 1;
	}
	return use_stack(&announces) != NULL;
}
