/* Entropy coding loses nothing, so it is left out. The loops are written for the vectoriser:
 * each runs along a row, without branches. */
#include "filters.h"
#include "loops.h"

/* ITU-T T.81, tables K.1 and K.2. */
static const uint8_t LUMA_STEPS[64] = {
    16, 11, 10, 16, 24,  40,  51,  61,  12, 12, 14, 19, 26,  58,  60,  55,
    14, 13, 16, 24, 40,  57,  69,  56,  14, 17, 22, 29, 51,  87,  80,  62,
    18, 22, 37, 56, 68,  109, 103, 77,  24, 35, 55, 64, 81,  104, 113, 92,
    49, 64, 78, 87, 103, 121, 120, 101, 72, 92, 95, 98, 112, 100, 103, 99};
static const uint8_t CHROMA_STEPS[64] = {
    17, 18, 24, 47, 99, 99, 99, 99, 18, 21, 26, 66, 99, 99, 99, 99, 24, 26, 56, 99, 99, 99,
    99, 99, 47, 66, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99,
    99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99};

/* The DCT's basis times 2^13 * sqrt(8). The last digits are those that libjpeg's factorisation
 * comes to, which makes the results equal. The second half of a row mirrors the first. */
static const int32_t BASIS[8][4] = {
    {8192, 8192, 8192, 8192},     {11363, 9633, 6437, 2260},   {10703, 4433, -4433, -10703},
    {9633, -2259, -11362, -6436}, {8192, -8192, -8192, 8192},  {6437, -11362, 2261, 9633},
    {4433, -10704, 10704, -4433}, {2260, -6436, 9633, -11363}};

typedef struct {
    int32_t step[64];
    uint32_t reciprocal[64]; /* of the step, times 2^20 */
} quantizer;

static void scale_steps(const uint8_t *steps, int quality, quantizer *scaled)
{
    int percent = quality < 50 ? 5000 / quality : 200 - 2 * quality;
    for (int i = 0; i < 64; i++) {
        scaled->step[i] = clamp((steps[i] * percent + 50) / 100, 1, 255);
        scaled->reciprocal[i] = (1u << 20) / (uint32_t)scaled->step[i] + 1;
    }
}

/* Transforms the eight rows of `in` side by side, into the columns of `out`. */
INLINED void forward_dct(const int16_t *restrict in, int16_t *restrict out, int shift)
{
    LANES(4) for (int t = 0; t < 8; t++) {
        int32_t folded[2][4];
        UNROLLED for (int n = 0; n < 4; n++) {
            int32_t near = in[8 * t + n], far = in[8 * t + 7 - n];
            folded[0][n] = near + far;
            folded[1][n] = near - far;
        }
        UNROLLED for (int k = 0; k < 8; k++) {
            int32_t sum = 0;
            UNROLLED for (int n = 0; n < 4; n++) sum += BASIS[k][n] * folded[k & 1][n];
            out[8 * k + t] = descale(sum, shift);
        }
    }
}

/* From the columns of `in` back into the rows of `out`. */
INLINED void inverse_dct(const int16_t *restrict in, int16_t *restrict out, int shift)
{
    LANES(4) for (int t = 0; t < 8; t++) {
        UNROLLED for (int n = 0; n < 4; n++) {
            int32_t sums[2] = {0, 0};
            UNROLLED for (int k = 0; k < 8; k++) sums[k & 1] += BASIS[k][n] * in[8 * k + t];
            out[8 * t + n] = descale(sums[0] + sums[1], shift);
            out[8 * t + 7 - n] = descale(sums[0] - sums[1], shift);
        }
    }
}

INLINED void copy_block(const int16_t *restrict from, int from_stride, int16_t *restrict to,
                        int to_stride)
{
    UNROLLED for (int y = 0; y < 8; y++) {
        UNROLLED for (int x = 0; x < 8; x++) to[y * to_stride + x] = from[y * from_stride + x];
    }
}

/* Eight rows of samples centred on zero, in place. The results are not yet clamped. */
static void round_trip(int16_t *rows, int stride, const quantizer *steps)
{
    for (int16_t *block = rows; block < rows + stride; block += 8) {
        _Alignas(16) int16_t half_done[64], spectrum[64];
        copy_block(block, stride, spectrum, 8);
        forward_dct(spectrum, half_done, 11);
        forward_dct(half_done, spectrum, 15);
        for (int i = 0; i < 64; i++) { /* the spectrum is 8 times too large */
            int32_t size = spectrum[i] < 0 ? -spectrum[i] : spectrum[i], step = steps->step[i];
            uint32_t nudged = (uint32_t)((size + 4 * step) >> 3);
            size = step * (int32_t)(nudged * steps->reciprocal[i] >> 20);
            spectrum[i] = (int16_t)(spectrum[i] < 0 ? -size : size);
        }
        inverse_dct(spectrum, half_done, 11);
        inverse_dct(half_done, spectrum, 18);
        copy_block(spectrum, 8, block, stride);
    }
}

static void repeat_last(int16_t *row, int width, int stride)
{
    for (int x = width; x < stride; x++) row[x] = row[width - 1];
}

ROW_LOOP void luma_of(const uint8_t *restrict rgb, int16_t *restrict luma, int width)
{
    LANES(4) for (int x = 0; x < width; x++) {
        int32_t sum = 19595 * rgb[3 * x] + 38470 * rgb[3 * x + 1] + 7471 * rgb[3 * x + 2];
        luma[x] = descale(sum - (128 << 16), 16);
    }
}

