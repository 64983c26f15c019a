/* A Haar transform of L levels never mixes rows from different bands of 2^L, so one band at a
 * time is enough memory. A first pass over the bands measures each sub-band's energy and a second
 * one shrinks it. Only the 2x2 means are stored: details are as quick to work out again.
 *
 * Samples are BT.601 YCbCr, centred on zero, in 64ths of a level: a sum of four fits 16 bits. */
#include "filters.h"
#include "loops.h"

enum { MOST_LEVELS = 6, PLANES = 3, DETAILS = 3, LUMA_CENTRE = 110 * 64 };

/* White noise in RGB grows by the length of each row of the colour matrix. */
static const float NOISE_GAIN[PLANES] = {146.41358f, 139.56611f, 147.21265f};

typedef struct {
    int16_t *samples; /* three planes, one after another */
    int width, stride, plane_size;
    int rows; /* in the current band */
    int64_t energy[PLANES][DETAILS];
    int16_t threshold[PLANES][DETAILS];
} level;

static int16_t *row_of(const level *at, int plane, int row)
{
    return at->samples + plane * at->plane_size + row * at->stride;
}

ROW_LOOP void to_ycbcr(const uint8_t *restrict rgb, int16_t *restrict y, int16_t *restrict cb,
                       int16_t *restrict cr, int width)
{
    for (int x = 0; x < width; x++) {
        int32_t g = rgb[3 * x + 1], r_less_g = rgb[3 * x] - g, b_less_g = rgb[3 * x + 2] - g;
        y[x] = (int16_t)(descale(56284 * g + 16829 * r_less_g + 6416 * b_less_g, 10) - LUMA_CENTRE);
        cb[x] = descale(28784 * b_less_g - 9714 * r_less_g, 10);
        cr[x] = descale(28784 * r_less_g - 4681 * b_less_g, 10);
    }
}

ROW_LOOP void to_rgb(const int16_t *restrict y, const int16_t *restrict cb,
                     const int16_t *restrict cr, uint8_t *restrict rgb, int width)
{
    for (int x = 0; x < width; x++) {
        int32_t gray = 19077 * y[x] + 19077 * LUMA_CENTRE + (1 << 19);
        rgb[3 * x] = (uint8_t)clamp((gray + 26149 * cr[x]) >> 20, 0, 255);
        rgb[3 * x + 1] = (uint8_t)clamp((gray - 6419 * cb[x] - 13320 * cr[x]) >> 20, 0, 255);
        rgb[3 * x + 2] = (uint8_t)clamp((gray + 33050 * cb[x]) >> 20, 0, 255);
    }
}

typedef struct {
    int16_t sum, across, down, diagonal;
} haar;

static inline haar transform(const int16_t *upper, const int16_t *lower, int x)
{
    int16_t left = (int16_t)(upper[2 * x] + lower[2 * x]);
    int16_t right = (int16_t)(upper[2 * x + 1] + lower[2 * x + 1]);
    int16_t left_fall = (int16_t)(upper[2 * x] - lower[2 * x]);
    int16_t right_fall = (int16_t)(upper[2 * x + 1] - lower[2 * x + 1]);
    return (haar){(int16_t)(left + right), (int16_t)(left - right),
                  (int16_t)(left_fall + right_fall), (int16_t)(left_fall - right_fall)};
}

static inline int16_t quarter(int16_t sum)
{
    return (int16_t)(sum + 2) >> 2;
}

static void average(const int16_t *restrict upper, const int16_t *restrict lower,
                    int16_t *restrict means, int count)
{
    for (int x = 0; x < count; x++) means[x] = quarter(transform(upper, lower, x).sum);
}

static void add_energy(const int16_t *upper, const int16_t *lower, int count, int64_t *energy)
{
    int64_t across = 0, down = 0, diagonal = 0;
    for (int x = 0; x < count; x++) {
        haar block = transform(upper, lower, x);
        across += (int64_t)block.across * block.across;
        down += (int64_t)block.down * block.down;
        diagonal += (int64_t)block.diagonal * block.diagonal;
    }
    energy[0] += across;
    energy[1] += down;
    energy[2] += diagonal;
}

static inline int16_t shrink(int16_t detail, int16_t threshold)
{
    int16_t lowest = (int16_t)-threshold;
    int16_t noise = detail < lowest ? lowest : detail;
    noise = noise > threshold ? threshold : noise;
    return quarter((int16_t)(detail - noise));
}

ROW_LOOP void rebuild(int16_t *restrict upper, int16_t *restrict lower,
                      const int16_t *restrict means, int count, const int16_t *restrict threshold)
{
    LANES(8) for (int x = 0; x < count; x++) {
        haar block = transform(upper, lower, x);
        int16_t across = shrink(block.across, threshold[0]);
        int16_t down = shrink(block.down, threshold[1]);
        int16_t diagonal = shrink(block.diagonal, threshold[2]);
        upper[2 * x] = (int16_t)(means[x] + across + (down + diagonal));
        lower[2 * x] = (int16_t)(means[x] + across - (down + diagonal));
        upper[2 * x + 1] = (int16_t)(means[x] - across + (down - diagonal));
        lower[2 * x + 1] = (int16_t)(means[x] - across - (down - diagonal));
    }
}

