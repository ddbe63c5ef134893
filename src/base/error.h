/* base/error.h: a failure that a person will read, as one line. The caller owns it. */
#pragma once

struct error {
	int code;	/* negative errno */
	char text[512]; /* what failed, on what, and the remedy if we know one */
};

/* Sets the text, and returns code. One that is too long loses its middle, and keeps its remedy. */
int error_set(struct error *err, int code, const char *fmt, ...)
	__attribute__((format(printf, 3, 4)));

/* The same, with ": " and the errno's description appended. */
int error_errno(struct error *err, int code, const char *fmt, ...)
	__attribute__((format(printf, 3, 4)));
