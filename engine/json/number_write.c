/* Shortest decimals by Giulietti's Schubfach method: scale the interval of reals that round to the number
 * by a power of ten, so that it holds at least one integer and at most one multiple of ten, and pick. */
#include "engine/json/number.h"

#include <pthread.h>
#include <string.h>

typedef unsigned __int128 Uint128;

enum { LEAST_POWER = -292, GREATEST_POWER = 324, LIMBS = 16 };

/* The leading 128 bits of each power of ten, rounded up. */
static Uint128 powers[GREATEST_POWER - LEAST_POWER + 1];
static pthread_once_t powers_once = PTHREAD_ONCE_INIT;
static _Atomic bool powers_ready;

static Uint128 leading_bits(const uint64_t *limbs, bool truncated) {
    int top = LIMBS - 1;
    while (!limbs[top])
        top--;
    int shift = __builtin_clzll(limbs[top]);
    Uint128 below = (Uint128)limbs[top - 2] << shift;
    Uint128 bits = ((Uint128)limbs[top] << 64 | limbs[top - 1]) << shift | below >> 64;
    truncated |= (uint64_t)below != 0;
    for (int i = 0; i < top - 2; i++)
        truncated |= limbs[i] != 0;
    return bits + truncated;
}

/* Powers of five have the same leading bits as powers of ten. */
static void compute_powers(void) {
    uint64_t rising[LIMBS] = {[2] = 1}, falling[LIMBS] = {[LIMBS - 1] = UINT64_C(1) << 63};
    for (int power = 0; power <= GREATEST_POWER; power++) {
        powers[power - LEAST_POWER] = leading_bits(rising, false);
        Uint128 carry = 0;
        for (int i = 0; i < LIMBS; i++, carry >>= 64)
            rising[i] = (uint64_t)(carry += (Uint128)rising[i] * 5);
    }
    for (int power = -1; power >= LEAST_POWER; power--) {
        Uint128 rest = 0;
        for (int i = LIMBS - 1; i >= 0; i--, rest %= 5) {
            rest = rest << 64 | falling[i];
            falling[i] = (uint64_t)(rest / 5);
        }
        powers[power - LEAST_POWER] = leading_bits(falling, true);
    }
    powers_ready = true;
}

/* The whole part of the product, made odd if there is a fraction, which keeps comparisons exact. */
static inline uint64_t scale(Uint128 power, uint64_t value) {
    Uint128 product = (power >> 64) * value + ((Uint128)(uint64_t)power * value >> 64);
    return (uint64_t)(product >> 64) | ((uint64_t)product > 1);
}

typedef struct {
    uint64_t digits;
    int exponent;
} ShortestDecimal;

/* For significand x 2^exponent. `narrow_below` is for a power of two, whose lower neighbour is closer. */
static inline ShortestDecimal shortest(uint64_t significand, int exponent, bool narrow_below) {
    enum { LOG10_2 = 1262611, LOG10_4_THIRDS = 524031, LOG2_10 = 1741647 }; /* x 2^22, 2^22 and 2^19 */
    if (!powers_ready)
        pthread_once(&powers_once, compute_powers);
    int tens = (exponent * LOG10_2 - (narrow_below ? LOG10_4_THIRDS : 0)) >> 22;
    int shift = exponent + (-tens * LOG2_10 >> 19) + 1;
    Uint128 power = powers[-tens - LEAST_POWER];
    uint64_t open = significand & 1; /* ties round to even, so an odd number does not own its bounds */
    /* These three count quarters. */
    uint64_t low = scale(power, (4 * significand - 2 + narrow_below) << shift) + open;
    uint64_t middle = scale(power, 4 * significand << shift);
    uint64_t high = scale(power, (4 * significand + 2) << shift) - open;

    uint64_t whole = middle / 4, coarse = whole / 10;
    bool coarse_down = low <= 40 * coarse, coarse_up = 40 * coarse + 40 <= high;
    bool down = low <= 4 * whole, up = 4 * whole + 4 <= high;
    bool nearer_up = (middle & 3) + (whole & 1) > 2;
    uint64_t fine = whole + (up & (nearer_up | !down));
    bool shorter = (whole >= 10) & (coarse_down != coarse_up);
    return (ShortestDecimal){shorter ? 10 * (coarse + coarse_up) : fine, tens};
}

/* Eight digits, one a byte, as they lie in memory; not yet ASCII. */
static inline uint64_t spread_digits(uint32_t value) {
    uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t hundreds = (fours * 10486 >> 20) & 0x0000007F0000007F;
    uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
    uint64_t tens = (twos * 103 >> 10) & 0x000F000F000F000F;
    return tens | (twos - 10 * tens) << 8;
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "digits are assembled in little-endian words");
#define ASCII_ZEROS 0x3030303030303030

