/* A defended image classifier for the Arm Ethos-U55.
 *
 * Nothing here allocates. The calls share one set of buffers, so make them from one thread. */
#ifndef EDGEDEFENSE_H
#define EDGEDEFENSE_H

#include <stdint.h>

#include "edgedefense_config.h"

#define EDGEDEFENSE_FRAME_BYTES (EDGEDEFENSE_FRAME_HEIGHT * EDGEDEFENSE_FRAME_WIDTH * 3)
#define EDGEDEFENSE_TOP (EDGEDEFENSE_CLASSES < 5 ? EDGEDEFENSE_CLASSES : 5)

typedef enum {
    EDGEDEFENSE_OK = 0,
    EDGEDEFENSE_NO_NPU,
    EDGEDEFENSE_WRONG_NPU,
    EDGEDEFENSE_NPU_FAULT,
    EDGEDEFENSE_NPU_TIMEOUT,
    EDGEDEFENSE_SELF_TEST_FAILED
} edgedefense_status;

typedef struct {
    uint16_t index;
    const char *name; /* UTF-8, in read-only memory */
} edgedefense_class;

typedef struct {
    /* A real logit is EDGEDEFENSE_LOGIT_SCALE * (logit - EDGEDEFENSE_LOGIT_ZERO_POINT). */
    int8_t logits[EDGEDEFENSE_CLASSES];
    edgedefense_class top[EDGEDEFENSE_TOP]; /* best first; equal logits rank by index */
    uint32_t job_ticks[EDGEDEFENSE_JOBS];   /* each job's time, by edgedefense_board_ticks() */
} edgedefense_result;

/* Classifies a built-in frame and compares every logit with the value stored by the build.
 * Call it once at boot. `scratch` is overwritten. */
edgedefense_status edgedefense_self_test(edgedefense_result *scratch);

/* `frame` is EDGEDEFENSE_FRAME_BYTES of 8-bit RGB, row by row, at any alignment and in any memory
 * that the CPU reads. It is not changed. Blocks until `result` is filled. After a failure `result`
 * holds no class, and the next call starts afresh. */
edgedefense_status edgedefense_classify(const uint8_t *frame, edgedefense_result *result);

/* One line that explains the latest failure. */
const char *edgedefense_error(void);

#endif
