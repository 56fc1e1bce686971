/* lstmc runtime: reset and faults on ARMv7-A, entered in a privileged mode with the MMU off. */
    .syntax unified
    .arm

    .section .vectors, "ax"
    .balign 32
    .global lstmc_reset
    .type lstmc_reset, %function
lstmc_reset:
    b start
    b prefetch_fault /* undefined instruction */
    b prefetch_fault /* supervisor call */
    b prefetch_fault
    b data_fault

    .text
start:
    ldr sp, =lstmc_stack_top
    ldr r0, =lstmc_reset
    mcr p15, 0, r0, c12, c0, 0 /* VBAR */

    /* Coprocessors 10 and 11 are the FPU and NEON. */
    mov r0, #0xf << 20
    mcr p15, 0, r0, c1, c0, 2 /* CPACR */
    isb
    mov r0, #1 << 30
    vmsr fpexc, r0

    /* Without the MMU all memory is a device's, where unaligned access faults. */
    mov r0, #0xff
    mcr p15, 0, r0, c10, c2, 0 /* MAIR0: attribute 0 is cached memory */
    mov r0, #1 << 31
    mcr p15, 0, r0, c2, c0, 2 /* TTBCR: long descriptors */
    ldr r0, =gigabytes
    mov r1, #0
    mcrr p15, 0, r0, r1, c2 /* TTBR0 */
    isb
    mrc p15, 0, r0, c1, c0, 0
    orr r0, r0, #1
    mcr p15, 0, r0, c1, c0, 0 /* SCTLR: MMU on */
    isb
    ldr r0, =lstmc_board_start
    bx r0

prefetch_fault:
    sub r0, lr, #4
    mrc p15, 0, r1, c5, c0, 1 /* IFSR */
    b fault
data_fault:
    sub r0, lr, #8
    mrc p15, 0, r1, c5, c0, 0 /* DFSR */
fault:
    ldr sp, =lstmc_stack_top
    ldr r2, =lstmc_board_fault
    bx r2

    /* A Linux compiler's own handlers of division by zero would need the C library's raise. */
    .global __aeabi_idiv0, __aeabi_ldiv0
    .type __aeabi_idiv0, %function
    .type __aeabi_ldiv0, %function
__aeabi_idiv0:
__aeabi_ldiv0:
    b prefetch_fault

    .global lstmc_semihost
    .type lstmc_semihost, %function
lstmc_semihost:
    /* On silicon, a debugger sees the call only after it has overwritten lr. */
    push {r4, lr}
    svc 0x123456
    pop {r4, pc}

    /* Only the second gigabyte, which is RAM, is mapped: to itself. */
    .section .rodata
    .balign 32
gigabytes:
    .quad 0, 0x40000401, 0, 0

    .section .note.GNU-stack, "", %progbits
