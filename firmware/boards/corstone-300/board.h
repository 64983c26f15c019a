#ifndef CORSTONE_300_BOARD_H
#define CORSTONE_300_BOARD_H

#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))

void board_start_uart(void);

/* Stops the FVP through the UART, and QEMU or a debugger through semihosting. */
_Noreturn void board_exit(int status);

#endif
