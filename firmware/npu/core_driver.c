/* The NPU through Arm's Ethos-U core driver. The application has called ethosu_init, and its
 * interrupt handler calls ethosu_irq_handler. */
#include <stddef.h>

#include "ethosu_driver.h"
#include "npu.h"
#include "text.h"

enum { DONE = 0, RUNNING = 1, REGIONS = 3 };

static struct ethosu_driver *driver;
static int outcome;
/* The driver keeps pointers to these until the job ends. */
static uint64_t bases[REGIONS];
static size_t sizes[REGIONS];

edgedefense_status edgedefense_npu_start(const edgedefense_program *program)
{
    driver = ethosu_reserve_driver();
    if (!driver) {
        edgedefense_set_error("Arm's driver has no NPU; call ethosu_init first");
        return EDGEDEFENSE_NO_NPU;
    }
    bases[0] = (uintptr_t)program->constants;
    sizes[0] = program->constants_bytes;
    bases[1] = bases[2] = (uintptr_t)program->arena;
    sizes[1] = program->arena_bytes;
    sizes[2] = 0; /* a U55 has no fast scratch of its own */
    int bytes = (int)program->payload_bytes;
    if (ethosu_invoke_async(driver, program->payload, bytes, bases, sizes, REGIONS, NULL) != 0) {
        ethosu_release_driver(driver);
        edgedefense_set_error("Arm's driver refused the program, which is for a U55 with %d MACs",
                              EDGEDEFENSE_NPU_MACS);
        return EDGEDEFENSE_WRONG_NPU;
    }
    outcome = RUNNING;
    return EDGEDEFENSE_OK;
}

bool edgedefense_npu_has_stopped(void)
{
    if (outcome == RUNNING) outcome = ethosu_wait(driver, false);
    return outcome != RUNNING;
}

edgedefense_status edgedefense_npu_end(edgedefense_npu_cycles *cycles)
{
    bool stopped = edgedefense_npu_has_stopped();
    ethosu_release_driver(driver); /* which resets an NPU that is still running */
    cycles->total = cycles->active = 0;
    if (outcome == DONE) return EDGEDEFENSE_OK;
    edgedefense_set_error("the NPU %s", stopped ? "met a fault; Arm's driver logs which"
                                                : "did not finish in time");
    return stopped ? EDGEDEFENSE_NPU_FAULT : EDGEDEFENSE_NPU_TIMEOUT;
}
