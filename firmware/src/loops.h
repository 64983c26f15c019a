/* What the filters' inner loops share. They are plain C that the compiler turns into Helium. */
#ifndef EDGEDEFENSE_LOOPS_H
#define EDGEDEFENSE_LOOPS_H

#include <stdint.h>

/* A loop in a function of its own keeps its constants in registers. */
#define ROW_LOOP static __attribute__((noinline))
#define INLINED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

/* For loops where Clang's cost model would use fewer lanes than are a gain. */
#if defined __clang__ && defined __ARM_FEATURE_MVE
#define PRAGMA(text) _Pragma(#text)
#define LANES(count) PRAGMA(clang loop vectorize_width(count))
#else
#define LANES(count)
#endif

static inline int32_t clamp(int32_t value, int32_t low, int32_t high)
{
    value = value < low ? low : value;
    return value > high ? high : value;
}

static inline int16_t descale(int32_t value, int shift)
{
    return (int16_t)((value + (1 << (shift - 1))) >> shift);
}

#endif