ROW_LOOP void chroma_of(const uint8_t *restrict rgb, int16_t *restrict cb, int16_t *restrict cr,
                        int width)
{
    for (int x = 0; x < width; x++) {
        int32_t r = rgb[3 * x], g = rgb[3 * x + 1], b = rgb[3 * x + 2];
        cb[x] = (int16_t)((-11059 * r - 21709 * g + 32768 * b + 32767) >> 16);
        cr[x] = (int16_t)((32768 * r - 27439 * g - 5329 * b + 32767) >> 16);
    }
}

ROW_LOOP void downsample(const int16_t *restrict upper, const int16_t *restrict lower,
                         int16_t *restrict half, int half_width)
{
    for (int16_t x = 0; x < half_width; x++) {
        int16_t rounding = (int16_t)(1 + (x & 1)); /* down and up by turns */
        int16_t sum = (int16_t)(upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]);
        half[x] = (int16_t)(sum + rounding) >> 2;
    }
}

/* Each output lies a quarter of the way to the next row and the next column. */
ROW_LOOP void upsample(const int8_t *restrict near, const int8_t *restrict far,
                       int16_t *restrict blend, int16_t *restrict full, int half_width)
{
    for (int x = 0; x < half_width; x++) blend[x + 1] = (int16_t)(3 * near[x] + far[x]);
    blend[0] = blend[1];
    blend[half_width + 1] = blend[half_width];
    LANES(8) for (int x = 0; x < half_width; x++) {
        full[2 * x] = (int16_t)(3 * blend[x + 1] + blend[x] + 8) >> 4;
        full[2 * x + 1] = (int16_t)(3 * blend[x + 1] + blend[x + 2] + 7) >> 4;
    }
}

ROW_LOOP void to_rgb(const int16_t *restrict luma, const int16_t *restrict cb,
                     const int16_t *restrict cr, uint8_t *restrict rgb, int width)
{
    for (int x = 0; x < width; x++) {
        int32_t y = (clamp(luma[x], -128, 127) + 128) * 65536 + 32768;
        rgb[3 * x] = (uint8_t)clamp((y + 91881 * cr[x]) >> 16, 0, 255);
        rgb[3 * x + 1] = (uint8_t)clamp((y - 22554 * cb[x] - 46802 * cr[x]) >> 16, 0, 255);
        rgb[3 * x + 2] = (uint8_t)clamp((y + 116130 * cb[x]) >> 16, 0, 255);
    }
}

static void saturate(const int16_t *restrict samples, int8_t *restrict bytes, int count)
{
    for (int i = 0; i < count; i++) bytes[i] = (int8_t)clamp(samples[i], -128, 127);
}

static void code_chroma(const uint8_t *from, int height, int width, const quantizer *steps,
                        int16_t *rows, int8_t *const planes[2])
{
    int stride = EDGEDEFENSE_ROUND_UP(width, 16), half_stride = stride / 2;
    int half_height = (height + 1) / 2;
    int16_t *full = rows + 8 * stride; /* Cb and Cr of the upper row, then of the lower */
    for (int top = 0; top < half_height; top += 8) {
        for (int row = 0; row < 8; row++) {
            int upper = 2 * clamp(top + row, 0, half_height - 1);
            for (int lower = 0; lower < 2; lower++) {
                int16_t *cb = full + 2 * lower * stride, *cr = cb + stride;
                chroma_of(from + 3 * width * clamp(upper + lower, 0, height - 1), cb, cr,
                          width);
                repeat_last(cb, width, stride);
                repeat_last(cr, width, stride);
            }
            for (int plane = 0; plane < 2; plane++) {
                downsample(full + plane * stride, full + (2 + plane) * stride,
                           rows + (8 * plane + row) * half_stride, half_stride);
            }
        }
        for (int plane = 0; plane < 2; plane++) {
            int16_t *band = rows + 8 * plane * half_stride;
            round_trip(band, half_stride, steps);
            saturate(band, planes[plane] + top * half_stride, 8 * half_stride);
        }
    }
}

static void code_luma_and_merge(const uint8_t *from, uint8_t *to, int height, int width,
                                const quantizer *steps, int16_t *rows, int8_t *const planes[2])
{
    int stride = EDGEDEFENSE_ROUND_UP(width, 16), half_stride = stride / 2;
    int16_t *chroma = rows + 8 * stride, *blend = chroma + 2 * stride;
    for (int top = 0; top < height; top += 8) {
        for (int row = 0; row < 8; row++) {
            int y = clamp(top + row, 0, height - 1);
            luma_of(from + 3 * width * y, rows + row * stride, width);
            repeat_last(rows + row * stride, width, stride);
        }
        round_trip(rows, stride, steps);
        for (int y = top; y < top + 8 && y < height; y++) {
            int far = clamp(y / 2 + (y & 1 ? 1 : -1), 0, (height - 1) / 2);
            for (int plane = 0; plane < 2; plane++) {
                upsample(planes[plane] + y / 2 * half_stride, planes[plane] + far * half_stride,
                         blend, chroma + plane * stride, (width + 1) / 2);
            }
            to_rgb(rows + (y - top) * stride, chroma, chroma + stride, to + 3 * width * y, width);
        }
    }
}

void edgedefense_jpeg(const uint8_t *from, uint8_t *to, int height, int width, int quality,
                      int16_t *scratch)
{
    int stride = EDGEDEFENSE_ROUND_UP(width, 16);
    int8_t *cb = (int8_t *)(scratch + 12 * stride);
    int8_t *const planes[2] = {cb, cb + stride * EDGEDEFENSE_ROUND_UP(height, 16) / 4};
    quantizer steps;
    scale_steps(CHROMA_STEPS, quality, &steps);
    code_chroma(from, height, width, &steps, scratch, planes);
    scale_steps(LUMA_STEPS, quality, &steps);
    code_luma_and_merge(from, to, height, width, &steps, scratch, planes);
}
