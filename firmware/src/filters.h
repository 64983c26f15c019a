/* The defense's steps on the CPU. Frames are 8-bit RGB, at least 16 pixels a side.
 * `from` and `to` are the same frame or do not overlap. Scratch sizes count int16_t. */
#ifndef EDGEDEFENSE_FILTERS_H
#define EDGEDEFENSE_FILTERS_H

#include <stdint.h>

#define EDGEDEFENSE_ROUND_UP(size, step) (((size) + (step) - 1) / (step) * (step))

/* Two chroma planes of bytes, and 12 rows. */
#define EDGEDEFENSE_JPEG_SCRATCH(height, width) \
    (EDGEDEFENSE_ROUND_UP(width, 16) * (EDGEDEFENSE_ROUND_UP(height, 16) / 4 + 12))

/* Three planes of one band of rows, each with its coarser levels. */
#define EDGEDEFENSE_WAVELET_LEVELS(side) \
    ((side) < 32 ? 1 : (side) < 64 ? 2 : (side) < 128 ? 3 : (side) < 256 ? 4 : (side) < 512 ? 5 : 6)
#define EDGEDEFENSE_WAVELET_SCRATCH(height, width) \
    ((4 * (width) + 104) << EDGEDEFENSE_WAVELET_LEVELS((height) < (width) ? (height) : (width)))

/* The lossy steps of a baseline 4:2:0 JPEG round trip, with libjpeg's integer arithmetic. */
void edgedefense_jpeg(const uint8_t *from, uint8_t *to, int height, int width, int quality,
                      int16_t *scratch);

/* Haar BayesShrink with soft thresholds in YCbCr. `sigma` is the noise, with white at 1.
 * The shorter side is below 1,024. */
void edgedefense_wavelet(const uint8_t *from, uint8_t *to, int height, int width, float sigma,
                         int16_t *scratch);

/* The self-test's frame: gradients, edges and fine noise, so that every step has work. */
void edgedefense_test_pattern(uint8_t *frame, int height, int width);

#endif
