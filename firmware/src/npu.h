/* Running one Vela program on the Ethos-U55. */
#ifndef EDGEDEFENSE_NPU_H
#define EDGEDEFENSE_NPU_H

#include "edgedefense.h"

/* The pointers are 16-byte aligned, in memory that the NPU reaches and the CPU does not cache. */
typedef struct {
    const uint8_t *payload; /* Vela's driver payload, in the COP1 format */
    uint32_t payload_bytes;
    const uint8_t *constants;
    uint8_t *arena;
    uint32_t limit_ticks;
} edgedefense_program;

/* Resets the NPU, checks that the program was compiled for it, and runs the program to its end. */
edgedefense_status edgedefense_npu_run(const edgedefense_program *program);

#endif
