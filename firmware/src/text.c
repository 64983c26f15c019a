#include "text.h"

#include "edgedefense.h"

static char error_text[160];
static unsigned error_length;

static void put_number(void (*put)(char), unsigned value, unsigned base)
{
    unsigned place = 1;
    while (value / place >= base) place *= base;
    for (; place; place /= base) put("0123456789abcdef"[value / place % base]);
}

void edgedefense_format(void (*put)(char), const char *format, va_list values)
{
    for (; *format; format++) {
        if (*format != '%') {
            put(*format);
        } else if (*++format == 's') {
            for (const char *text = va_arg(values, const char *); *text; text++) put(*text);
        } else if (*format == 'd') {
            int value = va_arg(values, int);
            if (value < 0) put('-');
            put_number(put, value < 0 ? 0u - (unsigned)value : (unsigned)value, 10);
        } else {
            put_number(put, va_arg(values, unsigned), *format == 'x' ? 16 : 10);
        }
    }
}

static void put_error(char letter)
{
    if (error_length < sizeof error_text - 1) error_text[error_length++] = letter;
}

void edgedefense_set_error(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    error_length = 0;
    edgedefense_format(put_error, format, values);
    error_text[error_length] = '\0';
    va_end(values);
}

const char *edgedefense_error(void)
{
    return error_text;
}
