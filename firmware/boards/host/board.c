/* A board made of callbacks, so that the firmware runs natively inside a Python process. */
#include "demo.h"
#include "edgedefense_board.h"

typedef struct {
    uint32_t (*npu_read)(uint32_t offset);
    void (*npu_write)(uint32_t offset, uint32_t value);
    uint32_t (*read_frame)(uint8_t *frame, uint32_t bytes);
    void (*put)(char letter);
} host_board;

static const host_board *board;

uint32_t edgedefense_board_npu_read(uint32_t offset) { return board->npu_read(offset); }

void edgedefense_board_npu_write(uint32_t offset, uint32_t word) { board->npu_write(offset, word); }

uint32_t demo_read_frame(uint8_t *frame, uint32_t bytes) { return board->read_frame(frame, bytes); }

void demo_put(char letter) { board->put(letter); }

/* The emulated NPU takes no time, so this clock only has to end a wait for a hung one. */
uint32_t edgedefense_board_ticks(void)
{
    static uint32_t ticks;
    return ticks += 1u << 20;
}

int host_main(const host_board *callbacks)
{
    board = callbacks;
    return demo_main();
}
