/* Arm's documented behaviour on the emulated NPU's registers. It refuses calls out of turn. */
#include "edgedefense_board.h"
#include "ethosu_driver.h"

static struct ethosu_driver {
    bool is_reserved;
    enum { IDLE, RUNNING, SUCCEEDED, FAILED } job;
} only;

static void write_address(uint32_t offset, uint64_t address)
{
    edgedefense_board_npu_write(offset, (uint32_t)address);
    edgedefense_board_npu_write(offset + 4, (uint32_t)(address >> 32));
}

struct ethosu_driver *ethosu_reserve_driver(void)
{
    if (only.is_reserved) return NULL;
    only.is_reserved = true;
    return &only;
}

void ethosu_release_driver(struct ethosu_driver *driver)
{
    if (driver->job == RUNNING) edgedefense_board_npu_write(0x0C, 1);
    *driver = (struct ethosu_driver){false, IDLE};
}

int ethosu_invoke_async(struct ethosu_driver *driver, const void *payload, const int bytes,
                        uint64_t *const bases, const size_t *sizes, const int count, void *user)
{
    if (driver->job != IDLE || count < 2 || !sizes[0] || !sizes[1] || user) return -1;
    write_address(0x10, (uintptr_t)payload + 32);
    edgedefense_board_npu_write(0x20, (uint32_t)bytes - 32);
    for (int n = 0; n < count; n++) write_address(0x80 + 8 * (uint32_t)n, bases[n]);
    driver->job = RUNNING;
    edgedefense_board_npu_write(0x08, 1);
    return 0;
}

int ethosu_wait(struct ethosu_driver *driver, bool block)
{
    if (driver->job == IDLE || block) return -2; /* a blocking wait would have no time limit */
    if (driver->job == RUNNING) return 1;
    int outcome = driver->job == SUCCEEDED ? 0 : -1;
    driver->job = IDLE;
    return outcome;
}

/* Where the host's board delivers the interrupt. */
void edgedefense_npu_interrupt(void)
{
    only.job = (edgedefense_board_npu_read(0x04) & 0x1B4) == 0x20 ? SUCCEEDED : FAILED;
    edgedefense_board_npu_write(0x08, 2);
}
