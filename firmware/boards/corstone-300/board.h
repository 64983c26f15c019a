#ifndef CORSTONE_300_BOARD_H
#define CORSTONE_300_BOARD_H

#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define SYNCHRONISE() __asm volatile("dsb\n isb" ::: "memory")

enum { NPU_IRQ = 56 };

void board_start_caches(void);
void board_start_uart(void);

/* Sets the timing adapters from the target profile, and enables the interrupt. */
void board_start_npu(void);
void board_npu_handler(void);

/* Stops the FVP through the UART, and QEMU or a debugger through semihosting. */
_Noreturn void board_exit(int status);

#endif
