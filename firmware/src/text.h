/* Formatting without a C library. */
#ifndef EDGEDEFENSE_TEXT_H
#define EDGEDEFENSE_TEXT_H

#include <stdarg.h>

/* Knows %s, %d, %u and %x, and nothing else. */
void edgedefense_format(void (*put)(char), const char *format, va_list values);

/* Sets the text that edgedefense_error() returns. */
__attribute__((format(printf, 1, 2))) void edgedefense_set_error(const char *format, ...);

#endif
