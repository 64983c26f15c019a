#include "edgedefense_board.h"
#include "filters.h"
#include "model.h"
#include "text.h"

enum { HEIGHT = EDGEDEFENSE_FRAME_HEIGHT, WIDTH = EDGEDEFENSE_FRAME_WIDTH };

static _Alignas(16) union {
    int16_t jpeg[EDGEDEFENSE_USES_JPEG ? EDGEDEFENSE_JPEG_SCRATCH(HEIGHT, WIDTH) : 1];
    int16_t wavelet[EDGEDEFENSE_USES_WAVELET ? EDGEDEFENSE_WAVELET_SCRATCH(HEIGHT, WIDTH) : 1];
} scratch;

static void to_int8(const uint8_t *restrict frame, uint8_t *restrict input)
{
    for (int i = 0; i < EDGEDEFENSE_FRAME_BYTES; i++) input[i] = frame[i] ^ 0x80;
}

static void to_int8_in_place(uint8_t *input)
{
    for (int i = 0; i < EDGEDEFENSE_FRAME_BYTES; i++) input[i] ^= 0x80;
}

static edgedefense_status run_job(const edgedefense_job *job, const uint8_t *frame, uint8_t *input)
{
    if (EDGEDEFENSE_USES_JPEG && job->kind == EDGEDEFENSE_JPEG) {
        edgedefense_jpeg(frame, input, HEIGHT, WIDTH, job->quality, scratch.jpeg);
    } else if (EDGEDEFENSE_USES_WAVELET && job->kind == EDGEDEFENSE_WAVELET) {
        edgedefense_wavelet(frame, input, HEIGHT, WIDTH, job->sigma, scratch.wavelet);
    } else if (job->kind == EDGEDEFENSE_NETWORK) {
        return edgedefense_npu_run(job->program);
    } else if (frame == input) {
        to_int8_in_place(input);
    } else {
        to_int8(frame, input);
    }
    return EDGEDEFENSE_OK;
}

static void rank(edgedefense_result *result)
{
    edgedefense_class *top = result->top;
    for (int index = 0; index < EDGEDEFENSE_CLASSES; index++) {
        int place = index < EDGEDEFENSE_TOP ? index : EDGEDEFENSE_TOP;
        for (; place > 0 && result->logits[index] > result->logits[top[place - 1].index]; place--) {
            if (place < EDGEDEFENSE_TOP) top[place] = top[place - 1];
        }
        if (place < EDGEDEFENSE_TOP) {
            top[place] = (edgedefense_class){(uint16_t)index, edgedefense_model.class_names[index]};
        }
    }
}

static void clear(edgedefense_result *result)
{
    for (int i = 0; i < EDGEDEFENSE_CLASSES; i++) result->logits[i] = INT8_MIN;
    for (int i = 0; i < EDGEDEFENSE_TOP; i++) result->top[i] = (edgedefense_class){UINT16_MAX, ""};
}

edgedefense_status edgedefense_classify(const uint8_t *frame, edgedefense_result *result)
{
    const edgedefense_model_data *model = &edgedefense_model;
    uint32_t before = edgedefense_board_ticks();
    for (int job = 0; job < EDGEDEFENSE_JOBS; job++) {
        edgedefense_status status = run_job(&model->jobs[job], frame, model->input);
        if (status != EDGEDEFENSE_OK) {
            clear(result);
            return status;
        }
        frame = model->input;
        if (job == EDGEDEFENSE_JOBS - 1) {
            for (int i = 0; i < EDGEDEFENSE_CLASSES; i++) result->logits[i] = model->logits[i];
            rank(result);
        }
        uint32_t now = edgedefense_board_ticks();
        result->job_ticks[job] = now - before;
        before = now;
    }
    return EDGEDEFENSE_OK;
}

edgedefense_status edgedefense_self_test(edgedefense_result *result)
{
    edgedefense_test_pattern(edgedefense_model.input, HEIGHT, WIDTH);
    edgedefense_status status = edgedefense_classify(edgedefense_model.input, result);
    for (int i = 0; status == EDGEDEFENSE_OK && i < EDGEDEFENSE_CLASSES; i++) {
        if (result->logits[i] != edgedefense_model.self_test_logits[i]) {
            edgedefense_set_error("self-test failed: logit %d is %d but should be %d", i,
                                  result->logits[i], edgedefense_model.self_test_logits[i]);
            status = EDGEDEFENSE_SELF_TEST_FAILED;
        }
    }
    return status;
}
