/* What a board supplies to the library. */
#ifndef EDGEDEFENSE_BOARD_H
#define EDGEDEFENSE_BOARD_H

#include <stdint.h>

/* Word access to the NPU's registers, by byte offset. A write must come after all earlier writes
 * to memory, and a read before all later reads. */
uint32_t edgedefense_board_npu_read(uint32_t offset);
void edgedefense_board_npu_write(uint32_t offset, uint32_t value);

/* A free-running counter that wraps at 2^32 and is no faster than the NPU's clock. */
uint32_t edgedefense_board_ticks(void);

#endif
