#include "demo.h"

#include "edgedefense.h"
#include "text.h"

static _Alignas(16) uint8_t frame[EDGEDEFENSE_FRAME_BYTES];
static edgedefense_result result;

__attribute__((format(printf, 1, 2))) static void print(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    edgedefense_format(demo_put, format, values);
    va_end(values);
}

static void print_result(void)
{
    print("logits ");
    for (int i = 0; i < EDGEDEFENSE_CLASSES; i++) {
        print("%x%x", (uint8_t)result.logits[i] >> 4, (uint8_t)result.logits[i] & 15u);
    }
    print("\nticks");
    for (int i = 0; i < EDGEDEFENSE_JOBS; i++) print(" %u", (unsigned)result.job_ticks[i]);
    print("\n");
    for (int i = 0; i < EDGEDEFENSE_TOP; i++) {
        print("top %d %s\n", result.top[i].index, result.top[i].name);
    }
}

int demo_main(void)
{
    if (edgedefense_self_test(&result) != EDGEDEFENSE_OK) {
        print("error %s\n", edgedefense_error());
        return 1;
    }
    print("self-test passed\n");
    int failed = 0;
    for (uint32_t number = 0, bytes; (bytes = demo_read_frame(frame, sizeof frame)); number++) {
        print("frame %u\n", (unsigned)number);
        if (bytes != sizeof frame) {
            print("error the frame has %u of %u bytes\n", (unsigned)bytes, (unsigned)sizeof frame);
            failed = 1;
        } else if (edgedefense_classify(frame, &result) != EDGEDEFENSE_OK) {
            print("error %s\n", edgedefense_error());
            failed = 1;
        } else {
            print_result();
        }
    }
    print("done\n");
    return failed;
}