static inline char *write_eight(char *text, uint32_t value) {
    uint64_t word = spread_digits(value) | ASCII_ZEROS;
    memcpy(text, &word, 8);
    return text + 8;
}

static inline char *write_up_to_eight(char *text, uint32_t value) {
    uint64_t word = spread_digits(value);
    int leading_zeros = __builtin_ctzll(word | UINT64_C(1) << 56) / 8;
    word = (word | ASCII_ZEROS) >> 8 * leading_zeros;
    memcpy(text, &word, 8);
    return text + 8 - leading_zeros;
}

char *unsigned_write(char *text, uint64_t value) {
    const uint64_t eight = 100000000;
    if (value < eight)
        return write_up_to_eight(text, value);
    if (value < eight * eight)
        return write_eight(write_up_to_eight(text, value / eight), value % eight);
    text = write_up_to_eight(text, value / (eight * eight));
    return write_eight(write_eight(text, value / eight % eight), value % eight);
}

char *signed_write(char *text, int64_t value) {
    *text = '-';
    return unsigned_write(text + (value < 0), value < 0 ? -(uint64_t)value : (uint64_t)value);
}

static inline char *drop_trailing_zeros(char *end) {
    while (end[-1] == '0')
        end--;
    return end;
}

static inline int digit_count(uint64_t value) {
    static const uint64_t tens[] = {1,
                                    10,
                                    100,
                                    1000,
                                    10000,
                                    100000,
                                    1000000,
                                    10000000,
                                    100000000,
                                    1000000000,
                                    10000000000,
                                    100000000000,
                                    1000000000000,
                                    10000000000000,
                                    100000000000000,
                                    1000000000000000,
                                    10000000000000000,
                                    100000000000000000,
                                    1000000000000000000};
    int guess = (64 - __builtin_clzll(value)) * 1233 >> 12;
    return guess + (value >= tens[guess]);
}

/* Positional from 0.0001 up to 1e16, as Python prints; scientific beyond. */
static inline char *write_decimal(char *text, ShortestDecimal number) {
    int count = digit_count(number.digits), point = count + number.exponent;
    if (point <= 0 && point > -4) {
        memcpy(text, "0.00000", 8);
        return drop_trailing_zeros(unsigned_write(text + 2 - point, number.digits));
    }
    bool scientific = point <= 0 || point > 16;
    int whole_size = scientific ? 1 : point;
    if (whole_size >= count) {
        memset(unsigned_write(text, number.digits), '0', 20);
        text[point] = '.';
        return text + point + 2;
    }
    char *end = unsigned_write(text + 1, number.digits);
    for (int i = 0; i < whole_size; i++)
        text[i] = text[i + 1];
    text[whole_size] = '.';
    end = drop_trailing_zeros(end);
    if (!scientific)
        return end + (end[-1] == '.');
    end -= end[-1] == '.';
    *end = 'e';
    return signed_write(end + 1, point - 1);
}

static char *write_word(char *text, const char *word) {
    return mempcpy(text, word, strlen(word));
}

/* Any IEEE 754 binary format, given the widths of its fields. */
__attribute__((always_inline)) static inline char *write_binary(char *text, uint64_t bits, int exponent_bits,
                                                                int fraction_bits) {
    uint64_t hidden = UINT64_C(1) << fraction_bits, fraction = bits & (hidden - 1);
    int all_ones = (1 << exponent_bits) - 1, biased = (int)(bits >> fraction_bits) & all_ones;
    if (biased == all_ones && fraction)
        return write_word(text, "NaN");
    *text = '-';
    text += bits >> (exponent_bits + fraction_bits);
    if (biased == all_ones)
        return write_word(text, "Infinity");
    if (!biased && !fraction)
        return write_word(text, "0.0");
    int exponent = (biased ? biased : 1) - all_ones / 2 - fraction_bits;
    ShortestDecimal number =
        shortest(biased ? fraction | hidden : fraction, exponent, !fraction && biased > 1);
    /* The one float whose shortest text, 7.038531e-26, becomes its neighbour when read through a double. */
    if (exponent_bits == 8 && (bits & INT32_MAX) == 0x15AE43FD)
        number = (ShortestDecimal){70385307, -33};
    if (number.digits < 10) /* so that scientific notation always has a fraction to drop */
        number = (ShortestDecimal){number.digits * 10, number.exponent - 1};
    return write_decimal(text, number);
}

char *float_write(char *text, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return write_binary(text, bits, 8, 23);
}

char *double_write(char *text, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return write_binary(text, bits, 11, 52);
}
