/* engine/control/exit_watch.h: scans a launched command for leaks as it exits, and its descendants
 * if they are followed. For the control thread. Every thread of heapwatch must have SIGCHLD
 * blocked. */
#pragma once
#include "engine/control/family.h"

struct exit_watch;

int exit_watch_new(struct target_list *list, struct family *family, struct error *err,
		   struct exit_watch **out);
/* Resumes the command, which is held at its launch. */
void exit_watch_begin(struct exit_watch *watch, uint32_t pid);
void exit_watch_free(struct exit_watch *watch); /* once the thread has ended */
void exit_watch_tick(struct exit_watch *watch);

/* For the messages that it posts to its own thread, about a process that is stopped. */
void exit_watch_resume(struct exit_watch *watch, const struct control_message *message);