/* An odd side repeats its last sample, as PyWavelets' symmetric mode does. */
static void make_even(const level *at, int plane)
{
    for (int row = 0; at->width & 1 && row < at->rows; row++) {
        row_of(at, plane, row)[at->width] = row_of(at, plane, row)[at->width - 1];
    }
    if (at->rows & 1) {
        int16_t *last = row_of(at, plane, at->rows - 1);
        for (int x = 0, stride = at->stride; x < stride; x++) last[stride + x] = last[x];
    }
}

static void decompose(const uint8_t *rgb, int rows, level *levels, int depth)
{
    levels->rows = rows;
    for (int row = 0; row < rows; row++) {
        to_ycbcr(rgb + 3 * levels->width * row, row_of(levels, 0, row), row_of(levels, 1, row),
                 row_of(levels, 2, row), levels->width);
    }
    for (level *fine = levels, *coarse = fine + 1; fine < levels + depth; fine++, coarse++) {
        coarse->rows = (fine->rows + 1) / 2;
        for (int plane = 0; plane < PLANES; plane++) {
            make_even(fine, plane);
            for (int row = 0; row < coarse->rows; row++) {
                average(row_of(fine, plane, 2 * row), row_of(fine, plane, 2 * row + 1),
                        row_of(coarse, plane, row), coarse->width);
            }
        }
    }
}

static void measure(level *fine, const level *coarse)
{
    for (int plane = 0; plane < PLANES; plane++) {
        for (int row = 0; row < coarse->rows; row++) {
            add_energy(row_of(fine, plane, 2 * row), row_of(fine, plane, 2 * row + 1),
                       coarse->width, fine->energy[plane]);
        }
    }
}

static void denoise(const level *fine, const level *coarse)
{
    for (int plane = 0; plane < PLANES; plane++) {
        for (int row = 0; row < coarse->rows; row++) {
            rebuild(row_of(fine, plane, 2 * row), row_of(fine, plane, 2 * row + 1),
                    row_of(coarse, plane, row), coarse->width, fine->threshold[plane]);
        }
    }
}

/* BayesShrink: the noise's variance over the signal's deviation. */
static int16_t threshold_for(int64_t energy, int count, float noise)
{
    /* In two parts, because the FPU converts only 32 bits. */
    float total = (float)(int32_t)(energy >> 24) * 0x1p24f + (float)(int32_t)(energy & 0xFFFFFF);
    float signal_variance = total / (float)count - noise * noise;
    if (signal_variance <= 0) return INT16_MAX;
    float threshold = noise * noise / __builtin_sqrtf(signal_variance) + 0.5f;
    return threshold < INT16_MAX ? (int16_t)threshold : INT16_MAX;
}

void edgedefense_wavelet(const uint8_t *from, uint8_t *to, int height, int width, float sigma,
                         int16_t *scratch)
{
    int depth = EDGEDEFENSE_WAVELET_LEVELS(height < width ? height : width), band = 1 << depth;
    level levels[MOST_LEVELS + 1];
    for (int n = 0; n <= depth; n++) {
        level *at = &levels[n];
        at->samples = scratch;
        at->width = ((width - 1) >> n) + 1;
        at->stride = EDGEDEFENSE_ROUND_UP(at->width, 2);
        at->plane_size = at->stride * (band >> n);
        scratch += PLANES * at->plane_size;
        for (int i = 0; i < PLANES * DETAILS; i++) at->energy[i / DETAILS][i % DETAILS] = 0;
    }
    for (int top = 0; top < height; top += band) {
        decompose(from + 3 * width * top, clamp(height - top, 0, band), levels, depth);
        for (int n = 0; n < depth; n++) measure(&levels[n], &levels[n + 1]);
    }
    for (int n = 0; n < depth; n++) {
        int count = levels[n + 1].width * (((height - 1) >> (n + 1)) + 1);
        for (int i = 0; i < PLANES * DETAILS; i++) {
            int plane = i / DETAILS, detail = i % DETAILS;
            float noise = sigma * NOISE_GAIN[plane] * 128 / (float)(1 << n); /* of a detail */
            levels[n].threshold[plane][detail] =
                threshold_for(levels[n].energy[plane][detail], count, noise);
        }
    }
    for (int top = 0; top < height; top += band) {
        decompose(from + 3 * width * top, clamp(height - top, 0, band), levels, depth);
        for (int n = depth - 1; n >= 0; n--) denoise(&levels[n], &levels[n + 1]);
        for (int row = 0; row < levels->rows; row++) {
            to_rgb(row_of(levels, 0, row), row_of(levels, 1, row), row_of(levels, 2, row),
                   to + 3 * width * (top + row), width);
        }
    }
}
