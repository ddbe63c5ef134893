/* A hard target for --inject. It gives up if its data, its registers, its signal mask or the
 * result of a system call is ever not what it should be. */
#include <atomic>
#include <csignal>
#include <cstddef>
#include <ctime>
#include <fcntl.h>
#include <initializer_list>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <new>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "workload.h"

constexpr long trap_flag = 0x100;

std::atomic<bool> stopping;
std::atomic<long> signals_taken;
std::atomic<unsigned char *> shelf[64];
int pipe_ends[2];

void fill(unsigned char *block, size_t size)
{
	memset(block, (int)size, size);
	memcpy(block, &size, sizeof(size));
}

size_t check(const unsigned char *block)
{
	size_t size;
	memcpy(&size, block, sizeof(size));
	for (size_t i = sizeof(size); i < size; i += 7)
		REQUIRE(block[i] == (unsigned char)size);
	return size;
}

/* Takes some thread's block, moves it and frees it, and leaves a new one. */
FRAME void trade(long round)
{
	size_t size = 16 + round * 37 % 900;
	auto *block = static_cast<unsigned char *>(round % 2 ? malloc(size) : calloc(size, 1));
	fill(block, size);
	block = shelf[round % LENGTH(shelf)].exchange(block);
	if (!block)
		return;
	size = check(block);
	block = static_cast<unsigned char *>(realloc(block, size * 3));
	REQUIRE(check(block) == size);
	free(block);

	block = new unsigned char[size];
	fill(block, size);
	REQUIRE(check(block) == size);
	delete[] block;
}

FRAME void trade_a_while(long round)
{
	for (long i = 0; i < 200; i++)
		trade(round * 200 + i);
}

/* A request this large is always sampled, so the exception passes the gate. */
FRAME void throw_once(long round)
{
	static volatile size_t huge = SIZE_MAX / 4;
	volatile long kept = round;
	try {
		operator delete(operator new(huge));
		give_up(__LINE__, "new did not throw");
	} catch (const std::bad_alloc &) {
		REQUIRE(kept == round);
	}
	usleep(500);
}

void fork_once(long round)
{
	pid_t child = fork();
	if (child == 0) {
		trade_a_while(round);
		_exit(42);
	}
	int status = 0;
	REQUIRE(waitpid(child, &status, 0) == child && WIFEXITED(status) &&
		WEXITSTATUS(status) == 42);
	usleep(3000);
}

