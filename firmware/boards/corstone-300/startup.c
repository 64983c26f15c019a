/* The data cache stays off, so the CPU and the NPU see the same memory. */
#include "board.h"
#include "demo.h"

#define CCR REGISTER(0xE000ED14u)
#define CPACR REGISTER(0xE000ED88u)

enum { CCR_LOOP_CACHE = 1 << 19, CPACR_CP10_CP11 = 0xF << 20 };

extern uint32_t stack_limit[], stack_top[];
extern uint32_t data_image[], data_start[], data_end[], bss_start[], bss_end[];

/* Apart from reset_handler, because the compiler may use Helium anywhere in a function. */
__attribute__((noinline)) static _Noreturn void start(void)
{
    const uint32_t *from = data_image;
    for (uint32_t *to = data_start; to < data_end; to++) *to = *from++;
    for (uint32_t *to = bss_start; to < bss_end; to++) *to = 0;
    board_start_uart();
    board_exit(demo_main());
}

_Noreturn void reset_handler(void)
{
    CPACR |= CPACR_CP10_CP11;
    CCR |= CCR_LOOP_CACHE;
    __asm volatile("msr msplim, %0\n dsb\n isb" : : "r"(stack_limit) : "memory");
    start();
}

__attribute__((used)) static _Noreturn void report_fault(void)
{
    for (const char *text = "\nerror the CPU took a fault\n"; *text; text++) demo_put(*text);
    board_exit(1);
}

/* The fault may be a stack overflow, so the report starts a new stack. */
__attribute__((naked)) static void fault_handler(void)
{
    __asm volatile("ldr r0, =stack_top\n mov sp, r0\n b report_fault");
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[7])(void);
} vectors = {stack_top,
             {reset_handler, fault_handler, fault_handler, fault_handler, fault_handler,
              fault_handler, fault_handler}};
