/* guarded.c for a board. Cortex-M's MPU has few regions, so each array takes its turn against
 * memory that cannot be touched. With TRAP_UNALIGNED, a Cortex-A faults on every unaligned access,
 * as it does with its MMU off: QEMU 7 does not model that by itself.
 */
#include "kws.h"
#include "lstmc_board.h"

enum { GUARD = 32, ROOM = 8192 };
enum placement { AT_THE_END, AT_THE_START, OFF_BOUNDARY, IN_PLACE };
enum array { CONTEXT, X, H, C, MASK, Y, HN, CN, ARRAYS };

static struct {
    char below[GUARD], room[ROOM], above[GUARD];
} __attribute__((aligned(GUARD))) slots[ARRAYS];

static struct {
    float x[KWS_X_SIZE], h[KWS_H_SIZE], c[KWS_C_SIZE];
    uint8_t mask[KWS_MASK_SIZE];
} given;

#if __ARM_ARCH_PROFILE == 'M'
#define SYSTEM_REGISTER(address) (*(volatile uintptr_t *)(address))
#define MPU_CTRL SYSTEM_REGISTER(0xe000ed94)
#define MPU_RNR SYSTEM_REGISTER(0xe000ed98)
#define MPU_RBAR SYSTEM_REGISTER(0xe000ed9c)
#define MPU_RASR_OR_RLAR SYSTEM_REGISTER(0xe000eda0)

/* Armv7-M's regions forbid all access by default. Armv8-M's cannot, except where two overlap. */
static void forbid(const char *guard)
{
    MPU_CTRL = 0;
    for (uintptr_t region = 1; region <= 2; region++) {
        MPU_RNR = region;
        MPU_RBAR = (uintptr_t)guard;
        MPU_RASR_OR_RLAR = __ARM_ARCH >= 8 ? (uintptr_t)guard | 1 : 4 << 1 | 1; /* 32 bytes, enabled */
    }
    MPU_CTRL = 5; /* on, with the default map elsewhere */
    __asm__ volatile("dsb; isb" ::: "memory");
}
#else
static void forbid(const char *guard) { (void)guard; }
#endif

#ifdef TRAP_UNALIGNED
static void trap_unaligned(void)
{
#ifdef __aarch64__
    __asm__ volatile("mrs x0, sctlr_el1; orr x0, x0, #2; msr sctlr_el1, x0" ::: "x0");
#else
    __asm__ volatile("mrc p15, 0, r0, c1, c0, 0; orr r0, r0, #2; mcr p15, 0, r0, c1, c0, 0" ::: "r0");
#endif
    __asm__ volatile("isb" ::: "memory");
}
#endif

static void *placed(enum array which, size_t size, enum placement placement, const void *content)
{
    char *room = slots[which].room;
    char *array = room + (placement == AT_THE_END ? ROOM - size : placement == AT_THE_START ? 0 : 4);
    __builtin_memset(room, 0xff, ROOM);
    if (content)
        __builtin_memcpy(array, content, size);
    return array;
}

static void call(enum placement at)
{
    kws_context *context = placed(CONTEXT, sizeof *context, at, NULL);
    float *h = placed(H, sizeof given.h, at, given.h);
    float *c = placed(C, sizeof given.c, at, given.c);
    float *y = placed(Y, KWS_Y_SIZE * sizeof(float), at, NULL);
    float *hn = at == IN_PLACE ? h : placed(HN, sizeof given.h, at, NULL);
    float *cn = at == IN_PLACE ? c : placed(CN, sizeof given.c, at, NULL);
    kws_reset(context);
    kws_run(context, placed(X, sizeof given.x, at, given.x), h, c,
            placed(MASK, sizeof given.mask, at, given.mask), y, hn, cn);
    lstmc_board_write(y, KWS_Y_SIZE * sizeof(float));
    lstmc_board_write(hn, sizeof given.h);
    lstmc_board_write(cn, sizeof given.c);
}

int main(void)
{
    if (!lstmc_board_read(&given, sizeof given.x + sizeof given.h + sizeof given.c + sizeof given.mask))
        return 1;
#ifdef TRAP_UNALIGNED
    trap_unaligned();
#endif
    for (enum array which = CONTEXT; which < ARRAYS; which++) {
        forbid(slots[which].above);
        call(AT_THE_END);
        forbid(slots[which].below);
        call(AT_THE_START);
    }
    call(OFF_BOUNDARY);
    call(IN_PLACE);
    return 0;
}