void sleep_exactly(long ns)
{
	timespec before, after, length = { 0, ns };
	clock_gettime(CLOCK_MONOTONIC, &before);
	REQUIRE(nanosleep(&length, nullptr) == 0);
	clock_gettime(CLOCK_MONOTONIC, &after);
	REQUIRE((after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec >= ns);
}

void send_number(long round)
{
	sleep_exactly(2000000);
	REQUIRE(write(pipe_ends[1], &round, sizeof(round)) == sizeof(round));
}

void receive_number(long round)
{
	long number = round;
	REQUIRE(read(pipe_ends[0], &number, sizeof(number)) >= 0 && number == round);
}

struct worker {
	void (*step)(long round);
	bool takes_signals;
	pthread_t thread;
	std::atomic<long> rounds;
};

worker workers[] = {
	{ trade_a_while, true, {}, {} }, { trade_a_while, true, {}, {} },
	{ throw_once, true, {}, {} },	 { fork_once, false, {}, {} },
	{ send_number, false, {}, {} },	 { receive_number, false, {}, {} },
};

void set_alarm_blocked(bool blocked)
{
	sigset_t alarm;
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	pthread_sigmask(blocked ? SIG_BLOCK : SIG_UNBLOCK, &alarm, nullptr);
}

void *work(void *argument)
{
	auto *self = static_cast<worker *>(argument);
	set_alarm_blocked(!self->takes_signals);
	while (!stopping)
		self->step(self->rounds++);
	return nullptr;
}

/* It lingers, so that a pause often finds a handler under way. */
void on_alarm(int)
{
	int saved = errno;
	signals_taken++;
	usleep(1500);
	errno = saved;
}

void start(const long *)
{
	struct sigaction action = {};
	itimerval every = { { 0, 2000 }, { 0, 2000 } };
	action.sa_handler = on_alarm;
	action.sa_flags = SA_RESTART;
	set_alarm_blocked(true);
	REQUIRE(pipe(pipe_ends) == 0 && sigaction(SIGALRM, &action, nullptr) == 0);
	for (worker &each : workers)
		REQUIRE(pthread_create(&each.thread, nullptr, work, &each) == 0);
	REQUIRE(setitimer(ITIMER_REAL, &every, nullptr) == 0);
}

/* Every register that a script of heapwatch's uses, and the carry flag, across a long loop. */
void check_registers()
{
	long wrong;
	asm volatile(".set n, 1\n"
		     ".irp r, rax, rbx, rdx, rsi, rdi, r8, r9, r10, r11\n"
		     "movabs $0x1111111111111111 * n, %%\\r\n .set n, n + 1\n .endr\n"
		     "mov $2000000, %%ecx\n stc\n"
		     "1: dec %%ecx\n jnz 1b\n"
		     "jnc 2f\n .set n, 1\n"
		     ".irp r, rax, rbx, rdx, rsi, rdi, r8, r9, r10, r11\n"
		     "movabs $0x1111111111111111 * n, %%rcx\n sub %%\\r, %%rcx\n jnz 2f\n"
		     ".set n, n + 1\n .endr\n"
		     "jmp 3f\n 2: mov $1, %%ecx\n 3:"
		     : "=c"(wrong)
		     :
		     : "rax", "rbx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "cc");
	REQUIRE(!wrong);
}

/* toil: heapwatch borrows the main thread, so that works too, until the next command comes. */
void toil(const long *)
{
	int waiting = epoll_create1(0);
	epoll_event event;
	sigset_t mask;

	for (pollfd input = { STDIN_FILENO, POLLIN, 0 }; !input.revents;) {
		check_registers();
		sleep_exactly(1000000);
		REQUIRE(epoll_wait(waiting, &event, 1, 1) == 0);
		REQUIRE(poll(&input, 1, 1) >= 0);
		pthread_sigmask(SIG_SETMASK, nullptr, &mask);
		REQUIRE(sigismember(&mask, SIGALRM) && !sigismember(&mask, SIGTERM));
	}
	close(waiting);
}

/* progress: answers once every thread has moved on, and a signal has been taken. */
void progress(const long *)
{
	for (worker &each : workers)
		for (long goal = each.rounds + 2; each.rounds < goal;)
			usleep(500);
	for (long seen = signals_taken; signals_taken == seen;)
		usleep(500);
}

/* stop: ends the threads, and frees all that they left. */
void stop(const long *)
{
	stopping = true;
	for (worker &each : workers) {
		REQUIRE(pthread_join(each.thread, nullptr) == 0);
		if (each.step == send_number)
			close(pipe_ends[1]);
	}
	for (auto &place : shelf)
		free(place.exchange(nullptr));
}

/* Each of these reaches malloc through another function of the allocator's. */
FRAME void by_realloc(size_t size)
{
	void *volatile nothing = nullptr;
	release(TRACK(realloc(nothing, size), size));
}

FRAME void by_aligned_alloc(size_t size)
{
	release(TRACK(aligned_alloc(16, size), size));
}

FRAME void by_new(size_t size)
{
	block made = TRACK(operator new(size), size);
	untrack(made);
	operator delete(made.address);
}

/* nest COUNT SIZE */
void nest(const long *args)
{
	for (auto *way : { by_realloc, by_aligned_alloc, by_new })
		for (long i = 0; i < args[0]; i++)
			way(args[1]);
}

void lock_memory(const long *)
{
	REQUIRE(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
}

/* use_up: leaves no descriptor free. */
void use_up(const long *)
{
	rlimit three = { 3, 3 };
	REQUIRE(setrlimit(RLIMIT_NOFILE, &three) == 0);
}

void on_step(int, siginfo_t *, void *context)
{
	greg_t *saved = static_cast<ucontext_t *>(context)->uc_mcontext.gregs;
	char line[16];

	if ((uintptr_t)saved[REG_RIP] - (uintptr_t)malloc - 3 < 4) {
		saved[REG_EFL] &= ~trap_flag;
		print_ledger();
		read_line(line, sizeof(line));
	}
}

/* interrupt: answers from a handler that will return into the middle of malloc's jump. It does so
 * at the next line of input, and answers again. */
void interrupt(const long *)
{
	struct sigaction action = {};
	action.sa_sigaction = on_step;
	action.sa_flags = SA_SIGINFO;
	free(malloc(1));
	REQUIRE(sigaction(SIGTRAP, &action, nullptr) == 0);
	asm volatile("sub $128, %%rsp\n pushf\n orq %0, (%%rsp)\n popf\n add $128, %%rsp" ::"i"(
		trap_flag));
	release(TRACK(malloc(100), 100));
}

/* crowd: takes every free address within 2 GiB of malloc, but for some room for the stack. */
void crowd(const long *)
{
	const uintptr_t reach = 2200UL << 20, step = 16 << 10;
	uintptr_t middle = (uintptr_t)malloc & -step;
	uintptr_t end = (uintptr_t)__builtin_frame_address(0) - (32 << 20);

	for (uintptr_t at = middle - reach; at < middle + reach && at < end; at += step)
		(void)mmap((void *)at, step, PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
}

/* forbid NUMBER: from now on that system call kills the process. */
void forbid(const long *args)
{
	sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)args[0], 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	sock_fprog program = { LENGTH(filter), filter };
	REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

/* Waits for the next command in a call that the kernel resumes through restart_syscall. */
void doze(const long *)
{
	pollfd input = { STDIN_FILENO, POLLIN, 0 };
	REQUIRE(poll(&input, 1, 600000) == 1);
}

int main(int argc, char **argv)
{
	static const command commands[] = {
		{ "start", start },   { "toil", toil },	    { "progress", progress },
		{ "stop", stop },     { "nest", nest },	    { "interrupt", interrupt },
		{ "crowd", crowd },   { "forbid", forbid }, { "lock", lock_memory },
		{ "use_up", use_up }, { "doze", doze },
	};
	return serve(commands, LENGTH(commands), argc, argv);
}
